"""Count configurations' replays, and check that each did what its OpenCL launch does."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyopencl as cl

from autotune.counters.nvidia.cupti import RangeProfiler
from autotune.counters.nvidia.driver import Memory, Mirror, launcher, open_context
from autotune.counters.nvidia_metrics import DURATION_NS, METRICS, from_nvidia
from autotune.counters.pipeline import combined
from autotune.counters.source import Rig, UnavailableError
from autotune.counters.sweep import CacheSweep
from autotune.hardware import Device
from autotune.measurement import Reading
from autotune.space.plan import BufferArgument, LaunchPlan

_MAX_TIME_RATIO = 1.5
_CLOCKS_DIFFER_MS = 0.01  # for each launch: an OpenCL event spans more of a launch's overhead than CUPTI does
_CONSTANT_NOTE = "the replay reads __constant arguments from global memory, so its load counters include them"

Launch = Callable[[], None]


@dataclass(frozen=True)
class _Replayed:
    rig: Rig
    launches: list[Launch]
    opencl_ms: float


class Replay:
    def __init__(self, device: Device, handle: cl.Device) -> None:
        self._profiler = RangeProfiler(*open_context(handle), METRICS)
        self._mirrors: dict[str, Mirror] = {}
        self._sweep: Launch | None = None
        self._kept = contextlib.ExitStack()

    def read(self, rig: Rig) -> Reading:
        return self.read_all([rig])[0]

    def read_all(self, rigs: Sequence[Rig]) -> list[Reading]:
        """Starting a pass costs far more than a launch, so all the rigs share each pass."""
        self._mirror(rigs[0])
        readings: dict[int, Reading] = {}
        replays: dict[int, _Replayed] = {}
        with contextlib.ExitStack() as modules:
            for at, rig in enumerate(rigs):
                try:
                    replays[at] = self._verified(rig, modules)
                except UnavailableError as error:
                    readings[at] = Reading(note=str(error))
            readings |= dict(zip(replays, self._count(list(replays.values())), strict=True)) if replays else {}
        return [readings[at] for at in range(len(rigs))]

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

    def _verified(self, rig: Rig, modules: contextlib.ExitStack) -> _Replayed:
        memory = {name: mirror.memory for name, mirror in self._mirrors.items()}
        launches = [modules.enter_context(launcher(rig.program, launch, memory)) for launch in rig.plan.launches]
        opencl_ms = rig.time_ms()
        self._run(launches)
        for name, buffer in rig.plan.buffers.items():
            if buffer.is_output:
                self._mirrors[name].copy_to_opencl()
        if fault := rig.fault():
            raise UnavailableError(f"the replay's output is not the OpenCL launch's: {fault}")
        return _Replayed(rig, launches, opencl_ms)

    def _run(self, launches: Sequence[Launch]) -> None:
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
                self._restore_unless_swept(replay.rig)
                for launch in replay.launches:
                    launch()

        total = sum(map(len, lead_ins)) + sum(len(replay.launches) for replay in replays)
        metrics, readings = self._profiler.count(one_pass, total), []
        for lead_in, replay in zip(lead_ins, replays, strict=True):
            end = len(lead_in) + len(replay.launches)
            readings.append(_reading(replay, metrics[len(lead_in) : end]))
            del metrics[:end]
        return readings

    def _restore_unless_swept(self, rig: Rig) -> None:
        for name, buffer in rig.plan.buffers.items():
            if not self._sweep and buffer.access != "read":
                self._mirrors[name].restore()


def _reading(replay: _Replayed, metrics: list[dict[str, float]]) -> Reading:
    durations_ms = [launch[DURATION_NS] / 1e6 for launch in metrics]
    ratio = sum(durations_ms) / replay.opencl_ms
    is_close = abs(sum(durations_ms) - replay.opencl_ms) < _CLOCKS_DIFFER_MS * len(metrics)
    if not is_close and max(ratio, 1 / ratio) > _MAX_TIME_RATIO:
        note = f"the replay took {ratio:.2f} times as long as the OpenCL launch, so its counters are not used"
        return Reading({"replay_time_ratio": ratio}, note=note)
    counters = combined(list(map(from_nvidia, metrics)), durations_ms) | {"replay_time_ratio": ratio}
    return Reading(counters, note=_CONSTANT_NOTE if b".ptr .const" in replay.rig.program.binaries[0] else "")
