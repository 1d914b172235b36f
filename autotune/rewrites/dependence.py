"""Whether the iterations of one work-item's loop leave each other's elements alone."""

import functools
import itertools

import numpy as np

from autotune.rewrites.ir.arithmetic import Forms, constant, global_id
from autotune.rewrites.ir.loops import CountedLoop
from autotune.rewrites.ir.printing import code
from autotune.rewrites.ir.tree import Stmt
from autotune.rewrites.variant import Variant
from autotune.source.polynomials import Polynomial, of
from autotune.space.elements import Array

_MOST_PAIRS = 2**24  # of a work-item and an iteration, that are looked at one by one


def own_elements(kernel: Variant, buffer: str, statement: Stmt, loop: CountedLoop) -> tuple[bool, bool]:
    """Whether no two iterations touch one element of that buffer, and whether that rests on the launch's size."""
    facts, forms = kernel.facts, Forms(kernel.facts)
    indices = facts.sole_index(buffer, statement.body) or []
    strides = [forms.stride(i, loop.counter, lambda atom: not facts.is_invariant(atom, [statement])) for i in indices]
    if not (indices and all(strides)):
        return False, False
    if len(distinct := set(map(forms, indices))) == 1:
        return True, False
    counter = of(code(loop.counter))
    lines = [
        (form - counter * (step := int(form.coefficient(code(loop.counter)).value({}))), step) for form in distinct
    ]
    stop = forms(loop.stop) + loop.includes_stop
    return not kernel.steps[0] and _never_meet(tuple(lines), forms(loop.start), stop, kernel.sizes[0]), True


@functools.lru_cache(maxsize=16)
def _never_meet(lines: tuple[tuple[Polynomial, int], ...], start: Polynomial, stop: Polynomial, items: int) -> bool:
    """As a matrix's row and its column meet only on the diagonal. Each line is an offset and a stride."""
    parts = [_for_each_item(part, items) for part in (start, stop, *(offset for offset, _ in lines))]
    known = [part for part in parts if part is not None]
    if len(known) < len(parts) or not 0 < (longest := int((known[1] - known[0]).max())) * items <= _MOST_PAIRS:
        return False
    first, end, *offsets = known
    counters = first + np.arange(longest)
    for (one, (_, stride)), (two, (_, other)) in itertools.combinations(zip(offsets, lines, strict=True), 2):
        theirs, rest = np.divmod(one + stride * counters - two, other)
        if ((rest == 0) & (counters < end) & (first <= theirs) & (theirs < end) & (theirs != counters)).any():
            return False
    return True


def _for_each_item(form: Polynomial, items: int) -> Array | None:
    """A column of its values, if it is linear in the first id and holds nothing else."""
    slope = constant(form.coefficient(atom := code(global_id(0))))
    base = None if slope is None else constant(form - of(atom) * slope)
    if base is None or slope is None or abs(base) + abs(slope) * items >= 2**31:
        return None
    return base + slope * np.arange(items)[:, None]
