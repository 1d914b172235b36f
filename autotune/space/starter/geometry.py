"""The launch that a kernel's indices and guards call for."""

import ast
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from autotune.source.footprint import GROUP_IDS, LOCAL_IDS, Footprint, picks_items, variables_behind
from autotune.source.kernels import KernelDefinition
from autotune.source.polynomials import ONE, Polynomial, applied, divides, of
from autotune.source.values import Arithmetic
from autotune.space.starter.names import names_a_group
from autotune.space.starter.sizing import MOST_GROUP_ITEMS

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%", ast.LShift: "<<", ast.RShift: ">>"}
# Stand for the launch until it is known. No name in a source can be one of these.
LOCAL_SIZES, GROUP_COUNTS = [f"local size {axis}" for axis in "xyz"], [f"groups {axis}" for axis in "xyz"]


@dataclass(frozen=True)
class LaunchAxis:
    local: Polynomial
    extent: Polynomial = ONE  # of the problem
    span: Polynomial = ONE  # how much of that one work-group covers
    is_guarded: bool = False  # so a work-group may reach past the extent

    def groups(self, values: Mapping[str, int]) -> Polynomial:
        is_exact = divides(self.span, self.extent, values)
        return self.extent / self.span if is_exact else applied("ceil_div", self.extent, self.span)

    def items(self, values: Mapping[str, int]) -> str:
        if self.span == ONE or (not self.is_guarded and divides(self.span, self.extent, values)):
            return str(self.groups(values) * self.local)
        if self.span == self.local:
            return f"round_up({self.extent}, {self.local})"
        return f"ceil_div({self.extent}, {self.span}) * {self.local.factor_text}"


def required_local_size(
    kernel: KernelDefinition, macros: Collection[str], values: Mapping[str, int]
) -> list[Polynomial]:
    """Empty if it requires none. libclang gives no tree for an attribute, but C's arithmetic reads as Python's."""
    arithmetic = Arithmetic(values, [])

    def size(node: ast.expr) -> Polynomial:
        if isinstance(node, ast.BinOp):
            return arithmetic.result(_OPERATORS[type(node.op)], size(node.left), size(node.right), ())
        return of(node.id if isinstance(node, ast.Name) and node.id in macros else int(ast.unparse(node)))

    words = attribute.words(macros)[1:] if (attribute := kernel.required_group_size) else []
    try:
        sizes = ast.parse(" ".join(re.sub(r"^(\d+)[uUlL]+$", r"\1", word) for word in words), mode="eval").body
        return list(map(size, sizes.elts)) if isinstance(sizes, ast.Tuple) else []
    except (SyntaxError, KeyError, ValueError):
        return []


def implied_local_size(
    footprint: Footprint, axis: int, macros: Collection[str], values: Mapping[str, int]
) -> Polynomial | None:
    """The constant or macro that the kernel takes for its work-group's size."""
    for evidence in _local_steps, _local_strides, _local_shifts, _local_lengths:
        found = evidence(footprint, axis)
        sizes = [size for size in found if size.is_term and size.over_and_under[1].names <= size.names <= set(macros)]
        if sizes := [
            size for size in sizes if size.names or (size.value({}).denominator == 1 and 1 < size.value({}) <= 1024)
        ]:
            return min(sizes, key=lambda size: (len(size.names), size.value(values)))
    return None


def _local_steps(footprint: Footprint, axis: int) -> Iterator[Polynomial]:
    """As in `for (i = get_local_id(0); i < n; i += SIZE)`."""
    for start, step in (stride for loop in footprint.loops for stride in loop.strides):
        if LOCAL_IDS[axis] in start.variables and not set(start.variables) & (set(LOCAL_IDS) - {LOCAL_IDS[axis]}):
            factor, group = start.coefficient(LOCAL_IDS[axis]), start.coefficient(GROUP_IDS[axis])
            spans_groups = LOCAL_SIZES[axis] in group.names or (group.is_term and (step / group).is_whole)
            if factor.is_term and not spans_groups:
                yield step / factor


def _local_strides(footprint: Footprint, axis: int) -> Iterator[Polynomial]:
    """As in `get_group_id(0) * SIZE * SHARE + i * SIZE + get_local_id(0)`."""
    touches = [t for t in footprint.touches if t.memory.is_buffer and not any(map(picks_items, t.guards))]
    for index in dict.fromkeys(index for touch in touches for index in (touch.offset, *touch.guards)):
        factor, group = index.coefficient(LOCAL_IDS[axis]), index.coefficient(GROUP_IDS[axis])
        if factor.is_term and group.is_term and LOCAL_SIZES[axis] not in group.names:
            yield group / factor
            strides = (index.coefficient(variable) for variable in index.variables if variable.kind == "counter")
            yield from (s / factor for s in strides if s.is_term and (group / s).is_whole)


def _local_shifts(footprint: Footprint, axis: int) -> Iterator[Polynomial]:
    """As in `tile[get_local_id(0) + i * SIZE]`."""
    for position in (use.position for use in footprint.subscripts if use.memory.space == "local"):
        match position.variables:
            case [item, counter] if item is LOCAL_IDS[axis] and counter.kind == "counter":
                yield position.coefficient(counter) * (position.coefficient(item) == ONE)


def _local_lengths(footprint: Footprint, axis: int) -> Iterator[Polynomial]:
    """As in `__local float tile[SIZE + 2]`, where the work-item's number is the subscript."""
    for use in footprint.subscripts:
        if use.position.variables == [LOCAL_IDS[axis]] and not any(map(picks_items, use.guards)):
            reach = use.position.coefficient(LOCAL_IDS[axis]) + use.position.coefficient(LOCAL_SIZES[axis])
            first = max(use.length, key=lambda term: len(term.names), default=ONE)
            if first.names:
                yield first.factors(list(filter(names_a_group, first.names)) or first.names)
            elif reach.is_term and not reach.names:
                yield of(min(1 << int(math.log2(max((first / reach).value({}), 1))), MOST_GROUP_ITEMS))


class AxisFinder:
    """`footprint` is for a known local size. `tuning` are the names that may set a work-group's share."""

    def __init__(self, footprint: Footprint, tuning: Collection[str], values: Mapping[str, int]) -> None:
        self._footprint, self._tuning, self._values = footprint, tuning, values

    def find(self, axis: int, local: Polynomial, new_extent: Callable[[int], str]) -> LaunchAxis:
        group, touches = GROUP_IDS[axis], self._footprint.touches
        if group not in variables_behind([*self._footprint.guards, *(touch.offset for touch in touches)]):
            return LaunchAxis(local)
        share = self._share(axis)
        for count in self._counts(axis):
            return LaunchAxis(local, count)
        for extent, span in sorted(self._limits(axis), key=self._groups, reverse=True):
            return LaunchAxis(local, extent, span * share, is_guarded=True)
        for extent, span in sorted(self._rows(axis), key=self._groups):
            return LaunchAxis(local, extent, span * share)
        written = variables_behind(t.offset for t in touches if t.memory.is_buffer and t.kind == "write")
        if group not in written and written & set(GROUP_IDS):  # several groups along it could write to one place
            return LaunchAxis(local)
        strides = [offset.coefficient(group) for offset in self._footprint.offsets if group in offset.variables]
        if any(stride.over_and_under[1].names & set(GROUP_COUNTS) for stride in strides):  # the groups share a size out
            return LaunchAxis(local, of(64))
        plain = [stride for stride in strides if not stride.names & set(GROUP_COUNTS)]
        spans = [stride.factors(self._tuning) * (ONE if local.names else local) for stride in plain]
        return LaunchAxis(
            local,
            of(new_extent(axis)),
            max(spans, key=lambda s: (s.value(self._values), len(s.names)), default=local) * share,
        )

    def _groups(self, pair: tuple[Polynomial, Polynomial]) -> float:
        return float(pair[0].value(self._values) / pair[1].value(self._values))

    def _share(self, axis: int) -> Polynomial:
        """As in `for (i = 0; i < SHARE; i++) x[i * get_global_size(0) + get_global_id(0)]`."""
        for offset in self._footprint.offsets:
            for counter in (v for v in offset.variables if v.kind == "counter" and v.guards[0]):
                trips = counter.guards[0][0] + of(counter) + 1
                is_share = GROUP_COUNTS[axis] in offset.coefficient(counter).names and trips.is_term
                if is_share and trips.names and trips.names <= set(self._tuning):
                    return trips
        return ONE

    def _counts(self, axis: int) -> Iterator[Polynomial]:
        """As in `for (i = get_global_id(0); i < n; i += GROUPS * SIZE)`."""
        for start, step in (stride for loop in self._footprint.loops for stride in loop.strides):
            span = start.coefficient(GROUP_IDS[axis])
            if span.is_term and _is_known(count := step / span) and count.names and count.is_whole:
                yield count

    def _limits(self, axis: int) -> Iterator[tuple[Polynomial, Polynomial]]:
        """As in `if (get_global_id(0) < n)`."""
        for guard in map(_undivided, self._footprint.guards):
            span, limit = -guard.coefficient(GROUP_IDS[axis]), guard.fixed + 1
            named = sum((term for term in limit.positive if term.names - set(self._tuning)), start=of(0))
            over, under = (named or limit).over_and_under
            if (
                _is_known(span)
                and _is_known(over)
                and span.value(self._values) > 0
                and (named or over.value(self._values) > 1)
            ):
                yield over, span * under

    def _rows(self, axis: int) -> Iterator[tuple[Polynomial, Polynomial]]:
        """As in `x[row * width + get_global_id(0)]`."""
        for offset in self._footprint.offsets:
            if not (span := offset.coefficient(GROUP_IDS[axis])).is_term or span.names & set(GROUP_COUNTS):
                continue
            for stride in (
                offset.coefficient(v) for v in offset.variables if v not in (GROUP_IDS[axis], LOCAL_IDS[axis])
            ):
                extent, under = (stride / stride.factors(self._tuning) / span).over_and_under
                is_row = _is_known(extent) and _is_known(under) and not extent.names & set(self._tuning)
                if is_row and under.value(self._values) > 0 and self._groups((extent, under)) > 1:
                    yield extent, under


def _is_known(value: Polynomial) -> bool:
    return bool(value) and not value.variables and not value.names & set(GROUP_COUNTS)


def _undivided(guard: Polynomial) -> Polynomial:
    """`i / width < height` limits i to width * height."""
    for variable in guard.variables:
        if variable.kind == "/" and variable.operands[1].is_term:
            dividend, divisor = variable.operands
            return (guard + 1) * divisor + guard.coefficient(variable) * (dividend - of(variable) * divisor) - 1
    return guard
