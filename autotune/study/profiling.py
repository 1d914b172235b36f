"""Measure chosen configurations, outside any study."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from autotune.calibration import Calibration, SourceTrust
from autotune.calibration.known_answers import check_sources
from autotune.calibration.peaks import measure_peaks
from autotune.config import Config, Value
from autotune.counters import Coverage
from autotune.counters.derived import Figure, counters, figures
from autotune.counters.sources import source_faults
from autotune.device import Device
from autotune.device.sharing import device_lock
from autotune.errors import NoResultError
from autotune.measure import Form
from autotune.measure.evaluator import default_failure
from autotune.measurement import Measurement
from autotune.options import Objective
from autotune.prior.advice import Advice, advice
from autotune.store import Store
from autotune.store.records import Contender, Description
from autotune.study.counting import Counting, failed_if_faulty, saved_calibration
from autotune.study.energy import ENERGY_ROUNDS, read_in_rounds, require_energy_sensor
from autotune.study.problem import Problem
from autotune.study.rounds import time_interleaved


@dataclass(frozen=True)
class Profile:
    config: Config
    measurement: Measurement
    device: Device
    description: Description
    calibration: Calibration
    unused_sources: dict[str, str]  # and why
    advice: list[Advice] | None = None  # for a kernel as written that is traced and has rewrites

    @property
    def counters(self) -> dict[str, float]:
        return counters(self.measurement, self.device)

    @property
    def figures(self) -> dict[str, Figure]:
        """The counters, each with its source and whether it is modelled."""
        return figures(self.measurement, self.device)


def check(problem: Problem) -> Profile:
    """Raises NoResultError unless the default is correct."""
    with contextlib.closing(problem.evaluator()) as evaluator:
        if (measurement := evaluator.submit(problem.default).result()).ok:
            evaluator.require_proof()
    if not measurement.ok:
        raise NoResultError(default_failure(problem.default, measurement, problem.description.has_own_answer))
    return Profile(problem.default, measurement, problem.device, problem.description, Calibration(), {})


def profile(
    problem: Problem,
    given: Sequence[Mapping[str, Value]],
    store: Store,
    coverage: Coverage,
    sources: Sequence[str] | None,
    objective: Objective = Objective.TIME,
) -> list[Profile]:
    configs = [problem.config(config, problem.default, "--config") for config in given]
    with problem.lock(), contextlib.closing(problem.evaluator()) as evaluator:
        counting = Counting(evaluator, problem.device, store, coverage, sources)
        if objective is Objective.ENERGY:
            require_energy_sensor(evaluator)
        evaluator.start(len(configs))
        counting.prebuild(configs, Form.TRACED)
        timed = time_interleaved(
            evaluator, [Contender(config, evaluator.submit(config).result()) for config in configs]
        )
        if objective is Objective.ENERGY:
            timed = read_in_rounds(evaluator, timed, ENERGY_ROUNDS)
        counted = list(
            map(failed_if_faulty, counting.in_full([(contender.config, contender.measurement) for contender in timed]))
        )
        counting.check_peaks(min(counted, key=lambda m: m.time_ms or math.inf), problem.description.cache == "warm")
        context = problem.device, problem.description, counting.calibration, counting.faults
    return [
        Profile(config, measured, *context, _advice(problem, measured, counting) if config == problem.default else None)
        for config, measured in zip(configs, counted, strict=True)
    ]


def _advice(problem: Problem, as_written: Measurement, counting: Counting) -> list[Advice] | None:
    prior = problem.prior(as_written, counting.calibration.peaks, use_counters=True)
    return [_placed(one, problem) for one in advice(prior)] if prior and prior.uses_counters else None


def _placed(one: Advice, problem: Problem) -> Advice:
    """Where the evidence has no line, the one that the rewrite changes, or else the kernel's first."""
    if one.line or not (kernel := problem.recipe(one.config).rewritten):
        return one
    places = [(change.file, change.line) for change in kernel.changes if change.rewrite == one.rewrite and change.line]
    file, line = next(iter(places), (kernel.file, kernel.line))
    return replace(one, file=file, line=line)


def calibrate(device: Device, store: Store, quick: bool) -> Calibration:
    [faults] = source_faults([device])
    with device_lock(device):
        trust = check_sources(device, [name for name, fault in faults.items() if not fault])
        trust |= {name: SourceTrust(failure=fault, opened=False) for name, fault in faults.items() if fault}
        calibration = replace(measure_peaks(device, quick), sources=trust)
    return saved_calibration(device, calibration, store)
