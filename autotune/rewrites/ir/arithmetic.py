"""Whole-number expressions as polynomials, to compare indices, and as ranges, to settle conditions."""

import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any

from autotune.rewrites.ir.facts import Facts
from autotune.rewrites.ir.loops import counted
from autotune.rewrites.ir.printing import code
from autotune.rewrites.ir.tree import COMPARISONS, Expr, call
from autotune.source.datatypes import DataType
from autotune.source.polynomials import Polynomial, of

Bounds = tuple[int, int]  # both are included
_RING: dict[str, Callable[[Any, Any], Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_OF_NATURALS = {"/": operator.floordiv, "<<": operator.lshift, ">>": operator.rshift}  # each is monotonic there
_MOST_TERMS = 64


class Forms:
    """An atom is the text of anything but a sum or a product. Equal forms are equal only at one point of a run."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.atoms: dict[str, Expr] = {}
        self._defined: dict[str, Polynomial] = {}

    def __call__(self, expr: Expr) -> Polynomial:
        form = self._form(expr) if expr.is_whole and expr.type.bytes >= 4 else None
        return self._atom(expr) if form is None or len(form.terms) > _MOST_TERMS else form

    def _form(self, expr: Expr) -> Polynomial | None:
        if expr.value is not None:
            return of(expr.value)
        if expr.kind == "name" and (value := self._facts.definition(expr.text)):
            if expr.text not in self._defined:
                self._defined[expr.text] = self(value)
            return self._defined[expr.text]
        if not all(operand.is_whole for operand in expr.operands):
            return None
        if expr.kind == "cast" or (expr.kind, expr.text) in (("prefix", "+"), ("prefix", "-")):
            return self._widened(expr.operands[0], expr.type) * (-1 if expr.text == "-" else 1)
        if expr.kind != "binary":
            return None
        left, right = (self._widened(operand, expr.type) for operand in expr.operands)
        if expr.text in _RING:
            return left * right if expr.text == "*" else left + right if expr.text == "+" else left - right
        over, under = constant(left), constant(right)
        if expr.text == "<<" and under is not None and 0 <= under < 31:
            return left * (1 << under)
        if expr.text in ("/", "%") and over is not None and under and 0 <= over < 2**31 and 0 < under < 2**31:
            return of(over // under if expr.text == "/" else over % under)
        return None

    def _widened(self, expr: Expr, datatype: DataType) -> Polynomial:
        """Unsigned arithmetic may wrap, which a wider type would not."""
        form = self(expr)
        is_one_value = (constant(form) or 0) in range(2**32) and form in (of(constant(form) or 0), *map(of, form.names))
        return self._atom(expr) if expr.type.name == "uint" and datatype.bytes > 4 and not is_one_value else form

    def _atom(self, expr: Expr) -> Polynomial:
        self.atoms[text := code(expr)] = expr
        return of(text)

    def stride(self, index: Expr, along: Expr, depends: Callable[[Expr], bool]) -> int | None:
        """How far the index moves for a step of one in `along`; None unless that is a constant.

        `depends` says of any other atom whether it moves too.
        """
        form, atom = self(index), code(along)
        if any(depends(self.atoms[name]) for name in form.names - {atom}):
            return None
        return constant(form.coefficient(atom))


def constant(form: Polynomial) -> int | None:
    return None if form.atoms else int(form.value({}))


def global_id(axis: int) -> Expr:
    return call("get_global_id", axis)


class Intervals:
    """Exact for C's types: a value that may not fit its type has no bounds."""

    def __init__(self, facts: Facts, known: Mapping[Expr, Bounds]) -> None:
        self._facts, self._known = facts, dict(known)

    def __call__(self, expr: Expr) -> Bounds | None:
        bounds = self._known.get(expr) or (self._bounds(expr) if expr.is_whole else None)
        return bounds if bounds and _fits(bounds, expr.type) else None

    def truth(self, condition: Expr) -> bool | None:
        low, high = self(condition) or (0, 1)
        return False if low == high == 0 else True if low > 0 or high < 0 else None

    def _bounds(self, expr: Expr) -> Bounds | None:
        if expr.value is not None:
            return expr.value, expr.value
        if expr.kind == "name":
            value = self._facts.definition(expr.text)
            return self(value) if value else self._of_counter(expr)
        if expr.kind == "cast" or (expr.kind, expr.text) == ("prefix", "-"):
            inner = self(expr.operands[0])
            return (-inner[1], -inner[0]) if inner and expr.kind == "prefix" else inner
        if (expr.kind, expr.text) == ("prefix", "!"):
            truth = self.truth(expr.operands[0])
            return None if truth is None else (int(not truth), int(not truth))
        if expr.kind != "binary":
            return None
        if expr.text in ("&&", "||"):
            return self._of_logic(expr)
        left, right = map(self, expr.operands)
        mixes_signs = any(operand.type.name.startswith("u") for operand in expr.operands)
        if not (left and right) or (mixes_signs and min(left[0], right[0]) < 0):
            return None
        return _compared(expr.text, left, right) if expr.text in COMPARISONS else _combined(expr.text, left, right)

    def _of_logic(self, expr: Expr) -> Bounds | None:
        truths, deciding = [self.truth(operand) for operand in expr.operands], expr.text == "||"
        if not self._facts.effects_of(expr).is_pure or (None in truths and deciding not in truths):
            return None
        result = int(deciding if deciding in truths else not deciding)
        return result, result

    def _of_counter(self, counter: Expr) -> Bounds | None:
        """Inside its loop's body."""
        loop = (
            counted(self._facts.counters[counter.text], self._facts) if counter.text in self._facts.counters else None
        )
        start, stop = (self(loop.start), self(loop.stop)) if loop else (None, None)
        if not (loop and start and stop and _fits((start[0], stop[1] + loop.step), counter.type)):
            return None
        last = stop[1] - (not loop.includes_stop)
        last -= (last - start[0]) % loop.step if start[0] == start[1] else 0
        return start[0], max(start[0], last)


def _combined(sign: str, left: Bounds, right: Bounds) -> Bounds | None:
    is_natural = left[0] >= 0 and right[0] >= (sign in "/%")
    if sign == "%" and is_natural:
        return 0, min(left[1], right[1] - 1)
    if sign == "&" and is_natural:
        return 0, min(left[1], right[1])
    function = _RING.get(sign) or (_OF_NATURALS.get(sign) if is_natural and (sign == "/" or right[1] < 32) else None)
    corners = [function(a, b) for a, b in itertools.product(left, right)] if function else []
    return (min(corners), max(corners)) if corners else None


def _compared(sign: str, left: Bounds, right: Bounds) -> Bounds:
    low, high = left[0] - right[1], left[1] - right[0]
    tests = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
    results = [int(tests.get(sign, operator.ne)(difference, 0)) for difference in (low, high, min(max(0, low), high))]
    return min(results), max(results)


def _fits(bounds: Bounds, datatype: DataType) -> bool:
    bits = 1 if datatype.name == "bool" else 8 * datatype.bytes
    low = 0 if datatype.name.startswith(("u", "bool")) else -(2 ** (bits - 1))
    return low <= bounds[0] and bounds[1] < low + 2**bits
