"""Ask for configurations, tell their times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.stats import norm, rankdata
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from threadpoolctl import threadpool_limits

from autotune.config import Config
from autotune.search.strategy import Strategy
from autotune.space.candidates import Candidates, Rows

RANDOM_STARTS = 5
PATIENCE = 50
MOST_FITTED = 200


@dataclass(frozen=True)
class Hint:
    """A trial of an earlier study. Its time is None if it failed."""

    config: Config
    time_ms: float | None
    counters: Mapping[str, float] = field(default_factory=dict)


class Search:
    def __init__(
        self,
        candidates: Candidates,
        strategy: Strategy,
        seed: int,
        default: Config,
        earlier: Sequence[Sequence[Hint]] = (),
    ) -> None:
        self._candidates, self._strategy, self._default = candidates, strategy, default
        self._rng = np.random.default_rng(seed)
        self._free = np.ones(len(candidates.rows), bool)
        self._times: dict[tuple[int, ...], float] = {}
        self._default_taken = default not in candidates

    def ask(self, count: int = 1) -> list[Config]:
        first = [] if self._default_taken or count < 1 else [self._default]
        for config in first:
            self._take(config)
        rest = [self._candidates.config(row) for row in self._ranked()[: count - len(first)]]
        for config in rest:
            self._take(config)
        return first + rest

    def tell(self, config: Config, time_ms: float | None, counters: Mapping[str, float]) -> None:
        if (row := self._take(config)) is not None:
            self._times[tuple(row)] = np.inf if time_ms is None else time_ms

    def learn(self, config: Config, counters: Mapping[str, float]) -> None:
        """Counters without a time. The model here reads times alone."""

    def converged(self) -> bool:
        times = list(self._times.values())
        return not self._free.any() or (bool(times) and len(times) - int(np.argmin(times)) > PATIENCE)

    def _take(self, config: Config) -> Rows | None:
        self._default_taken |= config == self._default
        if (row := self._candidates.row(config)) is not None:
            self._free &= (self._candidates.rows != row).any(axis=1)
        return row

    def _ranked(self) -> Rows:
        rows = self._candidates.rows[self._free]
        if self._strategy is Strategy.EXHAUSTIVE:
            return rows
        rows = self._rng.permutation(rows)[:20_000]
        if self._strategy is Strategy.RANDOM or len(self._times) < RANDOM_STARTS or not rows.size:
            return rows
        return rows[np.argsort(-self._expected_improvement(rows))]

    def _expected_improvement(self, rows: Rows) -> np.ndarray:
        scale = np.array([len(values) for values in self._candidates.parameters.values()])
        tried, times = zip(*list(self._times.items())[-MOST_FITTED:], strict=True)
        scores = norm.ppf((rankdata(times) - 0.5) / len(times))
        model = GaussianProcessRegressor(Matern(0.4 * len(scale) ** 0.5, nu=1.5), alpha=0.01, optimizer=None)
        with threadpool_limits(1):
            mean, deviation = model.fit(np.array(tried) / scale, scores).predict(rows / scale, return_std=True)
        gain = (scores.min() - mean) / deviation
        return np.asarray(deviation * (gain * norm.cdf(gain) + norm.pdf(gain)))
