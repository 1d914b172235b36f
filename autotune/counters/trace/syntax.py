"""Parse expanded OpenCL C with libclang into a typed tree of plain Python objects."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from clang import cindex

from autotune.counters.source import UnavailableError
from autotune.counters.trace.datatypes import DataType, datatype_of
from autotune.counters.trace.prelude import prelude_for
from autotune.counters.trace.preprocess import Expanded
from autotune.counters.trace.sites import Location

_FILE, _PRELUDE = "/autotune/kernel.cl", "/autotune/prelude.h"  # names only; both stay in memory
_OPTIONS = [
    *("-x", "cl", "-cl-std=CL1.2", "-target", "spir64", "-cl-no-stdinc", "-w", "-include", _PRELUDE),
    *("-Xclang", "-fdeclare-opencl-builtins", "-Wno-incompatible-pointer-types", "-Wno-int-conversion"),
]
_LITERALS = ("INTEGER_LITERAL", "FLOATING_LITERAL", "CHARACTER_LITERAL", "CXX_BOOL_LITERAL_EXPR", "TYPE_REF")
_SIZEOF = "CXX_UNARY_EXPR"
_NAMED = ("VAR_DECL", "PARM_DECL", "FUNCTION_DECL", "DECL_REF_EXPR", "CALL_EXPR")
_OPERATORS = (
    *("PAREN_EXPR", "UNEXPOSED_EXPR", "CSTYLE_CAST_EXPR"),
    *("UNARY_OPERATOR", "BINARY_OPERATOR", "CONDITIONAL_OPERATOR"),
)


@dataclass(eq=False, repr=False)
class Node:
    source: Expanded
    kind: str  # the name of libclang's CursorKind
    start: int
    end: int
    type: DataType  # for a function, that of its result
    children: list[Node]
    name: str = ""
    declared_at: int | None = None  # identifies the variable that this declares or names
    constant: bool = False  # the compiler works it out

    @property
    def code(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def location(self) -> Location:
        return self.source.location(self.start)

    @cached_property
    def operator(self) -> str:
        """The text beside the first operand, such as `+=`, `*`, `->x` or `.lo`; empty for an implicit cast."""
        if not self.children:
            return ""
        first, text = self.children[0], self.source.text
        stop = self.children[1].start if len(self.children) > 1 else self.end
        return "".join((text[self.start : first.start] + text[first.end : stop]).split())

    @property
    def is_swizzle(self) -> bool:
        return self.kind == "UNEXPOSED_EXPR" and len(self.children) == 1 and self.operator.startswith((".", "->"))

    @property
    def bare(self) -> Node:
        """Without parentheses and implicit casts."""
        wraps = self.kind == "PAREN_EXPR" or (self.kind == "UNEXPOSED_EXPR" and not self.operator)
        return self.children[0].bare if wraps and len(self.children) == 1 else self

    @property
    def initializer(self) -> Node | None:
        """Of a variable, whose other children are its array sizes and attributes."""
        text = self.source.text
        assigned = (child for child in self.children if text[self.start : child.start].rstrip().endswith("="))
        return next(assigned, None)

    @property
    def body(self) -> Node | None:
        return next(iter(self.of_kind("COMPOUND_STMT")), None)

    def of_kind(self, kind: str) -> list[Node]:
        return [child for child in self.children if child.kind == kind]

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))

    def refusal(self, reason: str) -> UnavailableError:
        return UnavailableError(f"{self.location}: {reason}")


def passed_arguments(call: Node, functions: list[Node]) -> Iterator[tuple[int | None, Node]]:
    """Each parameter's declaration with its argument, for every overload that the call may reach."""
    for callee in (function for function in functions if function.name == call.name):
        pairs = zip(callee.of_kind("PARM_DECL"), call.children[1:], strict=False)
        yield from ((parameter.declared_at, value) for parameter, value in pairs)


def translation_unit(source: Expanded) -> Any:
    return cindex.Index.create().parse(_FILE, _OPTIONS, [(_FILE, source.text), (_PRELUDE, prelude_for(source.text))])


def parse(source: Expanded) -> list[Node]:
    """The declarations at file scope."""
    unit = translation_unit(source)
    for problem in unit.diagnostics:
        if problem.severity >= problem.Error:
            where = source.location(problem.location.offset)
            raise UnavailableError(f"{where}: the tracer reads only OpenCL C 1.2: {problem.spelling}")
    converter = _Converter(source)
    return [converter.node(cursor) for cursor in unit.cursor.get_children() if str(cursor.location.file) == _FILE]


class _Converter:
    def __init__(self, source: Expanded) -> None:
        self._source = source
        self._types: dict[int, DataType] = {}

    def node(self, cursor: Any) -> Node:
        kind, extent = _kind_name(cursor), cursor.extent
        children = [] if kind == _SIZEOF else [self.node(child) for child in cursor.get_children()]
        datatype = self._type(cursor.result_type if kind == "FUNCTION_DECL" else cursor.type)
        node = Node(self._source, kind, extent.start.offset, extent.end.offset, datatype, children)
        node.end = _true_end(node)
        node.constant = kind in (*_LITERALS, _SIZEOF) or (kind in _OPERATORS and all(c.constant for c in children))
        if kind in _NAMED:
            _identify(node, cursor)
        elif datatype.family == "array" and _passes_a_pointer_on(node):
            node.type = datatype.decayed
        return node

    def _type(self, clang_type: Any) -> DataType:
        """Calls into libclang are slow, and it keeps one object for each type."""
        identity = clang_type.data[0]
        if identity not in self._types:
            self._types[identity] = datatype_of(clang_type)
        return self._types[identity]


def _identify(node: Node, cursor: Any) -> None:
    node.name = cursor.spelling
    if node.kind != "CALL_EXPR":
        declaration = cursor.referenced
        node.declared_at, declared_as = declaration.location.offset, _kind_name(declaration)
        node.constant = declared_as == "ENUM_CONSTANT_DECL"
        node.type = node.type.decayed if declared_as == "PARM_DECL" else node.type


def _passes_a_pointer_on(node: Node) -> bool:
    """libclang gives a parameter such as `float a[]`, and expressions such as `a + 1`, the type of an array."""
    computes = node.kind in (*_OPERATORS, "COMPOUND_ASSIGNMENT_OPERATOR") and node.operator != "*"
    return computes and any(child.type.family == "pointer" for child in node.children)


def _true_end(node: Node) -> int:
    """libclang ends a splat such as (float4)(x), and whatever ends with one, before its closing parenthesis."""
    text, end = node.source.text, max([node.end, *(child.end for child in node.children[-1:])])
    if node.kind == "CSTYLE_CAST_EXPR" and node.type.lanes > 1:
        for _ in range(text.count("(", node.start, end) - text.count(")", node.start, end)):
            end = text.index(")", end) + 1
    return end


def _kind_name(cursor: Any) -> str:
    try:
        return str(cursor.kind.name)
    except ValueError:  # newer than the bindings
        return "UNKNOWN"
