"""Hold the default to the output that a program recorded, perhaps on a device that rounds differently."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from autotune.measure.answer import DEFAULT_RTOL, typical_size
from autotune.measure.fields import Column, columns
from autotune.measure.inputs import Arrays, conformed
from autotune.measure.rounding import distance
from autotune.measurement import Status, TrialError
from autotune.space.elements import Array, Element
from autotune.space.model import Space
from autotune.space.plan import Argument, Plan, ScalarArgument

_ULPS = 8  # OpenCL lets a mathematical function be off by up to 16, and most by 4
_NUDGES = 4
_MARGIN = 4

Run = Callable[[Plan, Arrays], Arrays]  # the outputs of a plan on those inputs


def require_recorded_answer(
    space: Space,
    plan: Plan,
    inputs: Arrays,
    outputs: Arrays,
    gaps: Mapping[str, Array],
    run: Run,
    precise: Callable[[], Arrays],
    is_same_device: bool,
) -> None:
    """`gaps` are the elements of each output that the default leaves unwritten."""

    @functools.cache
    def others() -> list[Arrays]:
        return [*(run(*nudged) for nudged in _nudged(plan, inputs)), precise()]

    for name, spec in space.buffers.items():
        if not spec.answer:
            continue
        buffer, unwritten = plan.buffers[name], gaps.get(name, np.False_)
        if (count := int(unwritten.sum())) > spec.answer.unwritten:
            most = f"the recorded launch left at most {spec.answer.unwritten:,}"
            raise TrialError(Status.WRONG_RESULT, f"{count:,} values of {name} are unwritten; {most}")
        recorded = conformed(spec.answer.data, buffer, f"{spec.where}.answer", must_fit=True)
        wanted = np.where(unwritten, outputs[name], recorded) if count else recorded
        for column in columns(name, spec, buffer.element, outputs[name], wanted, inputs.get(name)):
            slack = 0.0 if is_same_device else _library_slack(column.wanted)
            if column.wrong(slack).any():
                variants = [buffer.element.numbers(other[name])[column.field] for other in others() if name in other]
                _require_only_rounding(column, slack, variants, len(buffer.shape))


def _library_slack(wanted: Array) -> Array | float:
    """Another device has another mathematical library, and a kernel of doubles may call its functions on floats."""
    if wanted.dtype.kind != "f":
        return 0.0
    return DEFAULT_RTOL["float32"] * (distance(wanted, np.zeros_like(wanted)) + typical_size(wanted))


def _require_only_rounding(column: Column, slack: Array | float, variants: list[Array], axes: int) -> None:
    """`variants` are what the default gives when it rounds differently.

    Where a comparison tips, as between two nearest neighbours, they differ in other elements than another device does.
    So it is enough that they differ as often and by as much.
    """
    moved = functools.reduce(np.maximum, (distance(variant, column.got) for variant in variants))
    wrong = column.wrong(slack + _MARGIN * moved)
    if column.got.dtype.kind != "f":
        wrong &= distance(column.got, column.wanted) > _MARGIN * moved
    if not wrong.any():
        return
    unsteady = functools.reduce(np.logical_or, (column._replace(got=v, wanted=column.got).wrong() for v in variants))
    is_as_large = distance(column.got, column.wanted)[wrong].max() <= _MARGIN * moved.max()
    if wrong.sum() > unsteady.sum() or not is_as_large:
        place, got, wanted = column.described(wrong, axes)
        count = f"{int(wrong.sum()):,} of {wrong.size:,} values differ by more than rounding"
        raise TrialError(Status.WRONG_RESULT, f"{place} is {got}, but the recorded answer is {wanted} ({count})")


def _nudged(plan: Plan, inputs: Arrays) -> Iterator[tuple[Plan, Arrays]]:
    """With every float among the inputs and arguments off by a few units in the last place."""
    rng = np.random.default_rng(0)

    def array(values: Array, element: Element) -> Array:
        copy = values.copy()
        for numbers in (n for n in element.numbers(copy).values() if n.dtype.kind == "f"):
            ulps = _ULPS if numbers.dtype.itemsize > 2 else 1
            with np.errstate(all="ignore"):
                changed = numbers * (1 + ulps * float(np.finfo(numbers.dtype).eps) * rng.uniform(-1, 1, numbers.shape))
                # A whole number may be an index or a count.
                np.copyto(numbers, changed, "same_kind", where=np.isfinite(numbers) & (numbers % 1 != 0))
        return copy

    def argument(given: Argument) -> Argument:
        if not (isinstance(given, ScalarArgument) and given.element):
            return given
        return replace(given, data=array(np.frombuffer(given.data, given.element.dtype), given.element).tobytes())

    for _ in range(_NUDGES):
        launches = tuple(replace(one, arguments=tuple(map(argument, one.arguments))) for one in plan.launches)
        changed = {name: array(values, plan.buffers[name].element) for name, values in inputs.items()}
        yield replace(plan, launches=launches), changed
