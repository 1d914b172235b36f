"""Share each work-item's long loops among several, which then add up their parts of a sum in local memory."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace

from autotune.rewrites import Choices, Settings
from autotune.rewrites.dependence import own_elements
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir import tree as t
from autotune.rewrites.ir.arithmetic import Forms, constant, global_id
from autotune.rewrites.ir.facts import OTHER_MEMORY, Effects, position_axes
from autotune.rewrites.ir.loops import CountedLoop, Guarded, counted, lifted, regrouped
from autotune.rewrites.ir.tree import Expr, Stmt
from autotune.rewrites.variant import Variant

_SHORTEST = 16  # iterations
_ENOUGH_ITEMS = 2**17  # to fill a GPU without it
_WORKERS = (1, 4, 8, 16, 32, 64, 128, 256, 1024)


def choices(kernel: Variant) -> Choices:
    loops = _Splitting(kernel, 2).loops
    if math.prod(kernel.sizes) > _ENOUGH_ITEMS and math.prod(kernel.sizes[1:]) > 1:
        raise NotApplicableError("its launch has enough work-items already")
    longest = max(_iterations(loop, kernel) or math.inf for loop in loops.values())
    return {"split": tuple(workers for workers in _WORKERS if workers <= longest / 2)}


def apply(kernel: Variant, settings: Settings) -> Variant:
    workers = settings["split"]
    splitting = _Splitting(kernel, workers)
    body, sums = splitting.body(), [total for loop in splitting.loops for total in splitting.sums(loop) or ()]
    reorders = any(total.type.family == "float" for total in sums)
    count = len(splitting.loops)
    text = f"shares {'the loop' if count == 1 else f'{count} loops'} among {workers} work-items"
    text += ", which changes the order of a floating-point sum" if reorders else ""
    # A compiler may move the accesses of a restricted pointer across a barrier.
    restricted, fixes = kernel.restricted - kernel.unit.written, kernel.fixes_sizes or splitting.needs_sizes
    at = next(iter(splitting.loops)).at
    return kernel.changed(
        "split", text, at, reorders, body=body, workers=workers, restricted=restricted, fixes_sizes=fixes
    )


def _iterations(loop: CountedLoop, kernel: Variant) -> int | None:
    span = constant((forms := Forms(kernel.facts))(loop.stop) - forms(loop.start))
    return None if span is None else max(1, span // loop.step)


class _Splitting:
    def __init__(self, kernel: Variant, workers: int) -> None:
        kernel.require_free_items()
        kernel.require_no_return()
        self._kernel, self._workers, self._facts = kernel, workers, kernel.facts
        self._forms, self._fresh = Forms(kernel.facts), kernel.fresh_names()
        self._proofs: dict[Stmt, list[tuple[bool, bool]]] = {}
        self._parts = list(lifted(kernel.body, self._facts, lambda statement: bool(self._shareable(statement))))
        self.loops = {s: loop for _, s in self._parts if (loop := self._shareable(s))}
        if not self.loops:
            raise NotApplicableError("it has no long outer loop whose iterations are independent but for a sum")
        self._last = max(at for at, (_, statement) in enumerate(self._parts) if statement in self.loops)
        for _, statement in self._parts[: self._last]:
            effects = self._facts.effects([statement])
            keeps = effects.assigns - t.declared(statement.body + statement.other) or statement.kind == "declare"
            if statement not in self.loops and (effects.writes or effects.synchronises) and keeps:
                raise NotApplicableError(f"it both writes memory and sets a variable at {statement.at}")
        self._item, self._worker = (t.variable(self._fresh(name), const=True) for name in ("item", "worker"))

    def _shareable(self, statement: Stmt) -> CountedLoop | None:
        loop = counted(statement, self._facts)
        if not loop or t.has_jump(statement.body) or (_iterations(loop, self._kernel) or _SHORTEST) < _SHORTEST:
            return None
        effects = self._facts.effects(statement.body)
        if effects.synchronises or (effects.writes and not self._facts.apart) or OTHER_MEMORY in effects.writes:
            return None
        if self.sums(statement) is None:
            return None
        if statement not in self._proofs:
            self._proofs[statement] = [own_elements(self._kernel, name, statement, loop) for name in effects.writes]
        return loop if all(is_free for is_free, _ in self._proofs[statement]) else None

    @property
    def needs_sizes(self) -> bool:
        return any(rests_on_size for loop in self.loops for _, rests_on_size in self._proofs[loop])

    def sums(self, loop: Stmt) -> list[Expr] | None:
        """The variables that it only adds to; None if it changes another that outlives an iteration."""
        found = []
        for name in sorted(self._facts.effects(loop.body).assigns - t.declared(loop.body)):
            terms = [term for s in t.statements(loop.body) if (term := _term_of(s, name))]
            mentions = sum(node.text == name for node in t.expressions(loop.body) if node.kind == "name")
            if name not in self._facts.declarations or name in self._facts.escaped or mentions != sum(terms):
                return None
            found.append(self._facts.declarations[name].variable)
        return found

    def body(self) -> t.Body:
        kernel, at, workers = self._kernel, self._kernel.unit.location, self._workers
        width, local_id = kernel.known_group[0], t.cast(t.call("get_local_id", 0), t.INT)
        self._stride = width if self._reads_across_items() else 1  # between the workers of one written work-item
        within, place = ("/", "%") if self._stride > 1 else ("%", "/")
        span = width if self._stride > 1 else workers
        own_id = t.cast(t.call("get_group_id", 0), t.INT) * width + (
            t.binary(place, local_id, span) if width > 1 else 0
        )
        self._arrays: list[Stmt] = []
        body = regrouped(self._shared_out(), self._facts)
        head = [
            t.declare(at, self._item, kernel.item_in_group(width * workers)),
            t.declare(at, self._worker, t.binary(within, local_id, span)),
        ]
        size = t.binary("/", t.call("get_global_size", 0), workers)
        return *self._arrays, *head, *kernel.with_positions(body, {0: own_id}, {0: size})

    def _reads_across_items(self) -> bool:
        """Whether neighbouring written work-items, more than neighbouring iterations, touch neighbouring elements."""
        votes = 0
        for statement, loop in self.loops.items():
            for index in (n.operands[1] for n in t.expressions(statement.body) if self._facts.is_element(n)):
                plain = self._facts.inlined(index)
                if 0 in position_axes(plain) and loop.counter in plain.walk():
                    strides = (
                        self._forms.stride(index, along, lambda _: False) for along in (global_id(0), loop.counter)
                    )
                    across, along = (stride is not None and abs(stride) == 1 for stride in strides)
                    votes += across - along
        return votes > 0

    def _shared_out(self) -> Iterator[Guarded]:
        """Every worker runs what only reads. The first alone does what writes, and all after the last loop."""
        is_first, since_barrier = t.binary("==", self._worker, 0), Effects()
        for at, (guards, statement) in enumerate(self._parts[: self._last + 2]):
            rest = [s for _, s in self._parts[at:]] if at > self._last else [statement]
            effects, conflict = self._facts.effects(rest), self._facts.conflict
            if conflict(effects.writes, since_barrier.touches) or conflict(since_barrier.writes, effects.touches):
                yield (), t.barrier(statement.at, "GLOBAL")
                since_barrier = Effects()
            since_barrier.writes |= effects.writes
            since_barrier.touches |= effects.touches
            if at > self._last:
                yield from (((is_first, *guards), statement) for guards, statement in self._parts[at:])
            elif statement in self.loops:
                yield from self._loop(guards, statement)
            else:
                yield (is_first, *guards) if effects.writes or effects.synchronises else guards, statement

    def _loop(self, guards: tuple[Expr, ...], statement: Stmt) -> Iterator[Guarded]:
        loop, at, sums = self.loops[statement], statement.at, self.sums(statement) or []
        yield from (
            ((t.binary("!=", self._worker, 0),), t.assign(at, total, 0))
            for total in sums
            if not self._starts_at_zero(total, statement)
        )
        start = t.declare(at, loop.counter, loop.start + self._worker * loop.step)
        step = t.assignment(loop.counter, self._workers * loop.step, "+=")
        yield guards, replace(statement, other=(start,), exprs=(statement.exprs[0], step))
        if sums:
            yield from (((), one) for one in self._added_up(sums, statement))

    def _starts_at_zero(self, total: Expr, loop: Stmt) -> bool:
        before = itertools.takewhile(lambda other: other is not loop, (other for _, other in self._parts))
        initial = self._facts.declarations[total.text].initial
        is_zero = (
            initial is not None
            and initial.kind == "literal"
            and re.fullmatch(r"0(\.0*f?|u?)", initial.text) is not None
        )
        return is_zero and total.text not in self._facts.effects(before).assigns

    def _added_up(self, sums: list[Expr], loop: Stmt) -> Iterator[Stmt]:
        at, item, items = loop.at, self._item, math.prod(self._kernel.known_group) * self._workers
        arrays = {}
        for total in sums:
            datatype = replace(t.array_of(t.variable("", total.type).type, items), space="local")
            arrays[total] = Expr("name", self._fresh(f"{total.text}_parts"), type=datatype)
            self._arrays.append(t.declare(at, arrays[total]))
            yield t.assign(at, arrays[total][item], total)
        yield t.barrier(at)
        reach = t.variable(self._fresh("reach"))
        adds = [t.assign(at, parts[item], parts[item + reach * self._stride], "+=") for parts in arrays.values()]
        header = t.binary(">", reach, 0), t.assignment(reach, 2, "/=")
        halving = *t.guarded(at, [t.binary("<", self._worker, reach)], adds), t.barrier(at)
        yield Stmt("for", at, header, halving, (t.declare(at, reach, self._workers // 2),))
        first = t.binary("-", item, self._worker * self._stride)
        yield from (t.assign(at, total, parts[first]) for total, parts in arrays.items())


def _term_of(statement: Stmt, name: str) -> int:
    """How often the statement names the variable in adding to it; 0 if it does something else."""
    expr = statement.exprs[0] if statement.kind == "run" else None
    if not (expr and expr.modifies and (total := expr.operands[0]).kind == "name" and total.text == name):
        return 0
    value = expr.operands[-1]
    # Rounding each partial sum to a whole number, or to a narrow one, would not commute.
    if (
        not total.type.is_number
        or total.type.lane_bytes < 4
        or (total.type.family, value.type.family) == ("integer", "float")
    ):
        return 0
    if expr.text in ("+=", "-=", "++", "--"):
        return 1
    while expr.text == "=" and value.kind == "binary" and value.text in "+-":
        if value.operands[0] == total or (value.text == "+" and value.operands[1] == total):
            return 2
        value = value.operands[0]
    return 0
