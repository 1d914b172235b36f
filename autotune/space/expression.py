"""Expressions from space files: Python's arithmetic, worked out over whole columns of configurations at once.

They are walked as an allow-listed syntax tree and never reach `eval`.
"""

import ast
import functools
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.config import Value
from autotune.errors import InputError, suggestion

MAX_LENGTH = 4000
MAX_DEPTH = 100

Array = NDArray[Any]
Scope = Mapping[str, Any]  # a name's value, or a column of its values

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.LShift: operator.lshift,
    ast.RShift: operator.rshift, ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
}  # fmt: skip
_UNARY: dict[type, Callable[[Any], Any]] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
# The fewest and most arguments of each.
FUNCTIONS = {"min": (2, 99), "max": (2, 99), "ceil_div": (2, 2), "round_up": (2, 2), "abs": (1, 1), "int": (1, 1)}


@dataclass(frozen=True)
class Expression:
    text: str
    where: str  # the file and key, for messages

    @classmethod
    def checked(cls, text: str, where: str, known: Collection[str]) -> "Expression":
        """Refuses text that is not an expression over the known names."""
        if len(text) > MAX_LENGTH:
            raise InputError(f"{where}: the expression is longer than {MAX_LENGTH} characters; split it with [defines]")
        expression = cls(text, where)
        for name in sorted(expression.names - set(known)):
            raise expression.error(f"unknown name {name!r}; {suggestion(name, known)}")
        return expression

    @functools.cached_property
    def tree(self) -> ast.expr:
        try:
            return ast.parse(f"({self.text.strip()}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            hint = "write and, or, not in place of &&, ||, !" if set(self.text) & set("&|!") else "use Python's syntax"
            raise self.error(f"not an expression; {hint}") from None

    @functools.cached_property
    def names(self) -> frozenset[str]:
        return frozenset(self._names(self.tree, depth=0))

    def _names(self, node: ast.expr, depth: int) -> list[str]:
        if depth > MAX_DEPTH:
            raise self.error(f"nested more than {MAX_DEPTH} deep; split it with [defines]")
        if name := _name(node):
            return [name]
        return [name for operand in self._operands(node) for name in self._names(operand, depth + 1)]

    def _operands(self, node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.Constant(value=bool() | int() | float() | str()):
                return []
            case ast.Compare(left=left, ops=[ast.In() | ast.NotIn()], comparators=[ast.Tuple() | ast.List() as listed]):
                return [left, *listed.elts]
            case ast.Compare() if all(type(op) in _COMPARISONS for op in node.ops):
                return [node.left, *node.comparators]
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                return [node.left, node.right]
            case ast.UnaryOp() | ast.BoolOp() | ast.IfExp():
                return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                if name not in FUNCTIONS:
                    raise self.error(f"unknown function {name!r}; {suggestion(name, FUNCTIONS)}")
                if not FUNCTIONS[name][0] <= len(node.args) <= FUNCTIONS[name][1]:
                    raise self.error(f"{name}() takes {FUNCTIONS[name][0]} arguments, not {len(node.args)}")
                return node.args
        raise self.error(f"only arithmetic, comparisons, logic and {', '.join(FUNCTIONS)} are allowed")

    def error(self, problem: str) -> InputError:
        shown = self.text if len(self.text) <= 100 else self.text[:97] + "..."
        return InputError(f'{self.where}: "{shown}": {problem}')

    def columns(self, scope: Scope) -> tuple[Array, Array]:
        """The values, and where they are undefined because of a division by zero."""
        walk = _Walk(scope)
        try:
            with np.errstate(all="ignore"):
                return walk.value(self.tree, np.asarray(True)), walk.undefined
        except OverflowError:
            raise self.error("the result is too large; whole numbers must stay below 2**63") from None
        except TypeError:
            raise self.error("an operand has the wrong type: text in arithmetic, or a fraction's bits") from None

    def value(self, scope: Scope) -> Value:
        values, undefined = self.columns(scope)
        if undefined:
            raise self.error("division by zero")
        result: Value = values.item()
        return result

    def number(self, scope: Scope) -> int | float:
        value = self.value(scope)
        if isinstance(value, str):
            raise self.error(f"gives the text {value!r} where a number is needed")
        return value

    def count(self, scope: Scope) -> int:
        value = self.number(scope)
        if not (value >= 1 and value % 1 == 0):
            raise self.error(f"gives {value} where a positive whole number is needed")
        return int(value)


def column(values: Collection[Value]) -> Array:
    mixes_text_and_numbers = len({isinstance(value, str) for value in values}) > 1
    return np.array(list(values), dtype=object if mixes_text_and_numbers else None)


def truth(values: Array) -> Array:
    return np.asarray(values != "" if values.dtype.kind == "U" else values.astype(bool))


def _name(node: ast.expr) -> str | None:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id="device"), attr=limit):
            return f"device.{limit}"
    return None


def _numeric(values: Array) -> Array:
    if values.dtype.kind not in "biuf":
        raise TypeError
    return values.astype(np.int64) if values.dtype.kind == "b" else values


def _choose(condition: Array, yes: Array, no: Array) -> Array:
    if (yes.dtype.kind == "U") != (no.dtype.kind == "U"):  # numpy would turn the numbers into text
        yes, no = yes.astype(object), no.astype(object)
    if condition.ndim == 0:  # keeps 1 from becoming 1.0 beside a float
        return yes if condition else no
    return np.where(condition, yes, no)


class _Walk:
    """One evaluation. `live` marks the rows that Python's short-circuiting would reach."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.undefined: Array = np.asarray(False)

    def value(self, node: ast.expr, live: Array) -> Array:
        match node:
            case ast.Constant(value=constant):
                if isinstance(constant, int) and constant >= 2**63:
                    raise OverflowError
                return np.asarray(constant)
            case ast.BinOp():
                return self._arithmetic(type(node.op), self.value(node.left, live), self.value(node.right, live), live)
            case ast.UnaryOp(op=ast.Not()):
                return np.asarray(~truth(self.value(node.operand, live)))
            case ast.UnaryOp():
                return np.asarray(_UNARY[type(node.op)](_numeric(self.value(node.operand, live))))
            case ast.BoolOp():
                return self._logic(node, live)
            case ast.Compare():
                return self._comparison(node, live)
            case ast.IfExp():
                test = truth(self.value(node.test, live))
                return _choose(test, self.value(node.body, live & test), self.value(node.orelse, live & ~test))
            case ast.Call(func=ast.Name(id=name)):
                return np.asarray(self._call(name, [_numeric(self.value(a, live)) for a in node.args], live))
        return np.asarray(self.scope[str(_name(node))])

    def _arithmetic(self, op: type, left: Array, right: Array, live: Array) -> Array:
        left, right = _numeric(left), _numeric(right)
        if op in (ast.Div, ast.FloorDiv, ast.Mod):
            self.undefined = self.undefined | live & (right == 0)
        elif op in (ast.LShift, ast.RShift):
            self.undefined = self.undefined | live & (right < 0)
        elif op is ast.Pow and (right < 0).any():
            self.undefined = self.undefined | live & (right < 0) & (left == 0)
            left = left.astype(float)
        result = np.asarray(_ARITHMETIC[op](left, right))
        if result.dtype.kind == "i" and op in (ast.Add, ast.Sub, ast.Mult, ast.Pow, ast.LShift):
            roughly = left * 2.0**right if op is ast.LShift else _ARITHMETIC[op](left.astype(float), right)
            if (live & (np.abs(roughly) >= 2.0**63)).any():  # numpy would wrap around silently
                raise OverflowError
        return result

    def _logic(self, node: ast.BoolOp, live: Array) -> Array:
        result = self.value(node.values[0], live)
        for operand in node.values[1:]:
            goes_on = truth(result) if isinstance(node.op, ast.And) else np.asarray(~truth(result))
            result = _choose(goes_on, self.value(operand, live & goes_on), result)
        return result

    def _comparison(self, node: ast.Compare, live: Array) -> Array:
        left = self.value(node.left, live)
        if isinstance(listed := node.comparators[0], ast.Tuple | ast.List):
            found = functools.reduce(operator.or_, (left == self.value(e, live) for e in listed.elts), False)
            return np.asarray(found == isinstance(node.ops[0], ast.In))
        holds = np.asarray(True)
        for op, operand in zip(node.ops, node.comparators, strict=True):
            right = self.value(operand, live & holds)
            holds, left = np.asarray(holds & _COMPARISONS[type(op)](left, right)), right
        return holds

    def _call(self, name: str, arguments: list[Array], live: Array) -> Any:
        if name in ("min", "max"):
            return functools.reduce(np.minimum if name == "min" else np.maximum, arguments)
        if name in ("abs", "int"):
            return np.abs(arguments[0]) if name == "abs" else arguments[0].astype(np.int64)
        quotient = np.asarray(-self._arithmetic(ast.FloorDiv, np.asarray(-arguments[0]), arguments[1], live))
        return quotient if name == "ceil_div" else self._arithmetic(ast.Mult, quotient, arguments[1], live)
