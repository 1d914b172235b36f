"""One configuration with every expression worked out: all that is needed to build and launch it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from autotune.config import Config, Value, define_options
from autotune.rewritten import RewrittenKernel
from autotune.source import Location
from autotune.space.elements import Element
from autotune.space.images import ImageFormat, Sampler

Access = Literal["read", "write", "readwrite", "scratch"]
_USUAL_GROUP_SIZE = 256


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
class ImagePlan:
    format: ImageFormat
    shape: tuple[int, ...]  # its width comes last
    is_written: bool


@dataclass(frozen=True)
class BufferArgument:
    name: str
    span: tuple[int, int] | None = None  # the first byte and the end, where only a part is passed
    image: ImagePlan | None = None
    symbol: str | None = None  # the program's variable that it is copied to, in place of being passed

    @property
    def first_byte(self) -> int:
        return self.span[0] if self.span else 0


@dataclass(frozen=True)
class ScalarArgument:
    element: Element | None  # None for plain bytes
    data: bytes


@dataclass(frozen=True)
class LocalArgument:
    bytes: int
    is_dynamic: bool = False  # CUDA's dynamic shared memory, which no parameter points to


@dataclass(frozen=True)
class NullArgument:
    """A null pointer."""


Argument = BufferArgument | ScalarArgument | LocalArgument | NullArgument | Sampler


@dataclass(frozen=True)
class LaunchPlan:
    kernel: str
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None  # None leaves it to the runtime
    arguments: tuple[Argument, ...]
    offset: tuple[int, ...] | None = None  # of the global ids
    table: int = 0  # which of the space's [[launch]] tables it comes from

    @property
    def passed(self) -> list[Argument]:
        """The arguments that stand for the kernel's parameters. They come before any others."""
        return [a for a in self.arguments if not (getattr(a, "symbol", None) or getattr(a, "is_dynamic", False))]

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
    launches: tuple[LaunchPlan, ...]  # with every repeat
    bytes: float | None = None
    flops: float | None = None
    rewritten: RewrittenKernel | None = None
    origins: tuple[Location, ...] = ()  # the user's own line, for each of the rewritten source's
    before_rewrites: "Plan | None" = None

    @property
    def as_written(self) -> "Plan":
        return self.before_rewrites or self

    @property
    def own_source(self) -> str:
        """What is compiled in place of the space's source; empty if nothing is."""
        return self.rewritten.source if self.rewritten else ""

    def with_rewritten(self, kernel: RewrittenKernel, origins: tuple[Location, ...] = ()) -> "Plan":
        """Itself, if its sizes are not ones that the kernel assumes."""
        written = self.distinct_launches[kernel.table]
        if not kernel.suits(written.global_size, written.local_size):
            return self
        global_size, local_size = kernel.sizes(written.global_size, written.local_size)
        launches = tuple(
            replace(x, global_size=global_size, local_size=local_size) if x.table == kernel.table else x
            for x in self.launches
        )
        plan = replace(self, launches=launches, rewritten=kernel, origins=origins, before_rewrites=self)
        return replace(plan, macros={}, options=tuple(kernel.options)) if kernel.source else plan

    @property
    def distinct_launches(self) -> list[LaunchPlan]:
        """The first from each [[launch]] table."""
        return [next(x for x in self.launches if x.table == table) for table in range(self.launches[-1].table + 1)]

    @property
    def kernel_names(self) -> list[str]:
        return list(dict.fromkeys(launch.kernel for launch in self.launches))

    @property
    def largest_launch(self) -> int:
        return int(np.argmax([float(math.prod(launch.global_size)) for launch in self.launches]))

    @property
    def build_options(self) -> list[str]:
        return [*self.options, *define_options(self.macros)]


def usual_local_size(global_size: Sequence[int], most_along: Sequence[int], most: int) -> tuple[int, ...]:
    """Where none is given. Runtimes fill the first dimension first."""
    sizes: list[int] = []
    for items, limit in zip(global_size, most_along, strict=False):
        room = min(min(most, _USUAL_GROUP_SIZE) // math.prod(sizes), limit)
        sizes.append(max(divisor for divisor in range(1, room + 1) if items % divisor == 0))
    return tuple(sizes)


def geometry(
    launches: Sequence[tuple[Sequence[Any], Sequence[Any]]], wave_width: int | None, repeats: Sequence[Any] = ()
) -> dict[str, Any]:
    """Counters from each launch's global and local size, which may be numbers or columns of them.

    A pipeline's group shape is that of its largest launch. An empty local size leaves the groups unknown.
    """
    items = [math.prod(global_size) for global_size, _ in launches]
    repeats = repeats or [1] * len(launches)
    totals = [n * count for n, count in zip(items, repeats, strict=True)]
    counters = {"launches": sum(repeats), "work_items": sum(totals)}
    if not all(len(local_size) for _, local_size in launches):
        return counters
    sizes = [math.prod(local_size) for _, local_size in launches]
    grids = [math.prod(-(-n // size) for n, size in zip(*launch, strict=True)) for launch in launches]
    groups = [grid * count for grid, count in zip(grids, repeats, strict=True)]
    counters["work_groups"] = sum(groups)
    if wave_width:
        counters["waves"] = sum(n * -(-size // wave_width) for n, size in zip(groups, sizes, strict=True))
    counters["group_size"], counters["group_width"], most = sizes[0], launches[0][1][0], items[0]
    for count, size, (_, local_size) in zip(items[1:], sizes[1:], launches[1:], strict=True):
        counters["group_size"] = np.where(count > most, size, counters["group_size"])
        counters["group_width"] = np.where(count > most, local_size[0], counters["group_width"])
        most = np.maximum(most, count)
    return counters
