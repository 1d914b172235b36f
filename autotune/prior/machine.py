"""The figures of a device that a forecast needs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from autotune.counters.occupancy import ComputeUnit, compute_unit
from autotune.device import Device


@dataclass(frozen=True)
class Machine:
    """The defaults are an H100's, and stand in for what is not measured."""

    is_gpu: bool = True
    wave_width: float = 32
    compute_units: float = 132
    clock_mhz: float = 1980
    resident_waves: float = 64  # on one compute unit, as are the next three
    resident_groups: float = 32
    local_bytes: float = 228 * 1024
    registers: float = 512
    read_gb_per_s: float = 3210
    cache_gb_per_s: float = 12600
    local_gb_per_s: float = 33300
    float_gflop_per_s: float = 66600
    double_gflop_per_s: float = 33400
    launch_us: float = 3.2

    @classmethod
    def of(cls, device: Device, peaks: Mapping[str, float]) -> "Machine":
        """A peak that is not measured is a typical compute unit's, times their number."""
        typical = cls() if device.kind == "gpu" else TYPICAL_CPU
        units = device.limits.get("max_compute_units") or typical.compute_units
        rates = {n: rate * units / typical.compute_units for n, rate in asdict(typical).items() if n.endswith("_per_s")}
        given: dict[str, Any] = rates | {name: peak for name, peak in peaks.items() if hasattr(typical, name) and peak}
        if unit := compute_unit(device):
            given |= {"resident_waves": unit.waves, "resident_groups": unit.groups}
            given |= {"local_bytes": unit.local_bytes, "registers": unit.registers}
        clock_mhz = device.limits.get("max_clock_frequency") or typical.clock_mhz
        wave_width = device.wave_width or typical.wave_width
        return replace(typical, compute_units=units, clock_mhz=clock_mhz, wave_width=wave_width, **given)

    @property
    def unit(self) -> ComputeUnit:
        sizes = self.resident_waves, self.resident_groups, self.local_bytes, self.registers
        return ComputeUnit(*map(int, sizes), local_overhead_bytes=1024)  # type: ignore[misc]

    @property
    def line_bytes(self) -> int:
        return 128 if self.is_gpu else 64

    @property
    def kind(self) -> str:
        return "gpu" if self.is_gpu else "cpu"


TYPICAL_CPU = Machine(False, 16, 2, 2600, 1, 1, 32 * 1024, 32, 40, 270, 890, 430, 240, 2.7)
