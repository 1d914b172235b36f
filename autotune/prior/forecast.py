"""Work out what the rewrites would do to each counter, from one trace of the kernel as written. It is all a model.

Its constants are rough. The trees learn what it gets wrong.
"""

import itertools
import math
from collections import defaultdict

import numpy as np

from autotune.prior.accesses import SECTOR_BYTES, AccessForecast, Amounts, Walk, blocks
from autotune.prior.arrangement import Arrangement
from autotune.prior.baseline import Baseline
from autotune.search.history import Floats
from autotune.space.candidates import Columns

_ADDED_UP = [
    *(f"global_{way}{unit}" for way in ("load", "store") for unit in ("s", "_requests", "_sectors", "_lines")),
    "load_footprint_bytes", "store_footprint_bytes", "gathered_loads", "scattered_stores", "local_requests",
    "local_passes", "bank_conflicts", "local_mem_bytes", "barriers", "pages", "aliased_accesses",
]  # fmt: skip
_COMPILERS_UNROLL = 4  # where it is left to them
_MOST_IN_FLIGHT = 32  # iterations
# Machine instructions for one of each in the source.
_FLOAT, _SPECIAL, _INTEGER, _INDEXING, _ITERATION, _BARRIER, _START = 0.6, 8, 0.5, 0.15, 3, 4, 15
_USUAL_DOUBLE = 2  # times slower than a float, on the devices that the trees know; most GPUs are far slower
_FOLDED_AWAY = 0.4  # of the integer operations
_USUAL_REGISTERS, _FEWEST_REGISTERS, _MOST_REGISTERS = 24, 12, 255


def forecast(layout: Arrangement) -> Columns:
    """Under the catalogue's names, and with `round_trips` and `distinct_bytes`."""
    baseline = layout.baseline
    totals: Columns = dict.fromkeys(_ADDED_UP, np.zeros(len(layout)))
    for name, amount in itertools.chain(
        _local_memory(layout), *(AccessForecast(layout, *p) for p in baseline.patterns)
    ):
        totals[name] = totals[name] + amount
    totals |= {"work_groups": layout.groups * baseline.launches, "waves": layout.waves, "work_items": layout.work_items}
    totals |= {"wave_instructions": _instructions(layout, totals), "round_trips": _round_trips(layout)}
    totals["registers"] = _registers(layout, totals)
    totals["occupancy"] = _occupancy(layout, totals)
    return totals | {"distinct_bytes": np.full(len(layout), _distinct_bytes(baseline))}


def _local_memory(layout: Arrangement) -> Amounts:
    """The kernel's own, and what `split` and `stage` add beside their tiles."""
    own, halvings = layout.baseline.counters, np.log2(layout["split"])
    conflicts, requests = own.get("bank_conflicts", 0), own.get("local_requests", 0)
    tiles = np.where(layout["stage"] > 0, np.ceil(layout.baseline.iterations / np.maximum(layout["stage"], 1)), 0)
    yield "bank_conflicts", conflicts * (layout["pad"] == 0)
    yield "local_requests", requests + layout.waves * halvings
    yield "local_passes", own.get("local_passes", requests) - conflicts * (layout["pad"] > 0) + layout.waves * halvings
    yield "local_mem_bytes", own.get("local_mem_bytes", 0) + 4 * layout.group_size * (halvings > 0)
    yield "barriers", own.get("barriers", 0) + layout.work_items * (halvings + (halvings > 0) + 2 * tiles)


def _instructions(layout: Arrangement, totals: Columns) -> Floats:
    """Copies share most index arithmetic, constants spare some, and unrolling spares the loop's own."""
    baseline, copies, kept = layout.baseline, math.prod(layout.copies), 1 - _FOLDED_AWAY * layout["fold"]
    floats, integers, specials, loads, stores = (
        baseline.counters.get(name, 0) / baseline.items
        for name in ("float_ops", "integer_ops", "special_ops", "global_loads", "global_stores")
    )
    slowness = baseline.machine.float_gflop_per_s / baseline.machine.double_gflop_per_s
    floats += baseline.counters.get("double_ops", 0) / baseline.items * max(0, slowness - _USUAL_DOUBLE)
    indexing = min(integers, 2 * (loads + stores + baseline.iterations))
    arithmetic = (_FLOAT * floats + _SPECIAL * specials + _INTEGER * (integers - indexing) * kept) * copies
    looping = _ITERATION * baseline.iterations / np.where(layout["unroll"] > 0, layout["unroll"], _COMPILERS_UNROLL)
    memory = totals["global_load_requests"] + totals["global_store_requests"] + totals["local_requests"]
    if not baseline.machine.is_gpu:  # a vector's lanes share instructions
        arithmetic = arithmetic / np.where(layout.wave_width > 1, 1, layout.lanes)
    each = (arithmetic + _INDEXING * indexing * kept * np.sqrt(copies) + looping) / layout.workers
    return np.asarray(layout.waves * (each + _START) + memory + _BARRIER * totals["barriers"] / layout.wave_width)


def _round_trips(layout: Arrangement) -> Floats:
    """To memory, that a work-item waits for one after another."""
    together = np.where(layout.reorders, np.clip(layout["unroll"], _COMPILERS_UNROLL, _MOST_IN_FLIGHT), 1)
    together = np.where(layout["stage"] > 0, layout["stage"], together)
    in_turn = np.where(layout.reorders, 1, math.prod(layout.copies) / layout.lanes)
    return np.asarray(np.ceil(layout.baseline.iterations / layout.workers / together) * in_turn)


def _registers(layout: Arrangement, totals: Columns) -> Floats:
    """Each copy needs some, and so does each load that is under way."""
    copies, loads = math.prod(layout.copies), totals["global_loads"] / totals["work_items"]
    in_flight = np.minimum(loads / totals["round_trips"], 16 + 2 * copies) * layout["restrict"]
    for_one = np.maximum(layout.baseline.counters.get("registers", _USUAL_REGISTERS), _FEWEST_REGISTERS + in_flight)
    return np.asarray(np.minimum(for_one + 1.2 * (copies - 1), _MOST_REGISTERS).round())


def _occupancy(layout: Arrangement, totals: Columns) -> Floats:
    machine, waves = layout.baseline.machine, layout.waves_per_group
    fitting = np.minimum.reduce(list(machine.unit.groups_by_limit(waves, totals).values())).clip(1)
    return np.asarray(np.minimum(fitting, layout.groups_per_unit) * waves / machine.resident_waves)


def _distinct_bytes(baseline: Baseline) -> float:
    """That the launches must move to and from memory, whatever the rewrites."""
    by_buffer = defaultdict[tuple[str, str], float](float)
    for one, taps in baseline.patterns:
        walks: list[Walk] = [*zip(one.steps, baseline.global_size, strict=True), (one.loop_step, one.repeats)]
        sectors = min(blocks(one.bytes, walks, SECTOR_BYTES).item(), one.count / taps)
        for way in [one.operation] if one.operation in ("load", "store") else ["load", "store"]:
            by_buffer[one.buffer, way] = max(by_buffer[one.buffer, way], sectors * SECTOR_BYTES)
    return sum(by_buffer.values()) * baseline.launches
