"""The one evaluator of users' expressions: Python's rules, on single values or on whole columns of them at once.

It walks the syntax tree within a budget, and nothing reaches `eval`. It loads numpy only when it meets a column, since
a build with nothing to do cannot afford that.
"""

import ast
import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from autotune.errors import suggestion

MAX_ITEMS = 10_000
MAX_STEPS = 1_000_000

Scope = Mapping[str, Any]  # a name's value, or a column of its values

ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.LShift: operator.lshift,
    ast.RShift: operator.rshift, ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
}  # fmt: skip
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
# The fewest and most arguments of each.
FUNCTIONS = {"min": (2, 99), "max": (2, 99), "ceil_div": (2, 2), "round_up": (2, 2), "abs": (1, 1), "int": (1, 1)}
_LIST_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "range": range, "list": list, "sorted": sorted, "len": len, "float": float,
}  # fmt: skip
_UNARY: dict[type, Callable[[Any], Any]] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}
_MEMBERSHIP = (ast.In, ast.NotIn)


class Evaluation:
    """It raises OverflowError, TypeError or ValueError. `live` marks the rows that short-circuiting lets through."""

    def __init__(self) -> None:
        self.undefined: Any = False  # the rows that divide by zero, or the like
        self._steps = 0

    def value(self, node: ast.expr, scope: Scope, live: Any = True) -> Any:
        if isinstance(result := self._value(node, scope, live), list | range):
            if len(result := list(result[: MAX_ITEMS + 1])) > MAX_ITEMS:
                raise ValueError(f"a list holds at most {MAX_ITEMS} values; shorten it")
            if any(isinstance(item, list) for item in result):
                raise ValueError("a list holds numbers, booleans or text, not other lists")
        self._steps += 1 + (len(result) if isinstance(result, list | str) else 0)
        if self._steps > MAX_STEPS:
            raise ValueError("it takes too long to work out; list the values")
        return result

    def _value(self, node: ast.expr, scope: Scope, live: Any) -> Any:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as constant):
                _require_64_bits(constant if isinstance(constant, int) else 0, live)
                return constant
            case ast.Name() | ast.Attribute() if name := name_of(node):
                if name not in scope:
                    raise ValueError(f"unknown name {name!r}; {suggestion(name, scope)}")
                return scope[name]
            case ast.BinOp() if type(node.op) in ARITHMETIC:
                left, right = self.value(node.left, scope, live), self.value(node.right, scope, live)
                return self._arithmetic(type(node.op), left, right, live)
            case ast.UnaryOp(op=ast.Not()):
                return _not(truth(self.value(node.operand, scope, live)))
            case ast.UnaryOp():
                return _UNARY[type(node.op)](_number(self.value(node.operand, scope, live)))
            case ast.BoolOp():
                return self._logic(node, scope, live)
            case ast.Compare() if all(type(op) in COMPARISONS or isinstance(op, _MEMBERSHIP) for op in node.ops):
                return self._comparison(node, scope, live)
            case ast.IfExp():
                return self._choice(node, scope, live)
            case ast.Call(func=ast.Name(id=function), keywords=[]):
                return self._call(function, [self.value(given, scope, live) for given in node.args], live)
            case ast.List() | ast.Tuple():
                return [self.value(item, scope, live) for item in node.elts]
            case ast.ListComp() | ast.GeneratorExp():
                return [self.value(node.elt, inner) for inner in self._scopes(node.generators, scope)]
        functions = ", ".join([*FUNCTIONS, *_LIST_FUNCTIONS])
        raise ValueError(f"only lists, comprehensions, arithmetic, logic and {functions} are allowed")

    def _arithmetic(self, op: type, left: Any, right: Any, live: Any) -> Any:
        if op is ast.Add and isinstance(left, list):
            return left + right
        left, right = _number(left), _number(right)
        if _any(undefined := _is_undefined(op, left, right)):
            self.undefined, right = self.undefined | live & undefined, _where(undefined, 1, right)
        if op is ast.Pow and _any(right < 0):
            left = left * 1.0
        if op in (ast.Add, ast.Sub, ast.Mult, ast.Pow, ast.LShift) and _is_whole(left) and _is_whole(right):
            # Beforehand, since Python would work on a huge number for ever, and numpy would wrap around silently.
            _require_64_bits(left * 2.0**right if op is ast.LShift else ARITHMETIC[op](left * 1.0, right), live)
        return ARITHMETIC[op](left, right)

    def _logic(self, node: ast.BoolOp, scope: Scope, live: Any) -> Any:
        result = self.value(node.values[0], scope, live)
        for operand in node.values[1:]:
            if (goes_on := truth(result) if isinstance(node.op, ast.And) else _not(truth(result))) is not False:
                result = _where(goes_on, self.value(operand, scope, live & goes_on), result)
        return result

    def _choice(self, node: ast.IfExp, scope: Scope, live: Any) -> Any:
        if not _is_column(test := truth(self.value(node.test, scope, live))):
            return self.value(node.body if test else node.orelse, scope, live)
        return _where(test, self.value(node.body, scope, live & test), self.value(node.orelse, scope, live & ~test))

    def _comparison(self, node: ast.Compare, scope: Scope, live: Any) -> Any:
        holds, left = True, self.value(node.left, scope, live)
        for op, operand in zip(node.ops, node.comparators, strict=True):
            if holds is not False:
                right = self.value(operand, scope, live & holds)
                holds, left = holds & _compared(op, left, right), right
        return holds

    def _call(self, name: str, arguments: list[Any], live: Any) -> Any:
        if name in _LIST_FUNCTIONS:
            return _LIST_FUNCTIONS[name](*arguments)
        if name in ("min", "max") and len(arguments) == 1 and isinstance(arguments[0], list):
            return (min if name == "min" else max)(arguments[0])
        require_call(name, len(arguments))
        first, *others = map(_number, arguments)
        if name in ("min", "max"):
            beats = operator.lt if name == "min" else operator.gt
            extreme = functools.reduce(lambda best, other: _where(beats(other, best), other, best), others, first)
            return extreme if all(map(_is_whole, (first, *others))) else extreme * 1.0  # as in a column, and in C
        if name == "abs":
            return abs(first)
        if name == "int":
            _require_64_bits(first, live)
            return first.astype("int64") if _is_column(first) else int(first)
        quotient = -self._arithmetic(ast.FloorDiv, -first, others[0], live)
        return quotient if name == "ceil_div" else self._arithmetic(ast.Mult, quotient, others[0], live)

    def _scopes(self, loops: list[ast.comprehension], scope: Scope) -> Iterator[Scope]:
        if not loops:
            yield scope
            return
        if not isinstance(target := loops[0].target, ast.Name):
            raise ValueError("a comprehension takes one name after each `for`")
        for item in self.value(loops[0].iter, scope):
            inner = {**scope, target.id: item}
            if all(self.value(test, inner) for test in loops[0].ifs):
                yield from self._scopes(loops[1:], inner)


def name_of(node: ast.expr) -> str | None:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id="device"), attr=limit):
            return f"device.{limit}"
    return None


def require_call(function: str, arguments: int) -> None:
    if function not in FUNCTIONS:
        raise ValueError(f"unknown function {function!r}; {suggestion(function, FUNCTIONS)}")
    if not FUNCTIONS[function][0] <= arguments <= FUNCTIONS[function][1]:
        raise ValueError(f"{function}() takes {FUNCTIONS[function][0]} arguments, not {arguments}")


def _is_undefined(op: type, left: Any, right: Any) -> Any:
    if op in (ast.Div, ast.FloorDiv, ast.Mod):
        return right == 0
    if op is ast.Pow:
        return (left == 0) & (right < 0) | (left < 0) & (right % 1 != 0)
    return op in (ast.LShift, ast.RShift) and right < 0


def _compared(op: ast.cmpop, left: Any, right: Any) -> Any:
    if not isinstance(op, _MEMBERSHIP):
        return COMPARISONS[type(op)](left, right)
    if not isinstance(right, list):
        raise ValueError("`in` takes a list, as in `x in (1, 2)`")
    found = functools.reduce(operator.or_, (left == item for item in right), False)
    return found if isinstance(op, ast.In) else _not(found)


def _require_64_bits(number: Any, live: Any) -> None:
    if _any(live & _not(abs(number) < 2**63)):
        raise OverflowError


# Only what follows tells a column from a single value.


def _is_column(value: Any) -> bool:
    return hasattr(value, "dtype")


def truth(value: Any) -> Any:
    if not _is_column(value):
        return bool(value)
    return value != "" if value.dtype.kind == "U" else value.astype(bool)


def _not(condition: Any) -> Any:
    return condition ^ True


def _any(condition: Any) -> bool:
    return bool(condition.any() if _is_column(condition) else condition)


def _number(value: Any) -> Any:
    """A boolean counts as 0 or 1."""
    if _is_column(value) and value.dtype.kind in "biuf":
        return value.astype("int64") if value.dtype.kind == "b" else value
    if not isinstance(value, int | float):
        raise TypeError
    return +value


def _is_whole(number: Any) -> bool:
    return bool(number.dtype.kind != "f" if _is_column(number) else isinstance(number, int))


def _where(condition: Any, yes: Any, no: Any) -> Any:
    if not _is_column(condition):
        return yes if condition else no
    import numpy as np

    yes, no = np.asarray(yes), np.asarray(no)
    if (yes.dtype.kind == "U") != (no.dtype.kind == "U"):  # numpy would turn the numbers into text
        yes, no = yes.astype(object), no.astype(object)
    return np.where(condition, yes, no)
