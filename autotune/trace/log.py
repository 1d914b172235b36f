"""Where things lie in the two buffers that a traced kernel takes, both arrays of 64-bit words.

setup: each track's cap and start, each object's size, then its margin, the real grid and offset, the sampled groups.
log:   a stray offset for each site, a flag for each waiting loop, then the tracks.

There is a track for each site, then one for each region's keys, then one for the regions' run counts.
After those counts comes the work-item's team.
A track is an array [run, work-item, word].
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.source import Location
from autotune.space.elements import Array
from autotune.trace.sites import KernelMap

OFFSET_BITS = 40  # a place holds an offset in its low bits, and an object's number above them
STRAY = -1
PATIENCE = 1 << 20  # iterations of a loop that polls global memory


def layout_macros(kernel: KernelMap) -> list[str]:
    runs_track = len(kernel.sites) + len(kernel.regions)
    sizes = 2 * (runs_track + 1)
    grid = sizes + 2 * len(kernel.objects)
    values = {
        "SITES": len(kernel.sites),
        "REGIONS": len(kernel.regions),
        "OBJECTS": max(len(kernel.objects), 1),
        "RUNS_TRACK": runs_track,
        "SIZES": sizes,
        "MARGINS": sizes + len(kernel.objects),
        "GRID": grid,
        "GLOBAL_OFFSET": grid + 3,
        "GROUPS": grid + 6,
        "OFFSET_BITS": OFFSET_BITS,
        "PATIENCE": PATIENCE,
    }
    return [f"#define _TR_{name} {value}" for name, value in values.items()]


@dataclass(frozen=True)
class Layout:
    kernel: KernelMap
    items: int
    caps: Array  # of each track
    words: Array  # in a record of each track

    @classmethod
    def of(cls, kernel: KernelMap, items: int, region_caps: Array, *, counts: bool = True) -> "Layout":
        sites = [(region_caps[site.region], site.shape.record_words) for site in kernel.sites]
        keys = [(cap * region.keyed, 1) for cap, region in zip(region_caps, kernel.regions, strict=True)]
        caps, words = np.array([*sites, *keys, ((len(kernel.regions) + 1) * counts, 1)], np.int64).T
        return cls(kernel, items, caps, words)

    @property
    def starts(self) -> Array:
        """Of each track, then the end of the log."""
        header = len(self.kernel.sites) + len(self.kernel.waits) + 1
        return np.cumsum([header, *(self.caps * self.words * self.items)])

    def setup(self, sizes: Sequence[int], grid: Sequence[int], offset: Sequence[int], groups: Array) -> Array:
        """`sizes` has the margins too."""
        tracks = np.column_stack([self.caps, self.starts[:-1]])
        return np.concatenate([tracks.ravel(), sizes, grid, offset, groups.ravel()]).astype(np.int64)

    def tracks(self, log: Array) -> list[Array]:
        pieces = np.split(log, self.starts)[1:-1]
        return [piece.reshape(-1, self.items, words) for piece, words in zip(pieces, self.words, strict=True)]


@dataclass(frozen=True)
class Accesses:
    """The logged runs of one site that were within bounds, as parallel arrays."""

    run: Array
    item: Array  # numbered through all sampled groups
    records: Array

    @property
    def place(self) -> Array:
        """Of the first byte touched."""
        return self.records[:, 0]

    @property
    def time(self) -> Array:
        """Orders the accesses of one work-item."""
        return self.records[:, 1]

    @property
    def epoch(self) -> Array:
        """Barriers that the work-item had passed."""
        return self.time >> 32

    @property
    def values(self) -> Array:
        """As [access, old or new, byte]."""
        words = self.records.shape[1] - 2
        return np.ascontiguousarray(self.records[:, 2:]).view(np.uint8).reshape(len(self.records), 2, words * 4)

    def where(self, chosen: Array) -> "Accesses":
        return Accesses(self.run[chosen], self.item[chosen], self.records[chosen])


class Log:
    def __init__(self, layout: Layout, words: Array, group_size: int, aliases: Array) -> None:
        """`aliases` moves a place in each object to its place in the whole buffer, under the buffer's home object."""
        self.kernel: KernelMap = layout.kernel
        self.group_size, self.groups = group_size, layout.items // group_size
        self._words, self._tracks, self._aliases = words, layout.tracks(words), aliases
        self._accesses: dict[int, Accesses] = {}
        self.runs: Array = self._tracks[-1][:-1, :, 0]  # [region, work-item]
        # Work-items that may wait for each other without a barrier have the same number, which no others have.
        self.teams: Array = np.arange(layout.items) // group_size * group_size + self._tracks[-1][-1, :, 0]

    @property
    def runs_by_group(self) -> Array:
        """As [region, group]."""
        return np.asarray(self.runs.reshape(len(self.runs), self.groups, self.group_size).sum(axis=2))

    @property
    def strays(self) -> dict[int, int]:
        """For each site that went out of bounds, one such pointer as an offset into its first object."""
        return {site: int(word) >> 1 for site, word in enumerate(self._words[: len(self.kernel.sites)]) if word}

    @property
    def abandoned_waits(self) -> list[Location]:
        flags = self._words[len(self.kernel.sites) :]
        return [location for location, flag in zip(self.kernel.waits, flags, strict=False) if flag]

    def keys(self, region: int) -> Array:
        """As [run, work-item]; meaningful where the work-item made that run."""
        return self._tracks[len(self.kernel.sites) + region][:, :, 0]

    def cap(self, site: int) -> int:
        return len(self._tracks[site])

    def is_capped(self, site: int) -> bool:
        return bool(self.runs[self.kernel.sites[site].region].max() > self.cap(site))

    def accesses(self, site: int) -> Accesses:
        if site not in self._accesses:
            self._accesses[site] = self._read(site)
        return self._accesses[site]

    def records_of(self, site: int, item: int) -> Array:
        """The place and time of each run that one work-item logged. A buffer that is passed twice counts as two."""
        return self._tracks[site][: self.runs[self.kernel.sites[site].region, item], item, :2]

    def _read(self, site: int) -> Accesses:
        track, runs = self._tracks[site], self.runs[self.kernel.sites[site].region]
        logged = (np.arange(len(track))[:, None] < runs) & (track[:, :, 0] != STRAY)
        index = np.flatnonzero(logged)
        records = track.reshape(-1, track.shape[2]).take(index, axis=0)
        if self._aliases.any():
            records[:, 0] += self._aliases[records[:, 0] >> OFFSET_BITS]
        run, item = np.divmod(index, len(runs))
        return Accesses(run, item, records)

    def same_objects(self, memory: int) -> set[int]:
        """The objects whose accesses appear under this one, which is more than itself if a buffer is passed twice."""
        return {index for index, shift in enumerate(self._aliases >> OFFSET_BITS) if index + shift == memory}


def starts_a_run(ordered: Array) -> Array:
    """True where a value differs from the one before it along the last axis."""
    changes = np.ones(ordered.shape, bool)
    changes[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    return changes


def distinct(values: Array) -> Array:
    """np.unique hashes, which is several times slower on these sizes."""
    ordered = np.sort(values, axis=None)
    return np.asarray(ordered[starts_a_run(ordered)])


def ratio(numerator: Array, denominator: Array) -> Array:
    """Zero where the denominator is."""
    return np.asarray(np.divide(numerator, denominator, out=np.zeros(np.shape(numerator)), where=denominator != 0))


def grain_bytes(places: Array, sizes: list[int], most: int) -> int:
    """The largest power of two, up to `most`, that divides all of these."""
    bits = int(np.bitwise_or.reduce(places, initial=np.bitwise_or.reduce(sizes) | most))
    return bits & -bits
