"""Picks any number of configurations from one forecast."""

import numpy as np

from autotune.search.arrays import Floats, Key, key
from autotune.search.posterior import log_expected_improvement
from autotune.search.ranking import Ranking
from autotune.search.surrogate import Forecast
from autotune.space.candidates import Mask


class Batch:
    def __init__(self, ranking: Ranking, forecast: Forecast, pending: int) -> None:
        """The first `pending` rows of the forecast's pool are being measured already."""
        self._ranking, self._forecast = ranking, forecast
        self._open = np.arange(len(forecast.pool)) >= pending
        self._under_way = list(range(pending))

    def __bool__(self) -> bool:
        return bool(self._open.any())

    def pick(self) -> Key:
        """The one with the highest expected improvement, weighed by its odds."""
        return self._pick(self._open, self._merit())

    def best(self, count: int) -> list[Key]:
        """Those that `pick` rates highest. They stay open."""
        order = np.flatnonzero(self._open)[np.argsort(-self._merit()[self._open], kind="stable")]
        return list(map(key, self._forecast.pool[order[:count]]))

    def pick_aside(self, rng: np.random.Generator) -> Key:
        """The highest expected improvement as if one of the best configuration's values were forbidden.

        A switch such as a second algorithm has its own peak, which looks hopeless beside a peak already climbed.
        """
        tried = self._ranking.rows
        rivals = np.array([len(set(column)) - 1 for column in tried.T.tolist()])
        odds = np.where(rivals > 0, 1 / np.maximum(rivals, 1), 0)
        column = rng.choice(len(odds), p=odds / odds.sum())
        among = self._open & (self._forecast.pool[:, column] != tried[0, column])
        best = self._ranking.scores[tried[:, column] != tried[0, column]].max()
        return self._pick(among, self._improvement(best)) if among.any() else self.pick()

    def _merit(self) -> Floats:
        return self._improvement(self._ranking.scores[0]) + self._forecast.log_odds

    def _improvement(self, best: float) -> Floats:
        scores = self._forecast.scores
        while self._under_way:
            scores.assume_tried(self._under_way.pop())
        return log_expected_improvement(scores.mean, scores.deviation, best)

    def _pick(self, among: Mask, merit: Floats) -> Key:
        at = int(np.flatnonzero(among)[merit[among].argmax()])
        self._open[at], self._under_way = False, [at]
        return key(self._forecast.pool[at])
