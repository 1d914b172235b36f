"""NVIDIA's hardware counters. Its profilers see no OpenCL launch, so the program's PTX is replayed through CUDA.

Each replay is checked to have done what its OpenCL launch does.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from autotune.backends import Program
from autotune.counters.catalogue import combined
from autotune.counters.nvidia.cupti import RangeProfiler
from autotune.counters.nvidia.driver import CudaMemory, Mirror, launcher, loaded, open_context
from autotune.counters.nvidia_metrics import DURATION_NS, METRICS, from_nvidia
from autotune.counters.sources import CacheSweep, Launchable, UnavailableError
from autotune.device import Device
from autotune.measurement import Reading
from autotune.space.plan import BufferArgument, LaunchPlan, Plan, ScalarArgument

_MAX_TIME_RATIO = 1.5
_CLOCKS_DIFFER_MS = 0.01  # for each launch: an OpenCL event spans more of a launch's overhead than CUPTI does
_CONSTANT_NOTE = "the replay reads __constant arguments from global memory, so its load counters include them"

_COMPARE = """
__kernel void compare(__global const uchar *one, __global const uchar *other, ulong size, __global uchar *differ) {
    const ulong first = 16 * get_global_id(0);
    if (first + 16 <= size && all(*(__global const uint4 *)(one + first) == *(__global const uint4 *)(other + first)))
        return;
    for (ulong i = first; i < min(first + 16, size); ++i) if (one[i] != other[i]) *differ = 1;
}
"""

RunLaunch = Callable[[], None]


@dataclass(frozen=True)
class _Replayed:
    instance: Launchable
    launches: list[RunLaunch]
    mirrors: dict[str, Mirror]  # its scratch buffers may be its own
    opencl_ms: float

    def run(self, launches: Sequence[RunLaunch]) -> None:
        for mirror in self.mirrors.values():
            mirror.restore()
        for launch in launches:
            launch()


class Replay:
    def __init__(self, device: Device) -> None:
        self._device, self._profiler = device, RangeProfiler(*open_context(device), METRICS)
        self._mirrors: dict[str, Mirror] = {}
        self._sweep: RunLaunch | None = None
        self._compare: Program | None = None
        self._kept = contextlib.ExitStack()

    def read(self, instance: Launchable) -> Reading:
        return self.read_all([instance])[0]

    def read_all(self, instances: Iterable[Launchable]) -> list[Reading]:
        """Starting a pass costs far more than a launch, so all the instances share each pass."""
        open_context(self._device)  # another thread may have opened this source
        readings: dict[int, Reading] = {}
        replays: dict[int, _Replayed] = {}
        with contextlib.ExitStack() as modules:
            for at, instance in enumerate(instances):
                self._mirror(instance)
                try:
                    replays[at] = self._verified(instance, self._loaded(instance, modules))
                except UnavailableError as error:
                    readings[at] = Reading(note=str(error))
            readings |= dict(zip(replays, self._count(list(replays.values())), strict=True)) if replays else {}
        return [readings[at] for at in sorted(readings)]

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

    def _loaded(self, instance: Launchable, modules: contextlib.ExitStack) -> list[RunLaunch]:
        memory = {name: mirror.memory for name, mirror in self._mirrors.items()}
        return [modules.enter_context(launcher(instance.program, launch, memory)) for launch in instance.plan.launches]

    def _verified(self, instance: Launchable, launches: list[RunLaunch]) -> _Replayed:
        """An output crosses to OpenCL through the host, which is slow. So one that has passed before stays here."""
        replay = _Replayed(instance, launches, dict(self._mirrors), instance.time_ms())
        replay.run(launches)
        outputs = [self._mirrors[name] for name, buffer in instance.plan.buffers.items() if buffer.is_output]
        if not all(self._is_as_verified(mirror, instance) for mirror in outputs):
            for mirror in outputs:
                mirror.copy_to_opencl()
            if fault := instance.fault():
                raise UnavailableError(f"the replay's output is not the OpenCL launch's: {fault}")
            for mirror in outputs:
                mirror.note_verified()
        return replay

    def _is_as_verified(self, mirror: Mirror, instance: Launchable) -> bool:
        if not mirror.verified:
            return False
        size, memory = mirror.memory.size, {"one": mirror.memory, "other": mirror.verified, "differ": CudaMemory(1)}
        one, other, differ = map(BufferArgument, memory)
        arguments = one, other, ScalarArgument(None, size.to_bytes(8, "little")), differ
        launch = LaunchPlan("compare", (-(-size // 4096) * 256,), (256,), arguments)
        self._compare = self._compare or instance.runtime.compile(_COMPARE)
        with launcher(self._compare, launch, memory) as compare:
            compare()
        return not memory["differ"].read().any()

    def _count(self, replays: Sequence[_Replayed]) -> list[Reading]:
        """Before each pipeline comes a sweep, or a run to warm the cache. Their counts are thrown away."""
        lead_ins = [[self._sweep] if self._sweep else replay.launches for replay in replays]

        def one_pass() -> None:
            for lead_in, replay in zip(lead_ins, replays, strict=True):
                replay.run(lead_in)
                self._restore_unless_swept(replay)
                for launch in replay.launches:
                    launch()

        total = sum(map(len, lead_ins)) + sum(len(replay.launches) for replay in replays)
        metrics, readings = self._profiler.count(one_pass, total), []
        for lead_in, replay in zip(lead_ins, replays, strict=True):
            end = len(lead_in) + len(replay.launches)
            readings.append(_reading(replay, metrics[len(lead_in) : end]))
            del metrics[:end]
        return readings

    def _restore_unless_swept(self, replay: _Replayed) -> None:
        for name, buffer in replay.instance.plan.buffers.items():
            if not self._sweep and buffer.access != "read":
                replay.mirrors[name].restore()


def open_source(device: Device) -> Replay:
    return Replay(device)


def prebuild(program: Program, plan: Plan, device: Device) -> None:
    """In another worker. Assembling a large kernel is most of a reading's time, and the driver's cache keeps it."""
    open_context(device)
    for launch in plan.distinct_launches:
        with loaded(program, launch):
            pass


def _reading(replay: _Replayed, metrics: list[dict[str, float]]) -> Reading:
    durations_ms = [launch[DURATION_NS] / 1e6 for launch in metrics]
    ratio = sum(durations_ms) / replay.opencl_ms
    is_close = abs(sum(durations_ms) - replay.opencl_ms) < _CLOCKS_DIFFER_MS * len(metrics)
    if not is_close and max(ratio, 1 / ratio) > _MAX_TIME_RATIO:
        note = f"the replay took {ratio:.2f} times as long as the OpenCL launch, so its counters are not used"
        return Reading({"replay_time_ratio": ratio}, note=note)
    counters = combined(list(map(from_nvidia, metrics)), durations_ms) | {"replay_time_ratio": ratio}
    return Reading(counters, note=_CONSTANT_NOTE if b".ptr .const" in replay.instance.program.binary else "")
