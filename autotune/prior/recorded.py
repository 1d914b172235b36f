"""The prior of a recording, whose first row holds what is known of the kernel as written."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, cast

from autotune.formats.recording import Recording, recorded_counters
from autotune.measurement import AccessPattern
from autotune.prior import trees
from autotune.prior.arrangement import IDLE
from autotune.prior.baseline import Baseline
from autotune.prior.machine import TYPICAL_CPU, Machine
from autotune.prior.model import RewritePrior

_OPERATIONS = ("load", "store", "update", "atomic")
_PATTERN_COLUMNS = ("buffer", "operation", "bytes", "count", "repeats", "step_x", "step_y", "step_z", "loop_step")
_LARGEST = 1e18  # of a counter that is believed


def recorded_prior(
    recording: Recording, use_counters: bool = True, models: trees.Models | None = None
) -> RewritePrior | None:
    """None unless its parameters have the names of rewrites, and its first row is the kernel as written."""
    parameters, default = recording.candidates.parameters, recording.default
    names = [name for name, values in parameters.items() if name in IDLE and all(_is_amount(v) for v in values)]
    _, time_ms, columns = recording.lookup(default)
    is_as_written = all(default[name] == IDLE[name] for name in names if not name.startswith("group_"))
    if not (time_ms and is_as_written and set(names) - {"unroll", "vector", "pad", "split", "stage"}):
        return None
    dimensions = 1 + sum(len(parameters.get(f"group_{axis}", ())) > 1 for axis in "yz")
    baseline = recorded_baseline(time_ms, columns | recorded_counters(columns), dimensions)
    return RewritePrior(baseline, recording.candidates, default, names, use_counters, models)


def _is_amount(value: object) -> bool:
    return isinstance(value, int) and 0 <= value < 2**20


def baseline_columns(baseline: Baseline) -> dict[str, float]:
    """For the first row of a recording. They hold no name from the kernel's source."""
    found = {**baseline.counters, "launch.is_cold": float(baseline.is_cold)}
    found |= {f"device.{name}": float(value) for name, value in asdict(baseline.machine).items()}
    for axis, items, group in zip("xyz", baseline.global_size, baseline.local_size, strict=True):
        found |= {f"launch.global_{axis}": items, f"launch.local_{axis}": group}
    buffers = list(dict.fromkeys(one.buffer for one in baseline.traced_patterns))
    for number, one in enumerate(baseline.traced_patterns):
        values = buffers.index(one.buffer), _OPERATIONS.index(one.operation), one.bytes, one.count, one.repeats
        named = zip(_PATTERN_COLUMNS, (*values, *one.steps, one.loop_step), strict=True)
        found |= {f"access{number}.{name}": value for name, value in named}
    return found


def recorded_baseline(time_ms: float, columns: Mapping[str, float], dimensions: int) -> Baseline:
    """Where a recording says no more, the launch is taken to be as long in each of its dimensions."""
    columns = {name: value for name, value in columns.items() if 0 <= value < _LARGEST}
    known: dict[str, Any] = {name: value for name, value in columns.items() if value}
    typical = Machine() if columns.get("device.is_gpu", "issued_loads" not in columns) else TYPICAL_CPU
    figures = {name: known[key] for name in asdict(typical) if (key := f"device.{name}") in known}
    machine = replace(typical, **figures | {"is_gpu": typical.is_gpu})
    side = (known.get("work_items", 2**20) / known.get("launches", 1)) ** (1 / dimensions)
    width, size = known.get("group_width", 32), known.get("group_size", 256)

    def sizes(name: str, usual: Sequence[float]) -> tuple[float, float, float]:
        x, y, z = (max(1, known.get(f"launch.{name}_{a}", n)) for a, n in zip("xyz", (*usual, 1, 1), strict=False))
        return x, y, z

    numbers = sorted({int(found[1]) for name in known if (found := re.match(r"access(\d+)\.count", name))})
    patterns = [_pattern(*(known.get(f"access{n}.{name}", 0) for name in _PATTERN_COLUMNS)) for n in numbers]
    launch = sizes("global", [side] * dimensions), sizes("local", [width, size / width]), "launch.is_cold" in known
    return Baseline(machine, time_ms, *launch, columns, patterns)


def _pattern(
    buffer: float, operation: float, size: float, count: float, repeats: float, *steps: float
) -> AccessPattern:
    x, y, z, loop = steps
    kind = cast(Any, _OPERATIONS[int(operation) % len(_OPERATIONS)])
    return AccessPattern(
        "", 0, f"buffer {buffer:.0f}", kind, max(1, int(size)), count, max(1, repeats), (x, y, z), loop
    )
