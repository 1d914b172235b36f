"""The model-based search: earlier winners, the prior's choice or random starts, then expected improvement."""

from collections.abc import Callable, Sequence

import numpy as np

from autotune.search import Hint, Prior
from autotune.search.features import Features, GeometryPrior, PowerOfTwoPrior
from autotune.search.gaussian_process import Hyperparameters, Posterior, ranked, trust_in
from autotune.search.history import RANDOM_ROWS, Floats, History, Key, Untried, key, nearness
from autotune.search.shortlist import Shortlist
from autotune.search.warm_start import WarmStart
from autotune.search.work_limits import log_chance_within_limits
from autotune.space.candidates import Candidates, Mask, Rows

RANDOM_STARTS = 3  # the default among them; a prior or a model of an earlier study takes their place
START_GREED = 8.0  # how strongly the random starts lean towards promising configurations
REMOTE_BONUS = 0.25
STALLED_AFTER = 6  # trials without a gain; from then on every second pick looks aside
# The longer its picks gain nothing, the less use the model is. So after these lulls, these shares do without it.
LULLS, SCATTERED = (20, 25), (0, 0.5)
LEADER_ODDS = 1.0  # the logarithm of the factor on the expected improvement of an earlier study's leaders
MOST_PENDING = 64
REFIT_GROWTH = 1.07  # the hyperparameters are fitted again once the trials have grown by this factor
THINNING = 4  # of the pool, where a prior's shortlist is part of it
DOUBT = 1.0  # of a prior's weight, which starts at 1; trials can turn a misleading one round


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
        self._shortlist = prior and Shortlist(prior, candidates, rng)
        self._firsts = [*self._warm_start.winners, *([key(self._shortlist.rows[0])] if self._shortlist else [])]
        self._priors: list[Callable[[Rows], Floats]] = [self._shortlist or powers_of_two, self._warm_start]
        if use_counters and not prior:
            self._priors.append(GeometryPrior(candidates, self._features.typical))
        self._needs_starts = not (prior and prior.knows_every_parameter)
        self._hyperparameters, self._fitted_trials = Hyperparameters(self._features.weights), 0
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
            return key(untried.neglected(history.rows([*history.costs, *history.pending])))
        is_aside = lull > STALLED_AFTER and proposed % 2 == 0
        while True:
            if not self._batch or self._batch_version != history.version:  # one fit serves until there is news
                self._batch, self._batch_version = self._new_batch(history, untried), history.version
            if (config := self._batch.pick_aside(self._rng) if is_aside else self._batch.pick()) in untried:
                return config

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
        promise = self._expected(pool) + REMOTE_BONUS * remoteness / max(remoteness.std(), 0.1)
        greed = START_GREED * min(1, RANDOM_STARTS / max(earlier_starts, 1))
        return key(pool[np.argmax(greed * promise + self._rng.gumbel(size=len(pool)))])

    def _new_batch(self, history: History, untried: Untried) -> "Batch":
        tried, scores = ranked(history.rows(history.costs), history.all_costs())
        pending = history.rows(list(history.pending)[-MOST_PENDING:])
        leaders = untried.among(history.rows(self._warm_start.leaders))
        if self._shortlist:
            costs = np.array([history.costs[key(row)] for row in tried])
            if len(costs) == 1:  # a lone trial is the best so far, which says nothing of it
                scores = self._expected(tried)
            elif costs[0] > 0:  # an objective that is no time keeps its ranks
                scores = nearness(costs)
            others = untried.among(np.concatenate([self._shortlist.rows, untried.pool(tried[0], THINNING)]))
        else:
            others = untried.pool(tried[0])
        pool = np.concatenate([pending, leaders, others])
        pool_features, log_odds = self._features(pool), np.zeros(len(pool))
        log_odds[len(pending) : len(pending) + len(leaders)] = LEADER_ODDS
        if self._use_counters and self._prior:
            log_odds += self._prior.relief(tried[0], history.counters.get(key(tried[0]), {}), pool)
        elif self._use_counters:
            log_odds += log_chance_within_limits(history, tried, self._features, pool_features)
        posterior = self._posterior(tried, scores, pool, pool_features, len(history.costs))
        return Batch(tried, scores, pool, posterior, log_odds, len(pending))

    def _posterior(self, tried: Rows, scores: Floats, pool: Rows, pool_features: Floats, trials: int) -> Posterior:
        """The process models what the priors get wrong."""
        inputs, expected = self._features(tried), self._expected(tried)
        trust = trust_in(expected, scores, self._hyperparameters, inputs, DOUBT) if self._shortlist else 1.0
        offset = (scores - trust * expected).mean()
        residuals = scores - trust * expected - offset
        if trials >= REFIT_GROWTH * self._fitted_trials:
            self._hyperparameters.fit(inputs, residuals)
            self._fitted_trials = trials
        posterior = Posterior(self._hyperparameters.regressor(inputs, residuals), pool_features)
        posterior.mean += trust * self._expected(pool) + offset
        return posterior

    def _expected(self, rows: Rows) -> Floats:
        return np.asarray(sum(prior(rows) for prior in self._priors))


class Batch:
    """Picks any number of configurations from one fit."""

    def __init__(
        self, tried: Rows, scores: Floats, pool: Rows, posterior: Posterior, log_odds: Floats, pending: int
    ) -> None:
        """The trials come best first. The first `pending` rows of the pool are being measured already."""
        self._tried, self._scores = tried, scores
        self._pool, self._posterior, self._log_odds = pool, posterior, log_odds
        self._open = np.arange(len(pool)) >= pending
        self._under_way = list(range(pending))

    def __bool__(self) -> bool:
        return bool(self._open.any())

    def pick(self) -> Key:
        """The one with the highest expected improvement, weighed by what counters and earlier studies say of it."""
        return self._pick(self._open, self._improvement(self._scores[0]) + self._log_odds)

    def pick_aside(self, rng: np.random.Generator) -> Key:
        """The highest expected improvement as if one of the best configuration's values were forbidden.

        A switch such as a second algorithm has its own peak, which looks hopeless beside a peak already climbed.
        """
        differs = self._tried != self._tried[0]
        column = rng.choice(np.flatnonzero(differs.any(axis=0)))
        among = self._open & (self._pool[:, column] != self._tried[0, column])
        best = self._scores[differs[:, column]].max()
        return self._pick(among, self._improvement(best)) if among.any() else self.pick()

    def _improvement(self, best: float) -> Floats:
        while self._under_way:
            self._posterior.assume_tried(self._under_way.pop())
        return self._posterior.log_expected_improvement(best)

    def _pick(self, among: Mask, merit: Floats) -> Key:
        at = int(np.flatnonzero(among)[merit[among].argmax()])
        self._open[at], self._under_way = False, [at]
        return key(self._pool[at])
