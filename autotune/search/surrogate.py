"""Puts the priors, earlier studies, trials and counters together into one forecast."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.search import Hint
from autotune.search.arrays import Floats
from autotune.search.bottleneck import Bottleneck
from autotune.search.covariance import Observations, Scales
from autotune.search.features import Features
from autotune.search.memory import Memory
from autotune.search.posterior import Posterior, fitted
from autotune.search.priors import GeometryPrior, ValuePrior
from autotune.search.ranking import Ranking
from autotune.search.work import Work
from autotune.space.candidates import Candidates, Rows

REMOTE_BONUS = 0.25
FIT_STEPS = 6
REFIT_GROWTH = 1.07  # the scales are fitted again once the trials have grown by this factor


@dataclass(frozen=True)
class Forecast:
    pool: Rows
    scores: Posterior
    log_odds: Floats  # of a new best, by counters and earlier studies; 0 where they say nothing


class Surrogate:
    def __init__(self, candidates: Candidates, use_counters: bool, earlier: Sequence[Sequence[Hint]]) -> None:
        self._features = Features(candidates)
        self._values = ValuePrior(candidates)
        self._geometry = GeometryPrior(candidates, self._features.typical) if use_counters else None
        self._bottleneck = Bottleneck(self._features)
        self.memory = Memory(earlier, candidates, self._features, self._values)
        self._scales = Scales(self._features.weights)
        self._fitted_trials = 0

    def promise(self, rows: Rows) -> Floats:
        """Worth as a first trial: the expected score, and a bonus for the ends of the lists, which teach the most."""
        remoteness = self._features.remoteness(rows)
        return np.asarray(self._described(rows)[1] + REMOTE_BONUS * remoteness / max(remoteness.std(), 0.1))

    def forecast(self, ranking: Ranking, work: Work | None, pool: Rows) -> Forecast:
        inputs, expected = self._described(ranking.rows)
        observed = Observations(inputs.astype(float), ranking.scores - expected + expected.mean(), ranking.noise)
        if ranking.trials >= REFIT_GROWTH * self._fitted_trials:
            self._scales.fit(observed, FIT_STEPS, self._counted(work) if work else None)
            self._fitted_trials = ranking.trials
        pool_inputs, pool_expected = self._described(pool)
        scores = Posterior(fitted(self._scales.covariance, observed, self._scales.noise), pool_inputs)
        scores.mean += pool_expected - expected.mean()
        return Forecast(pool, scores, self._bottleneck.log_chance(work, pool) if work else np.zeros(len(pool)))

    def _described(self, rows: Rows) -> tuple[Floats, Floats]:
        """The model's features and trends, and the score that the priors expect."""
        features = self._features(rows)
        remembered, memory_trends = self.memory(rows)
        shaped, geometry_trends = self._geometry(rows) if self._geometry else (0, features[:, :0])
        inputs = np.hstack([features, memory_trends, geometry_trends], dtype=np.float32)
        return inputs, self._values(rows) + remembered + shaped

    def _counted(self, work: Work) -> tuple[Floats, Floats]:
        return self._features(work.rows).astype(float), work.logs(work.amounts)
