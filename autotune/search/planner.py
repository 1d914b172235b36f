"""The order of a model-based search: earlier winners, a few random starts, then the surrogate's picks."""

from collections.abc import Sequence

import numpy as np

from autotune.search import Hint
from autotune.search.arrays import Key, key
from autotune.search.batch import Batch
from autotune.search.history import History
from autotune.search.ranking import ranked
from autotune.search.stopping import trials_since_gain
from autotune.search.surrogate import Surrogate
from autotune.search.untried import RANDOM_ROWS, Untried
from autotune.search.work import counted_work
from autotune.space.candidates import Candidates

RANDOM_STARTS = 3  # the default among them; a model of an earlier study takes their place
START_GREED = 8.0  # how strongly the random starts lean towards promising configurations
STALLED_AFTER = 6  # trials without a gain; from then on every second pick looks aside
GOOD_ROWS = 8
MOST_PENDING = 64


class Planner:
    def __init__(
        self, candidates: Candidates, rng: np.random.Generator, use_counters: bool, earlier: Sequence[Sequence[Hint]]
    ) -> None:
        self._rng, self._use_counters = rng, use_counters
        self._surrogate = Surrogate(candidates, use_counters, earlier)
        self._batch: Batch | None = None
        self._batch_version = -1

    def propose(self, history: History, untried: Untried) -> Key:
        winners, costs = self._surrogate.memory.winners, history.all_costs()
        if winner := next((config for config in winners if config in untried), None):
            return winner
        if self._is_starting(history):
            return self._start(untried, len(costs) + len(history.pending))
        is_aside = trials_since_gain(costs) > STALLED_AFTER and (len(costs) + len(history.pending)) % 2 == 0
        while True:
            batch = self._current_batch(history, untried)
            if (config := batch.pick_aside(self._rng) if is_aside else batch.pick()) in untried:
                return config

    def shortlist(self, history: History, untried: Untried, count: int) -> list[Key]:
        """The likeliest next proposals; none while the starts go on."""
        return [] if self._is_starting(history) else self._current_batch(history, untried).best(count)

    def _is_starting(self, history: History) -> bool:
        memory, costs = self._surrogate.memory, history.all_costs()
        fewest = 2 if memory.has_model else RANDOM_STARTS + len(memory.winners)
        return len(costs) < fewest or costs.min() == costs.max()

    def _start(self, untried: Untried, earlier_starts: int) -> Key:
        """The priors count for less as starts go on, which spreads a first batch and leads away from failures."""
        pool = untried.sample(RANDOM_ROWS)
        greed = START_GREED * min(1, RANDOM_STARTS / max(earlier_starts, 1))
        return key(pool[np.argmax(greed * self._surrogate.promise(pool) + self._rng.gumbel(size=len(pool)))])

    def _current_batch(self, history: History, untried: Untried) -> Batch:
        """One fit serves every proposal until something new is told."""
        if not self._batch or self._batch_version != history.version:
            ranking = ranked(history.rows(history.costs), history.all_costs())
            pending = history.rows(list(history.pending)[-MOST_PENDING:])
            memory = self._surrogate.memory
            leaders = untried.among(history.rows(memory.leaders))
            pool = np.concatenate([pending, leaders, untried.pool(ranking.rows[:GOOD_ROWS])])
            work = counted_work(history, ranking.rows) if self._use_counters else None
            forecast = self._surrogate.forecast(ranking, work, pool)
            forecast.log_odds[len(pending) : len(pending) + len(leaders)] += memory.leader_odds(history.costs)
            self._batch, self._batch_version = Batch(ranking, forecast, len(pending)), history.version
        return self._batch
