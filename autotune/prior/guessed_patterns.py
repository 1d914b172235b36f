"""Access patterns that would give a kernel's totals, for a recording that holds nothing but those."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from autotune.measurement import AccessPattern

_LONGEST_STRAIGHT = 12  # accesses of one work-item; more are taken to be a loop's
_WAVE = 32


def guessed_patterns(counters: Mapping[str, float], items: float, sizes: Sequence[float]) -> Iterator[AccessPattern]:
    loads, stores = (counters.get(f"global_{way}s", 0) / items for way in ("load", "store"))
    size = max(1, round(counters.get("global_load_bytes", 0) / (loads * items) if loads else 4))
    row = size * max(sizes[0], 1024)
    read, written = ((counters.get(f"{way}_footprint_bytes") or math.inf) / items / size for way in ("load", "store"))
    updates = stores if stores > _LONGEST_STRAIGHT * written else 0
    repeats = stores / max(written, 1) if updates else loads / 2 if loads > _LONGEST_STRAIGHT else 1
    strided, loads = min(loads - updates, loads * _strided_share(counters, "load")), loads - updates

    def load(buffer: str, each: float, x: float, y: float, loop_step: float) -> AccessPattern:
        steps = x, y * (sizes[1] > 1), row * sizes[1] * (sizes[2] > 1)
        return AccessPattern("", 0, buffer, "load", size, each * items, repeats, steps, loop_step * (repeats > 1))

    if stores:
        x, y = (row, size) if _strided_share(counters, "store") > 0.5 else (size, row)
        store = replace(load("output", stores, x, y, 0 if updates else row), operation="update" if updates else "store")
        yield store if updates or stores > _LONGEST_STRAIGHT else replace(store, repeats=1, loop_step=0)
    if repeats > 1:  # as in a product, where half of what a loop reads is the same across a wave
        has_shared = strided or counters.get("load_sectors_per_request", size) < 0.9 * size
        shared = min(loads - strided, loads / 2) if has_shared else 0
        is_reused = read < 0.6 * (loads - shared)
        found = [
            load("strided", strided, row, 0 if is_reused else size, size),
            load("shared", shared, 0, row, size),
            load("adjacent", loads - strided - shared, size, 0 if is_reused else row, row),
        ]
        yield from (one for one in found if one.count > 0.05 * loads * items)
        return
    taps, buffers = round(min(loads, _LONGEST_STRAIGHT)), max(1, round(min(read, loads) - 0.3))
    for tap in range(taps):  # as in a stencil, where several loads go to each element
        x, y = (row, size) if tap < round(strided) else (size, row)
        yield load(f"input {tap % buffers}", loads / taps, x, y, 0)


def _strided_share(counters: Mapping[str, float], way: str) -> float:
    """The accesses whose neighbours in a wave lie on other cache lines."""
    accesses = counters.get(f"global_{way}s", 0)
    lines = counters.get(f"global_{way}_lines", 0) * _WAVE / accesses if accesses else 0
    return min(1, (lines - 1) / (_WAVE - 1)) if lines > 2.5 else 0
