"""Empty the device's caches before a timed or counted launch."""

from pathlib import Path

import numpy as np
import pyopencl as cl

from autotune.hardware import Device

_STEP = 2**16


class CacheSweep:
    def __init__(self, queue: cl.CommandQueue, device: Device) -> None:
        # Drivers report the first or second level at best: an H100's 50 MB of L2 reads as 4 MB.
        wanted = max(256 * 2**20, 2 * device.limits["global_mem_cache_size"])
        room = min(device.limits["global_mem_size"] // 16, device.limits["max_mem_alloc_size"])
        self.bytes = min(wanted, room) // _STEP * _STEP
        self.items = self.bytes // 16
        self.program = cl.Program(queue.context, Path(__file__).with_suffix(".cl").read_text(encoding="utf-8")).build()
        self._queue, self._lines = queue, cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, self.bytes)
        cl.enqueue_fill_buffer(queue, self._lines, np.zeros(1, np.uint32), 0, self.bytes)
        self._kernel = cl.Kernel(self.program, "sweep")
        self._kernel.set_arg(0, self._lines)

    def __call__(self) -> None:
        cl.enqueue_nd_range_kernel(self._queue, self._kernel, (self.items,), None)
