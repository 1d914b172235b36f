"""The work-group size to trace a launch with, and what the traced kernel needs in order to launch at that size."""

import math

import pyopencl as cl

from autotune.counters.source import Rig, UnavailableError
from autotune.space.plan import LaunchPlan

PLAUSIBLE_GROUP_SIZE = 256
NVIDIA_REGISTERS_PER_GROUP, NVIDIA_REGISTERS_PER_ITEM = 65536, 255


def local_size_of(rig: Rig, launch: LaunchPlan) -> tuple[int, ...]:
    local_size = launch.local_size or _required(rig, launch) or _plausible(rig, launch)
    if any(size % local for size, local in zip(launch.global_size, local_size, strict=True)):
        raise UnavailableError(f"the tracer needs whole work-groups, and {launch.kernel} is launched with partial ones")
    return local_size


def register_limit(device: cl.Device, local_size: tuple[int, ...]) -> list[str]:
    """Compiler options. NVIDIA hands registers out in eights, to four warps at a time."""
    if "cl_nv_compiler_options" not in device.extensions:
        return []
    share = NVIDIA_REGISTERS_PER_GROUP // (math.ceil(math.prod(local_size) / 128) * 128) // 8 * 8
    return [f"-cl-nv-maxrregcount={min(share, NVIDIA_REGISTERS_PER_ITEM)}"]


def _required(rig: Rig, launch: LaunchPlan) -> tuple[int, ...]:
    """What reqd_work_group_size asks for; empty without that attribute."""
    kernel = cl.Kernel(rig.program, launch.kernel)
    sizes = kernel.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, rig.queue.device)
    return tuple(filter(None, sizes[: len(launch.global_size)]))


def _plausible(rig: Rig, launch: LaunchPlan) -> tuple[int, ...]:
    """Runtimes fill the first dimension first."""
    limit = min(rig.queue.device.max_work_group_size, PLAUSIBLE_GROUP_SIZE)
    sizes: list[int] = []
    for size, most in zip(launch.global_size, rig.queue.device.max_work_item_sizes, strict=False):
        room = min(limit // math.prod(sizes), most)
        sizes.append(max(divisor for divisor in range(1, room + 1) if size % divisor == 0))
    return tuple(sizes)
