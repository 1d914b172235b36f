"""Fit the model to the trials, and pick configurations by their expected improvement."""

from collections.abc import Callable

import numpy as np

from autotune.search import Prior
from autotune.search.features import Features
from autotune.search.gaussian_process import Hyperparameters, Posterior, ranked, trust_in
from autotune.search.history import Floats, History, Key, Untried, key, nearness
from autotune.search.shortlist import Shortlist
from autotune.search.work_limits import log_chance_within_limits
from autotune.space.candidates import Mask, Rows

LEADER_ODDS = 1.0  # the logarithm of the factor on the expected improvement of an earlier study's leaders
MOST_PENDING = 64
REFIT_GROWTH = 1.07  # the hyperparameters are fitted again once the trials have grown by this factor
THINNING = 4  # of the pool, where a prior's shortlist is part of it
DOUBT = 1.0  # of a prior's weight, which starts at 1; trials can turn a misleading one round


class Acquisition:
    def __init__(
        self,
        features: Features,
        expected: Callable[[Rows], Floats],
        leaders: list[Key],
        shortlist: Shortlist | None,
        prior: Prior | None,
        use_counters: bool,
    ) -> None:
        """`expected` is what the priors say together, and `leaders` are those of earlier studies."""
        self._features, self._expected, self._leaders = features, expected, leaders
        self._shortlist, self._prior, self._use_counters = shortlist, prior, use_counters
        self._hyperparameters, self._fitted_trials = Hyperparameters(features.weights), 0
        self.trust = 1.0  # the weight that the last fit gave the priors

    def batch(self, history: History, untried: Untried) -> "Batch":
        tried, scores = ranked(history.rows(history.costs), history.all_costs())
        pending = history.rows(list(history.pending)[-MOST_PENDING:])
        leaders = untried.among(history.rows(self._leaders))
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
        self.trust = trust
        offset = (scores - trust * expected).mean()
        residuals = scores - trust * expected - offset
        if trials >= REFIT_GROWTH * self._fitted_trials:
            self._hyperparameters.fit(inputs, residuals)
            self._fitted_trials = trials
        posterior = Posterior(self._hyperparameters.regressor(inputs, residuals), pool_features)
        posterior.mean += trust * self._expected(pool) + offset
        return posterior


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
