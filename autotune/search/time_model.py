"""Time as a soft maximum over amounts of work: time^p = sum((weight * work)^p) + constant^p."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from autotune.search.arrays import Floats

POWER = 3.0  # 1 would add the resources' times up, and infinity would take the slowest alone
RIDGE = 0.1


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


def fit_time_model(work: Floats, times_ms: Floats, power: float = POWER, ridge: float = RIDGE) -> TimeModel:
    """Fits relative error. `ridge` pulls towards equal shares, which settles what few trials leave open."""
    rates = np.column_stack([work, np.ones(len(times_ms))]) / times_ms[:, None]
    peaks = rates.max(axis=0)
    peaks[peaks == 0] = np.inf  # work that no trial did gets no weight
    count = len(peaks)
    system = np.vstack([(rates / peaks) ** power, ridge * np.eye(count)])
    loads, _ = nnls(system, np.append(np.ones(len(times_ms)), np.full(count, ridge / count)), maxiter=100 * count)
    weights = loads ** (1 / power) / peaks
    return TimeModel(weights[:-1], float(weights[-1]), power)
