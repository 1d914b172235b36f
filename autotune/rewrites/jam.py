"""Run a coarsened work-item's copies side by side, one statement at a time.

Work-items without barriers may be interleaved in any way, so this needs no assumption. A variable that differs between
copies becomes an array, and a statement becomes a short unrolled loop over the dimensions in which it differs. So what
copies have in common, a loop or a load, is done once. Where their paths may part, they take turns.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from autotune.rewrites.copies import Axes, Divergence
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir import tree as t
from autotune.rewrites.ir.facts import TILE_POSITION
from autotune.rewrites.ir.tree import Body, Expr, Stmt
from autotune.rewrites.variant import AXES, Variant
from autotune.source import Location


@dataclass(frozen=True)
class _Scope:
    open: Axes  # the dimensions whose copies still run side by side
    masks: Mapping[int, tuple[Expr, ...]] = field(default_factory=dict)  # what a copy must pass to be there
    own: frozenset[str] = frozenset()  # the variables that a copy which is masked out never uses again

    def tests(self, axes: Iterable[int]) -> list[Expr]:
        return [test for axis in sorted(axes) for test in self.masks.get(axis, ())]

    def without(self, axes: Axes) -> "_Scope":
        return replace(self, open=self.open - axes, masks={a: m for a, m in self.masks.items() if a not in axes})


class Jam:
    def __init__(self, kernel: Variant) -> None:
        self._kernel, self._facts, self._fresh = kernel, kernel.facts, kernel.fresh_names()
        self._all = frozenset(axis for axis, copies in enumerate(kernel.copies) if copies > 1)
        self._divergence = Divergence(kernel.facts, self._all)
        self._counters = {axis: t.variable(self._fresh(AXES[axis])) for axis in sorted(self._all)}
        self._firsts = {axis: t.variable(self._fresh(f"first_{AXES[axis]}"), const=True) for axis in self._counters}
        self._in_copy: dict[str, Expr] = {}  # what each variable that differs stands for
        self.shared_loops: list[Location] = []

    def body(self) -> Body:
        kernel, at = self._kernel, self._kernel.unit.location
        firsts = [t.declare(at, first, self._first_id(axis)) for axis, first in self._firsts.items()]
        sizes = {axis: t.call("get_global_size", axis) * kernel.copies[axis] for axis in self._all}
        return *firsts, *kernel.with_positions(self._block(kernel.body, _Scope(self._all)), {}, sizes)

    def _group_size(self, axis: int) -> Expr:
        return (
            t.number(self._kernel.group[axis]) if self._kernel.group else t.cast(t.call("get_local_size", axis), t.INT)
        )

    def _neighbours(self, axis: int) -> int:
        """Runs in x lie a work-group apart, so that neighbouring work-items touch neighbouring elements."""
        return self._kernel.lanes if axis == 0 else self._kernel.copies[axis]

    def _first_id(self, axis: int) -> Expr:
        group = t.cast(t.call("get_group_id", axis), t.INT)
        tile = self._kernel.tile[axis] if self._kernel.group else self._group_size(axis) * self._kernel.copies[axis]
        return group * tile + self._first_position(axis)

    def _first_position(self, axis: int) -> Expr:
        return t.cast(t.call("get_local_id", axis), t.INT) * self._neighbours(axis)

    def _offset(self, axis: int) -> Expr:
        counter, run = self._counters[axis], self._neighbours(axis)
        if run == self._kernel.copies[axis]:
            return counter
        apart = self._kernel.group[axis] * run if self._kernel.group else self._group_size(axis) * run
        return t.binary("/", counter, run) * apart + (t.binary("%", counter, run) if run > 1 else 0)

    def _for_copy(self, expr: Expr, is_first: bool = False) -> Expr:
        """As the copy that the counters name has it, or as the first does."""

        def changed(node: Expr) -> Expr | None:
            if node.kind == "name":
                return None if is_first else self._in_copy.get(node.text)
            is_place = node.kind == "call" and node.text in ("get_global_id", TILE_POSITION)
            if not is_place or (axis := node.operands[0].value or 0) not in self._all:
                return None
            first = self._first_position(axis) if node.text == TILE_POSITION else self._firsts[axis]
            return t.cast(first if is_first else first + self._offset(axis), node.type)

        return expr.changed(changed)

    def _over(self, axes: Iterable[int], body: Iterable[Stmt]) -> Body:
        body = tuple(body)
        for axis in sorted(axes) if body else ():
            loop = t.count_to(body[0].at, self._counters[axis], self._kernel.copies[axis], body, t.UNROLLED)
            body = (replace(loop, over_copies=True),)
        return body

    def _array(self, name: Expr, axes: Axes) -> tuple[Expr, Expr]:
        """The array that holds it for each copy, and the present copy's element."""
        order = sorted(axes, reverse=True)
        held = replace(name.type, const=False, space=None)
        element = array = replace(name, type=t.array_of(held, *(self._kernel.copies[axis] for axis in order)))
        for axis in order:
            element = element[self._counters[axis]]
        return array, element

    def _block(self, body: Body, scope: _Scope) -> Body:
        return tuple(new for statement in body for new in self._statement(statement, scope))

    def _statement(self, statement: Stmt, scope: _Scope) -> Iterable[Stmt]:
        if statement.kind == "declare":
            return self._declaration(statement, scope)
        if statement.kind == "run":
            return self._run(statement, scope)
        if statement.kind == "shared" or not statement.exprs or statement.kind == "label":
            return (statement,)
        if masked := self._masked(statement, scope):
            return masked
        return self._in_turn(statement, scope)

    def _in_turn(self, statement: Stmt, scope: _Scope) -> Body:
        axes = self._divergence.of_control(statement) & scope.open
        if statement.kind in t.LOOP_KINDS and scope.open - axes:
            self.shared_loops.append(statement.at)
        inner = scope.without(axes)
        other = self._block(statement.other, _Scope(frozenset()) if statement.kind == "for" else inner)
        exprs = tuple(map(self._for_copy, statement.exprs))
        jammed = replace(statement, exprs=exprs, body=self._block(statement.body, inner), other=other)
        return self._over(axes, t.guarded(statement.at, map(self._for_copy, scope.tests(axes)), [jammed]))

    def _declaration(self, statement: Stmt, scope: _Scope) -> Iterator[Stmt]:
        name, initial, at = statement.variable, statement.initial, statement.at
        axes = self._divergence.of_value(name)
        if initial and axes and (slopes := self._divergence.slopes(name)) is not None:
            is_wide = name.type.bytes > 4
            steps = (t.cast(self._offset(a), name.type if is_wide else t.INT) * slope for a, slope in slopes.items())
            yield t.declare(at, name, self._for_copy(initial, is_first=True))
            self._in_copy[name.text] = replace(sum(steps, name), type=name.type)
        elif not axes & scope.open:
            self._in_copy.pop(name.text, None)  # it may be an array on another path through the same source
            yield replace(statement, exprs=(name, *map(self._for_copy, statement.exprs[1:])))
        else:
            array, self._in_copy[name.text] = self._array(name, axes & scope.open)
            yield replace(statement, exprs=(array,))
            yield from (new for start in _first_values(name, initial, at) for new in self._run(start, scope))

    def _run(self, statement: Stmt, scope: _Scope) -> Iterator[Stmt]:
        expr, at, facts = statement.exprs[0], statement.at, self._facts
        axes, effects = self._divergence.of(expr) & scope.open, facts.effects_of(expr)
        if expr.kind != "assign" or not axes or not facts.effects_of(*expr.operands).is_pure:
            yield from self._for_each(at, expr, axes, scope)
            return
        target, value = expr.operands
        is_store = facts.is_element(target)
        if is_store and expr.text != "=":
            value, expr = Expr("binary", expr.text[:-1], (target, value), target.type), replace(expr, text="=")
        # Loads come first where copies share them, where a store would hold up the next, or to become vectors.
        loads = {
            load: own
            for load in _outermost(value, facts.is_element)
            if (own := self._divergence.of_value(load) & axes) != axes or effects.writes or self._kernel.lanes > 1
            if own
        }
        is_move = expr.text == "=" and loads.get(value) == axes and self._is_register(target, value, axes)
        if is_move and (not scope.tests(axes) or target.text in scope.own):
            yield from self._gathered({value: target}, axes, scope, at)
            return
        names = {load: self._temporary(load) for load in loads}
        for load, name in names.items():
            array, self._in_copy[name.text] = self._array(name, loads[load])
            yield t.declare(at, array)
        for own in sorted(set(loads.values()), key=sorted):
            yield from self._gathered({load: names[load] for load in loads if loads[load] == own}, own, scope, at)
        value = value.changed(names.get)
        if (
            is_store
            and self._kernel.lanes > 1
            and 0 in axes
            and not (scope.tests(axes) or self._is_register(value, target, axes))
        ):
            result = self._temporary(target, "new")
            array, self._in_copy[result.text] = self._array(result, axes)
            yield t.declare(at, array)
            yield from self._for_each(at, t.assignment(result, value), axes, scope)
            yield from self._for_each(at, t.assignment(target, result), axes, scope)
        else:
            yield from self._for_each(at, replace(expr, operands=(target, value)), axes, scope)

    def _is_register(self, name: Expr, place: Expr, axes: Axes) -> bool:
        """Whether it is a variable that can take that place's value for each copy as it is."""
        return name.kind == "name" and name.type.name == place.type.name and self._divergence.of_value(name) == axes

    def _temporary(self, place: Expr, role: str = "in") -> Expr:
        buffer = place.root.operands[0] if place.root.kind == "index" else place.root
        return t.variable(self._fresh(f"{buffer.text.removesuffix('_tile')}_{role}"), place.type)

    def _gathered(self, loads: dict[Expr, Expr], axes: Axes, scope: _Scope, at: Location) -> Iterator[Stmt]:
        moves, tests = [], list(map(self._for_copy, scope.tests(axes)))
        for load, name in loads.items():
            value = self._for_copy(load)
            moves.append(t.assign(at, self._for_copy(name), t.ternary(t.all_of(tests), value, 0) if tests else value))
        yield from self._over(axes, moves)

    def _for_each(self, at: Location, expr: Expr, axes: Axes, scope: _Scope) -> Body:
        tests = [] if self._facts.is_harmless([expr], set(scope.own)) else scope.tests(axes)
        return self._over(axes, t.guarded(at, map(self._for_copy, tests), [Stmt("run", at, (self._for_copy(expr),))]))

    def _masked(self, statement: Stmt, scope: _Scope) -> Body:
        """A test of bounds does not part the copies: those that fail it go along, and touch no memory."""
        if statement.kind != "if" or statement.other or t.has_jump(statement.body):
            return ()
        tests, at = t.conjuncts(statement.exprs[0]), statement.at
        simple = list(itertools.takewhile(lambda test: self._is_bound(test, scope), tests))
        by_axes = {
            axis: tuple(b for b in simple if self._divergence.of_value(b) & scope.open == {axis}) for axis in scope.open
        }
        if not (new := {axis: bounds for axis, bounds in sorted(by_axes.items()) if bounds}):
            return ()
        masks = {**scope.masks, **{axis: (*scope.masks.get(axis, ()), *new[axis]) for axis in new}}
        body = t.guarded(at, tests[len(simple) :], statement.body)
        inner = _Scope(scope.open, masks, frozenset(t.declared(body)))
        shared = [self._for_copy(test) for test in simple if not self._divergence.of_value(test) & scope.open]
        votes = [self._vote("any", axis, masks[axis], at) for axis in new]
        if not (self._kernel.lanes > 1 and 0 in new and self._facts.effects(body).touches):
            return _after_votes(at, shared, votes, self._block(body, inner))
        # A vector has all of its lanes or none, so a work-item that lies across the bound takes another path.
        whole = [self._vote("all", axis, masks[axis], at) for axis in masks]
        *counting, inside = _after_votes(at, shared, whole, self._block(body, _Scope(scope.open)))
        if any(s.kind in t.LOOP_KINDS for s in t.statements(body)):
            across = _after_votes(at, shared, votes, self._block(body, inner))
        else:
            across = self._in_turn(statement, scope)
        return *counting, replace(inside, other=across)

    def _is_bound(self, test: Expr, scope: _Scope) -> bool:
        is_safe = self._facts.is_plain(test) and self._facts.is_harmless([test], set())
        return is_safe and len(self._divergence.of_value(test) & scope.open) <= 1

    def _vote(self, kind: str, axis: int, tests: tuple[Expr, ...], at: Location) -> tuple[Expr, Body]:
        """Whether any copy along that dimension passes, or whether all do."""
        vote = t.variable(self._fresh(f"{kind}_{AXES[axis]}"), t.BOOL)
        each = t.assign(at, vote, t.binary("||" if kind == "any" else "&&", vote, self._for_copy(t.all_of(tests))))
        start = Expr("literal", "false" if kind == "any" else "true")
        return vote, (t.declare(at, vote, start), *self._over([axis], [each]))


def _after_votes(at: Location, tests: list[Expr], votes: list[tuple[Expr, Body]], body: Body) -> Body:
    counting = (statement for _, statements in votes for statement in statements)
    return *counting, Stmt("if", at, (t.all_of([*tests, *(vote for vote, _ in votes)]),), body)


def _outermost(expr: Expr, is_wanted: Callable[[Expr], bool]) -> list[Expr]:
    found = [node for node in expr.always_evaluated() if is_wanted(node)]
    inner = {id(part) for node in found for operand in node.operands for part in operand.walk()}
    return [node for node in found if id(node) not in inner]


def _first_values(name: Expr, initial: Expr | None, at: Location) -> list[Stmt]:
    """The assignments that do what a declaration's value does."""
    if not initial or not (initial.kind == "template" and initial.text.startswith("{")):
        return [t.assign(at, name, initial)] if initial else []
    if not name.type.element and name.type.family == "struct":
        return [t.assign(at, name, replace(initial, text=f"({name.type.name}){initial.text}"))]
    is_list = not initial.text.strip("{}, \0") and all(part.kind != "template" for part in initial.operands)
    if not (is_list and name.type.element and name.type.element.is_number and name.type.element.lanes == 1):
        raise NotApplicableError(f"{name.text} at {at} starts from a nested list of values")
    values = itertools.chain(initial.operands, itertools.repeat(t.number(0)))
    return [t.assign(at, name[n], value) for n, value in zip(range(name.type.length or 0), values, strict=False)]
