"""Earlier studies of a kernel, as a guess at where the fast configurations are."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from autotune.search import Hint
from autotune.search.arrays import Floats, Key, key
from autotune.search.covariance import Observations, Scales
from autotune.search.features import Features, nearest_position
from autotune.search.posterior import fitted, left_out_errors
from autotune.search.priors import Standardised, ValuePrior
from autotune.search.ranking import ranked
from autotune.space.candidates import Candidates, Rows

TRUST = 0.1  # the expected score that one standard deviation of the guesses is worth
DOUBT = 0.3  # how far trials can move that
LEADERS = 50  # of each study: its fastest configurations, which a model of their times would blur together
LEADER_ODDS = 1.0  # the logarithm of the factor on a leader's expected improvement
FADE = 0.7  # of that, for each leader that disappoints
FIT_STEPS = 20
LEAST_SKILL = 0.3  # the correlation of a model with trials that it has not seen; below it, the study is noise


class Memory:
    """One model for each earlier study that has something to say about this space, most relevant first."""

    def __init__(
        self, studies: Sequence[Sequence[Hint]], candidates: Candidates, features: Features, prior: ValuePrior
    ) -> None:
        placed = [_placed(hints, candidates, features.typical) for hints in studies]
        usable = [(rows, costs) for rows, costs in placed if np.isfinite(costs).any()]
        guesses = [_guess(rows, costs, features, prior) for rows, costs in usable]
        self._guesses = [guess for guess in guesses if guess]
        relevance = 1 / np.arange(1, len(self._guesses) + 1)
        self._shares = relevance / relevance.sum()
        self.has_model = bool(self._guesses)
        fastest = [_fastest(rows, costs, candidates) for rows, costs in usable]
        self.winners: list[Key] = [configs[0] for configs in fastest if configs]
        skilled = [configs for configs, guess in zip(fastest, guesses, strict=True) if guess]
        self.leaders = dict.fromkeys(config for configs in skilled for config in configs)  # an ordered set

    def __call__(self, rows: Rows) -> tuple[Floats, Floats]:
        """The expected score, and a trend for each study, by which trials can correct it."""
        guesses = np.hstack([np.empty((len(rows), 0)), *(guess(rows) for guess in self._guesses)])
        return TRUST * guesses @ self._shares, DOUBT * guesses * np.sqrt(self._shares)

    def leader_odds(self, costs: Mapping[Key, float]) -> float:
        """While a leader is the best, only those tried since have disappointed; otherwise all have."""
        tried, best = [config for config in costs if config in self.leaders], min(costs, key=costs.__getitem__)
        return LEADER_ODDS * FADE ** (len(tried) - (tried.index(best) + 1 if best in self.leaders else 0))


def _guess(rows: Rows, costs: Floats, features: Features, prior: ValuePrior) -> Standardised | None:
    """None when the study cannot even predict itself."""
    if len(set(costs)) <= 2:
        return None
    ranking = ranked(rows, costs)
    inputs = features(ranking.rows).astype(float)
    residuals = ranking.scores - prior(ranking.rows)
    observed, scales = Observations(inputs, residuals - residuals.mean(), ranking.noise), Scales(features.weights)
    errors = left_out_errors(fitted(scales.covariance, observed, scales.noise))  # fitted scales would flatter noise
    if np.corrcoef(ranking.scores - errors, ranking.scores)[0, 1] < LEAST_SKILL:
        return None
    scales.fit(observed, FIT_STEPS)
    regressor = fitted(scales.covariance, observed, scales.noise)

    def predict(some: Rows) -> Floats:
        return np.asarray(regressor.predict(features(some)) + prior(some))[:, None]

    return Standardised(predict, features.typical)


def _fastest(rows: Rows, costs: Floats, candidates: Candidates) -> list[Key]:
    """The study's best configurations that are valid here, in order."""
    usable = np.flatnonzero(np.isfinite(costs) & candidates.valid(rows))
    return list(map(key, rows[usable[np.argsort(costs[usable], kind="stable")[:LEADERS]]]))


def _placed(hints: Sequence[Hint], candidates: Candidates, typical: Rows) -> tuple[Rows, Floats]:
    """The hints as rows of this space, and their costs. Those that share no varying parameter with it are left out."""
    varying = {name for name, values in candidates.parameters.items() if len(values) > 1}
    hints = [hint for hint in hints if not varying.isdisjoint(hint.config)]
    # A parameter that a hint lacks takes a typical value, so the earlier study seems not to care about it.
    rows = typical[np.random.default_rng(0).integers(len(typical), size=len(hints))]
    for column, (name, values) in enumerate(candidates.parameters.items()):
        given = {hint.config[name] for hint in hints if name in hint.config}
        positions = {value: nearest_position(value, values) for value in given}
        for row, hint in zip(rows, hints, strict=True):
            row[column] = positions[hint.config[name]] if name in hint.config else row[column]
    costs = np.array([math.inf if hint.time_ms is None else hint.time_ms for hint in hints])
    kept = (rows >= 0).all(axis=1)
    return rows[kept], costs[kept]
