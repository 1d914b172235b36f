"""NVIDIA's profilers see no OpenCL launch, so the program's PTX is replayed through CUDA.

Each replay is checked to have done what its OpenCL launch does.
"""

import functools
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from autotune.backends import Buffer, DeviceError, Program, Runtime, bound_arguments
from autotune.backends.cuda import CudaRuntime
from autotune.backends.cuda.nvrtc import Compiled
from autotune.backends.cuda.programs import CudaKernel, CudaProgram
from autotune.counters.nvidia.passes import Metrics, PassCounter, counters_of, durations_ms
from autotune.counters.nvidia_ptx import LOCAL_ALIGNMENT, cuda_ptx
from autotune.counters.sources import CacheSweep, Launchable, Repeatable, UnavailableError
from autotune.device import Device
from autotune.measurement import Reading
from autotune.space.plan import BufferArgument, LaunchPlan, LocalArgument, Plan

_MARGIN_BYTES = 64 * 1024  # a stray read that OpenCL's guard bands absorb must not fault here
_STAGED_BYTES = 2**24  # fresh host memory for a whole buffer would cost more than the copies
_MAX_TIME_RATIO = 1.5
_CLOCKS_DIFFER_MS = 0.01  # for each launch: an OpenCL event spans more of a launch's overhead than CUPTI does
_CONSTANT_NOTE = "the replay reads __constant arguments from global memory, so its load counters include them"
_COMPARE = """
__kernel void compare(__global const uchar *one, __global const uchar *other, ulong size, __global uchar *differ) {
    if (get_global_id(0) < size && one[get_global_id(0)] != other[get_global_id(0)]) *differ = 1;
}
"""


class _Mirror:
    """An OpenCL buffer's twin, with a copy of what it held when the twin was made."""

    def __init__(self, opencl: Runtime, cuda: CudaRuntime, buffer: Buffer) -> None:
        self.buffer, self._opencl, self._cuda = buffer, opencl, cuda
        cuda.fill(padded := cuda.allocate(buffer.size + 2 * _MARGIN_BYTES), np.zeros(1, np.uint8))
        self.memory, self._initial = padded.part(_MARGIN_BYTES, buffer.size), cuda.allocate(buffer.size)
        host = np.empty(_STAGED_BYTES, np.uint8)
        for start in range(0, buffer.size, _STAGED_BYTES):
            opencl.read(buffer, part := host[: buffer.size - start], start)
            cuda.write(self._initial, part, start)
        self.restore()
        self.verified: Buffer | None = None  # an earlier result that passed

    def restore(self) -> None:
        self._cuda.copy(self.memory, self._initial)

    def copy_to_opencl(self) -> None:
        self._cuda.read(self.memory, host := np.empty(self.memory.size, np.uint8))
        self._opencl.write(self.buffer, host)

    def note_verified(self) -> None:
        self.verified = self.verified or self._cuda.allocate(self.memory.size)
        self._cuda.copy(self.verified, self.memory)


class Replay:
    def __init__(self, device: Device) -> None:
        self._counter = PassCounter(device)
        self._cuda, self._mirrors = self._counter.runtime, dict[str, _Mirror]()

    def read(self, instance: Launchable) -> Reading:
        return self.read_all([instance])[0]

    def read_all(self, instances: Iterable[Launchable]) -> list[Reading]:
        readings, runs, opencl_ms, notes = dict[int, Reading](), dict[int, Repeatable](), list[float](), list[str]()
        is_cold = False
        for at, instance in enumerate(instances):
            try:
                runs[at], is_cold = self._verified(instance), bool(instance.sweep)
            except (UnavailableError, DeviceError) as error:
                readings[at] = Reading(note=str(error))
                continue
            opencl_ms.append(instance.time_ms())
            notes.append(_CONSTANT_NOTE if b".ptr .const" in instance.program.binary else "")
        counted = self._counter.count(list(runs.values()), self._sweep if is_cold else None)
        readings |= dict(zip(runs, map(_reading, counted, opencl_ms, notes), strict=True))
        return [readings[at] for at in sorted(readings)]

    @functools.cached_property
    def _sweep(self) -> CacheSweep:
        return CacheSweep(self._cuda)

    def _mirror(self, instance: Launchable) -> None:
        """Buffers outlive configurations, so most are mirrored once."""
        instance.restore()
        for name, buffer in instance.buffers.items():
            if name not in self._mirrors or self._mirrors[name].buffer is not buffer:
                self._mirrors.pop(name, None)
                self._mirrors[name] = _Mirror(instance.runtime, self._cuda, buffer)

    def _verified(self, instance: Launchable) -> Repeatable:
        """An output crosses to OpenCL through the host, which is slow. So one that has passed before stays here."""
        self._mirror(instance)
        plan, memory = instance.plan, {name: mirror.memory for name, mirror in self._mirrors.items()}
        run = Repeatable(
            [_launcher(self._cuda, instance.program, launch, memory) for launch in plan.launches],
            [self._mirrors[name].restore for name, buffer in plan.buffers.items() if buffer.access != "read"],
        )
        run.restore()
        run.run()
        outputs = [self._mirrors[name] for name, buffer in plan.buffers.items() if buffer.is_output]
        if not all(map(self._is_as_verified, outputs)):
            for mirror in outputs:
                mirror.copy_to_opencl()
            if fault := instance.fault():
                raise UnavailableError(f"the replay's output is not the OpenCL launch's: {fault}")
            for mirror in outputs:
                mirror.note_verified()
        return run

    @functools.cached_property
    def _compare(self) -> CudaKernel:
        return self._cuda.compile(_COMPARE).kernel("compare")

    def _is_as_verified(self, mirror: _Mirror) -> bool:
        if not mirror.verified:
            return False
        size, flag = mirror.memory.size, self._cuda.upload(differ := np.zeros(1, np.uint8))
        self._cuda.launch(
            self._compare, (-(-size // 256) * 256,), (256,), [mirror.memory, mirror.verified, np.uint64(size), flag]
        )
        self._cuda.read(flag, differ)
        return not differ.any()


def prebuild(program: Program, plan: Plan, device: Device) -> None:
    """In another worker. Assembling a large kernel is most of a reading's time, and the driver's cache keeps it."""
    CudaRuntime(device).finish()
    for launch in plan.distinct_launches:
        _ = _for_cuda(program, launch)[0].function


def _for_cuda(program: Program, launch: LaunchPlan) -> tuple[CudaKernel, int]:
    """The launch's kernel, and the bytes that its `__local` arguments take. The driver assembles it, as for OpenCL."""
    offsets, local_bytes = {}, 0
    for position, argument in enumerate(launch.arguments):
        if isinstance(argument, LocalArgument):
            offsets[position] = -(-local_bytes // LOCAL_ALIGNMENT) * LOCAL_ALIGNMENT
            local_bytes = offsets[position] + argument.bytes
    ptx = cuda_ptx(program.binary, launch.kernel, offsets)
    return CudaProgram(Compiled(ptx, ptx.decode())).kernel(launch.kernel), local_bytes


def _launcher(
    cuda: CudaRuntime, program: Program, launch: LaunchPlan, memory: Mapping[str, Buffer]
) -> Callable[[], object]:
    if launch.local_size is None:
        raise UnavailableError("the work-group size that the runtime picks is unknown; give `local` in the space")
    if any(launch.offset or ()) or any(isinstance(a, BufferArgument) and a.image for a in launch.arguments):
        raise UnavailableError("a launch with a global offset or an image cannot be replayed through CUDA")
    kernel, local_bytes = _for_cuda(program, launch)
    arguments = [None if isinstance(a, LocalArgument) else a for a in bound_arguments(launch.arguments, memory)]
    return cuda.repeatable(kernel, launch.global_size, launch.local_size, [*arguments, LocalArgument(local_bytes)])


def _reading(metrics: Metrics, opencl_ms: float, note: str) -> Reading:
    ratio = (replay_ms := sum(durations_ms(metrics))) / opencl_ms
    if abs(replay_ms - opencl_ms) >= _CLOCKS_DIFFER_MS * len(metrics) and max(ratio, 1 / ratio) > _MAX_TIME_RATIO:
        note = f"the replay took {ratio:.2f} times as long as the OpenCL launch, so its counters are not used"
        return Reading({"replay_time_ratio": ratio}, note=note)
    return Reading(counters_of(metrics) | {"replay_time_ratio": ratio}, note=note)
