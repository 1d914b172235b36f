"""Loops that count upwards, and taking a loop out from under its conditions so that it may hold a barrier."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.facts import Facts
from autotune.rewrites.ir.tree import Body, Expr, Stmt, assign, conjuncts, declare, guarded, names, variable

Guarded = tuple[tuple[Expr, ...], Stmt]  # it runs where all of these hold


@dataclass(frozen=True)
class CountedLoop:
    counter: Expr
    start: Expr
    stop: Expr
    step: int
    includes_stop: bool

    def goes_on(self, at: Expr) -> Expr:
        return Expr("binary", "<=" if self.includes_stop else "<", (at, self.stop))


def counted(loop: Stmt, facts: Facts) -> CountedLoop | None:
    if loop.kind != "for" or not loop.other or loop.other[0].kind != "declare" or not loop.other[0].initial:
        return None
    (counter, start), (condition, step) = loop.other[0].exprs, loop.exprs
    if counter.text not in facts.counters or condition.kind != "binary" or condition.text not in ("<", "<="):
        return None
    tested, stop = condition.operands
    is_whole = all(part.is_whole for part in (counter, start, stop)) and counter.type.bytes >= 4
    # A negative counter would be a large number beside an unsigned stop.
    may_wrap = stop.type.name in ("uint", "ulong") and not counter.type.name.startswith("u") and start.value is None
    if tested != counter or not is_whole or may_wrap or not (stride := _stride(step, counter)):
        return None
    is_fixed = facts.is_invariant(stop, [loop]) and facts.effects_of(start).is_pure
    return CountedLoop(counter, start, stop, stride, condition.text == "<=") if is_fixed else None


def _stride(step: Expr, counter: Expr) -> int | None:
    if not step.modifies or step.operands[0] != counter:
        return None
    if step.text == "=" and (value := step.operands[1]).text == "+" and value.operands[0] == counter:
        return value.operands[-1].value if value.kind == "binary" else None
    return 1 if step.text == "++" else step.operands[1].value if step.text == "+=" else None


def lifted(
    body: Body, facts: Facts, is_wanted: Callable[[Stmt], bool], guards: tuple[Expr, ...] = ()
) -> Iterator[Guarded]:
    """The body as one flat list, without the plain conditions that lie around a wanted statement."""
    for statement in body:
        if statement.kind == "if" and not statement.other and facts.is_plain(statement.exprs[0]):
            inner = list(lifted(statement.body, facts, is_wanted, (*guards, *conjuncts(statement.exprs[0]))))
            if any(is_wanted(one) for _, one in inner):
                yield from inner
                continue
        yield guards, statement


def regrouped(parts: Iterable[Guarded], facts: Facts) -> Body:
    """Under their conditions again. Declarations stay outside those, so that later statements see them."""
    flat = [one for guards, statement in parts for one in _opened(guards, statement, facts)]
    runs = ((guards, [s for _, s in run]) for guards, run in itertools.groupby(flat, lambda part: part[0]))
    return tuple(statement for guards, run in runs for statement in guarded(run[0].at, guards, run))


def _opened(guards: tuple[Expr, ...], statement: Stmt, facts: Facts) -> Iterator[Guarded]:
    if statement.kind != "declare" or not guards:
        yield guards, statement
        return
    name, initial = statement.variable, statement.initial
    is_safe = initial and facts.is_harmless([initial], set()) and (facts.is_plain(initial) or not names(initial.walk()))
    if not initial or is_safe:
        yield (), statement
    elif name.type.is_number or name.type.target:
        yield (), declare(statement.at, variable(name.text, name.type), 0)
        yield guards, assign(statement.at, name, initial)
    elif initial.kind != "template":
        yield (), replace(statement, exprs=(variable(name.text, name.type),))
        yield guards, assign(statement.at, name, initial)
    else:
        raise NotApplicableError(f"{name.text} at {statement.at} starts from a list of values")
