"""What the rewrites would make of one access in the source: how many requests, and what each would touch."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autotune.measurement import AccessPattern
from autotune.prior.arrangement import Arrangement
from autotune.search.history import Floats

Amounts = Iterator[tuple[str, Floats]]
Walk = tuple[Any, Any]  # a step in bytes, and how many places it visits; numbers or columns

SECTOR_BYTES = 32
_PAGE_BYTES = 4096
_ALIASING_BYTES = 1024  # lines a multiple of this apart crowd into few sets of a cache
_SLIDING_OVERLAP = 0.7  # of a window's loads, which a neighbour has made already


def blocks(size: Any, walks: Sequence[Walk], block: float) -> Floats:
    """How many sectors or lines are touched by accesses of that size, along all of these walks at once."""
    near, span, far = size, size, np.ones(1)
    for step, count in walks:
        reach = step * (count - 1)
        near, span, far = near + reach * (step < block), span + reach, far * np.where(step < block, 1, count)
    return np.asarray(np.minimum(np.ceil(near / block) * far, np.ceil(span / block)))


class AccessForecast:
    def __init__(self, layout: Arrangement, pattern: AccessPattern, taps: int) -> None:
        """It stands for `taps` accesses that walk alike, as those of a stencil do."""
        self._layout, self._pattern, self._taps = layout, pattern, taps
        self._steps, self._machine = layout.swapped(pattern.steps), layout.baseline.machine
        self._axes = sum(step > 0 for step in pattern.steps)
        self._grain = SECTOR_BYTES if self._machine.is_gpu else self._machine.line_bytes
        self._widest = max(1, (16 if self._machine.is_gpu else 64) / pattern.bytes)  # elements in one instruction

    def __iter__(self) -> Amounts:
        layout, operation = self._layout, self._pattern.operation
        yield "pages", self._footprint(_PAGE_BYTES)
        if operation in ("load", "update"):
            yield "load_footprint_bytes", self._footprint(self._grain) * self._grain
            each, staged = self._loads(), (layout["stage"] > 0) & self._is_stageable()
            yield from ((name, amount * ~staged) for name, amount in self._global("load", each))
            yield from ((name, amount * staged) for name, amount in (self._staged(each) if staged.any() else ()))
        if operation != "load":
            yield "store_footprint_bytes", self._footprint(self._grain) * self._grain
            yield from self._global("store", self._per_copy(layout["restrict"]) * math.prod(layout.copies))

    def _per_copy(self, may_move: Floats) -> Floats:
        """One that stays on an element moves out of its loop."""
        pattern, each = self._pattern, self._pattern.count / self._layout.baseline.items
        if not pattern.is_in_loop:
            return np.full(len(may_move), each)
        moves = may_move * (pattern.loop_step == 0) * (pattern.operation != "atomic")
        return np.where(moves, each / pattern.repeats, each / self._layout.workers)

    def _loads(self) -> Floats:
        """Of one work-item. Its copies share a load that is the same for them all, and neighbours share some more."""
        layout, pattern, each = self._layout, self._pattern, self._per_copy(self._layout.reorders)
        is_straight = layout["fold"] + layout["unroll"] > 0
        for step, copies, neighbours in zip(self._steps, layout.copies, layout.neighbours, strict=True):
            slides = pattern.is_in_loop & (step == pattern.loop_step) & is_straight
            overlap = np.where(slides, _SLIDING_OVERLAP, 1 - self._taps ** (-1 / max(self._axes, 1)))
            distinct = copies * (1 - overlap * layout["restrict"] * (1 - 1 / neighbours))
            each = each * np.where((step == 0) & (layout.reorders > 0), 1, distinct)
        return each

    def _global(self, way: str, each: Floats) -> Amounts:
        layout, pattern = self._layout, self._pattern
        lanes = np.where((self._steps[0] == pattern.bytes) & (pattern.operation != "atomic"), layout.lanes, 1)
        requests = layout.waves * each / np.minimum(lanes, self._widest)
        steps = [step * neighbours for step, neighbours in zip(self._steps, layout.neighbours, strict=True)]
        walks = list(zip([*steps, pattern.loop_step], layout.wave_shape, strict=True))
        yield f"global_{way}s", layout.work_items * each / lanes
        yield f"global_{way}_requests", requests
        yield f"global_{way}_sectors", requests * blocks(pattern.bytes * lanes, walks, SECTOR_BYTES)
        yield f"global_{way}_lines", requests * blocks(pattern.bytes * lanes, walks, self._machine.line_bytes)
        moved_singly = requests * layout.wave_width * lanes * (steps[0] > pattern.bytes) * (layout.wave_width > 1)
        yield "aliased_accesses", moved_singly * (steps[0] % _ALIASING_BYTES == 0)
        yield "gathered_loads" if way == "load" else "scattered_stores", moved_singly

    def _is_stageable(self) -> bool:
        pattern, baseline = self._pattern, self._layout.baseline
        is_written = any(one.buffer == pattern.buffer and one.operation != "load" for one, _ in baseline.patterns)
        is_shared = self._axes < sum(size > 1 for size in baseline.global_size)
        is_walked = pattern.is_in_loop and pattern.loop_step > 0 and self._axes <= 1
        return is_walked and not is_written and (is_shared or pattern.loop_step == pattern.bytes)

    def _staged(self, each: Floats) -> Amounts:
        """The work-group loads each element once, side by side, and its work-items read local memory instead."""
        layout, pattern, line = self._layout, self._pattern, self._machine.line_bytes
        width, depth = self._along_own_axis(layout.tile), np.maximum(layout["stage"], 1)
        elements = layout.groups * layout.baseline.launches * width * pattern.count / layout.baseline.items
        requests = elements / np.minimum.reduce([layout.wave_width, layout.group_size, width * depth])
        run = np.minimum(depth if pattern.loop_step == pattern.bytes else width, layout.wave_width)
        yield "global_loads", elements
        yield "global_load_requests", requests
        yield "global_load_sectors", elements / np.minimum(run, SECTOR_BYTES / pattern.bytes)
        yield "global_load_lines", elements / np.minimum(run, line / pattern.bytes)
        together = np.minimum(np.where(width > 1, self._along_own_axis(layout.neighbours), 4), self._widest)
        reads, read_bytes = layout.waves * each / together, together * pattern.bytes
        yield "local_requests", reads + requests
        yield "local_passes", reads * np.ceil(self._along_own_axis(layout.wave_shape) * read_bytes / line) + requests
        yield "local_mem_bytes", layout["stage"] * width * pattern.bytes

    def _along_own_axis(self, extents: Sequence[Floats]) -> Floats:
        return np.asarray(math.prod(np.where(step > 0, n, 1) for step, n in zip(self._steps, extents, strict=False)))

    def _footprint(self, block: int) -> Floats:
        """The blocks that each work-group touches, summed over them."""
        layout, pattern = self._layout, self._pattern
        walks: list[Walk] = [*zip(self._steps, layout.tile, strict=True), (pattern.loop_step, pattern.repeats)]
        return np.asarray(layout.groups * layout.baseline.launches * blocks(pattern.bytes, walks, block))
