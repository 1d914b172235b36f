"""NVIDIA's hardware counters. Its profilers see no OpenCL launch, so the program's PTX is replayed through CUDA.

Each replay is checked to have done what its OpenCL launch does.
"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autotune.counters.catalogue import combined
from autotune.counters.nvidia.cupti import RangeProfiler
from autotune.counters.nvidia.driver import CudaMemory, Mirror, launcher, open_context
from autotune.counters.nvidia_metrics import DURATION_NS, METRICS, from_nvidia
from autotune.counters.sources import CacheSweep, Launchable, UnavailableError
from autotune.device import Device
from autotune.measurement import Reading
from autotune.space.plan import BufferArgument, LaunchPlan

_MAX_TIME_RATIO = 1.5
_CLOCKS_DIFFER_MS = 0.01  # for each launch: an OpenCL event spans more of a launch's overhead than CUPTI does
_CONSTANT_NOTE = "the replay reads __constant arguments from global memory, so its load counters include them"

RunLaunch = Callable[[], None]


@dataclass(frozen=True)
class _Replayed:
    instance: Launchable
    launches: list[RunLaunch]
    opencl_ms: float


class Replay:
    def __init__(self, device: Device) -> None:
        self._profiler = RangeProfiler(*open_context(device), METRICS)
        self._mirrors: dict[str, Mirror] = {}
        self._sweep: RunLaunch | None = None
        self._kept = contextlib.ExitStack()

    def read(self, instance: Launchable) -> Reading:
        return self.read_all([instance])[0]

    def read_all(self, instances: Sequence[Launchable]) -> list[Reading]:
        """Starting a pass costs far more than a launch, so all the instances share each pass."""
        self._mirror(instances[0])
        readings: dict[int, Reading] = {}
        replays: dict[int, _Replayed] = {}
        with contextlib.ExitStack() as modules:
            for at, instance in enumerate(instances):
                try:
                    replays[at] = self._verified(instance, modules)
                except UnavailableError as error:
                    readings[at] = Reading(note=str(error))
            readings |= dict(zip(replays, self._count(list(replays.values())), strict=True)) if replays else {}
        return [readings[at] for at in range(len(instances))]

    def _mirror(self, instance: Launchable) -> None:
        """Buffers outlive configurations, so most are mirrored once."""
        instance.restore()
        for name, buffer in instance.buffers.items():
            if name not in self._mirrors or self._mirrors[name].buffer is not buffer:
                self._mirrors.pop(name, None)
                self._mirrors[name] = Mirror(instance.runtime, buffer)
        if instance.sweep and not self._sweep:
            self._sweep = self._sweep_launcher(instance.sweep)

    def _sweep_launcher(self, sweep: CacheSweep) -> RunLaunch:
        launch = LaunchPlan("sweep", (sweep.items,), (256,), (BufferArgument("lines"),))
        return self._kept.enter_context(launcher(sweep.program, launch, {"lines": CudaMemory(sweep.bytes)}))

    def _verified(self, instance: Launchable, modules: contextlib.ExitStack) -> _Replayed:
        memory = {name: mirror.memory for name, mirror in self._mirrors.items()}
        launches = [
            modules.enter_context(launcher(instance.program, launch, memory)) for launch in instance.plan.launches
        ]
        opencl_ms = instance.time_ms()
        self._run(launches)
        for name, buffer in instance.plan.buffers.items():
            if buffer.is_output:
                self._mirrors[name].copy_to_opencl()
        if fault := instance.fault():
            raise UnavailableError(f"the replay's output is not the OpenCL launch's: {fault}")
        return _Replayed(instance, launches, opencl_ms)

    def _run(self, launches: Sequence[RunLaunch]) -> None:
        for mirror in self._mirrors.values():
            mirror.restore()
        for launch in launches:
            launch()

    def _count(self, replays: Sequence[_Replayed]) -> list[Reading]:
        """Before each pipeline comes a sweep, or a run to warm the cache. Their counts are thrown away."""
        lead_ins = [[self._sweep] if self._sweep else replay.launches for replay in replays]

        def one_pass() -> None:
            for lead_in, replay in zip(lead_ins, replays, strict=True):
                self._run(lead_in)
                self._restore_unless_swept(replay.instance)
                for launch in replay.launches:
                    launch()

        total = sum(map(len, lead_ins)) + sum(len(replay.launches) for replay in replays)
        metrics, readings = self._profiler.count(one_pass, total), []
        for lead_in, replay in zip(lead_ins, replays, strict=True):
            end = len(lead_in) + len(replay.launches)
            readings.append(_reading(replay, metrics[len(lead_in) : end]))
            del metrics[:end]
        return readings

    def _restore_unless_swept(self, instance: Launchable) -> None:
        for name, buffer in instance.plan.buffers.items():
            if not self._sweep and buffer.access != "read":
                self._mirrors[name].restore()


def open_source(device: Device) -> Replay:
    return Replay(device)


def _reading(replay: _Replayed, metrics: list[dict[str, float]]) -> Reading:
    durations_ms = [launch[DURATION_NS] / 1e6 for launch in metrics]
    ratio = sum(durations_ms) / replay.opencl_ms
    is_close = abs(sum(durations_ms) - replay.opencl_ms) < _CLOCKS_DIFFER_MS * len(metrics)
    if not is_close and max(ratio, 1 / ratio) > _MAX_TIME_RATIO:
        note = f"the replay took {ratio:.2f} times as long as the OpenCL launch, so its counters are not used"
        return Reading({"replay_time_ratio": ratio}, note=note)
    counters = combined(list(map(from_nvidia, metrics)), durations_ms) | {"replay_time_ratio": ratio}
    return Reading(counters, note=_CONSTANT_NOTE if b".ptr .const" in replay.instance.program.binary else "")
