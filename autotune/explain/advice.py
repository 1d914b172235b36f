"""What to try next. Each step follows from something counted or measured."""

import math
import re
from collections.abc import Iterator

from autotune.counters.derived import line_counters
from autotune.counters.occupancy import occupancy_limiter
from autotune.counters.vectors import own_lanes
from autotune.explain import Limit
from autotune.explain.evidence import CountedRun
from autotune.explain.terms import imbalance
from autotune.measure.samples import Verdict
from autotune.rewritten import rewrite_of
from autotune.store.records import Study, by_time
from autotune.wording import amount, counted, listed

_NOTHING_LEFT = 1.1
_STILL_RISING = 1.05
_MATTERS = 0.15  # of a counter's total, for a line to be worth a step
_LOW_OCCUPANCY = 0.5
_BUSY = 0.85  # at this share of a peak, more waves have nothing to hide
_VECTOR_WIDTHS = {0, 1, 2, 3, 4, 8, 16}
_VECTOR_NAME = re.compile(r"vec|^vw|simd|lanes|width", re.IGNORECASE)
_MAKES_VECTORS = re.compile(r"##|[a-z]16\b")  # by pasting a width onto a type, or by listing the widest
_LIMITS = {"group_size": "max_work_group_size", "local_mem_bytes": "local_mem_size"}


def next_steps(study: Study, winner: CountedRun, limit: Limit | None) -> list[str]:
    if limit and limit.most_speedup and limit.most_speedup < _NOTHING_LEFT:
        return ["Tuning has little left to give; a faster kernel must move fewer bytes or do less arithmetic."]
    is_busy = limit is not None and limit.most_speedup is not None and (limit.share_of_peak or 0) >= _BUSY
    if limit and is_busy and limit.bound == "memory bandwidth":  # which hides all that happens on the chip
        return list(_edges(study, winner))
    on_device = _cpu_steps(study, winner) if study.device.kind == "cpu" else _gpu_steps(study, winner, is_busy)
    return [*_edges(study, winner), *on_device, *_idle_units(study, winner)]


def _edges(study: Study, winner: CountedRun) -> Iterator[str]:
    """A winning value at the end of its list, where the value before it did clearly worse and the parameter matters."""
    fastest, ending = by_time(study.trials), study.finished
    moved = {move.name: move.contender.over(ending.best) for move in ending.moves}
    costly = {
        name for name, cost in moved.items() if cost and cost.verdict is not Verdict.TIE and cost.value > _STILL_RISING
    }
    for name, choices in study.description.parameters.items():
        if rewrite_of(name, study.description.rewrites):  # its list is not the user's to lengthen
            continue
        values = sorted(value for value in choices if not isinstance(value, str))
        is_mode = values == list(range(len(values)))  # 0, 1, 2 most likely name variants, and 3 names none
        if len(values) < 3 or len(values) < len(choices) or is_mode or name not in costly or not fastest:
            continue
        for edge, inner, way in ((values[-1], values[-2], "larger"), (values[0], values[1], "smaller")):
            inner_ms = next((trial.measurement.time_ms for trial in fastest if trial.config[name] == inner), None)
            has_room = _may_grow(study, name, winner) if way == "larger" else edge > 1
            if (
                study.best[name] == edge
                and has_room
                and inner_ms
                and inner_ms > _STILL_RISING * (fastest[0].measurement.time_ms or 0)
            ):
                yield f"{name}={edge} ends its list and beat every trial with {inner}; try a {way} one if possible."


def _may_grow(study: Study, name: str, winner: CountedRun) -> bool:
    """Twice the value must be a vector width that OpenCL has, and give a launch that the device takes."""
    about, limits = study.description, study.device.limits
    names_a_vector = _VECTOR_NAME.search(name) or any(map(_MAKES_VECTORS.search, about.files.values()))
    if names_a_vector and set(about.parameters[name]) <= _VECTOR_WIDTHS and study.best[name] == max(_VECTOR_WIDTHS):
        return False
    moved = next(study.counters(move.contender.measurement) for move in study.finished.moves if move.name == name)
    doubled = {key: 2 * value for key, value in winner.counters.items() if value > moved.get(key, value)}
    is_last_group = winner.counters.get("work_groups") == 1
    return not is_last_group and all(
        doubled.get(key, 0) <= limits.get(limit, math.inf) for key, limit in _LIMITS.items()
    )


def _gpu_steps(study: Study, winner: CountedRun, is_busy: bool) -> Iterator[str]:
    counters = winner.counters
    if spilled := counters.get("spill_store_bytes"):
        yield f"The compiler spills {amount(spilled)} bytes of registers; give each work-item less to hold."
    elif private := counters.get("private_mem_bytes"):
        yield f"{amount(private)} bytes of private arrays are in memory, not registers; index them with constants."
    limiter, occupancy = occupancy_limiter(counters), counters.get("theoretical_occupancy", 1)
    if limiter and occupancy < _LOW_OCCUPANCY and not is_busy:
        holder = {
            "registers": f" ({counters.get('registers')} for each work-item)",
            "local memory": f" ({amount(counters['local_mem_bytes'])} bytes for each group)",
        }
        held = f"Occupancy is held to {occupancy:.0%} by {limiter}{holder.get(limiter, '')}"
        yield f"{held}; raising it may hide latency."
    for kind in ("load", "store"):
        sectors = f"global_{kind}_sectors"
        lines = dict(_wasteful_lines(winner, sectors, f"global_{kind}_bytes", 32, 2))
        if lines and _takes_time(study, winner, 32 * counters[sectors], "cache_gb_per_s"):
            waste = f"they touch up to {max(lines.values()):.1f}x the bytes that they use"
            yield f"The {kind}s on {listed(list(lines))} are not coalesced: {waste}."
    total_passes = sum(line.counters.get("local_passes", 0) for line in winner.lines)
    for line in winner.lines:
        # Hardware has the last word, since the compiler may merge the accesses that the trace saw.
        conflicts = min(line.counters.get("bank_conflicts", 0), counters.get("bank_conflicts", 0))
        matters = conflicts > _MATTERS * total_passes and _takes_time(study, winner, 128 * conflicts, "local_gb_per_s")
        if matters and (ways := line_counters(line.counters).get("bank_conflict_ways")):
            yield f"A {ways:.2g}-way bank conflict remains on {winner.place(line)}; pad the array or change the stride."


def _takes_time(study: Study, winner: CountedRun, traffic_bytes: float, peak: str) -> bool:
    """At that peak, where it is known."""
    rate = study.calibration.peaks.get(peak) if study.calibration else None
    return not rate or traffic_bytes / rate / 1e6 > _MATTERS * winner.time_ms


def _cpu_steps(study: Study, winner: CountedRun) -> Iterator[str]:
    if winner.counters.get("vector_width") == 1:  # then no two work-items share an access
        beat_vector_code = any(study.counters(t.measurement).get("vector_width", 1) > 1 for t in study.trials)
        if winner.lines and own_lanes(winner.counters) < 2 and not beat_vector_code:
            yield "The kernel runs as scalar code; try vector types, wider work-groups or simpler control flow."
        return
    line_bytes = study.device.limits.get("global_mem_cacheline_size") or 64
    for kind in ("load", "store"):
        for place, waste in _wasteful_lines(winner, f"global_{kind}_lines", f"global_{kind}_bytes", line_bytes, 4):
            yield f"The {kind}s on {place} are far apart: a vector of them uses 1/{waste:.0f} of each cache line."


def _wasteful_lines(
    winner: CountedRun, blocks: str, asked: str, block_bytes: int, least: float
) -> Iterator[tuple[str, float]]:
    unit = blocks.rpartition("_")[2]
    total = sum(line.counters.get(f"global_{kind}_{unit}", 0) for line in winner.lines for kind in ("load", "store"))
    for line in winner.lines:
        touched = min(line.counters.get(blocks, 0), winner.counters.get(blocks, 0))
        if touched > _MATTERS * total and (waste := block_bytes * touched / line.counters[asked]) >= least:
            yield winner.place(line), waste


def _idle_units(study: Study, winner: CountedRun) -> Iterator[str]:
    tried_shapes = any(rewrite_of(name, study.description.rewrites) == "group" for name in study.description.parameters)
    if imbalance(winner.counters, study.device) > 1.3 and not tried_shapes:
        groups, units = winner.counters["work_groups"], study.device.limits["max_compute_units"]
        idle = f"With {counted(int(groups), 'work-group')}, some of the {units} compute units sit idle"
        yield f"{idle}; try smaller groups or tiles."
