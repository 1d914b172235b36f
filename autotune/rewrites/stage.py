"""Have each work-group load what its loop reads, a tile at a time and side by side, into local memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from autotune.rewrites import Choices, Settings
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir import tree as t
from autotune.rewrites.ir.arithmetic import Forms, Intervals, constant, global_id
from autotune.rewrites.ir.facts import TILE_POSITION, position_axes
from autotune.rewrites.ir.loops import CountedLoop, Guarded, counted, lifted, regrouped
from autotune.rewrites.ir.tree import Expr, Stmt
from autotune.rewrites.variant import AXES, Variant
from autotune.source import Location

_DEPTHS = (0, 8, 16, 32)  # iterations that one tile serves
_FIRST_IDS = 9  # are tried in looking for a work-item that passes the kernel's own tests


@dataclass(frozen=True)
class _Read:
    place: Expr  # as written
    index: Expr  # in terms of ids, scalars and the counter
    axis: int | None  # the one dimension in which work-items read different elements
    is_along_loop: bool  # neighbouring iterations read neighbouring elements


def choices(kernel: Variant) -> Choices:
    _Staging(kernel, 1)
    return {"stage": _DEPTHS}


def local_bytes(kernel: Variant) -> list[tuple[int | None, int]]:
    """For each tile, its dimension and the size of an element."""
    return [(read.axis, read.place.type.bytes) for reads in _Staging(kernel, 1).reads.values() for read in reads]


def apply(kernel: Variant, settings: Settings) -> Variant:
    staging = _Staging(kernel, settings["stage"])
    buffers = dict.fromkeys(read.place.operands[0].text for reads in staging.reads.values() for read in reads)
    text = f"reads {' and '.join(buffers)} through local memory, {settings['stage']} iterations at a time"
    at, fixes = next(iter(staging.reads)).at, kernel.fixes_sizes or staging.needs_sizes
    return kernel.changed("stage", text, at, body=staging.body(), fixes_sizes=fixes)


class _Staging:
    def __init__(self, kernel: Variant, depth: int) -> None:
        kernel.require_free_items()
        kernel.require_no_return()
        if not kernel.is_apart:
            raise NotApplicableError("it needs `restrict`, since a write could change what a tile holds")
        self._kernel, self._depth, self._facts = kernel, depth, kernel.facts
        self._forms, self._fresh = Forms(kernel.facts), kernel.fresh_names()
        self._spread = {axis for axis, size in enumerate(kernel.sizes) if size > 1}
        self.needs_sizes = False
        self._parts = list(lifted(kernel.body, self._facts, lambda statement: bool(self._reads(statement))))
        self.reads = {s: reads for guards, s in self._parts if (reads := self._reads(s)) and self._is_reached(guards)}
        if not self.reads:
            raise NotApplicableError("no outer loop that all work-items run alike has a shared or strided read")
        self._arrays: list[Stmt] = []
        self._item = t.variable(self._fresh("item"), t.UINT, const=True)

    def _axes(self, expr: Expr) -> set[int]:
        return position_axes(self._facts.inlined(expr)) & set(range(len(self._kernel.sizes)))

    def _reads(self, statement: Stmt) -> list[_Read]:
        facts, loop = self._facts, counted(statement, self._facts)
        if not loop or loop.step != 1 or t.has_jump(statement.body) or facts.effects([statement]).synchronises:
            return []
        if not all(facts.is_plain(end) and not self._axes(end) for end in (loop.start, loop.stop)):
            return []
        simple = (expr for s in statement.body if s.kind in ("run", "declare", "if") for expr in s.exprs)
        places = [n for expr in simple for n in expr.always_evaluated() if facts.is_element(n) and n.root is n]
        reads = (self._read(place, loop) for place in places if place.operands[0].text not in self._kernel.unit.written)
        return list({(r.place.operands[0], self._forms(r.index)): r for r in reads if r}.values())

    def _read(self, place: Expr, loop: CountedLoop) -> _Read | None:
        if not self._facts.is_plain(place.operands[1]) or place.type.lanes == 3:
            return None
        index = self._facts.inlined(place.operands[1])
        axes, is_along = self._axes(index), abs(self._forms.stride(index, loop.counter, lambda _: False) or 0) == 1
        is_shared = bool(self._spread - axes)
        if len(axes) > 1 or loop.counter not in index.walk() or not (is_shared or is_along):
            return None
        return _Read(place, index, next(iter(axes), None), is_along)

    def _is_reached(self, guards: tuple[Expr, ...]) -> bool:
        """A tile is loaded for a row whether or not this group has a column in range. So some group must have one."""
        if any(len(self._axes(guard)) > 1 for guard in guards):
            return False
        for axis, size in enumerate(self._kernel.sizes):
            own = [guard for guard in guards if self._axes(guard) == {axis}]
            ids = [n for n in (*range(_FIRST_IDS), size // 2) if n < (self._kernel.steps[axis] or size)]
            passes = (n for n in ids if all(map(Intervals(self._facts, {global_id(axis): (n, n)}).truth, own)))
            if (first := next(passes, None)) is None:
                return False
            self.needs_sizes |= first > 0
        return True

    def body(self) -> t.Body:
        body = regrouped((new for part in self._parts for new in self._staged(*part)), self._facts)
        item = t.declare(self._kernel.unit.location, self._item, self._kernel.item_in_group())
        return *self._arrays, item, *body

    def _staged(self, guards: tuple[Expr, ...], statement: Stmt) -> Iterator[Guarded]:
        if statement not in self.reads or not (loop := counted(statement, self._facts)):
            yield guards, statement
            return
        at, name, inlined = statement.at, loop.counter.text, self._facts.inlined
        # Every work-item must reach the barriers, so only what holds for all of them stays around the loop.
        loop = replace(loop, start=inlined(loop.start), stop=inlined(loop.stop))
        common = tuple(inlined(guard) for guard in guards if not self._axes(guard))
        first, within = (
            t.variable(self._fresh(f"{name}_tile"), loop.counter.type),
            t.variable(self._fresh(f"{name}_step")),
        )
        span = constant(self._forms(loop.stop) - self._forms(loop.start) + loop.includes_stop)
        is_ragged = span is None or span % self._depth != 0
        tiles = {read: self._tile(read, at) for read in self.reads[statement]}
        fills = [self._fill(read, tile, guards, loop, first, is_ragged, at) for read, tile in tiles.items()]
        inner = self._from_tiles(statement.body, tiles, within)
        own = t.declared(s for others, s in self._parts if others == guards)
        exprs = (expr for s in t.statements(inner) for expr in s.exprs[s.kind == "declare" :])
        is_straight = not any(s.kind in t.LOOP_KINDS for s in t.statements(inner))
        if not (is_straight and self._facts.is_harmless(exprs, own, (tile.text for tile in tiles.values()))):
            inner = t.guarded(at, guards, inner)
        steps = t.count_to(at, within, self._depth, (t.declare(at, loop.counter, first + within), *inner))
        if is_ragged:
            steps = replace(steps, exprs=(t.all_of([steps.exprs[0], loop.goes_on(first + within)]), steps.exprs[1]))
        body = Stmt("shared", at, body=(*fills, t.barrier(at))), steps, Stmt("shared", at, body=(t.barrier(at),))
        header = loop.goes_on(first), t.assignment(first, self._depth, "+=")
        yield common, Stmt("for", at, header, body, (t.declare(at, first, loop.start),))

    def _width(self, read: _Read) -> int:
        return 1 if read.axis is None else self._kernel.tile[read.axis]

    def _tile(self, read: _Read, at: Location) -> Expr:
        """A tile that is filled column by column is padded, by as much as keeps its rows aligned for vectors."""
        padding = min(self._kernel.copies[read.axis], 4) if read.axis is not None and read.is_along_loop else 0
        lengths = (self._depth,) if read.axis is None else (self._depth, self._width(read) + padding)
        datatype = replace(t.array_of(t.variable("", read.place.type).type, *lengths), space="local")
        tile = Expr("name", self._fresh(f"{read.place.operands[0].text}_tile"), type=datatype)
        self._arrays.append(replace(t.declare(at, tile), hint=f"__attribute__((aligned({4 * read.place.type.bytes})))"))
        return tile

    def _fill(
        self,
        read: _Read,
        tile: Expr,
        guards: tuple[Expr, ...],
        loop: CountedLoop,
        first: Expr,
        is_ragged: bool,
        at: Location,
    ) -> Stmt:
        """Neighbouring work-items load neighbouring elements."""
        width, depth, items = self._width(read), self._depth, math.prod(self._kernel.known_group)
        turn = t.variable(self._fresh("turn"))
        row, column = (t.variable(self._fresh(name), const=True) for name in ("step", f"slot_{AXES[read.axis or 0]}"))
        inner, outer, run = (row, column, depth) if read.is_along_loop else (column, row, width)
        slot = self._item + turn * items
        places = [t.binary("%", slot, run), t.binary("/", slot, run)]
        if items % run == 0:  # which spares the compiler some thought
            places = [t.binary("%", self._item, run), t.binary("/", self._item, run) + turn * (items // run)]
        ids = (
            {}
            if read.axis is None
            else {global_id(read.axis): t.cast(t.call("get_group_id", read.axis), t.INT) * width + column}
        )

        def there(expr: Expr) -> Expr:
            moved = self._facts.inlined(expr).with_names({loop.counter.text: first + row})
            return moved.changed(lambda node: t.cast(ids[node], node.type) if node in ids else None)

        tests = [there(guard) for guard in guards if self._axes(guard) == {read.axis}]
        tests += [loop.goes_on(first + row)] * is_ragged
        load = replace(read.place, operands=(read.place.operands[0], there(read.index)))
        value = t.ternary(t.all_of(tests), load, 0) if tests else load
        store = t.assign(at, tile[row] if read.axis is None else tile[row][column], value)
        body = t.declare(at, inner, places[0]), t.declare(at, outer, places[1]), store
        excess = [t.binary("<", slot, width * depth)] if width * depth % items else []
        return t.count_to(at, turn, -(-width * depth // items), t.guarded(at, excess, body), t.UNROLLED)

    def _from_tiles(self, body: t.Body, tiles: dict[_Read, Expr], within: Expr) -> t.Body:
        by_form = {(read.place.operands[0], self._forms(read.index)): (read, tile) for read, tile in tiles.items()}

        def staged(node: Expr) -> Expr | None:
            is_read = node.kind == "index" and self._facts.is_plain(node.operands[1])
            found = is_read and by_form.get((node.operands[0], self._forms(self._facts.inlined(node.operands[1]))))
            if not found:
                return None
            read, tile = found
            if read.axis is None:
                return tile[within]
            position = TILE_POSITION if self._kernel.copies[read.axis] > 1 else "get_local_id"
            return tile[within][t.cast(t.call(position, read.axis), t.INT)]

        return t.edited(body, staged)
