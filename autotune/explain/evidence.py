"""Put a resource's change into words, with the counter that shows it and the line where it happens."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from autotune.counters.catalogue import CATALOGUE, Resource, label
from autotune.counters.derived import figures, line_counters
from autotune.counters.occupancy import occupancy_limiter
from autotune.device import Device
from autotune.explain.terms import Counters, imbalance, resident_waves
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
    "gathered_local_accesses": "strided_local_accesses", "atomics_per_line": "global_atomics",
    "atomic_sectors": "global_atomics", "local_atomic_passes": "local_atomic_turns",
}  # fmt: skip
_BEHIND = {
    (Resource.GLOBAL_LOAD, "global_load_lines"): ["issued_loads"],
    (Resource.GLOBAL_LOAD, "global_load_sectors"): ["global_load_requests"],
    (Resource.GLOBAL_LOAD, "round_trips"): ["global_load_requests"],
    (Resource.GLOBAL_STORE, "global_store_lines"): ["issued_stores"],
    (Resource.COMPUTE, "chain_cycles"): ["wave_instructions", "issued_float_ops", "issued_integer_ops", "wave_ops"],
}
_SOME, _MOST, _NEARLY_ALL = 0.2, 0.5, 0.7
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
    resource: Resource, counters: Sequence[str], slow: CountedRun, fast: CountedRun, device: Device
) -> Evidence | None:
    """`counters` are the resource's work, by how much it falls; none if the launch fills the device better."""
    if not counters:
        return _filling(slow.counters, fast.counters, device)
    plainer = (_plainer(resource, counter, slow, fast) for counter in counters)
    if not (counter := next((name for name in plainer if _falls_enough(name, slow, fast)), None)):
        return None
    tellers = {
        Resource.LOCAL_MEMORY: [_bank_conflict, _gathers],
        Resource.COMPUTE: [_idle_lanes, _doubles, _special_functions],
        Resource.GLOBAL_LOAD: [_coalescing, _gathers, _reuse],
        Resource.GLOBAL_STORE: [_reloads, _coalescing, _gathers],
        Resource.LATENCY: [_reloads],
    }
    if found := next(filter(None, (tell(counter, slow, fast) for tell in tellers.get(resource, []))), None):
        return found
    if resource is Resource.LAUNCH and _fall("work_items", slow, fast) > 0:
        return Evidence(f"cuts {label(counter)} ({_change(counter, slow, fast)}), with more for each to do", counter)
    return _cut(counter, slow, fast)


def removes_reloads(slow: CountedRun, fast: CountedRun) -> bool:
    """And with them most of the accesses that go."""
    accesses = ("global_loads", "local_loads")
    loads = sum(_fall(name, slow, fast) for name in accesses) - _fall("merged_loads", slow, fast)
    loads -= _fall("merged_local_accesses", slow, fast) / 2
    return _fall("reloads", slow, fast) > _MOST * max(loads, slow.counters.get("reloads", 0))


def _cut(counter: str, slow: CountedRun, fast: CountedRun, before: str = "cuts") -> Evidence:
    line = _line(_ON_LINES.get(counter, counter), slow, fast)
    most = f", most on {slow.place(line)}" if line else ""
    return Evidence(f"{before} {label(counter)}{most} ({_change(counter, slow, fast)})", counter, line)


def _change(counter: str, slow: CountedRun, fast: CountedRun) -> str:
    return change(counter, slow.counters, fast.counters)


def _falls_enough(counter: str, slow: CountedRun, fast: CountedRun) -> bool:
    """No amount of work can save a larger part of the time than its own fall."""
    return _share_cut(counter, slow, fast) > _NEARLY_ALL * (1 - fast.time_ms / slow.time_ms)


def _share_cut(counter: str, slow: CountedRun, fast: CountedRun) -> float:
    return fall / slow.counters[counter] if (fall := _fall(counter, slow, fast)) > 0 else 0.0


def change(counter: str, before: Counters, after: Counters) -> str:
    return " to ".join(
        " ".join(quantity(side[counter], CATALOGUE[counter].unit)).strip().replace(" %", "%")
        for side in (before, after)
    )


def _plainer(resource: Resource, counter: str, slow: CountedRun, fast: CountedRun) -> str:
    """Blocks and waits that fall only as fast as the instructions behind them say nothing of their own."""
    for issued in _BEHIND.get((resource, counter), ()):
        left, own = (1 - _share_cut(name, slow, fast) for name in (issued, counter))
        if left < 1 and (left <= 1.25 * own or CATALOGUE[counter].resource is not resource):
            return issued
    return counter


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


def _bank_conflict(counter: str, slow: CountedRun, fast: CountedRun) -> Evidence | None:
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


def _idle_lanes(counter: str, slow: CountedRun, fast: CountedRun) -> Evidence | None:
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


def _doubles(counter: str, slow: CountedRun, fast: CountedRun) -> Evidence | None:
    """A GPU converts to and from double on the pipe that it has for transcendentals."""
    is_hardware = "double_instructions" in slow.counters
    doubles, others = ("double_instructions", "special_instructions") if is_hardware else ("double_ops", "conversions")
    is_same_functions = counter == "special_steps" and _share_cut("special_ops", slow, fast) < _SOME
    least = _SOME * (slow.counters["special_ops"] if is_same_functions else max(0, _fall(others, slow, fast)))
    if not (is_same_functions or counter in (others, doubles)) or _fall(doubles, slow, fast) <= least:
        return None
    found = _cut(doubles, slow, fast)
    converts = _fall("conversions", slow, fast) > _SOME * _fall("double_ops", slow, fast)
    return replace(found, phrase=found.phrase + ", and the conversions around them" * converts)


def _special_functions(counter: str, slow: CountedRun, fast: CountedRun) -> Evidence | None:
    """Hardware sees only the instructions that they become."""
    steps = _fall("special_steps", slow, fast)
    if counter == "special_instructions" and _fall("conversions", slow, fast) > max(0, steps):
        return _cut("conversions", slow, fast)
    whole = {"wave_instructions": "instructions", "alu_instructions": "instructions", "issued_float_ops": "float_ops"}
    is_most = counter in whole and steps > _MOST * _fall(whole[counter], slow, fast) > 0
    if steps <= 0 or not (is_most or counter in ("special_steps", "special_instructions")):
        return None
    if _share_cut("special_ops", slow, fast) > _MOST * _share_cut("special_steps", slow, fast):
        return _cut("special_ops", slow, fast)
    return _cut("special_steps", slow, fast, "uses cheaper functions, which cuts")


def _reloads(counter: str, slow: CountedRun, fast: CountedRun) -> Evidence | None:
    if not removes_reloads(slow, fast) or counter == "chain_cycles":
        return None
    line, cited = (
        _line("reloads", slow, fast),
        "reloads" if CATALOGUE[counter].resource is Resource.LATENCY else counter,
    )
    kept = f"keeps in a register what each iteration stored and loaded again{_on(line, slow)}"
    return Evidence(f"{kept} ({label(cited)}: {_change(cited, slow, fast)})", cited, line)


def _gathers(counter: str, slow: CountedRun, fast: CountedRun) -> Evidence | None:
    if counter not in ("gathered_loads", "scattered_stores", "gathered_local_accesses"):
        return None
    if fast.counters.get("vector_width") == 1:
        return _cut(counter, slow, fast, "runs work-items one at a time, which cuts")
    compiled = "compiled_scatters" if counter == "scattered_stores" else "compiled_gathers"
    is_traced = _fall(counter.replace("gathered", "strided").replace("scattered", "strided"), slow, fast) > 0
    if is_traced or _share_cut(compiled, slow, fast) < _MOST:
        return None
    numbers = f"{compiled.removeprefix('compiled_')} in its code: {_change(compiled, slow, fast)}"
    return Evidence(f"lets the compiler move whole vectors in place of single elements ({numbers})", compiled)


def _reuse(counter: str, slow: CountedRun, fast: CountedRun) -> Evidence | None:
    """When the same loads find more of their data in a cache."""
    asked = "global_load_sectors" if "global_load_sectors" in slow.counters else "global_load_lines"
    is_same = _share_cut(asked, slow, fast) < _SOME * _share_cut(counter, slow, fast)
    if counter in ("dram_read_bytes", "l2_read_bytes", "load_fresh_bytes") and is_same:
        return _cut(counter, slow, fast, "improves locality, which cuts")
    return None


def _coalescing(counter: str, slow: CountedRun, fast: CountedRun) -> Evidence | None:
    """When much the same bytes are asked for, in fewer sectors."""
    resource = CATALOGUE[counter].resource or ""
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
    if resident_waves(slow, device) == slow.get("waves", 0) < fast.get("waves", 0):
        waves = f"{amount(slow['waves'])} to {amount(fast['waves'])}"
        return Evidence(f"launches more waves, where too few left the device waiting ({waves})", "waves")
    if fast.get(counter, 0) > slow.get(counter, 1):
        limiter = occupancy_limiter(slow)
        held = f", which {limiter} held down" if limiter else ""
        return Evidence(f"raises occupancy ({change(counter, slow, fast)}){held}", counter)
    return None
