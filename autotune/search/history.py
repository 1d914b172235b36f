"""What a search has been told so far."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from autotune.search.arrays import Floats, Key
from autotune.space.candidates import Candidates, Rows


class History:
    def __init__(self, candidates: Candidates) -> None:
        self._width = len(candidates.parameters)
        self.costs: dict[Key, float] = {}  # lower is better, and a failure is infinite; in the order told
        self.counters: dict[Key, dict[str, float]] = {}  # also of configurations that have no cost yet
        self.pending: dict[Key, None] = {}  # an ordered set
        self.version = 0  # grows with whatever would change a model

    def record(self, config: Key, cost: float | None) -> None:
        self.pending.pop(config, None)
        self.costs[config] = math.inf if cost is None or math.isnan(cost) else cost
        self.version += 1

    def learn(self, config: Key, counters: Mapping[str, float]) -> None:
        if amounts := {name: amount for name, amount in counters.items() if 0 <= amount < math.inf}:
            self.counters.setdefault(config, {}).update(amounts)
            self.version += 1

    def rows(self, configs: Iterable[Key]) -> Rows:
        listed = list(configs)
        return np.array(listed, np.int32).reshape(len(listed), self._width)

    def all_costs(self) -> Floats:
        return np.fromiter(self.costs.values(), float, len(self.costs))
