"""The time that each part of the device needs for its share of the work. The longest is the bottleneck."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autotune.prior.arrangement import Arrangement
from autotune.prior.forecast import forecast
from autotune.search.history import Floats
from autotune.space.candidates import Columns

_GPU_TRIP_CYCLES, _GPU_GROUP_CYCLES, _GPU_BARRIER_CYCLES = 500, 150, 30
# In the time of one vector instruction, roughly as fitted to the recordings.
_CPU_SCALAR, _CPU_GATHER, _CPU_SCATTER, _CPU_ALIASED, _CPU_LOCAL_LANE = 0.5, 1.7, 3.4, 3, 1.2
_CPU_PAGE, _CPU_TRIP, _CPU_GROUP, _CPU_BARRIER = 30, 2, 10, 45


@dataclass(frozen=True)
class Outlook:
    """Some configurations, with the counters and times that are forecast for them."""

    arrangement: Arrangement
    counters: Columns

    @classmethod
    def of(cls, arrangement: Arrangement) -> "Outlook":
        return cls(arrangement, forecast(arrangement))

    @cached_property
    def limits_ms(self) -> Columns:
        layout = self.arrangement
        return (_on_a_gpu if layout.baseline.machine.is_gpu else _on_a_cpu)(layout, self.counters)

    @cached_property
    def total_ms(self) -> Floats:
        """The parts overlap, but not perfectly."""
        baseline = self.arrangement.baseline
        overlapped = np.linalg.norm(list(self.limits_ms.values()), axis=0)
        return np.asarray(overlapped + baseline.launches * baseline.machine.launch_us / 1000)

    @cached_property
    def shares(self) -> Floats:
        """Of the time, as [limit, configuration]. The last is the launch's own."""
        squares = np.square(list(self.limits_ms.values()))
        working = squares / np.sqrt(squares.sum(axis=0)) / self.total_ms
        return np.vstack([working, 1 - working.sum(axis=0)])

    def likeness(self, other: "Outlook") -> Floats:
        """1 where the time is spent as the other's is, and 0 where it is all spent elsewhere."""
        return np.asarray(np.minimum(self.shares, other.shares).sum(axis=0))

    def bottleneck(self, at: int) -> str:
        return max(self.limits_ms, key=lambda name: self.limits_ms[name][at])


def _on_a_gpu(layout: Arrangement, counters: Columns) -> Columns:
    machine, launches = layout.baseline.machine, layout.baseline.launches
    per_unit, ms_per_giga, cycle_ms = layout.groups_per_unit, layout.crowding / 1e6, 1e-3 / machine.clock_mhz
    resident = counters["occupancy"] * machine.resident_waves / layout.waves_per_group
    turns = np.maximum(per_unit / resident, 1) * launches
    sectors = counters["global_load_sectors"] + counters["global_store_sectors"]
    passes = np.maximum(counters["global_load_lines"] + counters["global_store_lines"], sectors / 4)
    stored_bytes = counters["global_store_sectors"] * 32  # the first cache passes every store on
    barriers = counters["barriers"] / counters["work_items"] * np.sqrt(layout.waves_per_group)
    return {
        "issue": counters["wave_instructions"] * layout.instruction_ms,
        "first_cache": (passes + counters["local_passes"]) * machine.line_bytes * ms_per_giga / machine.local_gb_per_s,
        "second_cache": (counters["load_footprint_bytes"] + 2 * stored_bytes) * ms_per_giga / machine.cache_gb_per_s,
        "memory": counters["distinct_bytes"] / machine.read_gb_per_s / 1e6,
        "latency": turns * (counters["round_trips"] + 1) * _GPU_TRIP_CYCLES * cycle_ms,
        "groups": per_unit * launches * _GPU_GROUP_CYCLES * cycle_ms,
        "barriers": turns * barriers * _GPU_BARRIER_CYCLES * cycle_ms,
    }


def _on_a_cpu(layout: Arrangement, counters: Columns) -> Columns:
    machine, one_ms = layout.baseline.machine, layout.instruction_ms
    issued = counters["wave_instructions"] * np.where(layout.wave_width > 1, 1, _CPU_SCALAR)
    issued += _CPU_GATHER * counters["gathered_loads"] + _CPU_SCATTER * counters["scattered_stores"]
    local_lanes = counters["local_requests"] * layout.wave_width * (layout["stage"] > 0)
    crowded = _CPU_ALIASED * counters["aliased_accesses"] + _CPU_LOCAL_LANE * local_lanes
    fetched_bytes = counters["load_footprint_bytes"] / 2 + 4 * counters["store_footprint_bytes"]
    fetching_ms = fetched_bytes * layout.crowding / machine.cache_gb_per_s / 1e6
    return {
        "issue": issued * one_ms,
        "first_cache": (crowded + counters["global_store_lines"] + 2 * counters["local_requests"]) * one_ms,
        "second_cache": fetching_ms + _CPU_PAGE * counters["pages"] * one_ms,
        "memory": counters["distinct_bytes"]
        / (machine.read_gb_per_s if layout.baseline.is_cold else machine.cache_gb_per_s)
        / 1e6,
        "latency": _CPU_TRIP * counters["waves"] * counters["round_trips"] * one_ms,
        "groups": _CPU_GROUP * counters["work_groups"] * one_ms,
        "barriers": _CPU_BARRIER * counters["barriers"] / layout.wave_width * one_ms,
    }
