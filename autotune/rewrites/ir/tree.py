"""Immutable expressions and statements, with the means to build, walk and change them."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from autotune.source import Location
from autotune.source.datatypes import DataType

INT, UINT = DataType("integer", "int", 4), DataType("integer", "uint", 4)
SIZE, BOOL = DataType("integer", "ulong", 8), DataType("integer", "bool", 1)
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
LOOP_KINDS = ("for", "while", "do")
UNROLLED = "#pragma unroll"
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]+|[1-9]\d*|0)[uUlL]*")

# A literal is also anything constant at file scope. A template is other text, with \0 in place of each operand.
ExprKind = Literal[
    "name", "literal", "call", "index", "member", "prefix", "postfix", "binary", "assign", "ternary", "cast", "template"
]
# A shared statement is work for the group as a whole, such as filling a tile, and is never coarsened.
StmtKind = Literal[
    "declare", "run", "if", "for", "while", "do", "switch", "label", "break", "continue", "return", "shared"
]


@dataclass(frozen=True)
class Expr:
    kind: ExprKind
    text: str  # the name, operator, member or type
    operands: tuple[Expr, ...] = ()
    type: DataType = field(default=INT, compare=False)

    @property
    def value(self) -> int | None:
        """Of a literal that is a whole number."""
        match = _INTEGER.fullmatch(self.text) if self.kind == "literal" else None
        return int(match[1], 0) if match else None

    @property
    def is_whole(self) -> bool:
        return self.type.family == "integer" and self.type.lanes == 1

    @property
    def modifies(self) -> bool:
        """Whether it changes its first operand."""
        return self.kind == "assign" or (self.kind in ("prefix", "postfix") and self.text in ("++", "--"))

    @property
    def root(self) -> Expr:
        """The variable, or the element behind a pointer, of which this is a part."""
        is_part = self.kind == "member" or (self.kind == "index" and self.operands[0].type.family != "pointer")
        return self.operands[0].root if is_part else self

    def walk(self) -> Iterator[Expr]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending.extend(reversed(node.operands))

    def always_evaluated(self) -> Iterator[Expr]:
        """Without the parts that a condition may skip."""
        yield self
        is_lazy = self.kind == "ternary" or (self.kind == "binary" and self.text in ("&&", "||"))
        for operand in self.operands[:1] if is_lazy else self.operands:
            yield from operand.always_evaluated()

    def changed(self, change: Edit) -> Expr:
        """From the outside in. What `change` returns is not looked into; None goes on to the operands."""
        if (new := change(self)) is not None:
            return new
        if not self.operands:
            return self
        operands = tuple(operand.changed(change) for operand in self.operands)
        return cast(operands[0], self.type) if self.kind == "cast" else Expr(self.kind, self.text, operands, self.type)

    def with_names(self, values: Mapping[str, Expr]) -> Expr:
        return self.changed(lambda node: values.get(node.text) if node.kind == "name" else None)

    def __add__(self, other: Expr | int) -> Expr:
        return binary("+", self, other)

    def __mul__(self, other: Expr | int) -> Expr:
        return binary("*", self, other)

    def __getitem__(self, index: Expr | int) -> Expr:
        held = self.type.target or self.type.element or self.type.lane
        return Expr("index", "", (self, number(index)), held)


Edit = Callable[[Expr], Expr | None]
NOTHING = Expr("literal", "")  # a part of a loop's header that is left out


@dataclass(frozen=True)
class Stmt:
    kind: StmtKind
    at: Location  # in the user's source
    exprs: tuple[Expr, ...] = ()  # a variable and its first value, a condition and a step, or what is run
    body: Body = ()
    other: Body = ()  # an else branch, or what a for loop starts with
    hint: str = ""  # a loop's unroll pragma, or a variable's attribute
    over_copies: bool = False  # a loop over the work-items that were coarsened into one

    @property
    def variable(self) -> Expr:
        """Of a declaration."""
        return self.exprs[0]

    @property
    def initial(self) -> Expr | None:
        """Of a declaration."""
        return self.exprs[1] if len(self.exprs) > 1 else None

    @property
    def must_be_outermost(self) -> bool:
        """Whether OpenCL allows it only at the kernel's own level."""
        return self.kind == "declare" and bool(self.variable.type.space or self.variable.type.family == "sampler")

    def changed(self, change: Edit) -> Stmt:
        exprs = tuple(expr.changed(change) for expr in self.exprs)
        return replace(self, exprs=exprs, body=edited(self.body, change), other=edited(self.other, change))


Body = tuple[Stmt, ...]


def statements(body: Iterable[Stmt]) -> Iterator[Stmt]:
    for statement in body:
        yield statement
        yield from statements((*statement.other, *statement.body))


def expressions(body: Iterable[Stmt]) -> Iterator[Expr]:
    return (node for statement in statements(body) for expr in statement.exprs for node in expr.walk())


def names(nodes: Iterable[Expr]) -> set[str]:
    return {node.text for node in nodes if node.kind == "name"}


def declared(body: Iterable[Stmt]) -> set[str]:
    return {statement.variable.text for statement in statements(body) if statement.kind == "declare"}


def has_jump(body: Iterable[Stmt], kinds: frozenset[str] = frozenset({"break", "continue", "return"})) -> bool:
    """One that leaves these statements, and not just a loop or switch among them."""

    def leaving(statement: Stmt) -> frozenset[str]:
        return kinds - (
            {"break", "continue"}
            if statement.kind in LOOP_KINDS
            else {"break"}
            if statement.kind == "switch"
            else set()
        )

    return any(s.kind in kinds or has_jump((*s.body, *s.other), leaving(s)) for s in body)


def edited(body: Iterable[Stmt], change: Edit) -> Body:
    return tuple(statement.changed(change) for statement in body)


def rebuilt(body: Iterable[Stmt], change: Callable[[Stmt], Iterable[Stmt]]) -> Body:
    """Each statement gives way to any number of others, from the inside out."""
    inner = (replace(s, body=rebuilt(s.body, change), other=rebuilt(s.other, change)) for s in body)
    return tuple(new for statement in inner for new in change(statement))


def number(given: Expr | int) -> Expr:
    if isinstance(given, Expr):
        return given
    return Expr("literal", str(given)) if given >= 0 else Expr("prefix", "-", (number(-given),))


def variable(name: str, datatype: DataType = INT, const: bool = False) -> Expr:
    return Expr("name", name, type=replace(datatype, const=const, space=None))


def array_of(element: DataType, *lengths: int) -> DataType:
    return functools.reduce(lambda held, n: DataType("array", element=held, length=n), reversed(lengths), element)


def binary(operator: str, left: Expr | int, right: Expr | int) -> Expr:
    """Without terms that do nothing to whole numbers."""
    left, right = number(left), number(right)
    neutral = {"+": "0", "-": "0", "*": "1", "/": "1"}.get(operator)
    if left.is_whole and right.is_whole:
        if right.text == neutral or (operator == "*" and left.text == "0"):
            return left
        if (left.text == neutral and operator in "+*") or (operator == "*" and right.text == "0"):
            return right
    ranked = max(INT, left.type, right.type, key=lambda t: (t.family == "float", t.bytes, t.name.startswith("u")))
    return Expr("binary", operator, (left, right), INT if operator in (*COMPARISONS, "&&", "||") else ranked)


def cast(value: Expr, datatype: DataType) -> Expr:
    """To a scalar type. Widening a whole number and narrowing it again is no cast."""
    if value.kind == "cast" and value.is_whole and datatype.family == "integer" and value.operands[0].is_whole:
        value = value.operands[0] if value.type.bytes >= datatype.bytes > 1 else value
    return value if value.type.name == datatype.name else Expr("cast", datatype.name, (value,), datatype)


def call(function: str, *arguments: Expr | int, datatype: DataType = SIZE) -> Expr:
    return Expr("call", function, tuple(map(number, arguments)), datatype)


def ternary(condition: Expr, yes: Expr, no: Expr | int) -> Expr:
    return Expr("ternary", "", (condition, yes, number(no)), yes.type)


def all_of(conditions: Iterable[Expr]) -> Expr:
    return functools.reduce(functools.partial(binary, "&&"), conditions)


def conjuncts(condition: Expr) -> list[Expr]:
    if (condition.kind, condition.text) != ("binary", "&&"):
        return [condition]
    return [part for operand in condition.operands for part in conjuncts(operand)]


def declare(at: Location, name: Expr, initial: Expr | int | None = None) -> Stmt:
    return Stmt("declare", at, (name,) if initial is None else (name, number(initial)))


def assignment(target: Expr, value: Expr | int, operator: str = "=") -> Expr:
    return Expr("assign", operator, (target, number(value)), target.type)


def assign(at: Location, target: Expr, value: Expr | int, operator: str = "=") -> Stmt:
    return Stmt("run", at, (assignment(target, value, operator),))


def guarded(at: Location, conditions: Iterable[Expr], body: Iterable[Stmt]) -> Body:
    conditions, body = list(conditions), tuple(body)
    return (Stmt("if", at, (all_of(conditions),), body),) if conditions and body else body


def count_to(at: Location, counter: Expr, stop: int, body: Iterable[Stmt], hint: str = "") -> Stmt:
    header = binary("<", counter, stop), Expr("postfix", "++", (counter,))
    return Stmt("for", at, header, tuple(body), (declare(at, counter, 0),), hint)


def barrier(at: Location, space: str = "LOCAL") -> Stmt:
    return Stmt("run", at, (call("barrier", Expr("literal", f"CLK_{space}_MEM_FENCE")),))
