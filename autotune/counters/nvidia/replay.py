"""Count a configuration's replay, and check that it did what the OpenCL launch does."""

import contextlib
import functools
from collections.abc import Callable, Sequence

import pyopencl as cl

from autotune.counters.nvidia.cupti import RangeProfiler
from autotune.counters.nvidia.driver import Memory, Mirror, finish, launcher, open_context
from autotune.counters.nvidia_metrics import DURATION_NS, METRICS, from_nvidia
from autotune.counters.pipeline import combined
from autotune.counters.source import Rig, UnavailableError
from autotune.counters.sweep import CacheSweep
from autotune.hardware import Device
from autotune.measurement import Reading
from autotune.space.plan import BufferArgument, LaunchPlan

_MAX_TIME_RATIO = 1.5
_CLOCKS_DIFFER_MS = 0.01  # for each launch: an OpenCL event spans more of a launch's overhead than CUPTI does

Launch = Callable[[], None]


class Replay:
    def __init__(self, device: Device, handle: cl.Device) -> None:
        self._profiler = RangeProfiler(*open_context(handle), METRICS)
        self._mirrors: dict[str, Mirror] = {}
        self._sweep: Launch | None = None
        self._kept = contextlib.ExitStack()

    def read(self, rig: Rig) -> Reading:
        opencl_ms = rig.time_ms()
        self._mirror(rig)
        memory = {name: mirror.memory for name, mirror in self._mirrors.items()}
        with contextlib.ExitStack() as stack:
            launches = [stack.enter_context(launcher(rig.program, launch, memory)) for launch in rig.plan.launches]
            metrics = [
                self._profiler.count(functools.partial(self._prepare, rig, launches, at), launch)
                for at, launch in enumerate(launches)
            ]
        self._require_same_output(rig)
        durations_ms = [launch[DURATION_NS] / 1e6 for launch in metrics]
        ratio = sum(durations_ms) / opencl_ms
        is_close = abs(sum(durations_ms) - opencl_ms) < _CLOCKS_DIFFER_MS * len(launches)
        if not is_close and max(ratio, 1 / ratio) > _MAX_TIME_RATIO:
            note = f"the replay took {ratio:.2f} times as long as the OpenCL launch, so its counters are not used"
            return Reading({"replay_time_ratio": ratio}, note=note)
        return Reading(combined(list(map(from_nvidia, metrics)), durations_ms) | {"replay_time_ratio": ratio})

    def _mirror(self, rig: Rig) -> None:
        """Buffers outlive configurations, so most are mirrored once."""
        rig.restore()
        for name, buffer in rig.buffers.items():
            if name not in self._mirrors or self._mirrors[name].buffer is not buffer:
                self._mirrors.pop(name, None)
                self._mirrors[name] = Mirror(rig.queue, buffer)
        if rig.sweep and not self._sweep:
            self._sweep = self._sweep_launcher(rig.sweep)

    def _sweep_launcher(self, sweep: CacheSweep) -> Launch:
        launch = LaunchPlan("sweep", (sweep.items,), (256,), (BufferArgument("lines"),))
        return self._kept.enter_context(launcher(sweep.program, launch, {"lines": Memory(sweep.bytes)}))

    def _prepare(self, rig: Rig, launches: Sequence[Launch], counted: int) -> None:
        """Leave the buffers and the cache as the counted launch finds them when it is timed."""
        if not self._sweep:
            self._restore_outputs(rig)
            for launch in launches:
                launch()
        self._restore_outputs(rig)
        for launch in [*([self._sweep] if self._sweep else []), *launches[:counted]]:
            launch()

    def _restore_outputs(self, rig: Rig) -> None:
        for name, buffer in rig.plan.buffers.items():
            if buffer.access != "read":
                self._mirrors[name].restore()
        finish()

    def _require_same_output(self, rig: Rig) -> None:
        for name, buffer in rig.plan.buffers.items():
            if buffer.is_output:
                self._mirrors[name].copy_to_opencl()
        if fault := rig.fault():
            self._mirrors.clear()
            raise UnavailableError(f"the replay's output is not the OpenCL launch's: {fault}")
