"""The distinct bytes that each sampled work-group touches through a set of sites."""

from collections.abc import Sequence

import numpy as np

from autotune.counters.trace.arrays import distinct, grain_bytes, ratio
from autotune.counters.trace.layout import Array
from autotune.counters.trace.log import Accesses, Log

_GROUP_SHIFT = 50  # above a place's offset and object
_COARSEST_GRAIN_BYTES = 128


def footprint_bytes(log: Log, sites: Sequence[int]) -> Array:
    """Past a cap, the footprint is taken to keep growing as it did in the second half of the log."""
    logged = {site: log.accesses(site) for site in sites}
    whole = _distinct_bytes(log, logged)
    capped = [site for site in sites if log.is_capped(site)]
    if not capped:
        return whole
    early = {site: logged[site].where(logged[site].run < log.cap(site) // 2) for site in capped}
    growth = whole - _distinct_bytes(log, logged | early)
    at_half, at_cap, at_end = (sum(_asked_bytes(log, site, share) for site in capped) for share in (0.5, 1, np.inf))
    return np.asarray(whole + growth * ratio(np.asarray(at_end - at_cap), np.asarray(at_cap - at_half)))


def _asked_bytes(log: Log, index: int, share_of_cap: float) -> Array:
    site = log.kernel.sites[index]
    runs = np.minimum(log.runs[site.region], np.floor(max(log.cap(index), 1) * share_of_cap))
    return np.asarray(runs.reshape(log.groups, -1).sum(axis=1) * site.shape.bytes)


def _distinct_bytes(log: Log, logged: dict[int, Accesses]) -> Array:
    spans = []
    for site, accesses in logged.items():
        parts = log.kernel.sites[site].shape.parts
        places = distinct(accesses.item // log.group_size << _GROUP_SHIFT | accesses.place)
        spans += [(places + part.offset - parts[0].offset, part.bytes) for part in parts]
    grain = min(grain_bytes(places, [size], _COARSEST_GRAIN_BYTES) for places, size in spans)
    cells = distinct(
        np.concatenate([np.add.outer(np.arange(0, size, grain), places).ravel() for places, size in spans])
    )
    return np.bincount(cells >> _GROUP_SHIFT, minlength=log.groups) * grain
