"""Python text that gives one value or a list, such as `[2**i for i in range(6)]`.

It is walked as an allow-listed syntax tree, within a budget, and never reaches `eval`. Unlike `expression`, this
module needs no numpy, so a build with nothing to do can afford it.
"""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from autotune.errors import InputError, suggestion

MAX_LENGTH = 100_000
MAX_ITEMS = 10_000
MAX_STEPS = 1_000_000

Names = Mapping[str, Any]

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.LShift: operator.lshift,
    ast.RShift: operator.rshift, ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert, ast.Not: operator.not_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.In: lambda item, items: item in items, ast.NotIn: lambda item, items: item not in items,
}  # fmt: skip


def _extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    """As in a space's expressions, one fraction among the arguments makes the result a fraction."""
    return lambda *given: float(choose(*given)) if float in map(type, given) else choose(*given)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "range": range, "list": list, "sorted": sorted, "len": len, "abs": abs, "int": int, "float": float,
    "min": _extreme(min), "max": _extreme(max),
    "ceil_div": lambda a, b: -(-a // b), "round_up": lambda a, b: -(-a // b) * b,
}  # fmt: skip


def parse(text: str, where: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise _error(text, where, f"it is longer than {MAX_LENGTH} characters; shorten it")
    try:
        return ast.parse(f"({text.strip()}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _error(text, where, "not an expression; use Python's syntax") from None


def evaluate(text: str, where: str, names: Names | None = None) -> Any:
    tree = parse(text, where)
    try:
        return _Walk().value(tree, names or {})
    except (ArithmeticError, TypeError, ValueError, RecursionError) as error:
        raise _error(text, where, str(error)) from None


def _error(text: str, where: str, problem: str) -> InputError:
    return InputError(f'{where}: "{text if len(text) <= 100 else text[:97] + "..."}": {problem}')


class _Walk:
    def __init__(self) -> None:
        self._steps = 0

    def value(self, node: ast.expr, names: Names) -> Any:
        result = _within_limits(self._unchecked(node, names))
        self._steps += 1 + (len(result) if isinstance(result, list | str) else 0)
        if self._steps > MAX_STEPS:
            raise ValueError("it takes too long to work out; list the values")
        return result

    def _unchecked(self, node: ast.expr, names: Names) -> Any:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as constant):
                return constant
            case ast.Name(id=name):
                return _known(name, names, "name")
            case ast.List() | ast.Tuple():
                return [self._item(item, names) for item in node.elts]
            case ast.ListComp() | ast.GeneratorExp():
                return [self._item(node.elt, scope) for scope in self._scopes(node.generators, names)]
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return _arithmetic(type(node.op), self.value(node.left, names), self.value(node.right, names))
            case ast.UnaryOp():
                return _OPERATORS[type(node.op)](self.value(node.operand, names))
            case ast.BoolOp():
                return self._logic(node, names)
            case ast.Compare() if all(type(op) in _OPERATORS for op in node.ops):
                sides = zip(node.ops, [node.left, *node.comparators], node.comparators, strict=False)
                return all(_OPERATORS[type(op)](self.value(a, names), self.value(b, names)) for op, a, b in sides)
            case ast.IfExp():
                return self.value(node.body if self.value(node.test, names) else node.orelse, names)
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return _known(name, _FUNCTIONS, "function")(*(self.value(given, names) for given in node.args))
        raise ValueError(f"only lists, comprehensions, arithmetic, logic and {', '.join(_FUNCTIONS)} are allowed")

    def _item(self, node: ast.expr, names: Names) -> Any:
        if isinstance(item := self.value(node, names), list):
            raise ValueError("a list holds numbers, booleans or text, not other lists")
        return item

    def _logic(self, node: ast.BoolOp, names: Names) -> Any:
        for operand in node.values:
            if bool(result := self.value(operand, names)) == isinstance(node.op, ast.Or):
                break
        return result

    def _scopes(self, loops: list[ast.comprehension], names: Names) -> Iterator[Names]:
        if not loops:
            yield names
            return
        if not isinstance(target := loops[0].target, ast.Name):
            raise ValueError("a comprehension takes one name after each `for`")
        for item in self.value(loops[0].iter, names):
            scope = {**names, target.id: item}
            if all(self.value(test, scope) for test in loops[0].ifs):
                yield from self._scopes(loops[1:], scope)


def _known(name: str, known: Names, kind: str) -> Any:
    if name not in known:
        raise ValueError(f"unknown {kind} {name!r}; {suggestion(name, known)}")
    return known[name]


def _arithmetic(op: type, left: Any, right: Any) -> Any:
    joins_lists = op is ast.Add and isinstance(left, list)
    if not (joins_lists or (isinstance(left, int | float) and isinstance(right, int | float))):
        raise TypeError("arithmetic takes numbers; lists can only be joined with +")
    if op in (ast.Pow, ast.LShift) and right > 1024:
        raise OverflowError("the result is too large")
    return _OPERATORS[op](left, right)


def _within_limits(value: Any) -> Any:
    if isinstance(value, list | range) and len(value[: MAX_ITEMS + 1]) > MAX_ITEMS:
        raise ValueError(f"a list holds at most {MAX_ITEMS} values; shorten it")
    if isinstance(value, complex) or (isinstance(value, int) and abs(value) >= 2**63):
        raise OverflowError("the result must be a real number, below 2**63 if whole")
    return list(value) if isinstance(value, range) else value
