"""Put a resource's change into words, with the counter that shows it and the line where it happens."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from autotune.counters.catalogue import CATALOGUE, Resource, label
from autotune.counters.derived import figures, line_counters
from autotune.counters.occupancy import occupancy_limiter
from autotune.device import Device
from autotune.explain.terms import Counters, imbalance
from autotune.measurement import LineCounters, Measurement
from autotune.store.records import Study
from autotune.wording import amount, quantity

# The traced counter that locates a hardware one.
_ON_LINES = {
    "wave_instructions": "wave_ops", "instructions": "wave_ops", "alu_instructions": "integer_ops",
    "double_instructions": "double_ops", "special_instructions": "special_ops", "l2_read_bytes": "global_load_sectors",
    "dram_read_bytes": "global_load_sectors", "l2_write_bytes": "global_store_sectors",
    "dram_write_bytes": "global_store_sectors", "issued_float_ops": "float_ops", "issued_integer_ops": "integer_ops",
    "issued_special_ops": "special_ops", "issued_loads": "global_load_requests",
    "issued_stores": "global_store_requests", "issued_local_accesses": "local_requests",
    "gathered_loads": "global_load_lines", "scattered_stores": "global_store_lines",
}  # fmt: skip
_LINE_DOES_MOST = 0.3  # of a counter's fall, for a line to be named


@dataclass(frozen=True)
class CountedRun:
    time_ms: float
    counters: dict[str, float]
    modelled: frozenset[str]
    lines: list[LineCounters]
    main_file: str | None

    def place(self, line: LineCounters) -> str:
        return f"line {line.line}" + ("" if line.file == self.main_file else f" of {line.file}")


def counted_by(measurement: Measurement) -> set[str]:
    """The sources that gave it counters. A distrusted replay gives only its time ratio."""
    return {name for name, reading in measurement.readings.items() if reading.counters.keys() - {"replay_time_ratio"}}


def counted_run(study: Study, measurement: Measurement, sources: Collection[str]) -> CountedRun:
    """A traced figure on one side and a measured one on the other would differ for no reason in the kernel."""
    readings = {name: reading for name, reading in measurement.readings.items() if name in sources}
    counted = figures(replace(measurement, readings=readings), study.device)
    return CountedRun(
        time_ms=measurement.time_ms or 0.0,
        counters={name: figure.value for name, figure in counted.items()},
        modelled=frozenset(name for name, figure in counted.items() if figure.modelled),
        lines=[line for reading in readings.values() for line in reading.lines],
        main_file=study.description.source,
    )


@dataclass(frozen=True)
class Evidence:
    phrase: str  # follows "PAD=1"
    counter: str
    line: LineCounters | None = None


def evidence(
    resource: Resource, counter: str | None, slow: CountedRun, fast: CountedRun, device: Device
) -> Evidence | None:
    """`counter` is the resource's work that falls most; None if the change is in how the launch fills the device."""
    if counter is None:
        return _filling(slow.counters, fast.counters, device)
    counter = _plainer(counter, slow, fast)
    special = {Resource.LOCAL_MEMORY: _bank_conflict, Resource.COMPUTE: _idle_lanes}.get(resource)
    found = special(slow, fast) if special else _coalescing(resource, slow, fast)
    line, numbers = _line(_ON_LINES.get(counter, counter), slow, fast), change(counter, slow.counters, fast.counters)
    if resource is Resource.LAUNCH and _fall("work_items", slow, fast) > 0:
        return Evidence(f"cuts {label(counter)} ({numbers}), with more for each to do", counter)
    most = f", most on {slow.place(line)}" if line else ""
    return found or Evidence(f"cuts {label(counter)}{most} ({numbers})", counter, line)


def change(counter: str, before: Counters, after: Counters) -> str:
    return " to ".join(
        " ".join(quantity(side[counter], CATALOGUE[counter].unit)).strip().replace(" %", "%")
        for side in (before, after)
    )


def _plainer(counter: str, slow: CountedRun, fast: CountedRun) -> str:
    """Cache lines that fall only as fast as the accesses say nothing of their pattern."""
    issued = {"global_load_lines": "issued_loads", "global_store_lines": "issued_stores"}.get(counter)
    if not issued or _fall(issued, slow, fast) <= 0:
        return counter
    left = {name: fast.counters[name] / slow.counters[name] for name in (counter, issued)}
    return issued if left[issued] <= 1.25 * left[counter] else counter


def _fall(counter: str, slow: CountedRun, fast: CountedRun) -> float:
    known = counter in slow.counters and counter in fast.counters
    return slow.counters[counter] - fast.counters[counter] if known else 0.0


def _line(counter: str, slow: CountedRun, fast: CountedRun) -> LineCounters | None:
    after = {(line.file, line.line): line.counters.get(counter, 0) for line in fast.lines}
    falls = [(line.counters.get(counter, 0) - after.get((line.file, line.line), 0), line) for line in slow.lines]
    most, line = max(falls, key=lambda pair: pair[0], default=(0, None))
    return line if most > 0 and most >= _LINE_DOES_MOST * sum(fall for fall, _ in falls if fall > 0) else None


def _on(line: LineCounters | None, run: CountedRun) -> str:
    return f" on {run.place(line)}" if line else ""


def _bank_conflict(slow: CountedRun, fast: CountedRun) -> Evidence | None:
    if not 0 < _fall("local_passes", slow, fast) <= 2 * _fall("bank_conflicts", slow, fast):
        return None
    line = _line("bank_conflicts", slow, fast)
    ways = line_counters(line.counters).get("bank_conflict_ways", 0) if line else 0
    verb = "removes" if fast.counters["bank_conflicts"] < 0.1 * slow.counters["bank_conflicts"] else "lessens"
    what = (
        f"{'an' if round(ways) in (8, 11, 18) else 'a'} {ways:.0f}-way bank conflict"
        if ways >= 1.5
        else "bank conflicts"
    )
    numbers = change("bank_conflicts", slow.counters, fast.counters)
    return Evidence(f"{verb} {what}{_on(line, slow)} ({numbers})", "bank_conflicts", line)


def _idle_lanes(slow: CountedRun, fast: CountedRun) -> Evidence | None:
    """When the work-items do much the same, and the saving is in how many of a wave's lanes do it at once."""
    widths = [run.counters.get("vector_width") for run in (slow, fast)]
    if widths[0] == 1 and widths[1] not in (None, 1):
        return Evidence(f"lets the kernel run as vector code ({widths[1]:.0f} work-items wide)", "vector_width")
    issued = "wave_instructions" if "wave_instructions" in slow.counters else "wave_ops"
    if _fall("divergence", slow, fast) < 0.1 or _fall(issued, slow, fast) <= 0:
        return None
    busier = (1 - fast.counters["divergence"]) / (1 - slow.counters["divergence"])
    if busier**2 < slow.counters[issued] / max(1, fast.counters[issued]):
        return None
    line = _line("wave_ops", slow, fast)
    return Evidence(
        f"cuts idle lanes{_on(line, slow)} ({change('divergence', slow.counters, fast.counters)})", "divergence", line
    )


def _coalescing(resource: Resource, slow: CountedRun, fast: CountedRun) -> Evidence | None:
    """When much the same bytes are asked for, in fewer sectors."""
    sectors, asked = f"{resource}_sectors", f"{resource}_bytes"
    if not all(run.counters.get(name) for run in (slow, fast) for name in (sectors, asked)):
        return None
    used = [run.counters[asked] / (32 * run.counters[sectors]) for run in (slow, fast)]
    fewer = slow.counters[sectors] / fast.counters[sectors]
    if used[0] > 0.7 or fewer < 1.3 or (used[1] / used[0]) ** 2 < fewer:
        return None
    line, accesses = _line(sectors, slow, fast), resource.removeprefix("global_") + "s"
    numbers = f"{change(sectors, slow.counters, fast.counters)} sectors"
    return Evidence(f"coalesces the {accesses}{_on(line, slow)} ({numbers})", sectors, line)


def _filling(slow: Counters, fast: Counters, device: Device) -> Evidence | None:
    if imbalance(slow, device) > 1.2 * imbalance(fast, device):
        units = f"{device.limits['max_compute_units']} {'cores' if device.kind == 'cpu' else 'compute units'}"
        return Evidence(
            f"spreads the work over the {units} ({change('work_groups', slow, fast)} work-groups)", "work_groups"
        )
    if device.kind == "cpu":
        return None
    counter = "theoretical_occupancy" if "theoretical_occupancy" in slow.keys() & fast.keys() else "occupancy"
    if fast.get(counter, 0) > slow.get(counter, 1):
        limiter = occupancy_limiter(slow)
        held = f", which {limiter} held down" if limiter else ""
        return Evidence(f"raises occupancy ({change(counter, slow, fast)}){held}", counter)
    if fast.get("waves", 0) > slow.get("waves", float("inf")):
        return Evidence(
            f"launches more waves to hide latency ({amount(slow['waves'])} to {amount(fast['waves'])})", "waves"
        )
    return None
