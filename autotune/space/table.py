"""One table of a space file, read key by key so that every error names the file and the key."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from autotune.config import Value
from autotune.errors import InputError, suggestion
from autotune.space.expression import Expression
from autotune.space.model import Template


class Table:
    def __init__(self, data: object, prefix: str, keys: Collection[str] | None = None) -> None:
        """`prefix` leads every key in messages. Without `keys`, the keys are names of the user's choosing."""
        if not isinstance(data, Mapping):
            raise InputError(f"{prefix.rstrip('.: ')}: expected a table, not {data!r}")
        self.data: dict[str, Any] = {key: value for key, value in data.items() if value is not None}
        self.prefix = prefix
        for key in data:
            if keys is not None and key not in keys:
                raise self.error(key, f"unknown key; {suggestion(key, keys)}")
            if not (key.isidentifier() and key.isascii()):
                raise self.error(key, "a name takes letters, digits and underscores, and starts with no digit")

    def where(self, key: str) -> str:
        return self.prefix + key

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.where(key)}: {problem}")

    def required(self, key: str) -> Any:
        if key not in self.data:
            raise self.error(key, "this key is missing; add it")
        return self.data[key]

    def table(self, key: str, keys: Collection[str] | None = None) -> "Table":
        return Table(self.data.get(key, {}), f"{self.where(key)}.", keys)

    def entries(self, key: str) -> list[tuple[Any, str]]:
        """A list's entries, each with its place. One entry needs no brackets."""
        value = self.data.get(key, [])
        if not isinstance(value, list | tuple):
            return [(value, self.where(key))]
        return [(entry, f"{self.where(key)}[{at}]") for at, entry in enumerate(value)]

    def choice(self, key: str, choices: Collection[str]) -> Any:
        value = self.data.get(key)
        if key in self.data and not (isinstance(value, str) and value in choices):
            raise self.error(key, f"unknown value {value!r}; {suggestion(str(value), choices)}")
        return value

    def expression(self, key: str, known: Collection[str]) -> Expression | None:
        return expression(self.data[key], self.where(key), known) if key in self.data else None

    def expressions(self, key: str, known: Collection[str]) -> tuple[Expression, ...]:
        return tuple(expression(entry, where, known) for entry, where in self.entries(key))

    def number(self, key: str, scope: Mapping[str, Value]) -> int | float | None:
        return expression(self.data[key], self.where(key), scope).number(scope) if key in self.data else None


def plain_value(given: object, where: str) -> Value:
    value = given.item() if isinstance(given, np.generic) else given
    if not isinstance(value, Value):
        raise InputError(f"{where}: expected a number, a boolean or text, not {given!r}")
    if not isinstance(value, str) and not abs(value) < (2**63 if isinstance(value, int) else np.inf):
        raise InputError(f"{where}: {value} is out of range; use a finite number, below 2**63 if whole")
    return value


def text(given: object, where: str) -> str:
    if not isinstance(given, str):
        raise InputError(f"{where}: expected text in quotes, not {given!r}")
    return given


def expression(given: object, where: str, known: Collection[str]) -> Expression:
    return Expression.checked(str(plain_value(given, where)), where, known)


def template(given: object, where: str, known: Collection[str]) -> Template:
    result = Template(text(given, where), where)
    for name in sorted(result.names - set(known)):
        raise InputError(f"{where}: unknown name {{{name}}}; {suggestion(name, known)}")
    return result
