"""What a compiler makes of the source's accesses: which it keeps in registers or merges, and which must wait.

All of this is a model. It follows a few work-items through their logs, and believes what they all show.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

import numpy as np

from autotune.device import Device
from autotune.trace.log import OFFSET_BITS, Log, grain_bytes
from autotune.trace.memory_model import PAGE_BYTES, WIDEST_GPU_ACCESS_BYTES, instructions
from autotune.trace.sampling import Trace
from autotune.trace.sites import IN_FLIGHT, KernelMap, Site, TracedLoop

_FIRST_RUNS = 256
_GPU_UNROLLING = 4  # of a loop whose length is not known, by a compiler that is given no hint
_HELD = 128  # accesses; a value from longer ago has lost its register
_RECENT_PAGES = 32


@dataclass(frozen=True)
class Emitted:
    """Each is a share of one site's runs."""

    kept: float = 1.0  # the rest find their value in a register
    round_trips: float = 0.0  # begin a new wait for global memory
    reloads: float = 0.0  # load what the work-item has just stored
    jumps: float = 0.0  # move to a page that the work-item has not used lately
    width: int = 0  # in bytes, of an access that merges it with its neighbours


def emitted(trace: Trace, device: Device) -> list[Emitted]:
    """For each site."""
    log, kernel = trace.log, trace.log.kernel
    hoisted = {number: loop for number, site in enumerate(kernel.sites) if (loop := _hoisted_from(site, kernel))}
    followed = [_WorkItem(log, item, device, set(hoisted)).followed() for item in _typical_items(log)]
    found = [_agreed([one[number] for one in followed if number in one]) for number in range(len(kernel.sites))]
    for number, loop in hoisted.items():
        found[number] = Emitted(kept=min(1.0, trace.runs[loop.entry] / max(1, trace.runs[kernel.sites[number].region])))
    return found


def _agreed(views: list[Emitted]) -> Emitted:
    """Two addresses of one work-item may meet by chance."""
    if not views:
        return Emitted()
    least = Emitted(*map(min, zip(*map(astuple, views), strict=True)))
    return replace(least, kept=max(view.kept for view in views))


def _typical_items(log: Log) -> list[int]:
    """Of those that do the most, one near the middle and one further on."""
    kinds = (log.runs > 0).sum(axis=0)
    busiest = np.flatnonzero(kinds == kinds.max())
    return sorted({int(busiest[min(len(busiest) - 1, int(len(busiest) * share) | 1)]) for share in (0.45, 0.58)})


def may_alias(one: Site, other: Site, kernel: KernelMap) -> bool:
    if {*one.objects} & {*other.objects}:
        return True
    objects = [kernel.objects[index] for index in (*one.objects, *other.objects)]
    return one.space == other.space and all(memory.argument is not None and not memory.restrict for memory in objects)


def _hoisted_from(site: Site, kernel: KernelMap) -> TracedLoop | None:
    """The outermost loop through which a register can hold the site's element."""
    found, region = None, site.region
    for index in site.loops[: site.invariant_in]:
        loop = kernel.loops[index]
        rivals = (other for other in kernel.sites if index in other.loops and other.code != site.code)
        clashes = any((site.writes or other.writes) and may_alias(site, other, kernel) for other in rivals)
        if site.volatile or site.atomic or loop.synchronises or region != loop.body or clashes:
            break
        found, region = loop, loop.entry
    return found


class _Access(NamedTuple):
    time: int
    site: int
    run: int
    place: int


class _WorkItem:
    def __init__(self, log: Log, item: int, device: Device, skipped: set[int]) -> None:
        self._log, self._kernel, self._item, self._device = log, log.kernel, item, device
        self._accesses = sorted(self._logged(skipped))
        self._counts: defaultdict[tuple[int, str], float] = defaultdict(float)
        sites = self._kernel.sites
        alike = {(site.space, site.objects): site for site in sites}
        self._clobbered = {
            key: [name for name, other in alike.items() if may_alias(site, other, self._kernel)]
            for key, site in alike.items()
        }
        self._pieces = [instructions(site.shape, device) for site in sites]
        self._unrollings = {number: self._unrolling(sites[number]) for number in {a.site for a in self._accesses}}

    def followed(self) -> dict[int, Emitted]:
        """For each site that it ran."""
        kept = list(self._kept())
        self._count_waits(kept)
        self._count_jumps(kept)
        widths, runs = self._widths(kept), Counter(access.site for access in self._accesses)
        shares = ("kept", "round_trips", "reloads", "jumps")
        return {
            site: Emitted(**{name: self._counts[site, name] / count for name in shares}, width=widths.get(site, 0))
            for site, count in runs.items()
        }

    def _logged(self, skipped: set[int]) -> Iterator[_Access]:
        for number in range(len(self._kernel.sites)):
            if number not in skipped:
                records = self._log.records_of(number, self._item)[:_FIRST_RUNS].tolist()
                yield from (_Access(time, number, run, at) for run, (at, time) in enumerate(records) if at >= 0)

    def _unrolling(self, site: Site) -> tuple[int, float]:
        """The innermost loop around it that stays a loop, and the site's runs in one pass through that loop's code."""
        runs = self._log.runs[:, self._item]
        for depth, index in enumerate(site.loops):
            loop = self._kernel.loops[index]
            unrolled = loop.unrolled or (_GPU_UNROLLING if self._device.kind == "gpu" and not depth else 1)
            if unrolled < math.inf:
                return index, max(1.0, unrolled * runs[site.region] / max(1, runs[loop.body]))
        return -1, math.inf

    def _kept(self) -> Iterator[tuple[_Access, tuple[object, ...]]]:
        """Each with its stretch: straight code in which no barrier or store stands between two loads."""
        stores = Counter[object]()
        loaded: dict[object, int] = {}
        for position, access in enumerate(self._accesses):
            site, (loop, runs) = self._kernel.sites[access.site], self._unrollings[access.site]
            memory = site.space, site.objects
            stretch = loop, access.run // runs, access.time >> 32, 0 if site.operation == "store" else stores[memory]
            pieces, new = self._pieces[access.site], 0
            for offset, size in pieces:
                value = stretch, access.place + offset - pieces[0].offset, size
                new += (
                    self._kernel.is_compiled
                    or site.writes
                    or site.volatile
                    or position - loaded.get(value, -_HELD) >= _HELD
                )
                loaded[value] = position
            if site.writes:
                stores.update(self._clobbered[memory])
            if new:
                self._counts[access.site, "kept"] += new / len(pieces)
                yield access, stretch

    def _count_waits(self, kept: list[tuple[_Access, tuple[object, ...]]]) -> None:
        """Loads go out together until a loop turns, or until one must follow a store that may be to its address."""
        stored: deque[tuple[int, int]] = deque(maxlen=IN_FLIGHT)
        dirty, code, in_flight = set[object](), None, 0
        for access, stretch in kept:
            site, at = self._kernel.sites[access.site], (access.place, access.time >> 32)
            if site.reads and not site.atomic:
                self._counts[access.site, "reloads"] += at in stored
                if site.space == "global" and not self._kernel.is_compiled:
                    if stretch[:3] != code or (site.space, site.objects) in dirty or in_flight >= IN_FLIGHT:
                        self._counts[access.site, "round_trips"] += 1
                        dirty, code, in_flight = set(), stretch[:3], 0
                    in_flight += 1
            if site.writes and not site.atomic:
                stored.append(at)
                dirty.update(self._clobbered[site.space, site.objects])

    def _count_jumps(self, kept: list[tuple[_Access, tuple[object, ...]]]) -> None:
        recent: dict[int, None] = {}
        for access, _ in kept:
            if self._kernel.sites[access.site].space == "global":
                page = access.place // PAGE_BYTES
                self._counts[access.site, "jumps"] += access.run > 0 and page not in recent
                recent.pop(page, None)
                recent[page] = None
                if len(recent) > _RECENT_PAGES:
                    del recent[next(iter(recent))]

    def _widths(self, kept: list[tuple[_Access, tuple[object, ...]]]) -> dict[int, int]:
        """NVIDIA's assembler merges accesses that fill a block of a local array, up to its declared alignment."""
        sites, widths = self._kernel.sites, dict[int, int]()
        local = [(a, (*stretch, sites[a.site].operation)) for a, stretch in kept if self._may_merge(a)]
        words = {(stretch, a.place + at) for a, stretch in local for at in range(0, sites[a.site].shape.bytes, 4)}
        for access, stretch in local:
            width = widths.get(access.site) or self._alignment(access.site)
            while width > 4 and any(
                (stretch, access.place // width * width + at) not in words for at in range(0, width, 4)
            ):
                width //= 2
            widths[access.site] = width
        return widths

    def _may_merge(self, access: _Access) -> bool:
        site = self._kernel.sites[access.site]
        is_plain = site.space == "local" and not (site.volatile or site.atomic) and site.shape.bytes % 4 == 0
        is_plain &= site.has_neighbours or not self._kernel.is_compiled
        return self._device.is_nvidia and is_plain and self._kernel.objects[access.place >> OFFSET_BITS].alignment > 4

    def _alignment(self, site: int) -> int:
        """Of its array, and of the distances between work-items."""
        accesses = self._log.accesses(site)
        first = accesses.place[accesses.run == 0]
        declared = [self._kernel.objects[index].alignment for index in self._kernel.sites[site].objects]
        return grain_bytes(first - first[:1], declared, WIDEST_GPU_ACCESS_BYTES)
