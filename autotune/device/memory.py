"""Device buffers between guard bands, with untouched copies to restore them from and compare them with."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl

from autotune.device.answer import bits, poison
from autotune.device.inputs import as_stored, host_shape
from autotune.device.room import GUARD_BYTES
from autotune.errors import InputError
from autotune.space.expression import Array
from autotune.space.plan import Argument, BufferArgument, BufferPlan, LocalArgument

_RUNS, _RUN_LANES = 8, 2048


class GuardedBuffer:
    def __init__(self, queue: cl.CommandQueue, plan: BufferPlan, number: int, contents: Array | None) -> None:
        """Without `contents` the buffer starts poisoned."""
        self.queue, self.plan = queue, plan
        self.poison = poison(plan.element.dtype, number)
        self.begin = GUARD_BYTES // self.poison.itemsize  # where the data lies, in lanes
        self.count = plan.bytes // self.poison.itemsize
        self.end = self.begin + self.count
        self.initial = self.guarded_copy(contents)
        self.whole = self.guarded_copy(None)
        self.data = self.whole.get_sub_region(GUARD_BYTES, plan.bytes)

    def guarded_copy(self, contents: Array | None) -> cl.Buffer:
        size = self.plan.bytes + 2 * GUARD_BYTES
        try:
            buffer = cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, size)
            cl.enqueue_fill_buffer(self.queue, buffer, bits(self.poison), 0, size).wait()
        except cl.Error as error:
            raise InputError(f"the device has no room for the buffers ({error}); use smaller sizes") from None
        if contents is not None:
            self.write(buffer, contents)
        return buffer

    def write(self, buffer: cl.Buffer, contents: Array) -> None:
        cl.enqueue_copy(self.queue, buffer, as_stored(contents, self.plan), dst_offset=GUARD_BYTES)

    def write_lane(self, buffer: cl.Buffer, index: int, value: float) -> None:
        lane = np.array([value], self.poison.dtype)
        cl.enqueue_copy(self.queue, buffer, lane, dst_offset=index * lane.itemsize)

    def restore(self) -> cl.Event:
        return cl.enqueue_copy(self.queue, self.whole, self.initial)

    def read(self, initial: bool = False) -> Array:
        stored = np.empty(self.count, self.poison.dtype)
        cl.enqueue_copy(self.queue, stored, self.initial if initial else self.whole, src_offset=GUARD_BYTES)
        return self.on_host(stored)

    def on_host(self, stored: Array) -> Array:
        element = self.plan.element
        lanes = stored.reshape(*self.plan.shape, element.stored_lanes)[..., : element.lanes]
        return np.ascontiguousarray(lanes).reshape(host_shape(self.plan))

    def sample(self, buffer: cl.Buffer) -> Array:
        """A few runs of this buffer or of a guarded copy, always the same ones."""
        count = self.count
        runs = np.empty((1, count) if count <= _RUNS * _RUN_LANES else (_RUNS, _RUN_LANES), self.poison.dtype)
        for run, start in zip(runs, np.linspace(0, count - runs.shape[1], len(runs) + 2)[1:-1], strict=True):
            cl.enqueue_copy(self.queue, run, buffer, src_offset=(self.begin + int(start)) * runs.itemsize)
        return runs.ravel()

    def lane(self, buffer: cl.Buffer, index: int) -> Array:
        """One value of this buffer or of a guarded copy, counting from the first guard band."""
        value = np.empty_like(self.poison)
        cl.enqueue_copy(self.queue, value, buffer, src_offset=index * value.itemsize)
        return value


def kernel_argument(argument: Argument, buffers: Mapping[str, Any]) -> Any:
    """What `set_arg` takes."""
    if isinstance(argument, BufferArgument):
        return buffers[argument.name]
    return cl.LocalMemory(argument.bytes) if isinstance(argument, LocalArgument) else argument.data
