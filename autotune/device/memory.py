"""Device buffers between guard bands, with untouched copies to restore them from and compare them with."""

import numpy as np
import pyopencl as cl

from autotune.device.answer import bits, poison
from autotune.device.inputs import host_shape
from autotune.device.room import GUARD_BYTES
from autotune.errors import InputError
from autotune.space.expression import Array
from autotune.space.plan import BufferPlan


class GuardedBuffer:
    def __init__(self, queue: cl.CommandQueue, plan: BufferPlan, number: int, contents: Array | None) -> None:
        """Without `contents` the buffer starts poisoned."""
        self.queue, self.plan = queue, plan
        self.poison = poison(plan.element.dtype, number)
        self.begin = GUARD_BYTES // self.poison.itemsize  # where the data lies, in lanes
        self.end = self.begin + plan.bytes // self.poison.itemsize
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
        if self.plan.element.lanes == 3:
            contents = np.pad(contents, [(0, 0)] * (contents.ndim - 1) + [(0, 1)])
        cl.enqueue_copy(self.queue, buffer, contents, dst_offset=GUARD_BYTES)

    def restore(self) -> cl.Event:
        return cl.enqueue_copy(self.queue, self.whole, self.initial)

    def read(self) -> Array:
        element = self.plan.element
        stored = np.empty((*self.plan.shape, element.stored_lanes), element.dtype)
        cl.enqueue_copy(self.queue, stored, self.whole, src_offset=GUARD_BYTES)
        return np.ascontiguousarray(stored[..., : element.lanes]).reshape(host_shape(self.plan))

    def lane(self, buffer: cl.Buffer, index: int) -> Array:
        """One value of this buffer or of a guarded copy, counting from the first guard band."""
        value = np.empty_like(self.poison)
        cl.enqueue_copy(self.queue, value, buffer, src_offset=index * value.itemsize)
        return value
