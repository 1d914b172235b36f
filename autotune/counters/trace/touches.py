"""Cut logged accesses into cells of equal size, so that accesses of different widths can be compared."""

from dataclasses import dataclass, fields

import numpy as np

from autotune.counters.trace.arrays import distinct, grain_bytes
from autotune.counters.trace.layout import OFFSET_BITS, Array
from autotune.counters.trace.log import Accesses, Log
from autotune.counters.trace.sites import LOG_WORD_BYTES, Shape


@dataclass(frozen=True)
class Touches:
    """Parallel arrays, with an entry for each cell of each access."""

    cell: Array  # its place
    site: Array
    item: Array
    time: Array
    old: Array  # with `new`, the cell before and after a store whose values are known
    new: Array

    def __len__(self) -> int:
        return len(self.cell)

    def __getitem__(self, chosen: Array) -> "Touches":
        return Touches(*(getattr(self, column.name)[chosen] for column in fields(self)))

    @property
    def epoch(self) -> Array:
        return self.time >> 32


def touches_of(log: Log, memory: int, *, same_epoch: bool) -> Touches | None:
    """All writes to that object and the reads that could meet them, or None if nothing writes to it."""
    logged = {site: _inside(log.accesses(site), memory) for site in _sites_on(log, memory, writes=True)}
    if not any(len(accesses.run) for accesses in logged.values()):
        return None
    epochs = distinct(np.concatenate([accesses.epoch for accesses in logged.values()]))
    for site in _sites_on(log, memory, writes=False):
        reads = _inside(log.accesses(site), memory)
        logged[site] = reads.where(np.isin(reads.epoch, epochs)) if same_epoch else reads
    shapes = {site: log.kernel.sites[site].shape for site in logged}
    grain = min(
        grain_bytes(logged[site].place, np.ravel(shape.parts).tolist(), LOG_WORD_BYTES)
        for site, shape in shapes.items()
    )
    pieces = [piece for site, shape in shapes.items() for piece in _cells(site, shape, logged[site], grain)]
    return Touches(*(np.concatenate(column) for column in zip(*pieces, strict=True)))


def _sites_on(log: Log, memory: int, *, writes: bool) -> list[int]:
    same = log.same_objects(memory)
    return [number for number, site in enumerate(log.kernel.sites) if site.writes == writes and same & {*site.objects}]


def _inside(accesses: Accesses, memory: int) -> Accesses:
    inside = accesses.place >> OFFSET_BITS == memory
    return accesses if inside.all() else accesses.where(inside)


def _cells(site: int, shape: Shape, accesses: Accesses, grain: int) -> list[tuple[Array, ...]]:
    count, pointer = len(accesses.run), accesses.place - shape.parts[0].offset
    sites, unknown = np.full(count, site), np.zeros((2, count), np.int64)
    values = accesses.values.view(f"i{grain}") if shape.value_bytes else None
    return [
        (
            pointer + offset,
            sites,
            accesses.item,
            accesses.time,
            *(unknown if values is None else values[:, :, offset // grain].T),
        )
        for part in shape.parts
        for offset in range(part.offset, part.offset + part.bytes, grain)
    ]
