"""What one launch of a traced kernel recorded."""

from dataclasses import dataclass

import numpy as np

from autotune.counters.trace.layout import OFFSET_BITS, STRAY, Array, Layout
from autotune.counters.trace.sites import KernelMap, Location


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
        """`aliases` moves a place in each object to the first object that is the same buffer."""
        self.kernel: KernelMap = layout.kernel
        self.group_size, self.groups = group_size, layout.items // group_size
        self._words, self._tracks, self._aliases = words, layout.tracks(words), aliases
        self._accesses: dict[int, Accesses] = {}
        self.runs: Array = self._tracks[-1][:, :, 0]  # [region, work-item]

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
