"""Work out which runs of a region the work-items of a wave make together."""

import math
from dataclasses import dataclass

import numpy as np

from autotune.counters.trace.arrays import ratio, starts_a_run
from autotune.counters.trace.layout import Array
from autotune.counters.trace.log import Accesses, Log
from autotune.counters.trace.memory_model import IDLE
from autotune.hardware import Device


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
        return np.maximum.reduceat(self._log.runs[region], self._first_items)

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
