"""The memory that work-groups touch: how much, how much of it the next group shares, and how their atomics meet."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.space.elements import Array
from autotune.trace.log import OFFSET_BITS, Accesses, Log, distinct, grain_bytes, ratio, starts_a_run
from autotune.trace.sampling import Trace

_GROUP_SHIFT = 50  # above a place's offset and object
_COARSEST_GRAIN_BYTES = 128


@dataclass(frozen=True)
class _Cells:
    """Distinct stretches of `grain` bytes, in order, each with its group's number above it."""

    starts: Array
    grain: int

    def blocks(self, size: int) -> Array:
        blocks = self.starts // max(size, self.grain) * max(size, self.grain)
        return np.asarray(blocks[starts_a_run(blocks)])

    def bytes_by_group(self, size: int, groups: int) -> Array:
        return np.bincount(self.blocks(size) >> _GROUP_SHIFT, minlength=groups) * max(size, self.grain)


class GroupFootprints:
    def __init__(self, log: Log, sites: Sequence[int]) -> None:
        logged = {site: log.accesses(site) for site in sites}
        self._log, self._whole = log, _cells(log, logged)
        self._capped = [site for site in sites if log.is_capped(site)]
        early = {site: logged[site].where(logged[site].run < log.cap(site) // 2) for site in self._capped}
        self._half = _cells(log, logged | early) if early else self._whole

    def bytes_by_group(self, block_bytes: int = 1) -> Array:
        """In whole blocks. Past a cap, it is taken to keep growing as it did in the second half of the log."""
        whole, half = (cells.bytes_by_group(block_bytes, self._log.groups) for cells in (self._whole, self._half))
        at_half, at_cap, at_end = (
            sum((_asked_bytes(self._log, site, share) for site in self._capped), np.zeros(self._log.groups))
            for share in (0.5, 1, np.inf)
        )
        return np.asarray(whole + (whole - half) * ratio(at_end - at_cap, at_cap - at_half))

    @functools.cached_property
    def span_bytes(self) -> int:
        """From the first to the last place touched in each buffer."""
        places = distinct(self._whole.starts % (1 << _GROUP_SHIFT))
        firsts = starts_a_run(places >> OFFSET_BITS)
        return int((places[np.roll(firsts, -1)] - places[firsts] + self._whole.grain).sum())

    def fresh_share(self, block_bytes: int, neighbours: tuple[int, int] | None) -> float:
        """Of one group's blocks, those that the group before it left alone."""
        if not neighbours:
            return 1.0
        groups, blocks = np.divmod(self._whole.blocks(block_bytes), 1 << _GROUP_SHIFT)
        earlier, later = (blocks[groups == group] for group in neighbours)
        return float(np.isin(later, earlier, assume_unique=True, invert=True).mean()) if len(later) else 1.0


def _asked_bytes(log: Log, index: int, share_of_cap: float) -> Array:
    site = log.kernel.sites[index]
    runs = np.minimum(log.runs[site.region], np.floor(max(log.cap(index), 1) * share_of_cap))
    return np.asarray(runs.reshape(log.groups, -1).sum(axis=1) * site.shape.bytes)


def _cells(log: Log, logged: dict[int, Accesses]) -> _Cells:
    spans = []
    for site, accesses in logged.items():
        parts = log.kernel.sites[site].shape.parts
        places = distinct(accesses.item // log.group_size << _GROUP_SHIFT | accesses.place)
        spans += [(places + part.offset - parts[0].offset, part.bytes) for part in parts]
    grain = min(grain_bytes(places, [size], _COARSEST_GRAIN_BYTES) for places, size in spans)
    starts = np.concatenate([np.add.outer(np.arange(0, size, grain), places).ravel() for places, size in spans])
    return _Cells(distinct(starts), grain)


def shared_atomics(trace: Trace, sites: Sequence[int], block_bytes: int) -> float:
    """The chance that two atomics, from different work-groups, are on the same block."""
    log = trace.log
    groups = np.concatenate([log.accesses(site).item // log.group_size for site in sites])
    blocks = np.concatenate([log.accesses(site).place // block_bytes for site in sites])

    def pairs(labels: Array) -> float:
        return float((np.unique(labels, return_counts=True)[1].astype(float) ** 2).sum())

    apart = len(groups) ** 2 - pairs(groups)
    return (pairs(blocks) - pairs(groups << _GROUP_SHIFT | blocks)) / apart if apart else 0.0
