"""What the rewriter knows about a kernel: its memory objects, access sites and straight-line regions."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, NamedTuple

from autotune.source import Location
from autotune.source.datatypes import AddressSpace

Operation = Literal["load", "store", "update", "atomic"]  # an update, such as +=, loads and then stores

LOG_WORD_BYTES = 8
IN_FLIGHT = 16  # loads of one work-item


class Span(NamedTuple):
    """Consecutive bytes of an access, counted from its pointer."""

    offset: int
    bytes: int


@dataclass(frozen=True)
class MemoryObject:
    """A pointer argument of the kernel, or a variable in global, local or constant memory."""

    name: str
    space: AddressSpace
    argument: int | None = None
    restrict: bool = False
    alignment: int = 1  # of a variable, as declared


@dataclass(frozen=True)
class AccessShape:
    """The bytes that an access touches."""

    parts: tuple[Span, ...]
    alignment: int  # all that a compiler can assume about the pointer
    value_bytes: int = 0  # size of the old and new value in a store's record; 0 where they are not known

    @property
    def bytes(self) -> int:
        return sum(part.bytes for part in self.parts)

    @property
    def value_words(self) -> int:
        return -(-self.value_bytes // LOG_WORD_BYTES)

    @property
    def record_words(self) -> int:
        """The place and the time, then the old and the new value."""
        return 2 + 2 * self.value_words


@dataclass(frozen=True)
class Site:
    """One access to global, local or constant memory in the source."""

    location: Location
    code: str
    space: AddressSpace
    operation: Operation
    shape: AccessShape
    objects: tuple[int, ...]  # those that its pointer may come from
    region: int
    volatile: bool = False
    loops: tuple[int, ...] = ()  # those around it in its function, innermost first
    invariant_in: int = 0  # how many of them leave its address alone
    has_neighbours: bool = False  # in compiled code: another access in the same straight code is next to it in memory

    @property
    def reads(self) -> bool:
        return self.operation != "store"

    @property
    def writes(self) -> bool:
        return self.operation != "load"

    @property
    def atomic(self) -> bool:
        return self.operation == "atomic"

    @property
    def valued(self) -> bool:
        return self.shape.value_bytes > 0


@dataclass(frozen=True)
class TracedLoop:
    location: Location
    entry: int  # the region around it
    body: int
    unrolled: float | None  # iterations that become straight code; None where that is up to the compiler
    synchronises: bool
    chased_loads: int  # of one iteration, on the longest path to the same value in the next
    chain_cycles: int


class ImageAccess(NamedTuple):
    location: Location
    operation: Operation
    argument: int  # of the kernel
    bytes: int | None = None  # None for one pixel


class Blind(Enum):
    """What a part of a kernel does unseen, and the note that says so."""

    IMAGE_LOADS = "an image's layout is the device's own, so the lines, sectors and footprint of loads are unknown"
    IMAGE_STORES = "an image's layout is the device's own, so the lines, sectors and footprint of stores are unknown"
    LOADS = "assembly or a special instruction reads memory, so loads are unknown"
    ARITHMETIC = "assembly or a special instruction computes, so operations are unknown"


@dataclass
class Region:
    """Code that runs in full or not at all, so that one counter serves everything in it."""

    parent: int | None
    repeats: bool  # lies in a loop or a called function
    branch: bool  # may be skipped in some iterations of the loop around it
    tally: Counter[tuple[Location, str]] = field(default_factory=Counter)  # counters that one run adds to
    sites: list[int] = field(default_factory=list)
    images: list[ImageAccess] = field(default_factory=list)
    holds_loop: bool = False  # whose lanes run together only if they enter this region together
    is_loop_body: bool = False

    @property
    def counted(self) -> bool:
        return bool(self.tally or self.sites or self.images or self.holds_loop or self.is_loop_body)

    @property
    def keyed(self) -> bool:
        """Whether each run logs its loop iterations, which say what the other lanes run at the same time."""
        return self.repeats and (bool(self.sites or self.images) or (self.branch and self.counted))


@dataclass
class KernelMap:
    objects: list[MemoryObject] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    loops: dict[int, TracedLoop] = field(default_factory=dict)  # by their offsets in the source
    builtins: set[str] = field(default_factory=set)  # the built-in functions that it calls
    reads_atomics: bool = False  # uses what an atomic returns, so the order of work-items can change its path
    waits: list[Location] = field(default_factory=list)  # loops that may wait for another work-group
    blind: set[tuple[Location, Blind]] = field(default_factory=set)  # from inline assembly
    shuffles_in_assembly: bool = False
    chooses_spaces: bool = False  # has a generic pointer whose memory is known only when it runs
    is_compiled: bool = False  # its sites are those that a compiler has kept, and its regions count their own waits

    @property
    def has_fences(self) -> bool:
        return any(name.endswith(("mem_fence", "work_item_fence")) for name in self.builtins)

    @property
    def sees_groups(self) -> bool:
        words = ("get_local", "get_enqueued", "group", "barrier")
        return self.shuffles_in_assembly or any(word in name for name in self.builtins for word in words)

    @property
    def sees_sub_groups(self) -> bool:
        return any("sub_group" in name for name in self.builtins)

    @property
    def syncs_sub_groups(self) -> bool:
        """Whether it calls a function at which the work-items of a sub-group wait for each other."""
        return any(name.startswith(("sub_group_", "intel_sub_group_")) for name in self.builtins)
