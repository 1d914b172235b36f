"""Merge a measurement's readings into one set of counters, and derive every ratio and rate from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from autotune.counters.catalogue import CATALOGUE
from autotune.counters.occupancy import occupancy_bounds
from autotune.counters.sources import SOURCES
from autotune.counters.vectors import issued_work
from autotune.device import Device
from autotune.measurement import Measurement


@dataclass(frozen=True)
class Figure:
    value: float
    source: str
    modelled: bool


Get = Callable[[str], float]


def _ratio(top: str, bottom: str) -> Callable[[Get], float]:
    return lambda get: get(top) / get(bottom)


def _giga_per_s(*amounts: str) -> Callable[[Get], float]:
    return lambda get: sum(map(get, amounts)) / get("time_ms") / 1e6


# The first formula whose inputs are all known gives the figure.
_FORMULAS: list[tuple[str, Callable[[Get], float]]] = [
    ("gb_per_s", _giga_per_s("problem_bytes")),
    ("gflop_per_s", _giga_per_s("problem_flops")),
    ("gflop_per_s", _giga_per_s("float_ops")),
    ("dram_gb_per_s", _giga_per_s("dram_read_bytes", "dram_write_bytes")),
    ("l2_gb_per_s", _giga_per_s("l2_read_bytes", "l2_write_bytes")),
    ("requested_gb_per_s", _giga_per_s("global_load_bytes", "global_store_bytes")),
    ("local_gb_per_s", _giga_per_s("local_load_bytes", "local_store_bytes")),
    ("instructions_per_item", _ratio("instructions", "work_items")),
    ("fetches_per_item", _ratio("global_loads", "work_items")),
    ("writes_per_item", _ratio("global_stores", "work_items")),
    ("barriers_per_item", _ratio("barriers", "work_items")),
    ("alu_fetch_ratio", lambda get: (get("float_ops") + get("integer_ops") + get("special_ops")) / get("global_loads")),
    ("alu_fetch_ratio", _ratio("vector_instructions", "global_load_requests")),
    ("alu_fetch_ratio", lambda get: (get("fma_instructions") + get("alu_instructions")) / get("global_load_requests")),
    ("load_sectors_per_request", _ratio("global_load_sectors", "global_load_requests")),
    ("store_sectors_per_request", _ratio("global_store_sectors", "global_store_requests")),
    ("load_lines_per_request", _ratio("global_load_lines", "global_load_requests")),
    ("store_lines_per_request", _ratio("global_store_lines", "global_store_requests")),
    ("bank_conflict_ways", lambda get: get("local_passes") / max(0, get("local_passes") - get("bank_conflicts"))),
    (
        "footprint_bytes_per_group",
        lambda g: (g("load_footprint_bytes") + g("store_footprint_bytes")) / g("work_groups"),
    ),
    ("load_reuse", _ratio("global_load_bytes", "load_footprint_bytes")),
    ("l1_hit_rate", _ratio("l1_hit_sectors", "global_load_sectors")),
    ("l2_hit_rate", lambda get: get("cache_hits") / (get("cache_hits") + get("cache_misses"))),
    ("arithmetic_intensity", lambda get: get("problem_flops") / (get("dram_read_bytes") + get("dram_write_bytes"))),
    ("arithmetic_intensity", lambda get: get("float_ops") / (get("dram_read_bytes") + get("dram_write_bytes"))),
    ("arithmetic_intensity", lambda get: get("float_ops") / (get("global_load_bytes") + get("global_store_bytes"))),
    ("waves_per_compute_unit", _ratio("waves", "compute_units")),
    ("occupancy", lambda get: get("theoretical_occupancy")),
]


_PEAKS = {"l2_gb_per_s": "cache_gb_per_s", "local_gb_per_s": "local_gb_per_s", "gflop_per_s": "float_gflop_per_s"}


def figures(measurement: Measurement, device: Device) -> dict[str, Figure]:
    """In the catalogue's order. A figure derived from a modelled one is modelled."""
    merged: dict[str, Figure] = {}
    for source in sorted(measurement.readings, key=lambda name: list(SOURCES).index(name) if name in SOURCES else -1):
        modelled = source in SOURCES and SOURCES[source].modelled
        for name, value in measurement.readings[source].counters.items():
            merged[name] = Figure(value, source, modelled or (name in CATALOGUE and CATALOGUE[name].modelled))
    values = _values(merged)
    for name, value in (occupancy_bounds(values, device) | issued_work(values, device)).items():
        merged.setdefault(name, Figure(value, "derived", modelled=True))
    given = {"time_ms": measurement.time_ms, "compute_units": device.limits.get("max_compute_units")}
    derived = _derived(merged | {name: Figure(value, "", False) for name, value in given.items() if value})
    return {name: _whole(derived[name]) for name in CATALOGUE if name in derived}


def counters(measurement: Measurement, device: Device) -> dict[str, float]:
    return _values(figures(measurement, device))


def line_counters(counted: dict[str, float]) -> dict[str, float]:
    """One source line's counters, with the ratios that follow from them."""
    return _values(_derived({name: Figure(value, "trace", True) for name, value in counted.items()}))


def share_of_peak(name: str, counters: Mapping[str, float], peaks: Mapping[str, float]) -> float | None:
    """None for a counter that has no peak, or whose peak is not measured."""
    if CATALOGUE[name].unit == "share" and ("occupancy" in name or name == "busy"):
        return counters[name]
    if name in ("gb_per_s", "dram_gb_per_s") and {"read_gb_per_s", "copy_gb_per_s"} <= peaks.keys():
        return counters[name] / memory_peak(counters, peaks)
    is_double = name == "gflop_per_s" and counters.get("float_bits") == 64
    peak = peaks.get("double_gflop_per_s" if is_double else _PEAKS.get(name, ""))
    return counters[name] / peak if peak else None


def memory_peak(counters: Mapping[str, float], peaks: Mapping[str, float]) -> float:
    """In GB/s: between the peaks of reading and of copying, by how much of the kernel's traffic is writes."""
    stored, loaded = (counters.get(f"{kind}_footprint_bytes") for kind in ("store", "load"))
    if not (stored or loaded):
        return max(peaks["read_gb_per_s"], peaks["copy_gb_per_s"])
    like_a_copy = min(1.0, 2 * (stored or 0) / (counters.get("problem_bytes") or (stored or 0) + (loaded or 0)))
    return like_a_copy * peaks["copy_gb_per_s"] + (1 - like_a_copy) * peaks["read_gb_per_s"]


def _values(merged: dict[str, Figure]) -> dict[str, float]:
    return {name: figure.value for name, figure in merged.items()}


def _whole(figure: Figure) -> Figure:
    return Figure(int(figure.value), figure.source, figure.modelled) if figure.value % 1 == 0 else figure


def _derived(known: dict[str, Figure]) -> dict[str, Figure]:
    used: list[Figure] = []

    def get(name: str) -> float:
        used.append(known[name])
        return known[name].value

    for name, formula in _FORMULAS:
        used.clear()
        try:
            known[name] = known.get(name) or Figure(formula(get), "derived", any(figure.modelled for figure in used))
        except (KeyError, ZeroDivisionError):
            continue
    return known
