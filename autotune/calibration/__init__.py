"""A device's measured peaks, and which of its counters pass kernels with known answers."""

from dataclasses import dataclass, field, replace

from autotune.device import Device
from autotune.measurement import LineCounters, Reading

PEAKS = {
    "read_gb_per_s": ("memory, reading", "GB/s"),
    "copy_gb_per_s": ("memory, copying", "GB/s"),
    "cache_gb_per_s": ("second-level cache", "GB/s"),
    "local_gb_per_s": ("local memory", "GB/s"),
    "float_gflop_per_s": ("float arithmetic", "GFLOP/s"),
    "double_gflop_per_s": ("double arithmetic", "GFLOP/s"),
    "integer_gop_per_s": ("integer arithmetic", "GOP/s"),
    "launch_us": ("an empty launch", "µs"),
}


def own_source(name: str, device: Device) -> dict[str, str]:
    """A space's keys for one of the OpenCL files here."""
    if device.backend == "opencl":
        return {"source": name}
    return {"language": "cuda", "code": f'#include "../backends/cuda/headers/opencl.h"\n#include "{name}"\n'}


def best_peak(name: str, values: list[float]) -> float:
    return min(values) if name == "launch_us" else max(values)


@dataclass(frozen=True)
class Check:
    kernel: str
    counter: str
    low: float
    high: float
    value: float

    @property
    def passed(self) -> bool:
        return self.low <= self.value <= self.high


@dataclass(frozen=True)
class SourceTrust:
    checks: list[Check] = field(default_factory=list)
    untrusted: dict[str, str] = field(default_factory=dict)  # counter -> why
    failure: str | None = None  # why the source gave nothing at all
    opened: bool = True

    def applied(self, reading: Reading) -> Reading:
        """The reading without its untrusted counters."""

        def trusted(counters: dict[str, float]) -> dict[str, float]:
            return {name: value for name, value in counters.items() if name not in self.untrusted}

        lines = [LineCounters(line.file, line.line, trusted(line.counters)) for line in reading.lines]
        return replace(reading, counters=trusted(reading.counters), lines=lines)


@dataclass(frozen=True)
class Calibration:
    peaks: dict[str, float] = field(default_factory=dict)  # the unit is in each name
    sources: dict[str, SourceTrust] = field(default_factory=dict)
    quick: bool = True
    was_busy: bool = False  # other programs were using the device, so the peaks may be too low

    @property
    def sure_peaks(self) -> dict[str, float]:
        return {} if self.was_busy else self.peaks

    def bettered_by(self, later: "Calibration") -> "Calibration":
        """Load only ever lowers a peak, so the better of two measurements is the truer."""
        peaks = self.peaks | {
            name: best_peak(name, [value, self.peaks.get(name, value)]) for name, value in later.peaks.items()
        }
        return replace(self, peaks=peaks, was_busy=later.was_busy)
