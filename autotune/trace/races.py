"""Find accesses to one cell, one of them a write, that nothing puts in order.

Inside a group the rivals are work-items between the same two barriers. Between groups nothing gives an order.
In a kernel whose sub-groups synchronise, each of those is one rival.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from autotune.space.elements import Array
from autotune.trace.log import OFFSET_BITS, Accesses, Log, distinct, grain_bytes, starts_a_run
from autotune.trace.sites import LOG_WORD_BYTES, AccessShape

_SAME_VALUE, _UNCHANGED = "they write the same value", "the write leaves the value unchanged"
_FLAG = "every work-item writes the same value there, as to a flag"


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


def _cells(site: int, shape: AccessShape, accesses: Accesses, grain: int) -> list[tuple[Array, ...]]:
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


@dataclass(frozen=True)
class Race:
    write: int  # sites
    rival: int
    memory: int
    between_groups: bool
    doubt: str  # why it may be harmless; empty if the values are known to differ

    @property
    def is_likely(self) -> bool:
        """Work-groups can order their accesses by hand, through atomics. Within one, only a barrier is sure to."""
        return not self.between_groups and self.doubt not in (_SAME_VALUE, _UNCHANGED, _FLAG)


def find_races(log: Log) -> Iterator[Race]:
    for index, memory in enumerate(log.kernel.objects):
        touches = touches_of(log, index, same_epoch=memory.space == "local")
        if touches is None:
            continue
        yield from _Contest(log, index, touches, between_groups=False).races()
        if memory.space == "global":
            yield from _Contest(log, index, touches, between_groups=True).races()


class _Contest:
    """A clash is the touches of one cell that are not ordered between rivals. A turn is one rival's part in it."""

    def __init__(self, log: Log, memory: int, touches: Touches, *, between_groups: bool) -> None:
        self._log, self._memory, self._between_groups, self._all = log, memory, between_groups, touches
        contested = self._contested(touches)
        clash, rival = self._clash_of(contested), self._rival_of(contested)
        order = np.lexsort((contested.time, rival, clash))
        self._touches, self._rival = contested[order], rival[order]
        new_clash = starts_a_run(clash[order])
        self._starts, self._clash = np.flatnonzero(new_clash), np.cumsum(new_clash) - 1
        self._turn = np.cumsum(new_clash | starts_a_run(self._rival)) - 1

    def races(self) -> Iterator[Race]:
        """One for each pair of sites and degree of doubt."""
        if not len(self._touches):
            return
        atomic, writes = self._flag("atomic"), self._flag("writes")
        stores = writes & ~atomic
        yield from self._write_write(stores)
        yield from self._read_write(stores)
        yield from self._report(*self._pairs(stores, atomic), {"one of them is atomic": np.True_})

    def _write_write(self, stores: Array) -> Iterator[Race]:
        """Only a rival's last store can be what remains."""
        last = np.flatnonzero(stores)[::-1]
        final = np.zeros(len(stores), bool)
        final[last[starts_a_run(self._turn[last])]] = True
        differing = self._pairs(final, final, by=self._touches.new)
        yield from self._report(*differing, {})
        write, rival = self._pairs(final, final)
        same = ~np.isin(self._clash[write], self._clash[differing[0]])
        yield from self._report(write[same], rival[same], {_SAME_VALUE: np.True_})

    def _read_write(self, stores: Array) -> Iterator[Race]:
        """A rival that has already stored to the cell reads its own value, unless the stores themselves race."""
        earlier_stores = np.cumsum(stores) - stores
        turn_starts = np.flatnonzero(starts_a_run(self._turn))
        exposed = (
            self._flag("reads") & ~self._flag("atomic") & (earlier_stores == earlier_stores[turn_starts][self._turn])
        )
        write, read = self._pairs(stores, exposed)
        changes = np.logical_or.reduceat(stores & (self._touches.old != self._touches.new), self._starts)
        unchanged = ~changes[self._clash[write]] & ~self._was_undefined(write)
        yield from self._report(write, read, {_UNCHANGED: unchanged, _FLAG: self._sets_a_flag(write)})

    def _sets_a_flag(self, write: Array) -> Array:
        """A search tests a cell and then marks it as visited. A rival finds the old value or the one mark."""
        if not len(write) or self._log.kernel.objects[self._memory].space != "global":
            return np.zeros(len(write), bool)
        stores = self._all[self._flag("writes", self._all) & self._flag("valued", self._all)]
        reads = self._all[~self._flag("writes", self._all)]
        looked_first = np.isin(self._cell_of_item(stores), self._cell_of_item(reads))
        flags = [
            site
            for site in np.unique(stores.site)
            if len(np.unique(stores.new[stores.site == site])) == 1 and looked_first[stores.site == site].all()
        ]
        return np.isin(self._touches.site[write], flags)

    def _pairs(self, left: Array, right: Array, by: Array | None = None) -> tuple[Array, Array]:
        """From each clash that has them, a touch on the left and one on the right that differ in rival, or in `by`."""
        by = self._rival if by is None else by
        (left_low, left_high), (right_low, right_high) = self._extremes(left, by), self._extremes(right, by)
        crossed = by[left_low] != by[right_high]
        first, second = np.where(crossed, left_low, left_high), np.where(crossed, right_high, right_low)
        found = (first >= 0) & (second >= 0) & (by[first] != by[second])
        return first[found], second[found]

    def _extremes(self, chosen: Array, by: Array) -> tuple[Array, Array]:
        """In each clash, the chosen touches with the least and the greatest `by`; -1 if none is chosen."""
        index = np.flatnonzero(chosen)
        index = index[np.lexsort((by[index], self._clash[index]))]
        least, greatest = np.full((2, len(self._starts)), -1)
        for extreme, ordered in ((least, index), (greatest, index[::-1])):
            firsts = ordered[starts_a_run(self._clash[ordered])]
            extreme[self._clash[firsts]] = firsts
        return least, greatest

    def _report(self, write: Array, rival: Array, own_doubts: dict[str, Array | np.bool_]) -> Iterator[Race]:
        doubts = {"": np.True_, **self._doubts(write), **own_doubts}  # the last that applies is given
        reasons, reason = list(doubts), np.zeros(len(write), int)
        for number, applies in enumerate(doubts.values()):
            reason = np.where(applies, number, reason)
        sites = self._touches.site
        for first, second, number in np.unique(np.column_stack([sites[write], sites[rival], reason]), axis=0):
            yield Race(int(first), int(second), self._memory, self._between_groups, reasons[number])

    def _doubts(self, write: Array) -> dict[str, Array | np.bool_]:
        kernel, clash = self._log.kernel, self._clash[write]
        unknown = self._flag("writes") & ~self._flag("valued") & ~self._flag("atomic")
        horizon = self._first_capped_epoch
        return {
            "the log is capped": np.bool_(horizon < np.inf)
            if self._between_groups
            else self._touches.epoch[write] >= horizon,
            "the values are not known": np.logical_or.reduceat(unknown, self._starts)[clash],
            "atomics or fences may order them": np.bool_(kernel.reads_atomics or kernel.has_fences),
            "the memory is volatile, as in code that relies on lockstep": np.logical_or.reduceat(
                self._flag("volatile") & ~self._flag("atomic"), self._starts
            )[clash],
        }

    def _was_undefined(self, write: Array) -> Array:
        """Local memory holds no value before its first store, whatever an earlier launch left there."""
        if self._log.kernel.objects[self._memory].space != "local":
            return np.zeros(len(write), bool)
        stores = self._all[self._flag("writes", self._all)]
        stores = stores[np.argsort(stores.epoch, kind="stable")]
        cells, first = np.unique(self._cell_in_group(stores), return_index=True)
        racing = self._touches[write]
        return np.asarray(stores.epoch[first][np.searchsorted(cells, self._cell_in_group(racing))] == racing.epoch)

    @cached_property
    def _first_capped_epoch(self) -> float:
        """From here on, the log may lack stores to this object."""
        log, same, first = self._log, self._log.same_objects(self._memory), np.inf
        for number, site in enumerate(log.kernel.sites):
            if site.writes and same & {*site.objects} and log.is_capped(number):
                accesses = log.accesses(number)
                last = (accesses.run == log.cap(number) - 1) & (log.runs[site.region][accesses.item] > log.cap(number))
                first = min(first, accesses.epoch[last].min() if last.any() else 0)
        return float(first)

    def _contested(self, touches: Touches) -> Touches:
        """Drop the clashes with one rival or no write, which in a sound kernel is all of them."""
        clash = self._clash_of(touches)
        order = np.argsort(clash)
        starts = np.flatnonzero(starts_a_run(clash[order]))
        rival, writes = self._rival_of(touches)[order], self._flag("writes", touches)[order]
        shared = np.minimum.reduceat(rival, starts) != np.maximum.reduceat(rival, starts)
        keep = shared & np.logical_or.reduceat(writes, starts)
        return touches[order[np.repeat(keep, np.diff(starts, append=len(order)))]]

    def _clash_of(self, touches: Touches) -> Array:
        if self._between_groups:
            return touches.cell
        return np.asarray(self._cell_in_group(touches) * (self._all.epoch.max() + 1) + touches.epoch)

    def _cell_in_group(self, touches: Touches) -> Array:
        return np.asarray(
            (touches.cell - self._all.cell.min()) * self._log.groups + touches.item // self._log.group_size
        )

    def _cell_of_item(self, touches: Touches) -> Array:
        return np.asarray((touches.cell - self._all.cell.min()) * (self._all.item.max() + 1) + touches.item)

    def _rival_of(self, touches: Touches) -> Array:
        return touches.item // self._log.group_size if self._between_groups else self._log.teams[touches.item]

    def _flag(self, name: str, touches: Touches | None = None) -> Array:
        """A property of the site, for each touch."""
        flags = np.array([getattr(site, name) for site in self._log.kernel.sites], bool)
        return np.asarray(flags[(self._touches if touches is None else touches).site])
