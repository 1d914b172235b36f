"""One configuration as a function of the sizes alone: what the lock file keeps, and a header is made from."""

import re
from collections.abc import Mapping

from msgspec import Struct, field

from autotune.config import Config, Value, macro_text
from autotune.space.literals import evaluate

PLACEHOLDER = re.compile(r"\{(\w+)\}")
WHERE = "the lock file"

Sizes = dict[str, int | float]
Term = int | float | str  # a number, or an expression over the sizes and the defines


class Launch(Struct, frozen=True, omit_defaults=True):
    kernel: str
    global_size: list[Term] = field(name="global")
    local_size: list[Term] = field(name="local", default=[])


class Formula(Struct, frozen=True, omit_defaults=True):
    """In `options` and a kernel's name, {NAME} stands for a size or a define."""

    config: Config
    defines: dict[str, Term] = {}
    options: str = ""
    requires: list[Term] = []
    launches: list[Launch] = []

    def scope(self, sizes: Sizes) -> dict[str, Value]:
        scope: dict[str, Value] = {**sizes, **self.config}
        for name, term in self.defines.items():
            scope[name] = value_of(term, scope)
        return scope


def value_of(term: Term, scope: Mapping[str, Value]) -> Value:
    return evaluate(term, WHERE, scope) if isinstance(term, str) else term


def filled(template: str, scope: Mapping[str, Value]) -> str:
    """Placeholders that the scope does not name stay."""
    return PLACEHOLDER.sub(lambda match: macro_text(scope.get(match[1], match[0])), template)


def distance(one: Sizes, other: Sizes) -> float:
    """The product of the sizes' ratios, so 1000 is as far from 500 as from 2000. lookup.h has the same rule."""
    total = 1.0
    for low, high in (sorted((size, other[name])) for name, size in one.items()):
        total *= high / low if low > 0 else 1 + high - low
    return total
