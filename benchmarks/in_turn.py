"""Measure many kernels' configurations quickly: a process for each kernel, which compile at once and time in turn."""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from filelock import FileLock

from autotune.calibration.peaks import measure_peaks
from autotune.config import config_key
from autotune.counters.static import launch_reading
from autotune.device.selection import choose_device
from autotune.measure.runner import Runner, build_counters
from autotune.measure.setup import Setup
from autotune.measurement import Measurement, Reading, Status, TrialError
from autotune.study.problem import DeviceProblem, Target

TIMEOUT_S = 20


class Kernel:
    def __init__(self, name, path, device, peaks, folder):
        self.name, self.device, self.peaks, self._turn = name, device, peaks, FileLock(folder / "turn")
        self.problem = DeviceProblem(Target(path, device, rewrites="all"))
        self._runner = Runner(Setup.in_folder(folder / name, self.problem.space, device))
        self.measured = {}  # configurations and their measurements, by key; the default is first
        self.time_ms(self.problem.default)
        self.count([self.problem.default], "trace")
        self.as_written = next(iter(self.measured.values()))[1]

    def fastest(self):
        return sorted((pair for pair in self.measured.values() if pair[1].ok), key=lambda pair: pair[1].time_ms)

    def time_ms(self, config):
        """Each is verified, and measured once however often it is asked for."""
        if (key := config_key(config)) not in self.measured:
            try:
                self.measured[key] = config, self._measure(self.problem.space.plan(config, self.device))
            except TrialError as error:
                if error.is_damage or not self.measured:
                    raise
                self.measured[key] = config, error.measurement()
        return self.measured[key][1].time_ms

    def count(self, configs, source):
        with self._turn:
            plans = [self.problem.space.plan(config, self.device) for config in configs]
            for config, reading in zip(configs, self._runner.count(plans, TIMEOUT_S, source), strict=True):
                before = self.measured[config_key(config)][1]
                self.measured[config_key(config)] = (
                    config,
                    replace(before, readings=before.readings | {source: reading}),
                )

    def _measure(self, plan):
        """Other programs only ever slow a CPU down, so its time is the lower quartile of more samples."""
        best_ms, is_gpu = next((m.time_ms for _, m in self.fastest()), np.inf), self.device.kind == "gpu"
        self._runner.program(plan)
        with self._turn:
            instance = self._runner.instance(plan, TIMEOUT_S)
            is_far = (first_ms := instance.verify()) > 2 * best_ms
            samples_ms = (
                [first_ms] if is_far and first_ms > 1 else instance.time(None, 3 if is_far else 5 if is_gpu else 9)
            )
        readings = {"launch": launch_reading(plan, self.device), "build": Reading(build_counters(instance))}
        return Measurement(
            Status.OK, None, float(np.quantile(samples_ms, 0.5 if is_gpu else 0.25)), samples_ms, readings
        )


def parser(description):
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("spaces", nargs="+", help="space files, each as FAMILY.KERNEL.toml or FAMILY.KERNEL=PATH")
    options.add_argument("--jobs", type=int, default=1, help="for a GPU only, since compiling disturbs a CPU")
    return options


def for_each_kernel(work, given):
    """The results of `work(kernel, given)`, but for kernels that fail."""
    device = choose_device(None)
    peaks = _apart(measure_peaks, device, True).peaks
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(given.jobs) as jobs:

        def one(text):
            name, _, path = text.rpartition("=")
            try:
                return _apart(_work, work, given, name or Path(path).stem, path, device, peaks, Path(folder))
            except Exception as error:
                print(f"{text} FAILS: {error}"[:300], flush=True)

        return list(filter(None, jobs.map(one, given.spaces)))


def _work(work, given, *kernel):
    return work(Kernel(*kernel), given)


def _apart(function, *arguments):
    """A configuration may crash the driver."""
    with ProcessPoolExecutor(1, get_context("spawn")) as own:
        return own.submit(function, *arguments).result()
