"""Element types, under numpy's names (float32, float32x4) or OpenCL's (float, float4)."""

import re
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
    base: str  # numpy's name for one lane
    lanes: int = 1

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.base)

    @property
    def stored_lanes(self) -> int:
        """OpenCL stores a 3-vector in the room of a 4-vector."""
        return 4 if self.lanes == 3 else self.lanes

    @property
    def bytes(self) -> int:
        return self.dtype.itemsize * self.stored_lanes

    def __str__(self) -> str:
        return self.base + (f"x{self.lanes}" if self.lanes > 1 else "")


_ELEMENTS = {
    # numpy's names come last and win: int8 is one byte, and OpenCL's int8 is written int32x8.
    **{f"{c}{n if n > 1 else ''}": Element(base, n) for base, c in OPENCL_NAMES.items() for n in (1, *LANES)},
    **{str(Element(base, n)): Element(base, n) for base in OPENCL_NAMES for n in (1, *LANES)},
}


def element_named(name: str) -> Element:
    if name not in _ELEMENTS:
        raise InputError(f"unknown type {name!r}; {suggestion(name, OPENCL_NAMES)}")
    return _ELEMENTS[name]


def element_in_kernel(spelling: str) -> Element | None:
    """The type that OpenCL C source means by this spelling; None for a struct or a typedef."""
    match = re.fullmatch(r"([a-z]+)(\d*)", spelling.strip().replace("unsigned ", "u"))
    bases = {c: base for base, c in OPENCL_NAMES.items()}
    return Element(bases[match[1]], int(match[2] or 1)) if match and match[1] in bases else None
