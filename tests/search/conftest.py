"""Made-up spaces whose answers are known."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
import pytest

from autotune.search import Hint
from autotune.search.search import Search
from autotune.space.candidates import Candidates

SIZES = [1, 2, 4, 8, 16, 32]


def listed(parameters, rule=lambda config: True):
    everything = Candidates(parameters, np.empty((0, len(parameters)), np.int32), 0, None)

    def valid(rows):
        return np.array([rule(everything.config(row)) for row in rows], bool)

    rows = np.array(list(itertools.product(*(range(len(values)) for values in parameters.values()))), np.int32)
    rows = rows[valid(rows)]
    return Candidates(parameters, rows, len(rows), valid)


@dataclass(frozen=True)
class Kernel:
    """Its time is a soft maximum of three kinds of work, and its optimum is inside the lists."""

    candidates: Candidates
    scale: float = 1.0

    @property
    def default(self):
        return self.candidates.config(self.candidates.rows[0])

    def counters(self, config):
        return {
            "loads": 8 / config["A"] + 4 / config["B"],
            "spills": config["A"] * config["B"] / 24,
            "conflicts": 1 + abs(math.log2(config["C"] / 4)) + abs(math.log2(config["D"] / 8)) + config["E"],
        }

    def time_ms(self, config):
        return self.scale * sum(work**3 for work in self.counters(config).values()) ** (1 / 3)

    def every_trial(self):
        return [Hint(config, self.time_ms(config)) for config in map(self.candidates.config, self.candidates.rows)]

    def trials_to_optimum(self, strategy, seed, earlier=(), counters=None, batch=1, most=150):
        goal_ms = 1.05 * min(trial.time_ms for trial in self.every_trial())
        search, trials = Search(self.candidates, strategy, seed, self.default, earlier), 0
        while trials < most:
            for config in search.ask(batch):
                trials += 1
                if self.time_ms(config) <= goal_ms:
                    return trials
                search.tell(config, self.time_ms(config), (counters or self.counters)(config))
        return most

    def scaled(self, scale):
        return replace(self, scale=scale)


@pytest.fixture(name="listed")
def listed_fixture():
    return listed


@pytest.fixture(scope="session")
def kernel():
    return Kernel(listed({"A": SIZES, "B": SIZES, "C": SIZES, "D": SIZES, "E": [0, 1]}))


@pytest.fixture
def recordings(shared):
    return shared / "replay"
