"""Run a configuration under rocprofv3, and match its dispatches to the plan's launches."""

from __future__ import annotations

import math
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from autotune.counters.amd.metrics import from_amd, passes
from autotune.counters.amd.output import read_dispatches
from autotune.counters.pipeline import combined
from autotune.counters.source import Rig, UnavailableError
from autotune.hardware import Device
from autotune.measurement import Reading
from autotune.space.plan import LaunchPlan

if TYPE_CHECKING:
    import pyopencl as cl

_ALL_ZERO = (
    "rocprofv3 counted no instructions, so its other zeros mean nothing; on RDNA 3 and later, set a stable power"
    " state with: sudo amd-smi set -g N -l stable_std (and afterwards -l auto)"
)


class Rocprof:
    def __init__(self, device: Device, handle: cl.Device) -> None:
        if not (executable := shutil.which("rocprofv3") or shutil.which("rocprofv3", path="/opt/rocm/bin")):
            raise UnavailableError("rocprofv3 is missing; install ROCm's rocprofiler-sdk package")
        self._executable, self._passes = executable, passes(device.architecture)

    def read(self, rig: Rig) -> Reading:
        """The worker's deadline covers the profiler, which dies with the worker's process group."""
        launches = rig.plan.launches
        values: list[dict[str, float]] = [{"work_items": math.prod(launch.global_size)} for launch in launches]
        failures, command = [], rig.command()
        for counters in self._passes:
            try:
                for launch, counted in zip(values, self._run_pass(counters, command, launches), strict=True):
                    launch |= counted
            except UnavailableError as error:
                if counters is self._passes[0]:
                    raise
                failures.append(f"no {', '.join(counters)}: {error}")
            if not all(launch.get("SQ_INSTS_VALU") for launch in values):
                raise UnavailableError(_ALL_ZERO)
        durations = [launch.get("end_ns", 0) - launch.get("start_ns", 0) or launch["work_items"] for launch in values]
        return Reading(combined(list(map(from_amd, values)), durations), note="; ".join(failures))

    def _run_pass(
        self, counters: list[str], command: list[str], launches: Sequence[LaunchPlan]
    ) -> list[dict[str, float]]:
        """One pass to a run, so that a counter which this chip lacks costs only its own pass."""
        with tempfile.TemporaryDirectory(prefix="autotune-rocprof-") as folder:
            options = ["--pmc", *counters, "--output-format", "csv", "-d", folder, "-o", "run", "--"]
            run = subprocess.run(
                [self._executable, *options, *command], capture_output=True, text=True, errors="replace"
            )
            files = sorted(Path(folder).rglob("*counter_collection.csv"))
            if run.returncode or not files:
                last_words = "".join(run.stderr.strip().splitlines()[-1:]) or "it wrote no counters"
                raise UnavailableError(f"rocprofv3 ended with status {run.returncode}: {last_words}")
            # The child's last launches are the pipeline's. Those before them fill the buffers and sweep the cache.
            counted = [dispatch for file in files for dispatch in read_dispatches(file)][-len(launches) :]
        if [dispatch.kernel for dispatch in counted] != [launch.kernel for launch in launches]:
            raise UnavailableError("rocprofv3 did not see the kernel's launches; it needs ROCm's own OpenCL runtime")
        return [dispatch.values for dispatch in counted]
