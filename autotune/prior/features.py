"""The numbers that the trees read. They are ratios where possible, so that they mean the same in any kernel."""

import math
from typing import Any

import numpy as np

from autotune.prior.arrangement import Arrangement
from autotune.prior.limits import Outlook
from autotune.search.history import Floats

Named = dict[str, Any]  # numbers, or columns of them

_NEGLIGIBLE = 1 / 32  # a share of the time


def blind_features(layout: Arrangement, offered: list[str]) -> Named:
    """The rewrites, the launch and the time as written. `offered` are the parameters that the kernel is open to."""
    baseline, machine = layout.baseline, layout.baseline.machine
    groups = layout.groups / machine.compute_units
    sizes = {name: layout[name] for name in ("split", "coarsen_x", "coarsen_y", "coarsen_z", "group_x", "group_y")} | {
        "stage": np.maximum(layout["stage"], 4),
        "unroll": np.maximum(layout["unroll"], 2),
        "lanes": layout.lanes,
        "copies": math.prod(layout.copies),
        "group_size": layout.group_size,
        "group_width": layout.group[0] * layout["split"],
        "tile_width": layout.tile[0],
        "tile": math.prod(layout.tile),
        "groups_per_unit": groups,
        "waves_per_unit": groups * layout.waves_per_group,
        "wave_width": layout.wave_width,
        "items_per_unit": math.prod(baseline.global_size) / machine.compute_units,
        "time_over_launch": baseline.time_ms * 1000 / machine.launch_us / baseline.launches,
        "flops_time_per_item": baseline.time_ms * machine.float_gflop_per_s * 1e6 / baseline.items,
    }
    return _logs(sizes) | {
        **{name: layout[name] > 0 for name in ("fold", "restrict", "swap", "pad")},
        **{f"offers_{name}": name in offered for name in ("unroll", "split", "stage", "coarsen_x")},
        "filled_lanes": layout.group_size / layout.waves_per_group / layout.wave_width,
        "dimensions": sum(size > 1 for size in baseline.global_size),
        "is_cold": baseline.is_cold,
    }


def counter_features(outlook: Outlook, written: Outlook, least_ms: float) -> Named:
    """`written` is the forecast for the kernel as written, and `least_ms` the least for any configuration."""
    counters, total_ms, written_ms = outlook.counters, outlook.total_ms, written.total_ms[0]

    def per(top: str, bottom: str, scale: float = 1) -> Floats:
        return (counters[top] * scale + 1) / (counters[bottom] + 1)

    footprint = counters["load_footprint_bytes"] + counters["store_footprint_bytes"]
    sizes = {
        **{f"{name}_share": np.maximum(ms / total_ms, _NEGLIGIBLE) for name, ms in outlook.limits_ms.items()},
        **{f"{name}_over_least": np.maximum(ms / least_ms, _NEGLIGIBLE) for name, ms in outlook.limits_ms.items()},
        "total_over_written": total_ms / written_ms,
        "total_over_least": total_ms / least_ms,
        "written_over_least": outlook.arrangement.baseline.time_ms / least_ms,
        "forecast_over_measured": written_ms / outlook.arrangement.baseline.time_ms,
        **{name: counters[name] + 1 for name in ("registers", "round_trips", "local_mem_bytes")},
        "loads_per_wave": per("global_load_requests", "waves") + 0.5,
        "stores_per_wave": per("global_store_requests", "waves") + 0.5,
        "instructions_per_wave": per("wave_instructions", "waves"),
        "sectors_per_load": per("global_load_sectors", "global_load_requests"),
        "lines_per_load": per("global_load_lines", "global_load_requests"),
        "lines_per_store": per("global_store_lines", "global_store_requests"),
        "load_reuse": per("global_load_sectors", "load_footprint_bytes", 32),
        "store_reuse": per("global_store_sectors", "store_footprint_bytes", 32),
        "bytes_per_page": (footprint + 1) / (counters["pages"] + 1),
        "refetches": (footprint + 1) / (counters["distinct_bytes"] + 1),
        "footprint_per_group": footprint / counters["work_groups"] + 1,
    }
    moved_singly = (counters["gathered_loads"] + counters["scattered_stores"]) / counters["wave_instructions"]
    others: Named = {"likeness": outlook.likeness(written), "reorders": outlook.arrangement.reorders}
    others["aliased"] = counters["aliased_accesses"] / counters["wave_instructions"]
    others["is_guarded"] = outlook.arrangement.baseline.is_guarded
    return _logs(sizes) | others | {"occupancy": counters["occupancy"], "moved_singly": moved_singly}


def table(features: Named) -> Floats:
    return np.column_stack(np.broadcast_arrays(*features.values())).astype(np.float32)


def _logs(sizes: Named) -> Named:
    return {name: np.log2(np.maximum(size, 1e-9)) for name, size in sizes.items()}
