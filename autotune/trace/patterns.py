"""How each access to a buffer moves from one work-item to the next, and from one iteration to the next.

These steps do not depend on the work-group's shape, so they say what another shape or order would cost.
"""

from collections.abc import Iterator

import numpy as np

from autotune.measurement import AccessPattern
from autotune.space.elements import Array
from autotune.trace.log import OFFSET_BITS
from autotune.trace.sampling import Trace

_FIRST_RUNS = 4


def access_patterns(trace: Trace, group: tuple[int, ...], launches: float) -> Iterator[AccessPattern]:
    log, local_size = trace.log, (*group, 1, 1)[:3]
    groups, within = np.divmod(np.arange(log.groups * log.group_size), log.group_size)
    ids = trace.groups[groups] * local_size + np.column_stack(np.unravel_index(within, local_size, order="F"))
    for number, site in enumerate(log.kernel.sites):
        if site.space == "local" or not len((accesses := log.accesses(number)).run):
            continue
        early, runs = accesses.where(accesses.run < _FIRST_RUNS), log.runs[site.region]
        places = np.column_stack([ids[early.item], early.run])
        x, y, z, loop = (_step(places, early.place, axis) for axis in range(4))
        count, repeats = float(trace.runs[site.region] * launches), float(runs[runs > 0].mean())
        buffer = log.kernel.objects[int(early.place[0] >> OFFSET_BITS) if len(early.run) else site.objects[0]].name
        yield AccessPattern(*site.location, buffer, site.operation, site.shape.bytes, count, repeats, (x, y, z), loop)


def _step(places: Array, addresses: Array, axis: int) -> float:
    """The median distance between the addresses of neighbours along that axis; 0 if there are no neighbours."""
    others = np.delete(places, axis, axis=1)
    line, along = np.ravel_multi_index(tuple(others.T), others.max(axis=0, initial=0) + 1), places[:, axis]
    order = np.argsort(line * (along.max(initial=0) + 1) + along, kind="stable")
    apart = np.diff(along[order])
    paired = (np.diff(line[order]) == 0) & (apart > 0)
    return float(np.median(np.abs(np.diff(addresses[order]))[paired] / apart[paired])) if paired.any() else 0.0
