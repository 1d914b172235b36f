"""Where things lie in the two buffers that a traced kernel takes, both arrays of 64-bit words.

setup: each track's cap and start, each object's size, the real launch's grid, the sampled groups' ids.
log:   a stray offset for each site, a flag for each waiting loop, then the tracks.

There is a track for each site, then one for each region's keys, then one for the regions' run counts.
A track is an array [run, work-item, word].
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.counters.trace.sites import KernelMap

Array = NDArray[Any]

OFFSET_BITS = 40  # a place holds an offset in its low bits, and an object's number above them
STRAY = -1
PATIENCE = 1 << 20  # iterations of a loop that polls global memory


def layout_macros(kernel: KernelMap) -> list[str]:
    runs_track = len(kernel.sites) + len(kernel.regions)
    sizes = 2 * (runs_track + 1)
    values = {
        "SITES": len(kernel.sites),
        "REGIONS": len(kernel.regions),
        "OBJECTS": max(len(kernel.objects), 1),
        "RUNS_TRACK": runs_track,
        "SIZES": sizes,
        "GRID": sizes + len(kernel.objects),
        "GROUPS": sizes + len(kernel.objects) + 3,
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
        caps, words = np.array([*sites, *keys, (len(kernel.regions) * counts, 1)], np.int64).T
        return cls(kernel, items, caps, words)

    @property
    def starts(self) -> Array:
        """Of each track, then the end of the log."""
        header = len(self.kernel.sites) + len(self.kernel.waits) + 1
        return np.cumsum([header, *(self.caps * self.words * self.items)])

    def setup(self, sizes: Sequence[int], grid: Sequence[int], groups: Array) -> Array:
        tracks = np.column_stack([self.caps, self.starts[:-1]])
        return np.concatenate([tracks.ravel(), sizes, grid, groups.ravel()]).astype(np.int64)

    def tracks(self, log: Array) -> list[Array]:
        pieces = np.split(log, self.starts)[1:-1]
        return [piece.reshape(-1, self.items, words) for piece, words in zip(pieces, self.words, strict=True)]
