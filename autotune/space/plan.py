"""One configuration with every expression worked out: all that is needed to build and launch it."""

import math
from dataclasses import dataclass
from typing import Literal

from autotune.config import Config, Value
from autotune.space.elements import Element

Access = Literal["read", "write", "readwrite", "scratch"]


@dataclass(frozen=True)
class BufferPlan:
    element: Element
    shape: tuple[int, ...]
    access: Access

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.element.bytes

    @property
    def is_output(self) -> bool:
        return self.access in ("write", "readwrite")


@dataclass(frozen=True)
class BufferArgument:
    name: str


@dataclass(frozen=True)
class ScalarArgument:
    element: Element
    data: bytes


@dataclass(frozen=True)
class LocalArgument:
    bytes: int


Argument = BufferArgument | ScalarArgument | LocalArgument


@dataclass(frozen=True)
class LaunchPlan:
    kernel: str
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None  # None leaves it to the runtime
    arguments: tuple[Argument, ...]


@dataclass(frozen=True)
class Plan:
    config: Config
    values: dict[str, Value]  # sizes, parameters and defines
    macros: dict[str, str]  # parameters and defines, as the kernel sees them
    options: tuple[str, ...]  # the space's own compiler options, without -I
    buffers: dict[str, BufferPlan]
    launches: tuple[LaunchPlan, ...]
    bytes: float | None = None
    flops: float | None = None

    @property
    def build_options(self) -> list[str]:
        return [*self.options, *(f"-D{name}={quoted(text)}" for name, text in self.macros.items())]


def quoted(text: str) -> str:
    """OpenCL splits its options at spaces, except between double quotes."""
    return f'"{text}"' if " " in text else text
