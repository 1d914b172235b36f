"""The counter that accounts best for the change in time between two configurations, by the forecast."""

import numpy as np

from autotune.config import Config
from autotune.counters.catalogue import CATALOGUE, label
from autotune.measurement import AccessPattern, CounterChange
from autotune.prior.accesses import AccessForecast
from autotune.prior.arrangement import Arrangement
from autotune.prior.limits import Outlook
from autotune.prior.model import RewritePrior
from autotune.wording import quantity

_MOVED = 1.1  # the least factor that counts, for a counter
_MATTERS = 0.1  # and the least share of the time, for its limit
_OWN_LABELS = {"round_trips": "waits for memory, one after another, in a work-item"}
# The counters behind each limit. Where several move, the first is named.
_BEHIND = {
    "issue": ["gathered_loads", "scattered_stores", "wave_instructions"],
    "first_cache": [
        "bank_conflicts", "global_load_lines", "global_store_lines", "global_load_sectors", "local_passes",
    ],
    "second_cache": ["global_store_sectors", "load_footprint_bytes", "store_footprint_bytes"],
    "latency": ["round_trips", "waves", "occupancy"],
    "groups": ["work_groups"],
    "barriers": ["barriers"],
}  # fmt: skip


def evidence_text(found: CounterChange) -> str:
    unit = CATALOGUE[found.counter].unit if found.counter in CATALOGUE else "count"
    before, after = (" ".join(quantity(value, unit)).strip() for value in (found.before, found.after))
    return f"{_OWN_LABELS.get(found.counter) or label(found.counter)}: {before} to {after}"


def evidence(prior: RewritePrior, before: Config, after: Config) -> CounterChange | None:
    """None where no counter that matters falls."""
    outlook = prior.outlook_of(before, after)
    slow, fast = 0, 1
    limits = {name: ms for name, ms in outlook.limits_ms.items() if name in _BEHIND and ms[slow] > _MOVED * ms[fast]}
    for limit in sorted(limits, key=lambda name: limits[name][fast] ** 2 - limits[name][slow] ** 2):
        if limits[limit][slow] < _MATTERS * outlook.total_ms[slow]:
            continue
        for name in (*_BEHIND[limit], "occupancy"):
            worse, better = outlook.counters[name][[fast, slow] if name == "occupancy" else [slow, fast]]
            if worse > _MOVED * better and _weighs(name, outlook, slow):
                values = [float(n if name == "occupancy" else round(n)) for n in outlook.counters[name]]
                return CounterChange(name, values[0], values[1], *_place(outlook.arrangement, name))
    return None


def _weighs(name: str, outlook: Outlook, at: int) -> bool:
    """A counter may move much and still be a small part of its limit."""
    counters = {name: float(column[at]) for name, column in outlook.counters.items()}
    passes = counters["global_load_lines"] + counters["global_store_lines"] + counters["local_passes"]
    traffic = counters["load_footprint_bytes"] + 2 * counters["global_store_sectors"] * 32
    is_gpu = outlook.arrangement.baseline.machine.is_gpu
    wholes = dict.fromkeys(("bank_conflicts", "global_load_lines", "global_store_lines", "local_passes"), passes)
    wholes |= dict.fromkeys(("gathered_loads", "scattered_stores"), np.inf if is_gpu else counters["wave_instructions"])
    wholes |= {"global_load_sectors": 4 * passes, "global_store_sectors": traffic / 64, "load_footprint_bytes": traffic}
    is_foreign = not is_gpu and ("sectors" in name or name == "occupancy")
    return not is_foreign and counters[name] >= 0.25 * wholes.get(name, 0)


def _place(layout: Arrangement, counter: str) -> tuple[str | None, int | None]:
    """The access whose part of the counter moves most. A loop's waits are laid at its store, if it has one."""

    def part(pattern: AccessPattern, taps: int) -> float:
        if counter == "round_trips":
            return pattern.is_in_loop * pattern.count * (1 + (pattern.operation != "load"))
        return abs(sum(float(n[0] - n[1]) for name, n in AccessForecast(layout, pattern, taps) if name == counter))

    parts = [(part(pattern, taps), pattern.file, pattern.line) for pattern, taps in layout.baseline.patterns]
    most, file, line = max(parts, default=(0, "", 0))
    return (file, line) if most and line else (None, None)
