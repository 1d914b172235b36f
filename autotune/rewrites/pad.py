"""Pad local arrays, so that the elements of a column lie in different banks."""

from dataclasses import replace

from autotune.rewrites import Choices, Settings
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.arithmetic import Intervals
from autotune.rewrites.ir.tree import Expr, array_of, binary, call, edited, expressions
from autotune.rewrites.variant import Variant
from autotune.source.datatypes import DataType

_BANKS = 32


def choices(kernel: Variant) -> Choices:
    apply(kernel, {})
    return {"pad": (0, 1)}


def apply(kernel: Variant, settings: Settings) -> Variant:
    kernel.require_source()
    facts = kernel.facts
    arrays = [
        s
        for s in kernel.unit.body
        if s.kind == "declare" and s.variable.type.space == "local" and s.variable.type.element
    ]
    padded = {
        s.variable.text: s for s in arrays if s.variable.text not in facts.escaped and _can_grow(kernel, s.variable)
    }
    if not arrays:
        raise NotApplicableError("it declares no local array")
    if not padded:
        raise NotApplicableError("no local array of even width is reached only by subscripts that stay in their rows")

    def moved(node: Expr) -> Expr | None:
        if node.kind == "name" and node.text in padded:
            return replace(node, type=_grown(node))
        if node.kind == "index" and node.operands[0].text in padded and len(_shape(node.operands[0])) == 1:
            array, index = (operand.changed(moved) for operand in node.operands)
            return replace(node, operands=(array, index + binary("/", index, _BANKS)))
        return None

    has_rows = any(len(_shape(statement.variable)) > 1 for statement in padded.values())
    text, at = f"pads the local {'array' if len(padded) == 1 else 'arrays'} {', '.join(padded)}", arrays[0].at
    return kernel.changed("pad", text, at, body=edited(kernel.body, moved), fixes_group=has_rows and bool(kernel.group))


def _shape(array: Expr) -> list[int]:
    datatype, lengths = array.type, []
    while datatype.element:
        lengths.append(datatype.length or 0)
        datatype = datatype.element
    return lengths


def _grown(array: Expr) -> DataType:
    *rows, width = _shape(array)
    held = array.type
    while held.element:
        held = held.element
    lengths = (*rows, width + 1) if rows else (width + width // _BANKS,)
    return replace(array.type, element=(grown := array_of(held, *lengths)).element, length=grown.length)


def _can_grow(kernel: Variant, array: Expr) -> bool:
    """A flat one is spread out, whatever its subscripts. One of rows must not be walked past a row's end."""
    *rows, width = _shape(array)
    places = [node for node in expressions(kernel.body) if node.kind == "index" and node.root == array]
    indices = [place.operands[1] for place in places if place.operands[0].type.element and not place.type.element]
    if not rows:
        return width > 2 * _BANKS and all(kernel.facts.effects_of(index).is_pure for index in indices)
    known = {call("get_local_id", axis): (0, size - 1) for axis, size in enumerate(kernel.group or ())}
    known |= {call("get_local_size", axis): (size, size) for axis, size in enumerate(kernel.group or ())}
    spans = [Intervals(kernel.facts, known)(index) or (-1, width) for index in indices]
    return width % 2 == 0 and all(low >= 0 and high < width for low, high in spans)
