"""Element types, under numpy's names (float32, float32x4) or OpenCL's (float, float4), and structs of them."""

import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.errors import InputError, suggestion

OPENCL_NAMES = {
    "int8": "char", "uint8": "uchar", "int16": "short", "uint16": "ushort", "int32": "int", "uint32": "uint",
    "int64": "long", "uint64": "ulong", "float16": "half", "float32": "float", "float64": "double",
}  # fmt: skip
LANES = (2, 3, 4, 8, 16)

Array = NDArray[Any]


@dataclass(frozen=True)
class Element:
    """A struct is stored as lanes of its fields' type if they have only one, and otherwise as bytes."""

    base: str  # numpy's name for one lane
    lanes: int = 1
    struct: "Struct | None" = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.base)

    @property
    def has_unused_lane(self) -> bool:
        """OpenCL stores a 3-vector in the room of a 4-vector."""
        return self.lanes == 3 and not self.struct

    @property
    def stored_lanes(self) -> int:
        return self.lanes + self.has_unused_lane

    @property
    def bytes(self) -> int:
        return self.dtype.itemsize * self.stored_lanes

    @property
    def alignment(self) -> int:
        return max(field.element.alignment for field in self.struct.fields) if self.struct else self.bytes

    @property
    def is_mixed(self) -> bool:
        """Whether its lanes are bytes that stand for a struct."""
        return bool(self.struct and not self.struct.only_base)

    def records(self, lanes: Array) -> Array:
        """A view of an array of lanes in which a struct has its fields by name."""
        if not self.struct:
            return lanes
        return lanes.view(self.struct.dtype).reshape(lanes.shape[:-1] if self.lanes > 1 else lanes.shape)

    def numbers(self, lanes: Array) -> dict[str, Array]:
        """Views of an array of lanes that each hold one type, by their field's path, such as `.position.x`."""
        return dict(_leaves(self.records(lanes), self, "")) if self.is_mixed else {"": lanes}

    def __str__(self) -> str:
        return self.struct.name if self.struct else self.base + (f"x{self.lanes}" if self.lanes > 1 else "")


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    element: Element
    shape: tuple[int, ...] = ()  # of an array

    @property
    def end(self) -> int:
        return self.offset + self.element.bytes * math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        element = self.element
        if element.struct:
            return np.dtype((element.struct.dtype, self.shape))
        return np.dtype((element.dtype, (*self.shape, element.stored_lanes) if element.lanes > 1 else self.shape))


@dataclass(frozen=True)
class Struct:
    name: str
    fields: tuple[Field, ...]
    bytes: int

    @classmethod
    def natural(cls, name: str, fields: Sequence[Field]) -> "Struct":
        """Padded to a multiple of its largest alignment."""
        alignment = max(field.element.alignment for field in fields)
        return cls(name, tuple(fields), math.ceil(fields[-1].end / alignment) * alignment)

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        names, formats, offsets = zip(*((field.name, field.dtype, field.offset) for field in self.fields), strict=True)
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": self.bytes})

    @functools.cached_property
    def only_base(self) -> str | None:
        """The type of all its values, if they have only one and leave no padding."""
        elements = [field.element for field in self.fields]
        is_full = sum(field.end - field.offset for field in self.fields) == self.bytes
        is_plain = not any(element.is_mixed or element.has_unused_lane for element in elements)
        return elements[0].base if is_full and is_plain and len({e.base for e in elements}) == 1 else None

    @property
    def element(self) -> Element:
        base = self.only_base or "uint8"
        return Element(base, self.bytes // np.dtype(base).itemsize, self)

    def values(self, start: int = 0, path: str = "") -> Iterator[tuple[str, int, Element]]:
        """Each single number in it, in order: its path, its offset and its type."""
        for field in self.fields:
            element = field.element
            for at, index in enumerate(np.ndindex(field.shape)):
                name = "_".join([f"{path}{field.name}", *map(str, index)])
                offset = start + field.offset + at * element.bytes
                if element.struct:
                    yield from element.struct.values(offset, f"{name}_")
                    continue
                for lane in range(element.lanes):
                    suffix = f"_{lane}" if element.lanes > 1 else ""
                    yield name + suffix, offset + lane * element.dtype.itemsize, Element(element.base)


def _leaves(values: Array, element: Element, path: str) -> Iterator[tuple[str, Array]]:
    if not element.struct:
        yield path, values[..., :3] if element.has_unused_lane else values
    for field in element.struct.fields if element.struct else ():
        yield from _leaves(values[field.name], field.element, f"{path}.{field.name}")


_ELEMENTS = {
    # numpy's names come last and win: int8 is one byte, and OpenCL's int8 is written int32x8.
    **{f"{c}{n if n > 1 else ''}": Element(base, n) for base, c in OPENCL_NAMES.items() for n in (1, *LANES)},
    **{str(Element(base, n)): Element(base, n) for base in OPENCL_NAMES for n in (1, *LANES)},
}


def is_element(name: str) -> bool:
    return name in _ELEMENTS


def element_named(name: str, structs: Mapping[str, Element] | None = None) -> Element:
    if not (element := _ELEMENTS.get(name) or (structs or {}).get(name)):
        raise InputError(f"unknown type {name!r}; {suggestion(name, [*OPENCL_NAMES, *(structs or ())])}")
    return element


def element_in_kernel(spelling: str) -> Element | None:
    """The type that OpenCL C source means by this spelling; None for a struct or a typedef."""
    match = re.fullmatch(r"([a-z]+)(\d*)", spelling.strip().replace("unsigned ", "u"))
    bases = {c: base for base, c in OPENCL_NAMES.items()}
    return Element(bases[match[1]], int(match[2] or 1)) if match and match[1] in bases else None
