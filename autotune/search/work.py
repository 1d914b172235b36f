"""Gathers the counters of trials, which need not all have the same ones, into one table."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice

import numpy as np

from autotune.search.arrays import Floats, Key, key
from autotune.search.history import History
from autotune.space.candidates import Rows

FEWEST_TRIALS = 3
MOST_TRIALS = 80  # timed, and as many again untimed
LEAST_VARIATION = 0.05  # a counter that barely varies acts as a constant, and takes blame it has not earned
FLOOR = 0.1  # of a counter's allowance: smaller amounts are all as good as none


@dataclass(frozen=True)
class Work:
    """Counted configurations: first the timed ones, best first, then those that have no time yet."""

    rows: Rows
    amounts: Floats  # a column for each counter
    times_ms: Floats

    @property
    def timed_amounts(self) -> Floats:
        return self.amounts[: len(self.times_ms)]

    @property
    def allowance(self) -> Floats:
        """How much of each counter fits in the best time, at the highest rate seen."""
        return np.asarray((self.timed_amounts / self.times_ms[:, None]).max(axis=0) * self.times_ms.min())

    def logs(self, amounts: Floats) -> Floats:
        """Centred on the counted configurations."""
        floor = FLOOR * self.allowance
        return np.asarray(np.log(amounts + floor) - np.log(self.amounts + floor).mean(axis=0))


def counted_work(history: History, best_first: Rows) -> Work | None:
    """The counters that enough of these trials share and that vary among them; None if there are none."""
    counted = [config for config in map(key, best_first) if config in history.counters]
    succeeded = [config for config in counted if np.isfinite(history.costs[config])]
    names = _shared_names(history, succeeded)
    timed = [config for config in succeeded if history.counters[config].keys() >= names][:MOST_TRIALS]
    times_ms = _as_times(np.array([history.costs[config] for config in timed]))
    if not names or times_ms is None:
        return None
    configs = timed + _untimed(history, names)
    amounts = np.array([[history.counters[config][name] for name in sorted(names)] for config in configs])
    varying = amounts[: len(timed)].std(axis=0) > LEAST_VARIATION * amounts[: len(timed)].mean(axis=0)
    return Work(history.rows(configs), amounts[:, varying], times_ms) if varying.any() else None


def _shared_names(history: History, configs: list[Key]) -> frozenset[str]:
    """The most counters that enough trials all have. On a live device only some trials get the costly ones."""
    kinds = Counter(frozenset(history.counters[config]) for config in configs)
    enough = [names for names in kinds if sum(n for kind, n in kinds.items() if kind >= names) >= FEWEST_TRIALS]
    return max(enough, key=len, default=frozenset())


def _untimed(history: History, names: frozenset[str]) -> list[Key]:
    latest_first = (config for config in reversed(history.counters) if config not in history.costs)
    return list(islice((config for config in latest_first if history.counters[config].keys() >= names), MOST_TRIALS))


def _as_times(costs: Floats) -> Floats | None:
    """Negative costs are speeds that a study maximises. A mix of signs is neither."""
    if (costs > 0).all():
        return costs
    return -1 / costs if (costs < 0).all() else None
