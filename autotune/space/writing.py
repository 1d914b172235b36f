"""What `init` and `capture` share in writing a space file: TOML, and a kernel's types as the file names them."""

import json
import re
from collections.abc import Collection, Mapping

from autotune.source.datatypes import DataType, Member
from autotune.space.elements import Element, element_in_kernel, is_element
from autotune.space.structs import RESERVED, SIZE_KEY, read_structs
from autotune.space.tables import Table


def toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {toml(entry)}" for key, entry in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")  # as TOML, for text and numbers


def toml_table(name: str, entries: Mapping[str, object], note: str = "") -> str:
    heading = f"\n[{name}]" + (f"   # {note}" if note else "")
    return "\n".join([heading, *(f"{key} = {toml(value)}" for key, value in entries.items())])


def unused_name(wanted: str, taken: Collection[str]) -> str:
    while wanted in taken:
        wanted += "_"
    return wanted


class StructTables:
    """Collects the [structs] that a kernel's types need."""

    def __init__(self) -> None:
        self.tables: dict[str, dict[str, object]] = {}
        self._names: dict[str, str] = {}

    def element(self, datatype: DataType, hint: str = "Record") -> Element | None:
        """None for a type that has no size, such as void. `hint` names a struct that has no name."""
        if datatype.family == "pointer":  # in a struct, where it is only an address
            return Element("uint64")
        if datatype.family != "struct":
            return element_in_kernel(datatype.name.replace("bool", "uchar")) if datatype.is_number else None
        if datatype.bytes <= 0:
            return None
        if datatype.name not in self._names:
            self._add(datatype, hint)
        return self._structs()[self._names[datatype.name]]

    def text(self) -> list[str]:
        return [toml_table(f"structs.{name}", fields) for name, fields in self.tables.items()]

    def _structs(self) -> dict[str, Element]:
        return read_structs(Table(self.tables, "structs."))

    def _add(self, struct: DataType, hint: str) -> None:
        own = re.fullmatch(r"(?:struct |union )?([A-Za-z_]\w*)", struct.name, re.ASCII)
        name = own[1] if own else hint
        fields = self._fields(struct, name)
        name = unused_name(name + "_" * is_element(name), [*self.tables, *RESERVED])
        self._names[struct.name] = name
        self.tables[name] = {key: spelling for key, (spelling, _) in fields.items()}
        usual = self._structs()[name].struct
        assert usual
        if ([f.offset for f in usual.fields], usual.bytes) != ([at for _, at in fields.values()], struct.bytes):
            placed = {key: f"{spelling} at {offset}" for key, (spelling, offset) in fields.items()}
            self.tables[name] = {**placed, SIZE_KEY: struct.bytes}

    def _fields(self, struct: DataType, name: str) -> dict[str, tuple[str, int]]:
        """Each one's type and offset. A union is bytes, which are compared exactly."""
        fields: dict[str, tuple[str, int]] = {}
        for field in struct.fields if len({field.offset for field in struct.fields}) == len(struct.fields) else ():
            key = unused_name(field.name if field.name.isidentifier() and field.name.isascii() else "member", fields)
            if spelling := self._spelling(field, f"{name}_{key}"):
                fields[key] = spelling, field.offset
        return fields or {"bytes": (f"uint8[{struct.bytes}]", 0)}

    def _spelling(self, field: Member, hint: str) -> str | None:
        held, lengths = field.type, []
        while held.element:
            lengths.append(held.length)
            held = held.element
        element = self.element(held, hint)
        return f"{element}{''.join(f'[{length}]' for length in lengths)}" if element and all(lengths) else None
