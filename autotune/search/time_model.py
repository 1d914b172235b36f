"""Time as a soft maximum over amounts of work: time^p = sum((weight * work)^p) + constant^p."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from autotune.search.arrays import Floats

POWERS = (1.0, 1.5, 2.0, 3.0, 4.0)  # 1 adds the resources' times up, and infinity would take the slowest alone
RIDGE = 0.03
USUAL_ERROR = 0.1  # a trial that the model misses by much more counts for less
REWEIGHTINGS = 5


@dataclass(frozen=True)
class TimeModel:
    """`work` always has a row for each configuration and a column for each counter."""

    weights: Floats  # ms for one unit of each counter, never negative
    constant_ms: float
    power: float

    def terms_ms(self, work: Floats) -> Floats:
        """The time that each counter's work would take alone."""
        return work * self.weights

    def predict_ms(self, work: Floats) -> Floats:
        powers = (self.terms_ms(work) ** self.power).sum(axis=-1) + self.constant_ms**self.power
        return np.asarray(powers ** (1 / self.power))

    def shares(self, work: Floats) -> Floats:
        """Each counter's share of the predicted time. What a row lacks of 1 is the constant's."""
        return np.asarray((self.terms_ms(work) / self.predict_ms(work)[..., None]) ** self.power)


def fit_time_model(work: Floats, times_ms: Floats, powers: Sequence[float] = POWERS, ridge: float = RIDGE) -> TimeModel:
    """Fits relative error, with the power that fits best. `ridge` pulls towards equal shares, for few trials."""
    models = [_robust_fit(work, times_ms, power, ridge) for power in powers]
    return min(models, key=lambda model: float(np.abs(_errors(model, work, times_ms)).mean()))


def _robust_fit(work: Floats, times_ms: Floats, power: float, ridge: float) -> TimeModel:
    model = _weighted_fit(work, times_ms, np.ones(len(times_ms)), power, ridge)
    for _ in range(REWEIGHTINGS):
        trust = 1 / np.hypot(1, _errors(model, work, times_ms) / USUAL_ERROR)
        model = _weighted_fit(work, times_ms, trust, power, ridge)
    return model


def _weighted_fit(work: Floats, times_ms: Floats, trust: Floats, power: float, ridge: float) -> TimeModel:
    """Divided by time^p, the model is linear in weight^p."""
    rates = np.column_stack([work, np.ones(len(times_ms))]) / times_ms[:, None]
    peaks = rates.max(axis=0)
    peaks[peaks == 0] = np.inf  # work that no trial did gets no weight
    count = len(peaks)
    system = np.vstack([trust[:, None] * (rates / peaks) ** power, ridge * np.eye(count)])
    loads, _ = nnls(system, np.append(trust, np.full(count, ridge / count)), maxiter=100 * count)
    weights = loads ** (1 / power) / peaks
    return TimeModel(weights[:-1], float(weights[-1]), power)


def _errors(model: TimeModel, work: Floats, times_ms: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(model.predict_ms(work) / times_ms, 1e-3)))
