"""The work-group's size that a kernel requires, or takes for granted."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping

from autotune.source.footprint import GROUP_IDS, LOCAL_IDS, Footprint, names_in, picks_items
from autotune.source.kernels import KernelDefinition
from autotune.source.polynomials import ONE, Polynomial, of
from autotune.source.values import Arithmetic
from autotune.space.starter.names import names_a_group, names_an_axis
from autotune.space.starter.sizing import MOST_GROUP_ITEMS

LOCAL_SIZES = [f"local size {axis}" for axis in "xyz"]  # until they are known; no source can have these names
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%", ast.LShift: "<<", ast.RShift: ">>"}
_LARGEST_CONSTANT = 1024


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


def implied_local_size(footprint: Footprint, axis: int, macros: Mapping[str, int]) -> Polynomial | None:
    """A constant or macro; None if any size will do. The footprint is for LOCAL_SIZES."""
    adapts = of(LOCAL_SIZES[axis]) in _local_steps(footprint, axis)
    by_index = () if adapts else (_local_steps, _local_shares, _local_spans, _local_shifts)
    for evidence in (*by_index, _local_lengths):
        if sizes := [size for size in evidence(footprint, axis) if _may_be_size(size, macros)]:
            return min(sizes, key=lambda size: (len(size.names), size.value(macros)))
    places = (touch.offset for touch in footprint.touches if touch.memory.space == "local")
    lengths = names_in([*footprint.local_bytes.values(), *places])
    named = [name for name in macros if name in lengths and names_a_group(name)]
    return of(next(filter(names_an_axis[axis], named), named[min(axis, len(named) - 1)])) if named else None


def _may_be_size(size: Polynomial, macros: Mapping[str, int]) -> bool:
    if not (size.is_term and size.positive and size.names <= macros.keys()):
        return False
    if size.names:
        return bool(size.over_and_under[0].names) and size.value(macros) >= 1
    return size.is_whole and 1 < size.value(macros) <= _LARGEST_CONSTANT


def _local_steps(footprint: Footprint, axis: int) -> Iterator[Polynomial]:
    """As in `for (i = get_local_id(0); i < n; i += SIZE)`."""
    for start, step in (stride for loop in footprint.loops for stride in loop.strides):
        if LOCAL_IDS[axis] in start.variables and not set(start.variables) & (set(LOCAL_IDS) - {LOCAL_IDS[axis]}):
            factor, group = start.coefficient(LOCAL_IDS[axis]), start.coefficient(GROUP_IDS[axis])
            spans_groups = LOCAL_SIZES[axis] in group.names or (group.is_term and (step / group).is_whole)
            if factor.is_term and not spans_groups:
                yield step / factor


def _local_shares(footprint: Footprint, axis: int) -> Iterator[Polynomial]:
    """As in `get_group_id(0) * SIZE * SHARE + i * SIZE + get_local_id(0)`."""
    for index, span in _tiled_indices(footprint, axis):
        for step in (index.coefficient(variable) for variable in index.variables if variable.kind == "counter"):
            if step.is_term and ((span / step).is_whole or (step.names and all(map(names_a_group, step.names)))):
                yield step


def _local_spans(footprint: Footprint, axis: int) -> Iterator[Polynomial]:
    """As in `get_group_id(0) * SIZE + get_local_id(0)`."""
    return (span for _, span in _tiled_indices(footprint, axis))


def _tiled_indices(footprint: Footprint, axis: int) -> Iterator[tuple[Polynomial, Polynomial]]:
    """Each in steps of one work-item, with the step of one group."""
    touches = [t for t in footprint.touches if t.memory.is_buffer and not any(map(picks_items, t.guards))]
    for index in dict.fromkeys(index for touch in touches for index in (touch.offset, *touch.guards)):
        item, group = index.coefficient(LOCAL_IDS[axis]), index.coefficient(GROUP_IDS[axis])
        if item.is_term and group.is_term and LOCAL_SIZES[axis] not in group.names:
            yield index / item, group / item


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
                room = max(int((first / reach).value({})), 1)
                yield of(min(1 << room.bit_length() - 1, MOST_GROUP_ITEMS))
