"""The [structs] table: C structs, laid out as OpenCL does unless the table says where each field lies."""

import math
import re
from collections.abc import Mapping

from autotune.errors import InputError
from autotune.space.elements import Element, Field, Struct, element_named, is_element
from autotune.space.tables import Table, text

SIZE_KEY = "sizeof"  # a keyword of C, so no field has that name
RESERVED = ("local", "sampler", "bytes")  # kinds of arguments
MAX_STRUCT_BYTES = 2**24
_FIELD = re.compile(r"(\w+)\s*((?:\[\s*[1-9]\d{0,8}\s*\])*)(?:\s+at\s+(\d{1,9}))?")


def read_structs(table: Table) -> dict[str, Element]:
    """Each may hold those before it."""
    structs: dict[str, Element] = {}
    for name in table.data:
        if is_element(name) or name in RESERVED:
            raise table.error(name, "this name has a meaning already; rename the struct")
        structs[name] = _struct(name, table.table(name), structs).element
    return structs


def _struct(name: str, table: Table, structs: Mapping[str, Element]) -> Struct:
    fields: list[Field] = []
    for key in (key for key in table.data if key != SIZE_KEY):
        fields.append(_field(key, table, structs, fields[-1].end if fields else 0))
    if not fields:
        raise InputError(f'{table.prefix[:-1]}: give at least one field, such as x = "float32"')
    struct = Struct.natural(name, fields)
    size = table.data.get(SIZE_KEY, struct.bytes)
    if not (type(size) is int and fields[-1].end <= size <= MAX_STRUCT_BYTES):
        raise table.error(SIZE_KEY, f"the size must be from {fields[-1].end} to {MAX_STRUCT_BYTES} bytes, not {size!r}")
    return Struct(name, struct.fields, size)


def _field(name: str, table: Table, structs: Mapping[str, Element], free: int) -> Field:
    if not (match := _FIELD.fullmatch(text(table.data[name], table.where(name)).strip())):
        raise table.error(name, 'write a field as "float32", "int32[4]" or, with its offset, "float32 at 6"')
    try:
        element = element_named(match[1], structs)
    except InputError as error:
        raise table.error(name, str(error)) from None
    offset = int(match[3]) if match[3] else math.ceil(free / element.alignment) * element.alignment
    if offset < free:
        raise table.error(name, f"it overlaps the field before it, which ends at {free}; give one member of a union")
    return Field(name, offset, element, tuple(map(int, re.findall(r"\d+", match[2]))))
