"""The model-based search: earlier winners, the prior's choice or random starts, then expected improvement."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from autotune.search import Hint, Prior
from autotune.search.features import Features, GeometryPrior, PowerOfTwoPrior
from autotune.search.history import RANDOM_ROWS, Floats, History, Key, Untried, key
from autotune.search.shortlist import Shortlist
from autotune.search.warm_start import WarmStart
from autotune.space.candidates import Candidates, Rows

if TYPE_CHECKING:
    from autotune.search.acquisition import Acquisition, Batch

RANDOM_STARTS = 3  # the default among them; a prior or a model of an earlier study takes their place
START_GREED = 8.0  # how strongly the random starts lean towards promising configurations
REMOTE_BONUS = 0.25
STALLED_AFTER = 6  # trials without a gain; from then on every second pick looks aside
# The longer its picks gain nothing, the less use the model is. So after these lulls, these shares do without it.
LULLS, SCATTERED = (20, 25), (0, 0.5)
TRUSTED = 0.5  # the weight of a prior that trials bear out
JUDGED, PLAUSIBLE = 256, 0.25  # it judges this many, and those picks then keep to the best share of them


class Planner:
    def __init__(
        self,
        candidates: Candidates,
        rng: np.random.Generator,
        use_counters: bool,
        earlier: Sequence[Sequence[Hint]],
        prior: Prior | None,
    ) -> None:
        self._rng, self._use_counters, self._prior = rng, use_counters, prior
        self._features, powers_of_two = Features(candidates), PowerOfTwoPrior(candidates)
        self._warm_start = WarmStart(earlier, candidates, self._features, powers_of_two)
        self._shortlist = Shortlist(prior, candidates, rng) if prior else None
        self._firsts = [*self._warm_start.winners, *([key(self._shortlist.rows[0])] if self._shortlist else [])]
        self._priors: list[Callable[[Rows], Floats]] = [self._shortlist or powers_of_two, self._warm_start]
        if use_counters and not prior:
            self._priors.append(GeometryPrior(candidates, self._features.typical))
        self._needs_starts = not (prior and prior.knows_every_parameter)
        self._batch: Batch | None = None
        self._batch_version = -1

    def propose(self, history: History, untried: Untried) -> Key:
        if first := next((config for config in self._firsts if config in untried), None):
            return first
        proposed = len(history.costs) + len(history.pending)
        if self._is_starting(history.all_costs()):
            return self._start(untried, proposed)
        lull = history.trials_since_gain()
        is_in_doubt = lull > LULLS[0] and not self._warm_start.has_model  # which has shown that a model can fit
        if is_in_doubt and self._rng.random() < np.interp(lull, LULLS, SCATTERED):
            return key(untried.neglected(history.rows([*history.costs, *history.pending]), self._plausible(untried)))
        is_aside = lull > STALLED_AFTER and proposed % 2 == 0
        while True:
            if not self._batch or self._batch_version != history.version:  # one fit serves until there is news
                self._batch, self._batch_version = self._acquisition.batch(history, untried), history.version
            if (config := self._batch.pick_aside(self._rng) if is_aside else self._batch.pick()) in untried:
                return config

    def _plausible(self, untried: Untried) -> Rows:
        """A sample. Rewrites at random run up to a thousand times slower, and a prior that holds can tell which."""
        rows = untried.sample(RANDOM_ROWS)
        if not (self._shortlist and self._acquisition.trust > TRUSTED):
            return rows
        rows = rows[:JUDGED]
        return rows[np.argsort(-self._shortlist(rows), kind="stable")[: math.ceil(PLAUSIBLE * len(rows))]]

    def _is_starting(self, costs: Floats) -> bool:
        if not self._needs_starts:
            return not np.isfinite(costs).any()
        fewest = 2 if self._warm_start.has_model else RANDOM_STARTS + len(self._firsts)
        return len(costs) < fewest or costs.min() == costs.max()

    def _start(self, untried: Untried, earlier_starts: int) -> Key:
        """A draw that leans towards the priors and towards the ends of the lists, which teach the most.

        It leans less as starts go on, which spreads a first batch and leads away from failures.
        """
        pool = untried.sample(RANDOM_ROWS)
        remoteness = self._features.remoteness(pool)
        promise = self._expected(pool) + REMOTE_BONUS * remoteness / max(float(remoteness.std()), 0.1)
        greed = START_GREED * min(1, RANDOM_STARTS / max(earlier_starts, 1))
        return key(pool[np.argmax(greed * promise + self._rng.gumbel(size=len(pool)))])

    @functools.cached_property
    def _acquisition(self) -> "Acquisition":
        from autotune.search.acquisition import Acquisition  # scikit-learn loads while the starts are measured

        leaders = self._warm_start.leaders
        return Acquisition(self._features, self._expected, leaders, self._shortlist, self._prior, self._use_counters)

    def _expected(self, rows: Rows) -> Floats:
        return np.asarray(sum(prior(rows) for prior in self._priors))
