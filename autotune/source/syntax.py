"""Parse expanded OpenCL C with libclang into a typed tree of plain Python objects."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from clang import cindex

from autotune.source import Location, SourceError
from autotune.source.datatypes import DataType, datatype_of
from autotune.source.prelude import prelude_for
from autotune.source.preprocess import Expanded

LOOPS = ("FOR_STMT", "WHILE_STMT", "DO_STMT")
POINTER_CONVERSIONS = ("to_global", "to_local", "to_private")
_FILE, _PRELUDE = "/autotune/kernel.cl", "/autotune/prelude.h"  # names only; both stay in memory
_OPTIONS = [
    *("-x", "cl", "-fgnu-keywords", "-target", "spir64", "-cl-no-stdinc", "-w", "-include", _PRELUDE),
    *("-Xclang", "-fdeclare-opencl-builtins", "-Wno-incompatible-pointer-types", "-Wno-int-conversion"),
    *("-ferror-limit=0", "-fno-spell-checking", "-fbracket-depth=2048", "-Wno-implicit-int"),
]
Dialect = Literal["1.2", "3.0", "generic"]  # the last is 2.0, or 3.0 with generic pointers
_NEEDS_GENERIC = "-__opencl_c_generic_address_space,-__opencl_c_pipes,-__opencl_c_device_enqueue"
_DIALECTS: dict[Dialect, Sequence[str]] = {
    "1.2": ["-cl-std=CL1.2"],
    "3.0": ["-cl-std=CL3.0", "-Xclang", f"-cl-ext={_NEEDS_GENERIC}"],
    "generic": ["-cl-std=CL3.0"],
}
_MISSING = ("use of undeclared identifier", "unknown type name")
_RECURSION_LIMIT = 20_000  # a sum of many terms is a deep tree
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
    name: str = ""  # for sizeof, the size of the first thing that it names
    declared_at: int | None = None  # identifies the variable that this declares or names
    constant: bool = False  # the compiler works it out
    is_defined: bool = False  # for a call: whether the source has the function's body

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
    def assigns(self) -> bool:
        is_operator = self.kind in ("BINARY_OPERATOR", "UNARY_OPERATOR")
        return self.kind == "COMPOUND_ASSIGNMENT_OPERATOR" or (is_operator and self.operator in ("=", "++", "--"))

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

    def words(self, kept: Collection[str]) -> list[str]:
        """Its tokens, in which the `kept` macros are not expanded."""
        return self.source.words(self.start, self.end, kept)

    def of_kind(self, kind: str) -> list[Node]:
        return [child for child in self.children if child.kind == kind]

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))

    def refusal(self, reason: str) -> SourceError:
        return SourceError(f"{self.location}: {reason}")


def passed_arguments(call: Node, functions: list[Node]) -> Iterator[tuple[int | None, Node]]:
    """Each parameter's declaration with its argument, for every overload that the call may reach."""
    for callee in (function for function in functions if function.name == call.name):
        pairs = zip(callee.of_kind("PARM_DECL"), call.children[1:], strict=False)
        yield from ((parameter.declared_at, value) for parameter, value in pairs)


def loop_parts(loop: Node) -> tuple[Node | None, Node | None, Node | None, Node]:
    """The start, condition, step and body. libclang leaves out the missing parts, so semicolons tell which remain."""
    if loop.kind == "DO_STMT":
        return None, loop.children[1], None, loop.children[0]
    *header, body = loop.children
    if loop.kind == "WHILE_STMT":
        return None, header[0], None, body
    parts, position, number = {}, loop.start, 0
    for part in header:  # a declaration ends with its own semicolon
        number += loop.source.text.count(";", position, part.start)
        parts[number], position = part, part.end - (part.kind == "DECL_STMT")
    return parts.get(0), parts.get(1), parts.get(2), body


def reachable(declarations: list[Node], kernel: str) -> list[Node]:
    """The kernel's definition, then those of the functions that it calls, with all their overloads."""
    defined = [node for node in declarations if node.kind == "FUNCTION_DECL" and node.body]
    functions = [function for function in defined if function.name == kernel]
    if not functions:
        raise SourceError(f"the parser found no kernel named {kernel}")
    for function in functions:  # which grows meanwhile
        called = {node.name for node in function.walk() if node.kind == "CALL_EXPR"}
        functions += [callee for callee in defined if callee.name in called and callee not in functions]
    return functions


@dataclass(frozen=True)
class ParseError:
    offset: int
    message: str

    @property
    def missing_name(self) -> str:
        """The identifier or type that nothing declares; empty for any other error."""
        return self.message.split("'")[1] if self.message.startswith(_MISSING) else ""

    @property
    def is_of_type(self) -> bool:
        return self.message.startswith(_MISSING[1])


class Parsed:
    """The parser goes on after an error, without the statement that holds it."""

    def __init__(
        self, source: Expanded, dialect: Dialect = "1.2", flags: Sequence[str] = (), prelude: str = ""
    ) -> None:
        """Compilers offer later features unasked, so a later dialect is taken if it leaves fewer errors."""
        self.source, self.dialect = source, dialect
        self._unit, self.errors = _parse(source.text, dialect, flags, prelude)
        for later in list(_DIALECTS)[list(_DIALECTS).index(dialect) + 1 :]:
            if self.errors and len((attempt := _parse(source.text, later, flags, prelude))[1]) < len(self.errors):
                self.dialect, (self._unit, self.errors) = later, attempt

    @cached_property
    def declarations(self) -> list[Node]:
        """Those at file scope."""
        converter, cursors = _Converter(self.source), self._unit.cursor.get_children()
        return [converter.node(cursor) for cursor in cursors if str(cursor.location.file) == _FILE]

    @property
    def first_error(self) -> str | None:
        """With its file and line."""
        errors = [*self.source.errors, *((self.source.location(error.offset), error.message) for error in self.errors)]
        return next((f"{location}: {message}" for location, message in errors), None)

    def errors_in(self, node: Node) -> list[ParseError]:
        return [error for error in self.errors if node.start <= error.offset < node.end]

    def parameter_types(self, kernel: str) -> list[DataType]:
        """Far quicker than `declarations`, since it looks into no body."""
        function = next((cursor for cursor in self._unit.cursor.get_children() if cursor.spelling == kernel), None)
        return [datatype_of(parameter.type).decayed for parameter in function.get_arguments()] if function else []


def _parse(text: str, dialect: Dialect, flags: Sequence[str], prelude: str) -> tuple[Any, list[ParseError]]:
    texts = [(_FILE, text), (_PRELUDE, prelude_for(text) + prelude)]
    unit = cindex.Index.create().parse(_FILE, [*_OPTIONS, *_DIALECTS[dialect], *flags], texts)
    return unit, [ParseError(d.location.offset, d.spelling) for d in unit.diagnostics if d.severity >= d.Error]


@contextlib.contextmanager
def deep_trees() -> Iterator[None]:
    """For as long as trees are built or walked."""
    usual_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual_limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(usual_limit)


class _Converter:
    def __init__(self, source: Expanded) -> None:
        self._source = source
        self._types: dict[int, DataType] = {}
        self._constants: set[int | None] = set()  # variables such as `const int n = 4`, which may size an array

    def node(self, cursor: Any) -> Node:
        kind, extent = _kind_name(cursor), cursor.extent
        children = [] if kind == _SIZEOF else [self.node(child) for child in cursor.get_children()]
        datatype = self._type(cursor.result_type if kind == "FUNCTION_DECL" else cursor.type)
        node = Node(self._source, kind, extent.start.offset, extent.end.offset, datatype, children)
        node.end = _true_end(node)
        node.constant = kind in (*_LITERALS, _SIZEOF) or (kind in _OPERATORS and all(c.constant for c in children))
        if kind == _SIZEOF and node.code.startswith("sizeof"):
            node.name = next((str(size) for c in cursor.get_children() if (size := c.type.get_size()) > 0), "")
        elif kind in _NAMED:
            _identify(node, cursor)
            self._follow_constants(node)
        elif datatype.family == "array" and _passes_a_pointer_on(node):
            node.type = datatype.decayed
        return node

    def _follow_constants(self, node: Node) -> None:
        datatype = node.type
        if node.kind == "DECL_REF_EXPR":
            node.constant |= node.declared_at in self._constants
        elif node.kind == "VAR_DECL" and datatype.is_number and not datatype.volatile:
            is_fixed = datatype.const or datatype.space == "constant"
            if is_fixed and node.initializer and node.initializer.constant:
                self._constants.add(node.declared_at)

    def _type(self, clang_type: Any) -> DataType:
        """Calls into libclang are slow, and it keeps one object for each type."""
        identity = clang_type.data[0]
        if identity not in self._types:
            self._types[identity] = datatype_of(clang_type)
        return self._types[identity]


def _identify(node: Node, cursor: Any) -> None:
    node.name = cursor.spelling
    if node.kind == "CALL_EXPR":
        node.is_defined = cursor.get_definition() is not None
    elif (declaration := cursor.referenced) is not None:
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
