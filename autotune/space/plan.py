"""One configuration with every expression worked out: all that is needed to build and launch it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from autotune.config import Config, Value, define_options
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

    @property
    def local_argument_bytes(self) -> int:
        return sum(argument.bytes for argument in self.arguments if isinstance(argument, LocalArgument))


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
    def largest_launch(self) -> int:
        return int(np.argmax([float(math.prod(launch.global_size)) for launch in self.launches]))

    @property
    def build_options(self) -> list[str]:
        return [*self.options, *define_options(self.macros)]


def geometry(launches: Sequence[tuple[Sequence[Any], Sequence[Any]]], wave_width: int | None) -> dict[str, Any]:
    """Counters from each launch's global and local size, which may be numbers or columns of them.

    A pipeline's group shape is that of its largest launch. An empty local size leaves the groups unknown.
    """
    items = [math.prod(global_size) for global_size, _ in launches]
    counters = {"launches": len(launches), "work_items": sum(items)}
    if not all(len(local_size) for _, local_size in launches):
        return counters
    sizes = [math.prod(local_size) for _, local_size in launches]
    counters["work_groups"] = sum(n // size for n, size in zip(items, sizes, strict=True))
    if wave_width:
        counters["waves"] = sum(n // size * -(-size // wave_width) for n, size in zip(items, sizes, strict=True))
    largest = np.argmax(np.broadcast_arrays(*items), axis=0)
    counters["group_size"] = np.choose(largest, sizes)
    counters["group_width"] = np.choose(largest, [local_size[0] for _, local_size in launches])
    return counters
