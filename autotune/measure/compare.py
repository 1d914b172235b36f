"""Compare buffers with what they should hold, on the device, and put the first difference into words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from autotune.backends import Buffer
from autotune.measure.answer import Tolerance, bits, element_name
from autotune.measure.buffers import GuardedBuffer
from autotune.measure.fields import columns
from autotune.measure.inputs import starts_filled
from autotune.measure.kernels import ElementKernels, real_type
from autotune.measurement import DamageError, Status, TrialError
from autotune.space.model import BufferSpec
from autotune.workers.child import set_deadline

_CHUNK = 2**30  # offsets within it fit the 32-bit atomics that every device has
_NONE = np.uint32(2**32 - 1)
_EXACT = Tolerance()


@dataclass(frozen=True)
class Expectation:
    name: str
    buffer: GuardedBuffer
    expected: Buffer | None = None  # without it an input must be unchanged, and anything else is free
    tolerance: Tolerance = _EXACT
    slack: Buffer | None = None  # a further allowance for each lane
    only_finite: bool = False  # where the answer is infinite or NaN, anything passes
    spec: BufferSpec | None = None  # from which each field of a struct gets its tolerance

    @property
    def wanted(self) -> Buffer:
        return self.expected or self.buffer.initial


def first_fault(kernels: ElementKernels, expectations: Sequence[Expectation]) -> TrialError | None:
    set_deadline("checking the result", 300)
    # Where a struct's bytes differ, the host decides. The device must then have looked at its guard bands too.
    expectations = [*expectations, *(replace(e, expected=None) for e in expectations if _has_fields(e))]
    chunks = [(e, start) for e in expectations for start in range(0, e.buffer.end + e.buffer.begin, _CHUNK)]
    offsets = np.full(len(chunks), _NONE)
    found = kernels.runtime.upload(offsets)
    for slot, (expectation, start) in enumerate(chunks):
        _enqueue(kernels, expectation, start, found, slot)
    kernels.runtime.read(found, offsets)
    faults = [_fault(e, start + int(at)) for (e, start), at in zip(chunks, offsets, strict=True) if at != _NONE]
    return max(filter(None, faults), key=lambda fault: fault.is_damage, default=None)


def _has_fields(expectation: Expectation) -> bool:
    return expectation.expected is not None and expectation.buffer.plan.element.is_mixed


def _enqueue(kernels: ElementKernels, expectation: Expectation, start: int, found: Buffer, slot: int) -> None:
    buffer, element = expectation.buffer, expectation.buffer.plan.element
    count, end = buffer.end + buffer.begin, buffer.begin if buffer.plan.access == "read" else buffer.end
    flags = expectation.expected is None, element.has_unused_lane, expectation.only_finite
    ulp = np.finfo(element.dtype).eps if element.dtype.kind == "f" else 0
    with np.errstate(over="ignore"):
        tolerance = np.array([*expectation.tolerance, ulp], real_type(element))
    kernels.launch(
        "first_fault", element, min(count - start, _CHUNK), buffer.whole, expectation.wanted, buffer.initial,
        expectation.slack, *map(np.uint64, (start, count, buffer.begin, end)), *map(np.uint32, flags),
        bits(buffer.poison)[0], tolerance.tobytes(), found, np.uint32(slot),
    )  # fmt: skip


def _fault(expectation: Expectation, index: int) -> TrialError | None:
    name, buffer, element = expectation.name, expectation.buffer, expectation.buffer.plan.element
    if not buffer.begin <= index < buffer.end:
        at, size = (index - buffer.begin) // element.stored_lanes, buffer.plan.bytes // element.bytes
        side = "before its start" if at < 0 else "past its end"
        return DamageError(Status.WRONG_RESULT, f"{name}[{at}] was written, {side} (it has {size} elements)")
    if _has_fields(expectation):
        return _field_fault(expectation)
    shape = (*buffer.plan.shape, element.stored_lanes) if element.lanes > 1 else buffer.plan.shape
    place = element_name(name, index - buffer.begin, shape)
    got, wanted, initial = (buffer.lane(copy, index) for copy in (buffer.whole, expectation.wanted, buffer.initial))
    if buffer.plan.access == "read":
        return DamageError(Status.WRONG_RESULT, f"{place} is read-only, but changed from {wanted[0]!s} to {got[0]!s}")
    if bits(wanted) == bits(buffer.poison) == bits(initial):
        return TrialError(Status.WRONG_RESULT, f"{place} is {got[0]!s}, but the default leaves it unwritten")
    if bits(got) == bits(initial):
        left = f"is still {got[0]!s}" if buffer.plan.access == "readwrite" else "was not written"
        return TrialError(Status.WRONG_RESULT, f"{place} {left}; expected {wanted[0]!s}")
    rtol, atol, update_atol, *_ = expectation.tolerance
    allowed = f"rtol {rtol:.3g}, atol {atol:.3g}"
    if update_atol < atol:
        allowed = f"it was {initial[0]!s}; rtol {rtol:.3g} of the update, atol {update_atol:.3g}"
    return TrialError(Status.WRONG_RESULT, f"{place} is {got[0]!s}; expected {wanted[0]!s} ({allowed})")


def _field_fault(expectation: Expectation) -> TrialError | None:
    name, buffer, spec, element = (
        expectation.name,
        expectation.buffer,
        expectation.spec,
        expectation.buffer.plan.element,
    )
    assert spec
    got, wanted, initial = (buffer.read(copy) for copy in (buffer.whole, expectation.wanted, buffer.initial))
    was_there = element.numbers(initial)
    for column in columns(name, spec, element, got, wanted, initial if starts_filled(spec) else None):
        wrong = column.wrong(only_finite=expectation.only_finite)
        if not starts_filled(spec):  # its poison may well lie within the tolerance of a zero
            poison = bits(was_there[column.field])
            wrong |= (bits(column.got) == poison) != (bits(column.wanted) == poison)
        if wrong.any():
            place, value, expected = column.described(wrong, len(buffer.plan.shape))
            return TrialError(Status.WRONG_RESULT, f"{place} is {value}; expected {expected}")
    return None
