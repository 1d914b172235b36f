"""Device buffers between guard bands, with untouched copies to restore them from and compare them with."""

import numpy as np
import psutil

from autotune.backends import Buffer, Command, DeviceError, Runtime
from autotune.device import Device
from autotune.errors import InputError
from autotune.measure.answer import bits, poison
from autotune.measure.inputs import as_stored, from_stored
from autotune.space.elements import Array
from autotune.space.model import Space
from autotune.space.plan import BufferPlan, Plan

_RUNS, _RUN_LANES = 8, 2048
GUARD_BYTES = 64 * 1024  # on each side of a buffer; also a multiple of any device's alignment


class GuardedBuffer:
    def __init__(self, runtime: Runtime, plan: BufferPlan, number: int, contents: Array | None) -> None:
        """Without `contents` the buffer starts poisoned."""
        self.runtime, self.plan = runtime, plan
        self.poison = poison(plan.element.dtype, number)
        self.begin = GUARD_BYTES // self.poison.itemsize  # where the data lies, in lanes
        self.count = plan.bytes // self.poison.itemsize
        self.end = self.begin + self.count
        self.initial = self.guarded_copy(contents)
        self.whole = self.guarded_copy(None)
        self.data = runtime.view(self.whole, GUARD_BYTES, plan.bytes)

    def guarded_copy(self, contents: Array | None) -> Buffer:
        try:
            buffer = self.runtime.allocate(self.plan.bytes + 2 * GUARD_BYTES)
            self.runtime.fill(buffer, bits(self.poison)).wait()
        except DeviceError as error:
            raise InputError(f"the device has no room for the buffers ({error}); use smaller sizes") from None
        if contents is not None:
            self.write(buffer, contents)
        return buffer

    def write(self, buffer: Buffer, contents: Array) -> None:
        self.runtime.write(buffer, as_stored(contents, self.plan), GUARD_BYTES)

    def write_lane(self, buffer: Buffer, index: int, value: float) -> None:
        lane = np.array([value], self.poison.dtype)
        self.runtime.write(buffer, lane, index * lane.itemsize)

    def restore(self) -> Command:
        return self.runtime.copy(self.whole, self.initial)

    def read(self, copy: Buffer | None = None) -> Array:
        """The contents of this buffer, or of a guarded copy."""
        stored = np.empty(self.count, self.poison.dtype)
        self.runtime.read(copy or self.whole, stored, GUARD_BYTES)
        contents = from_stored(stored, self.plan)
        if not self.plan.element.is_mixed or self.plan.access == "read":
            return contents
        fields, without_padding = (
            self.plan.element.numbers,
            np.zeros_like(contents),
        )  # a kernel may write anything there
        for copied, values in zip(fields(without_padding).values(), fields(contents).values(), strict=True):
            copied[...] = values
        return without_padding

    def sample(self, buffer: Buffer) -> Array:
        """A few runs of this buffer or of a guarded copy, always the same ones."""
        count = self.count
        runs = np.empty((1, count) if count <= _RUNS * _RUN_LANES else (_RUNS, _RUN_LANES), self.poison.dtype)
        for run, start in zip(runs, np.linspace(0, count - runs.shape[1], len(runs) + 2)[1:-1], strict=True):
            self.runtime.read(buffer, run, (self.begin + int(start)) * runs.itemsize)
        return runs.ravel()

    def lane(self, buffer: Buffer, index: int) -> Array:
        """One value of this buffer or of a guarded copy, counting from the first guard band."""
        value = np.empty_like(self.poison)
        self.runtime.read(buffer, value, index * value.itemsize)
        return value


def require_room(space: Space, plan: Plan, device: Device) -> None:
    limit = device.limits["max_mem_alloc_size"]
    for name, buffer in plan.buffers.items():
        if buffer.bytes + 2 * GUARD_BYTES > limit:
            sizes = f"needs {_gib(buffer.bytes)}, but {device.name} has memory for {_gib(limit)} in one buffer"
            raise InputError(f"{space.buffers[name].where}: {sizes}; use smaller sizes")
    # Each buffer has a copy to restore it from, and each output an answer. The host makes those two.
    on_host = sum(buffer.bytes * (2 if buffer.is_output else 1) for buffer in plan.buffers.values())
    on_device = on_host + sum(buffer.bytes for buffer in plan.buffers.values())
    for place, needed, has in (
        (device.name, on_device, device.limits["global_mem_size"]),
        ("this machine", on_host + (on_device if device.kind == "cpu" else 0), psutil.virtual_memory().total),
    ):
        if needed > has:
            sizes = f"with their copies for checking they need {_gib(needed)} of memory, but {place} has {_gib(has)}"
            raise InputError(f"{space.origin}: buffers: {sizes}; use smaller sizes")


def _gib(size: int) -> str:
    return f"{size / 2**30:,.2f} GiB"
