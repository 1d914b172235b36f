"""Uses the counters of trials to judge whether a configuration can beat the best.

A configuration can only be faster if it does less of whatever limits the time. A Gaussian process predicts each
counter from the parameters, and the time model says which counters do the limiting.
"""

import numpy as np
from scipy.special import log_ndtr

from autotune.search.arrays import Floats
from autotune.search.covariance import Covariance, Observations, Scales
from autotune.search.features import Features
from autotune.search.posterior import Posterior, fitted
from autotune.search.time_model import fit_time_model
from autotune.search.work import Work
from autotune.space.candidates import Rows

HEADROOM = 1.2  # a better configuration may work this much faster than any trial has
SOFTNESS = 0.35
STRENGTH = 3.0
TREND, WIGGLE = 0.2, 0.6  # prior deviations of a log counter: per log parameter, and beyond that trend
POWER, RIDGE = 3.0, 1.0  # of the time model, which has few trials to go on here


class Bottleneck:
    def __init__(self, features: Features) -> None:
        self._features = features
        self._covariance = Covariance(Scales(features.weights).covariance.scales, WIGGLE**2)

    def log_chance(self, work: Work, pool: Rows) -> Floats:
        """How likely each configuration is to stay within the allowance of the counters that limit time."""
        logs = work.logs(work.amounts)
        observed = Observations(self._inputs(work.rows).astype(float), logs, np.zeros(len(logs)))
        regressor = fitted(self._covariance, observed, noise=1e-3)
        predicted = Posterior(regressor, self._inputs(pool))
        amplitudes = np.sqrt(((regressor.alpha_ * logs).sum(axis=0) + 1) / (len(logs) + 1))
        doubt = np.hypot(np.outer(predicted.deviation, amplitudes), SOFTNESS)
        chances = log_ndtr((work.logs(HEADROOM * work.allowance) - predicted.mean) / doubt)
        return np.asarray(STRENGTH * chances @ _limiting_shares(work))

    def _inputs(self, rows: Rows) -> Floats:
        """Counters are often products of parameters, which is a linear trend in their logarithms."""
        level = np.full((len(rows), 1), 3, np.float32)
        return np.hstack([self._features(rows), TREND * self._features.logs(rows), level])


def _limiting_shares(work: Work) -> Floats:
    """Time that no counter explains falls to the model's constant, so counters that predict badly get little say."""
    model = fit_time_model(work.timed_amounts, work.times_ms, [POWER], RIDGE)
    return model.shares(work.allowance)
