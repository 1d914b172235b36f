"""A formula's terms as C, over the values and operations of lookup.h."""

import ast
import functools
from collections.abc import Sequence

from autotune.build.formula import WHERE, Term
from autotune.config import Value
from autotune.errors import InputError
from autotune.export.header import c_string
from autotune.space.literals import parse

_OPERATIONS: dict[type | str, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floor_div", ast.Mod: "mod",
    ast.LShift: "left", ast.RShift: "right", ast.BitAnd: "bit_and", ast.BitOr: "bit_or", ast.BitXor: "bit_xor",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.And: "and",
    ast.Or: "or", ast.Not: "not", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    **{name: name for name in ("min", "max", "ceil_div", "round_up", "abs", "int")},
}  # fmt: skip
_MOST_MULTIPLICATIONS = 8  # a small power needs no libm


def c_constant(value: Value) -> str:
    if isinstance(value, str):
        return f"autotune_of_text({c_string(value)})"
    if isinstance(value, float):
        return f"autotune_of_real({value!r})"
    return f"autotune_of_whole({value:d}{'.0' if abs(value) >= 2**31 else ''})"


class Translator:
    def __init__(self, names: Sequence[str]) -> None:
        """The names are those of the array `autotune_v`, in order."""
        self._variables = {name: f"autotune_v[{at}]" for at, name in enumerate(names)}

    def term(self, term: Term) -> str:
        return self._c(parse(term, WHERE)) if isinstance(term, str) else c_constant(term)

    def _c(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return c_constant(value)
            case ast.Name(id=name) if name in self._variables:
                return self._variables[name]
            case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=int(power))) if 1 < power <= _MOST_MULTIPLICATIONS:
                return _chain(ast.Mult, [self._c(node.left)] * power)
            case ast.BinOp(op=ast.Pow()):
                return f"autotune_power(pow, {self._c(node.left)}, {self._c(node.right)})"
            case ast.BinOp() if type(node.op) in _OPERATIONS:
                return _chain(type(node.op), [self._c(node.left), self._c(node.right)])
            case ast.UnaryOp():
                return _call(type(node.op), self._c(node.operand))
            case ast.BoolOp():
                return _chain(type(node.op), list(map(self._c, node.values)))
            case ast.Compare(ops=[ast.In() | ast.NotIn() as op], comparators=[ast.Tuple() | ast.List() as listed]):
                tests = [_call(ast.Eq, self._c(node.left), self._c(item)) for item in listed.elts]
                found = _chain(ast.Or, tests or [c_constant(0)])
                return found if isinstance(op, ast.In) else _call(ast.Not, found)
            case ast.Compare() if all(type(op) in _OPERATIONS for op in node.ops):
                sides = list(map(self._c, [node.left, *node.comparators]))
                return _chain(ast.And, [_call(type(op), *sides[at : at + 2]) for at, op in enumerate(node.ops)])
            case ast.IfExp():
                return f"autotune_if({self._c(node.test)}, {self._c(node.body)}, {self._c(node.orelse)})"
            case ast.Call(func=ast.Name(id=name), args=[first, *rest]) if name in _OPERATIONS:
                return _chain(name, list(map(self._c, node.args))) if rest else _call(name, self._c(first))
        raise InputError(f"{WHERE}: {ast.unparse(node)!r} is not an expression over the sizes; build with --fresh")


def _call(operation: type | str, *operands: str) -> str:
    return f"autotune_{_OPERATIONS[operation]}({', '.join(operands)})"


def _chain(operation: type | str, operands: Sequence[str]) -> str:
    return functools.reduce(functools.partial(_call, operation), operands)
