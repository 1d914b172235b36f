"""Compare buffers with what they should hold, on the device, and put the first difference into words."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyopencl as cl

from autotune.device.answer import bits, element_name
from autotune.device.memory import GuardedBuffer
from autotune.device.worker import allow
from autotune.measurement import DamageError, Status, TrialError
from autotune.space.elements import OPENCL_NAMES, Element

_CHUNK = 2**30  # offsets within it fit the 32-bit atomics that every device has
_NONE = np.uint32(2**32 - 1)
_KINDS = {"float16": "HALF", "float32": "FLOAT", "float64": "DOUBLE"}


@dataclass(frozen=True)
class Expectation:
    name: str
    buffer: GuardedBuffer
    expected: cl.Buffer | None = None  # without it an input must be unchanged, and anything else is free
    tolerance: tuple[float, float] = (0.0, 0.0)

    @property
    def wanted(self) -> cl.Buffer:
        return self.expected or self.buffer.initial


class Comparer:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self._kernels: dict[str, cl.Kernel] = {}

    def first_fault(self, expectations: Sequence[Expectation]) -> TrialError | None:
        allow("checking the result", 300)
        chunks = [(e, start) for e in expectations for start in range(0, e.buffer.end + e.buffer.begin, _CHUNK)]
        offsets = np.full(len(chunks), _NONE)
        found = cl.Buffer(self.queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=offsets)
        for slot, (expectation, start) in enumerate(chunks):
            self._enqueue(expectation, start, found, slot)
        cl.enqueue_copy(self.queue, offsets, found)
        faults = [_fault(e, start + int(at)) for (e, start), at in zip(chunks, offsets, strict=True) if at != _NONE]
        return max(faults, key=lambda fault: isinstance(fault, DamageError), default=None)

    def _enqueue(self, expectation: Expectation, start: int, found: cl.Buffer, slot: int) -> None:
        buffer, element = expectation.buffer, expectation.buffer.plan.element
        count, real = buffer.end + buffer.begin, np.float64 if element.base == "float64" else np.float32
        end = buffer.begin if buffer.plan.access == "read" else buffer.end
        flags = expectation.expected is None, element.lanes == 3
        items = -(-min(count - start, _CHUNK) // 1024) * 1024
        self._kernel(element)(
            self.queue, (items,), None, buffer.whole, expectation.wanted,
            *map(np.uint64, (start, count, buffer.begin, end)), *map(np.uint32, flags), bits(buffer.poison)[0],
            *np.array(expectation.tolerance, real), found, np.uint32(slot),
        )  # fmt: skip

    def _kernel(self, element: Element) -> cl.Kernel:
        if element.base not in self._kernels:
            unsigned = OPENCL_NAMES[f"uint{8 * element.dtype.itemsize}"]
            kind = _KINDS.get(element.base, "SIGNED" if element.dtype.kind == "i" else "UNSIGNED")
            options = [f"-DBITS={unsigned}", f"-DKIND={kind}", f"-DWHOLE={OPENCL_NAMES[element.base]}"]
            source = Path(__file__).with_name("compare.cl").read_text(encoding="utf-8")
            self._kernels[element.base] = cl.Kernel(
                cl.Program(self.queue.context, source).build(options), "first_fault"
            )
        return self._kernels[element.base]


def _fault(expectation: Expectation, index: int) -> TrialError:
    name, buffer, element = expectation.name, expectation.buffer, expectation.buffer.plan.element
    if not buffer.begin <= index < buffer.end:
        at, size = (index - buffer.begin) // element.stored_lanes, buffer.plan.bytes // element.bytes
        side = "before its start" if at < 0 else "past its end"
        return DamageError(Status.WRONG_RESULT, f"{name}[{at}] was written, {side} (it has {size} elements)")
    shape = (*buffer.plan.shape, element.stored_lanes) if element.lanes > 1 else buffer.plan.shape
    place = element_name(name, index - buffer.begin, shape)
    got, wanted, initial = (buffer.lane(copy, index) for copy in (buffer.whole, expectation.wanted, buffer.initial))
    if buffer.plan.access == "read":
        return DamageError(Status.WRONG_RESULT, f"{place} is read-only, but changed from {wanted[0]!s} to {got[0]!s}")
    if bits(wanted) == bits(buffer.poison) == bits(initial):
        return TrialError(Status.WRONG_RESULT, f"{place} is {got[0]!s}, but the default leaves it unwritten")
    if bits(got) == bits(initial):
        return TrialError(Status.WRONG_RESULT, f"{place} was not written; expected {wanted[0]!s}")
    allowed = "rtol {:.3g}, atol {:.3g}".format(*expectation.tolerance)
    return TrialError(Status.WRONG_RESULT, f"{place} is {got[0]!s}; expected {wanted[0]!s} ({allowed})")
