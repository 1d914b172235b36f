"""Empty the device's caches before a timed launch."""

import numpy as np
import pyopencl as cl

from autotune.hardware import Device

# Reading leaves clean lines. Writing would leave dirty ones for the timed kernel to write back.
_SOURCE = """
__kernel void sweep(__global const uint4 *lines, __global uint *never) {
    uint4 v = lines[get_global_id(0)];
    if (v.x | v.y | v.z | v.w) *never = 1;
}
"""
_STEP = 2**16


class CacheFlush:
    def __init__(self, queue: cl.CommandQueue, device: Device) -> None:
        # Drivers report the first or second level at best: an H100's 50 MB of L2 reads as 4 MB.
        wanted = max(256 * 2**20, 2 * device.limits["global_mem_cache_size"])
        size = min(wanted, device.limits["global_mem_size"] // 16, device.limits["max_mem_alloc_size"]) // _STEP * _STEP
        self._queue, self._items = queue, size // 16
        self._lines = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
        cl.enqueue_fill_buffer(queue, self._lines, np.zeros(1, np.uint32), 0, size)
        self._kernel = cl.Kernel(cl.Program(queue.context, _SOURCE).build(), "sweep")
        self._kernel.set_args(self._lines, self._lines)

    def __call__(self) -> None:
        cl.enqueue_nd_range_kernel(self._queue, self._kernel, (self._items,), None)
