"""Polynomials over names and variables, in which indices and their bounds are written.

Powers may be negative, since a division that leaves no remainder then cancels: n / TILE * TILE is n.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

Number = int | Fraction
_FUNCTIONS: dict[str, Callable[[Number, Number], Number]] = {
    "//": lambda a, b: a // (b or 1),
    "%": lambda a, b: a % (b or 1),
    "**": lambda a, b: int(a) ** min(max(int(b), 0), 64),
    "ceil_div": lambda a, b: -(-a // (b or 1)),
    "min": min,
    "max": max,
}


@dataclass(eq=False)
class Variable:
    """What differs between work-items or iterations. It is bounded in terms of those of lower rank."""

    kind: str
    operands: list[Polynomial] = field(default_factory=list)
    guards: list[Guards] = field(default_factory=list)  # under which each operand was worked out
    rank: int = field(default_factory=itertools.count().__next__)


@dataclass(frozen=True)
class Applied:
    """A function that does not simplify. Its operands hold no variable."""

    function: str
    left: Polynomial
    right: Polynomial

    def __str__(self) -> str:
        if self.function.isidentifier():
            return f"{self.function}({self.left}, {self.right})"
        return f"({self.left.factor_text} {self.function} {self.right.factor_text})"


Atom = str | Variable | Applied
Powers = frozenset[tuple[Atom, int]]


class Polynomial:
    def __init__(self, terms: Iterable[tuple[Powers, Number]] = ()) -> None:
        sums: dict[Powers, Number] = {}
        for powers, factor in terms:
            sums[powers] = sums.get(powers, 0) + factor
        self.terms = {powers: factor for powers, factor in sums.items() if factor}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial([*self.terms.items(), *of(other).terms.items()])

    def __neg__(self) -> Polynomial:
        return Polynomial((powers, -factor) for powers, factor in self.terms.items())

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -of(other)

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        pairs = itertools.product(self.terms.items(), of(other).terms.items())
        return Polynomial((_product(a, b), x * y) for (a, x), (b, y) in pairs)

    def __truediv__(self, term: Polynomial | int) -> Polynomial:
        [(powers, factor)] = of(term).terms.items()
        inverse = factor if abs(factor) == 1 else 1 / Fraction(factor)
        return self * Polynomial([(frozenset((atom, -power) for atom, power in powers), inverse)])

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        return frozenset(atom for powers in self.terms for atom, _ in powers)

    @cached_property
    def variables(self) -> list[Variable]:
        return sorted((atom for atom in self.atoms if isinstance(atom, Variable)), key=lambda variable: variable.rank)

    @cached_property
    def names(self) -> frozenset[str]:
        inner = (atom.left.names | atom.right.names for atom in self.atoms if isinstance(atom, Applied))
        return frozenset(atom for atom in self.atoms if isinstance(atom, str)).union(*inner)

    @property
    def is_term(self) -> bool:
        """Whether it is one product without a variable, by which another can be divided."""
        return len(self.terms) == 1 and not self.variables

    @property
    def variable(self) -> Variable | None:
        """If it is that and no more."""
        return self.variables[0] if self.variables and self == of(self.variables[0]) else None

    @property
    def fixed(self) -> Polynomial:
        """Its terms without a variable."""
        return total(term for term in self if not term.variables) if self.variables else self

    @property
    def positive(self) -> Polynomial:
        return Polynomial((powers, factor) for powers, factor in self.terms.items() if factor > 0)

    def __iter__(self) -> Iterator[Polynomial]:
        return (Polynomial([term]) for term in self.terms.items())

    def coefficient(self, atom: Atom) -> Polynomial:
        return Polynomial(term for term in self.terms.items() if atom in dict(term[0])) / of(atom)

    def factors(self, names: Collection[str]) -> Polynomial:
        """Of its first term, the product of these names."""
        powers = next(iter(self.terms), frozenset())
        return Polynomial([(frozenset(pair for pair in powers if pair[0] in names), 1)])

    def substituted(self, values: Mapping[str, int]) -> Polynomial:
        """With these names replaced by their values."""
        result = ZERO
        for powers, factor in self.terms.items():
            term = Polynomial([(frozenset(), factor)])
            for atom, power in powers:
                base = of(values.get(atom, atom) if isinstance(atom, str) else atom)
                if isinstance(atom, Applied):
                    base = applied(atom.function, atom.left.substituted(values), atom.right.substituted(values))
                term = math.prod([base if power > 0 else ONE / (base or ONE)] * abs(power), start=term)
            result += term
        return result

    def value(self, values: Mapping[str, int]) -> Number:
        """A variable counts as 1, which is enough to tell a coefficient's sign."""
        return sum(f * math.prod(_power(*pair, values) for pair in powers) for powers, f in self.terms.items())

    @property
    def over_and_under(self) -> tuple[Polynomial, Polynomial]:
        """As a fraction without negative powers."""
        under = of(math.lcm(*(factor.denominator for factor in self.terms.values())))
        for atom in self.atoms:
            lowest = min(dict(powers).get(atom, 0) for powers in self.terms)
            under = math.prod([of(atom)] * -lowest, start=under)
        return self * under, under

    @property
    def is_whole(self) -> bool:
        """Whether it divides by nothing."""
        return self.over_and_under[1] == ONE

    @property
    def factor_text(self) -> str:
        return str(self) if str(self).isidentifier() or str(self).isdecimal() else f"({self})"

    def __str__(self) -> str:
        """As an expression of a space file."""
        over, under = self.over_and_under
        if under != ONE:
            return f"{over if over.is_term else over.factor_text} // {under.factor_text}"
        terms = sorted(
            (factor < 0, -len(powers), _term_text(powers, max(factor, -factor)))
            for powers, factor in self.terms.items()
        )
        text = " ".join(f"{'-' if is_negative else '+'} {term}" for is_negative, _, term in terms)
        return text.removeprefix("+ ") or "0"


Guards = tuple[Polynomial, ...]  # each is 0 or more


def of(given: Polynomial | Atom | int) -> Polynomial:
    if isinstance(given, Polynomial):
        return given
    return Polynomial([(frozenset(), given) if isinstance(given, int) else (frozenset([(given, 1)]), 1)])


def total(parts: Iterable[Polynomial]) -> Polynomial:
    return Polynomial(term for part in parts for term in part.terms.items())


def applied(function: str, left: Polynomial, right: Polynomial) -> Polynomial:
    result = of(Applied(function, left, right))
    return result if result.names else of(int(result.value({})))


def divides(divisor: Polynomial, dividend: Polynomial, values: Mapping[str, int]) -> bool:
    """Whether, at these values, each term can be divided without a remainder."""
    if not divisor.is_term or dividend.variables or not (by := divisor.value(values)):
        return False
    return all(term.value(values) % by == 0 for term in dividend)


def _product(first: Powers, second: Powers) -> Powers:
    if not (first and second):
        return first or second
    powers = dict(first)
    for atom, power in second:
        powers[atom] = powers.get(atom, 0) + power
    return frozenset(pair for pair in powers.items() if pair[1])


def _power(atom: Atom, power: int, values: Mapping[str, int]) -> Number:
    if isinstance(atom, Applied):
        base = _FUNCTIONS[atom.function](atom.left.value(values), atom.right.value(values))
    else:
        base = values[atom] if isinstance(atom, str) else 1
    return base if power == 1 else Fraction(base or power < 0) ** power


def _term_text(powers: Powers, factor: Number) -> str:
    names = sorted(str(atom) for atom, power in powers for _ in range(power))
    return " * ".join([str(factor)] * (factor != 1 or not names) + names)


ZERO, ONE = of(0), of(1)
