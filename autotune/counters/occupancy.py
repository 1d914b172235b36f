"""How many waves a compute unit can hold, and what stops it holding more."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autotune.device import Device

_SCHEDULERS = 4  # each has its own share of the waves and the registers
_KIB = 1024


@dataclass(frozen=True)
class ComputeUnit:
    waves: int
    groups: int
    local_bytes: int
    registers: int = 512  # for each lane of each scheduler
    register_step: int = 8
    local_overhead_bytes: int = 0  # for each group

    def groups_by_limit(self, waves: Any, counters: Mapping[str, Any]) -> dict[str, Any]:
        """How many work-groups of that many waves fit, by each limit that is known. Numbers may be columns of them."""
        groups = {"group_size": np.minimum(self.groups, self.waves // waves)}
        if "registers" in counters:
            allocated = np.maximum(1, -(-counters["registers"] // self.register_step)) * self.register_step
            groups["registers"] = self.registers // allocated * _SCHEDULERS // waves
        if "local_mem_bytes" in counters:
            needed = np.maximum(1, counters["local_mem_bytes"] + self.local_overhead_bytes)
            groups["local_mem"] = self.local_bytes // needed
        return groups


# From NVIDIA's cuda_occupancy.h and programming guide, and LLVM's AMDGPU target. RDNA's unit is a pair of CUs.
_UNITS = {
    r"sm_(50|53|60|62)": ComputeUnit(64, 32, 64 * _KIB),
    r"sm_(52|61|70|72)": ComputeUnit(64, 32, 96 * _KIB),
    r"sm_75": ComputeUnit(32, 16, 64 * _KIB),
    r"sm_80": ComputeUnit(64, 32, 164 * _KIB, local_overhead_bytes=_KIB),
    r"sm_86": ComputeUnit(48, 16, 100 * _KIB, local_overhead_bytes=_KIB),
    r"sm_87": ComputeUnit(48, 16, 164 * _KIB, local_overhead_bytes=_KIB),
    r"sm_(89|120|121)": ComputeUnit(48, 24, 100 * _KIB, local_overhead_bytes=_KIB),
    r"sm_(90|100|103)": ComputeUnit(64, 32, 228 * _KIB, local_overhead_bytes=_KIB),
    r"gfx90[068]": ComputeUnit(40, 16, 64 * _KIB, 256, 4),
    r"gfx(90a|94\d)": ComputeUnit(32, 16, 64 * _KIB),
    r"gfx950": ComputeUnit(32, 16, 160 * _KIB),
    r"gfx101\d": ComputeUnit(80, 32, 128 * _KIB, 1024, 8),
    r"gfx(103\d|1102|1103|1150)": ComputeUnit(64, 32, 128 * _KIB, 1024, 16),
    r"gfx(1100|1101|1151|120[01])": ComputeUnit(64, 32, 128 * _KIB, 1536, 24),
}


def compute_unit(device: Device) -> ComputeUnit | None:
    return next((unit for pattern, unit in _UNITS.items() if re.fullmatch(pattern, device.architecture)), None)


def occupancy_bounds(counters: Mapping[str, float], device: Device) -> dict[str, float]:
    """Each bound whose input is known, and their lowest if all are."""
    unit = compute_unit(device)
    if not unit or not device.wave_width or "group_size" not in counters:
        return {}
    waves = -(-counters["group_size"] // device.wave_width)
    has_group_limit = waves > 1 or device.is_nvidia  # AMD's counts barriers, which one wave does without
    groups = (unit if has_group_limit else replace(unit, groups=unit.waves)).groups_by_limit(waves, counters)
    bounds = {f"occupancy_by_{limit}": min(1.0, float(count) * waves / unit.waves) for limit, count in groups.items()}
    return bounds | {"theoretical_occupancy": min(bounds.values())} if len(bounds) == 3 else bounds


def occupancy_limiter(counters: Mapping[str, float]) -> str | None:
    """In words; None at full or unknown occupancy."""
    if (bound := counters.get("theoretical_occupancy", 1)) >= 1:
        return None
    limits = {"group_size": "the work-group's size", "registers": "registers", "local_mem": "local memory"}
    return next((words for limit, words in limits.items() if counters.get(f"occupancy_by_{limit}") == bound), None)
