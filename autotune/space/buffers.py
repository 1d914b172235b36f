"""Read the [buffers] table."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import get_args

import numpy as np

from autotune.config import Value
from autotune.space.model import BufferSpec, DataFill, Fill, RandomFill
from autotune.space.plan import Access
from autotune.space.sources import require_file
from autotune.space.table import Table, template, text

KEYS = ("type", "shape", "access", "fill", "rtol", "atol")


def read_buffer(
    given: object, where: str, known: Collection[str], fixed: Mapping[str, Value], folder: Path
) -> BufferSpec:
    """`known` names may appear in the shape and type; `fixed` ones in the fill and tolerances."""
    table = Table({"fill": given, "access": "read"} if isinstance(given, np.ndarray) else given, f"{where}.", KEYS)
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
