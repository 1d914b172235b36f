"""A space file's tables, read key by key so that every error names the file and the key."""

import ast
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np

from autotune.config import Value
from autotune.errors import InputError, suggestion
from autotune.source.files import require_file
from autotune.space.expression import MAX_LENGTH, Expression
from autotune.space.model import (
    ArgumentSpec,
    BufferSpec,
    DataFill,
    Fill,
    LaunchSpec,
    LocalSpec,
    RandomFill,
    ScalarSpec,
    Template,
)
from autotune.space.plan import Access, BufferArgument

_BUFFER_KEYS = ("type", "shape", "access", "fill", "rtol", "atol")
_LAUNCH_KEYS = ("kernel", "global", "local", "arguments")
_CALL = re.compile(r"([\w{}]+)\s*\((.+)\)", re.DOTALL)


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


def read_buffer(
    given: object, where: str, known: Collection[str], fixed: Mapping[str, Value], folder: Path
) -> BufferSpec:
    """`known` names may appear in the shape and type; `fixed` ones in the fill and tolerances."""
    table = Table(
        {"fill": given, "access": "read"} if isinstance(given, np.ndarray) else given, f"{where}.", _BUFFER_KEYS
    )
    fill = _fill(table, fixed, folder)
    if isinstance(fill, DataFill):
        table.data = {"type": fill.data.dtype, "shape": fill.data.shape} | table.data
    element = table.required("type")
    table.required("access")
    if not (shape := table.expressions("shape", known)):
        raise table.error("shape", 'give at least one extent, such as shape = ["n"]')
    return BufferSpec(
        type=template(
            np.dtype(element).name if isinstance(element, type | np.dtype) else element, table.where("type"), known
        ),
        shape=shape,
        access=table.choice("access", get_args(Access)),
        where=where,
        fill=fill,
        rtol=_tolerance(table, "rtol", fixed),
        atol=_tolerance(table, "atol", fixed),
    )


def _tolerance(table: Table, key: str, fixed: Mapping[str, Value]) -> float | None:
    value = table.number(key, fixed)
    if value is not None and value < 0:
        raise table.error(key, f"a tolerance is 0 or more, not {value}")
    return value


def _fill(table: Table, fixed: Mapping[str, Value], folder: Path) -> Fill | None:
    given = table.data.get("fill")
    if isinstance(given, np.ndarray):
        return DataFill(given)
    if not isinstance(given, Mapping):
        return RandomFill() if given == "random" else table.number("fill", {**fixed, "random": "random"})
    if "file" in given:
        return _file_fill(table.table("fill", ["file"]), folder)
    bounds = table.table("fill", ["low", "high", "file"])
    return RandomFill(bounds.number("low", fixed), bounds.number("high", fixed))


def _file_fill(table: Table, folder: Path) -> DataFill:
    path = folder / text(table.data["file"], table.where("file"))
    require_file(path, table.where("file"))
    try:
        with path.open("rb") as file:
            return DataFill(np.lib.format.read_array(file, allow_pickle=False), path)
    except (ValueError, MemoryError) as error:
        raise table.error("file", f"{path} does not load ({error}); write it with numpy.save") from None


def read_launch(given: object, where: str, known: Collection[str], buffers: Collection[str]) -> LaunchSpec:
    table = Table(given, f"{where}.", _LAUNCH_KEYS)
    kernel = template(table.required("kernel"), table.where("kernel"), known)
    table.required("arguments")
    global_size, local_size = table.expressions("global", known), table.expressions("local", known)
    if not 1 <= len(global_size) <= 3:
        raise table.error("global", "give the number of work-items in one to three dimensions")
    if local_size and len(local_size) != len(global_size):
        raise table.error("local", f"give {len(global_size)} dimensions, as `global` does, not {len(local_size)}")
    arguments = tuple(_argument(entry, place, known, buffers) for entry, place in table.entries("arguments"))
    return LaunchSpec(kernel, global_size, local_size or None, arguments, where)


def _argument(given: object, where: str, known: Collection[str], buffers: Collection[str]) -> ArgumentSpec:
    spelling = str(given).strip()
    if spelling in buffers:
        return BufferArgument(spelling)
    if call := _CALL.fullmatch(spelling):
        if call[1] == "local":
            return LocalSpec(Expression.checked(call[2], where, known))
        lanes = tuple(Expression.checked(lane, where, known) for lane in _split_at_commas(call[2], where))
        return ScalarSpec(template(call[1], where, known), lanes)
    if spelling.isidentifier() and spelling not in known:
        raise InputError(f"{where}: unknown buffer {spelling!r}; {suggestion(spelling, buffers)}")
    raise InputError(f'{where}: a scalar needs its type, as in "int32({spelling})" or "float32({spelling})"')


def _split_at_commas(values: str, where: str) -> list[str]:
    if len(values) <= MAX_LENGTH and isinstance(tree := Expression(values, where).tree, ast.Tuple):
        return [ast.unparse(lane) for lane in tree.elts]
    return [values]
