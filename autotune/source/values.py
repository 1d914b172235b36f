"""The values of a kernel that is run on symbols, and C's operators on them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from autotune.source.footprint import Memory
from autotune.source.polynomials import ONE, ZERO, Guards, Polynomial, Variable, applied, divides, of

_MOST_TERMS = 48  # more than any index has


@dataclass(frozen=True)
class Address:
    memory: Memory
    offset: Polynomial = ZERO  # in bytes
    lengths: tuple[Polynomial, ...] = ()  # of the axes that are left of a declared array
    element_bytes: Polynomial | None = None  # set inside an element, where the offset moves no further
    width: Polynomial = ONE  # what scales an index, where a macro sets the lanes of the elements


Symbolic = Polynomial | Address | dict[str, "Symbolic"]  # a dict holds a struct's fields or a vector's lanes


def number(value: Symbolic) -> Polynomial:
    if isinstance(value, Polynomial):
        return value
    return mixed(*value.values()) if isinstance(value, dict) else mixed()


def mixed(*values: Symbolic) -> Polynomial:
    """A value of which only the origins are known."""
    return of(Variable("unknown", list(map(number, values))))


def either(cases: list[tuple[Symbolic, Guards]]) -> Symbolic:
    values = [value for value, _ in cases]
    if values and all(value == values[0] for value in values):
        return values[0]
    if addresses := [(value, guards) for value, guards in cases if isinstance(value, Address)]:
        offset = either([(address.offset, guards) for address, guards in addresses])
        return replace(addresses[0][0], offset=number(offset))
    return of(Variable("either", list(map(number, values)), [guards for _, guards in cases]))


def truth(if_true: Iterable[Polynomial], if_false: Iterable[Polynomial], *operands: Polynomial) -> Polynomial:
    return of(Variable("test", list(operands), [tuple(if_false), tuple(if_true)]))


def implied(condition: Symbolic, outcome: bool) -> Guards:
    """What is known once a condition has come out this way."""
    value = number(condition)
    if (variable := value.variable) and variable.kind == "test":
        return variable.guards[outcome]
    return (value - 1,) if outcome else (value, -value)


def compared(operator: str, left: Polynomial, right: Polynomial) -> Polynomial:
    gap = right - left if operator.startswith("<") else left - right
    if operator in ("==", "!="):
        equal, unequal = (gap, -gap), (gap - 1,) if not right else ()  # few indices are ever negative
        return truth(equal, unequal, gap) if operator == "==" else truth(unequal, equal, gap)
    slack = gap if operator.endswith("=") else gap - 1
    return truth([slack], [-slack - 1], gap)


class Arithmetic:
    """On whole numbers. `values` settle which divisions leave no remainder, and `quotients` lists those."""

    def __init__(self, values: Mapping[str, int], quotients: list[Polynomial]) -> None:
        self._values, self._quotients = values, quotients

    def result(self, operator: str, left: Polynomial, right: Polynomial, guards: Guards) -> Polynomial:
        counts = len(left.terms), len(right.terms)
        if (math.prod(counts) if operator == "*" else sum(counts)) > _MOST_TERMS:
            return mixed(left, right)
        if operator in ("+", "-", "*"):
            return left * right if operator == "*" else left + right if operator == "+" else left - right
        if operator in ("<<", ">>"):
            power = mixed(right) if right.variables else applied("**", of(2), right)
            return self.result("*" if operator == "<<" else "/", left, power, guards)
        if operator in ("/", "%") and (quotient := self.exact_quotient(left, right, rounds_up=operator == "/")):
            return quotient if operator == "/" else ZERO
        if operator == "/" and right.names and left.variables and self._divides_strides(right, left):
            return left / right
        if operator == "min" and not (left.variables or right.variables):  # either one is an upper bound
            return min(left, right, key=lambda operand: operand.value(self._values))
        if operator in ("/", "%", "max") and not (left.variables or right.variables):
            return applied(operator.replace("/", "//"), left, right)
        return of(Variable(operator, [left, right], [guards, guards]))

    def _divides_strides(self, divisor: Polynomial, index: Polynomial) -> bool:
        """As in (row * width + column * SHARE) / LANES."""
        strides = [term.coefficient(term.variables[0]) if term.variables else term for term in index]
        return all(stride.names for stride in strides) and all(
            self.exact_quotient(stride, divisor) for stride in strides
        )

    def exact_quotient(self, left: Polynomial, right: Polynomial, rounds_up: bool = False) -> Polynomial | None:
        rounded = left - right + ONE  # as in (n + TILE - 1) / TILE
        dividend = rounded if rounds_up and len(rounded.terms) < len(left.terms) else left
        if not divides(right, dividend, self._values):
            return None
        self._quotients.append(dividend / right)
        return dividend / right
