"""Earlier studies of a kernel, as a guess at where the fast configurations are."""

import math
from collections.abc import Sequence

import numpy as np

from autotune.search import Hint
from autotune.search.features import Features, PowerOfTwoPrior, Standardised, nearest_position
from autotune.search.history import Floats, Key, key
from autotune.space.candidates import Candidates, Rows

TRUST = 0.1  # the expected score that one standard deviation of the guesses is worth
LEADERS = 50  # of each study: its fastest configurations, which a model of their times would blur together
LEAST_SKILL = 0.3  # the correlation of a model with trials that it has not seen; below it, the study is noise


class WarmStart:
    """One model for each earlier study that has something to say about this space, most relevant first."""

    def __init__(
        self, studies: Sequence[Sequence[Hint]], candidates: Candidates, features: Features, prior: PowerOfTwoPrior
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
        self.leaders = [config for configs in skilled for config in configs]

    def __call__(self, rows: Rows) -> Floats:
        """The score that the studies expect."""
        guesses = (share * guess(rows)[:, 0] for share, guess in zip(self._shares, self._guesses, strict=True))
        return np.asarray(TRUST * sum(guesses, np.zeros(len(rows))))


def _guess(rows: Rows, costs: Floats, features: Features, prior: PowerOfTwoPrior) -> Standardised | None:
    """None when the study cannot even predict itself."""
    from autotune.search.gaussian_process import Hyperparameters, left_out_errors, ranked  # it loads scikit-learn

    if len(set(costs)) <= 2:
        return None
    rows, scores = ranked(rows, costs)
    residuals = scores - prior(rows)
    regressor = Hyperparameters(features.weights).regressor(features(rows), residuals - residuals.mean())
    if np.corrcoef(scores - left_out_errors(regressor), scores)[0, 1] < LEAST_SKILL:
        return None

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
