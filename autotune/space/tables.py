"""A space file's tables, read key by key so that every error names the file and the key."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np

from autotune.config import Value
from autotune.errors import InputError, suggestion
from autotune.source.files import require_file
from autotune.space.elements import Array, Element
from autotune.space.expression import Expression
from autotune.space.images import AXES, CHANNEL_TYPES, ORDERS, ImageFormat
from autotune.space.model import BufferSpec, DataFill, Fill, RandomFill, RecordedAnswer, Template
from autotune.space.plan import Access

_BUFFER_KEYS = ("type", "shape", "access", "fill", "rtol", "atol", "image", "answer", "symbol")
_MAX_NPY_HEADER = 2**16  # a struct's lists every field
_IMAGE_CHOICES: dict[str, Collection[Any]] = {"kind": AXES, "order": ORDERS, "channel_type": CHANNEL_TYPES}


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

    def flag(self, key: str) -> bool:
        if not isinstance(value := self.data.get(key, False), bool):
            raise self.error(key, f"expected true or false, not {value!r}")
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


def template(
    given: object, where: str, known: Collection[str], structs: Mapping[str, Element] | None = None
) -> Template:
    result = Template(text(given, where), where, structs or {})
    for name in sorted(result.names - set(known)):
        raise InputError(f"{where}: unknown name {{{name}}}; {suggestion(name, known)}")
    return result


class DataFiles:
    """The .npy files that a space names. Each is read once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._arrays: dict[Path, Array] = {}

    def read(self, table: Table) -> tuple[Array, Path]:
        path = self._folder / text(table.required("file"), table.where("file"))
        require_file(path, table.where("file"))
        try:
            if path not in self._arrays:
                with path.open("rb") as file:
                    self._arrays[path] = np.lib.format.read_array(
                        file, allow_pickle=False, max_header_size=_MAX_NPY_HEADER
                    )
        except (ValueError, MemoryError) as error:
            raise table.error("file", f"{path} does not load ({error}); write it with numpy.save") from None
        return self._arrays[path], path


def read_buffer(
    given: object,
    where: str,
    known: Collection[str],
    fixed: Mapping[str, Value],
    files: DataFiles,
    structs: Mapping[str, Element],
) -> BufferSpec:
    """`known` names may appear in the shape and type; `fixed` ones in the fill and tolerances."""
    table = Table(
        {"fill": given, "access": "read"} if isinstance(given, np.ndarray) else given, f"{where}.", _BUFFER_KEYS
    )
    fill = _fill(table, fixed, files)
    if isinstance(fill, DataFill):
        table.data = {"type": fill.data.dtype, "shape": fill.data.shape} | table.data
    element = table.required("type")
    table.required("access")
    if not (shape := table.expressions("shape", known)):
        raise table.error("shape", 'give at least one extent, such as shape = ["n"]')
    spelling = np.dtype(element).name if isinstance(element, type | np.dtype) else element
    held = template(spelling, table.where("type"), known, structs)
    return BufferSpec(
        type=held,
        shape=shape,
        access=table.choice("access", get_args(Access)),
        where=where,
        fill=fill,
        rtol=_tolerance(table, "rtol", fixed),
        atol=_tolerance(table, "atol", fixed),
        image=_image(table, held.element(fixed), len(shape)) if table.data.get("image", False) is not False else None,
        answer=_answer(table, files) if "answer" in table.data else None,
        symbol=_symbol(table, where.rpartition(".")[2]),
    )


def _symbol(buffer: Table, own_name: str) -> str | None:
    if (given := buffer.data.get("symbol", False)) is False:
        return None
    if buffer.data["access"] != "read":
        raise buffer.error("symbol", 'a symbol is only filled, so give its buffer access = "read"')
    return own_name if given is True else text(given, buffer.where("symbol"))


def _image(buffer: Table, pixel: Element, axes: int) -> ImageFormat:
    table = Table({} if buffer.data["image"] is True else buffer.data["image"], buffer.where("image."), _IMAGE_CHOICES)
    table.data = {
        key: usual for key, usual in ImageFormat.usual(pixel.base, pixel.lanes, axes).items() if usual
    } | table.data
    if table.data.keys() != _IMAGE_CHOICES.keys():
        raise buffer.error("image", "an image has 1 to 3 axes, and pixels of 1, 2 or 4 values of at most 32 bits")
    return ImageFormat(*(table.choice(key, choices) for key, choices in _IMAGE_CHOICES.items()))


def _answer(buffer: Table, files: DataFiles) -> RecordedAnswer:
    table = buffer.table("answer", ["file", "unwritten"])
    if buffer.data["access"] not in ("write", "readwrite"):
        raise buffer.error("answer", 'only an output has one; remove it, or give the buffer access = "readwrite"')
    return RecordedAnswer(*files.read(table), int(table.number("unwritten", {}) or 0))


def _tolerance(table: Table, key: str, fixed: Mapping[str, Value]) -> float | None:
    value = table.number(key, fixed)
    if value is not None and value < 0:
        raise table.error(key, f"a tolerance is 0 or more, not {value}")
    return value


def _fill(table: Table, fixed: Mapping[str, Value], files: DataFiles) -> Fill | None:
    given = table.data.get("fill")
    if isinstance(given, np.ndarray):
        return DataFill(given)
    if not isinstance(given, Mapping):
        return RandomFill() if given == "random" else table.number("fill", {**fixed, "random": "random"})
    if "file" in given:
        return DataFill(*files.read(table.table("fill", ["file"])))
    bounds = table.table("fill", ["low", "high", "file"])
    return RandomFill(bounds.number("low", fixed), bounds.number("high", fixed))
