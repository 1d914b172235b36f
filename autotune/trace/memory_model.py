"""How hardware serves one wave's memory instruction. The tracer observes addresses; all of this is a model.

Functions take the addresses of many requests as [request, lane], with IDLE for a lane that takes no part.
"""

import math
from dataclasses import dataclass

import numpy as np

from autotune.device import Device
from autotune.space.elements import Array
from autotune.trace.log import Accesses, Log, ratio, starts_a_run
from autotune.trace.sites import AccessShape, Span

IDLE = -1
SECTOR_BYTES = 32
PAGE_BYTES = 4096
BANKS, BANK_BYTES = 32, 4
WIDEST_GPU_ACCESS_BYTES = 16


def instructions(shape: AccessShape, device: Device) -> list[Span]:
    """The machine accesses that make up one in the source.

    NVIDIA's must be aligned to their size, so vloadN on a scalar pointer becomes N of them.
    """
    if device.kind != "gpu":
        return list(shape.parts)
    pieces = []
    for offset, size in shape.parts:
        step = math.gcd(WIDEST_GPU_ACCESS_BYTES, *([shape.alignment, offset] if device.is_nvidia else []))
        pieces += [Span(offset + start, min(step, size - start)) for start in range(0, size, step)]
    return pieces


def blocks_touched(addresses: Array, size: int, block_bytes: int) -> Array:
    """How many sectors or cache lines each request touches."""
    return np.asarray(_distinct_blocks(addresses, size, block_bytes)[1].sum(axis=1))


def bank_passes(addresses: Array, size: int) -> tuple[Array, Array]:
    """The passes that each request to local memory needs, and the fewest that it could.

    A pass moves one word from each bank, to every lane that wants that word. So a wave is served in phases:
    32 lanes at a time for 4-byte accesses, 16 for 8-byte ones and 8 for 16-byte ones. Wide accesses take half
    as many phases when lanes share their addresses in pairs.
    """
    lanes = BANKS >> math.ceil(math.log2(math.ceil(size / BANK_BYTES)))
    addresses = np.pad(addresses, [(0, 0), (0, -addresses.shape[1] % BANKS)], constant_values=IDLE)
    paired = _lanes_pair_up(addresses) if lanes < BANKS else np.zeros(len(addresses), bool)
    needed, fewest = np.zeros((2, len(addresses)), np.int64)
    for chosen, phase_lanes in ((~paired, lanes), (paired, 2 * lanes)):
        if chosen.any():
            passes = _phase_passes(addresses[chosen].reshape(-1, phase_lanes), size).reshape(chosen.sum(), -1)
            needed[chosen], fewest[chosen] = passes.sum(axis=1), (passes > 0).sum(axis=1)
    return needed, fewest


def lanes_apart(addresses: Array, size: int) -> Array:
    """The lanes of each request, unless all have one address or lie side by side, so that one vector serves them."""
    busy, lanes = addresses != IDLE, np.arange(addresses.shape[1])
    spreads = (
        np.where(busy, starts, -np.inf).max(axis=1) > np.where(busy, starts, np.inf).min(axis=1)
        for starts in (addresses, addresses - size * lanes)
    )
    return np.asarray(np.logical_and(*spreads) * busy.sum(axis=1))


def turns_taken(addresses: Array) -> Array:
    """The most lanes of each request that have one address, and whose atomics must therefore take turns."""
    ordered, lane = np.sort(addresses, axis=1), np.arange(addresses.shape[1])
    first = np.maximum.accumulate(np.where(starts_a_run(ordered), lane, 0), axis=1)
    return np.asarray(np.where(ordered == IDLE, 0, lane - first + 1).max(axis=1))


def _lanes_pair_up(addresses: Array) -> Array:
    """Whether every lane shares its address with lane ^ 1, or every lane with lane ^ 2."""
    lane = np.arange(addresses.shape[1])
    partners = [addresses[:, lane ^ distance] for distance in (1, 2)]
    agree = [((addresses == other) | (addresses == IDLE) | (other == IDLE)).all(axis=1) for other in partners]
    return np.asarray(agree[0] | agree[1])


def _phase_passes(addresses: Array, size: int) -> Array:
    """The most distinct words that any one bank must deliver."""
    words, wanted = _distinct_blocks(addresses, size, BANK_BYTES)
    slots = np.arange(len(words))[:, None] * BANKS + (words & BANKS - 1)
    return np.asarray(np.bincount(slots[wanted], minlength=len(words) * BANKS).reshape(-1, BANKS).max(axis=1))


def _distinct_blocks(addresses: Array, size: int, block_bytes: int) -> tuple[Array, Array]:
    """The blocks that each row overlaps, in order, and a mask that picks each of them once."""
    first = addresses // block_bytes  # IDLE stays IDLE
    last = np.where(addresses == IDLE, IDLE, (addresses + size - 1) // block_bytes)
    spans = range(int((last - first).max(initial=0)) + 1)
    blocks = np.sort(np.hstack([np.minimum(first + step, last) for step in spans]), axis=1)
    return blocks, starts_a_run(blocks) & (blocks != IDLE)


@dataclass(frozen=True)
class Requests:
    """The logged runs of a region by whole waves."""

    number: Array  # of the request that each [run, work-item] is part of
    wave: Array  # of each request


class Waves:
    def __init__(self, log: Log, local_size: tuple[int, ...], device: Device, width: int) -> None:
        # A GPU fills waves from the whole group. A CPU compiler vectorises each row of it.
        row_size = log.group_size if device.kind == "gpu" else local_size[0]
        row, column = np.divmod(np.arange(log.groups * log.group_size), row_size)
        self._log, self.width = log, width
        self._wave, self._lane = row * math.ceil(row_size / width) + column // width, column % width
        self._first_items = np.flatnonzero(self._lane == 0)
        self._per_group = len(self._first_items) // log.groups
        self._requests: dict[int, Requests] = {}

    def runs(self, region: int) -> Array:
        """How often the waves of each group run the region, logged or not."""
        busiest = self._busiest_lane(region)
        return np.asarray((busiest * self._spread(region)).reshape(self._log.groups, -1).sum(axis=1))

    def addresses(self, region: int, accesses: Accesses) -> tuple[Array, Array]:
        """The places of a site's requests as [request, lane], and the group that made each request."""
        requests = self._requests_of(region)
        places = np.full((len(requests.wave), self.width), IDLE)
        places[requests.number[accesses.run, accesses.item], self._lane[accesses.item]] = accesses.place
        return places, requests.wave // self._per_group

    def _busiest_lane(self, region: int) -> Array:
        return np.asarray(np.maximum.reduceat(self._log.runs[region], self._first_items))

    def _spread(self, index: int | None) -> Array:
        """Runs of each wave for one run of its busiest lane: over 1 where lanes take turns."""
        if index is None:
            return np.ones(len(self._first_items))
        region = self._log.kernel.regions[index]
        if not region.keyed:
            return self._spread(region.parent)
        logged = np.bincount(self._requests_of(index).wave, minlength=len(self._first_items))
        return np.maximum(ratio(logged, np.minimum(self._busiest_lane(index), len(self._log.keys(index)))), 1)

    def _requests_of(self, region: int) -> Requests:
        if region not in self._requests:
            keyed = self._log.kernel.regions[region].keyed
            keys = self._log.keys(region) if keyed else np.zeros((1, len(self._wave)), np.int64)
            self._requests[region] = self._match(keys, np.arange(len(keys))[:, None] < self._log.runs[region])
        return self._requests[region]

    def _match(self, keys: Array, logged: Array) -> Requests:
        """Lanes of a wave run together when they are in the same iterations of the same loops and calls."""
        labels = (self._wave << 32 | keys)[logged]
        new = starts_a_run(labels)  # neighbouring lanes mostly agree, which leaves far fewer labels to sort
        unique, numbers = np.unique(labels[new], return_inverse=True)
        number = np.zeros(keys.shape, np.int64)
        number[logged] = numbers[np.cumsum(new) - 1]
        return Requests(number, unique >> 32)
