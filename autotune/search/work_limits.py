"""Uses the counters of trials to judge whether a configuration can beat the best.

No trial has done any kind of work faster than some rate, so only so much of it fits in the best time. A Gaussian
process predicts each counter from the parameters, and a configuration that would exceed those limits is marked down.
"""

from collections import Counter

import numpy as np
from scipy.special import log_ndtr

from autotune.search.features import Features
from autotune.search.gaussian_process import Hyperparameters, Posterior
from autotune.search.history import Floats, History, Key, key
from autotune.space.candidates import Rows

FEWEST_TRIALS = 3
MOST_TRIALS = 80
LEAST_VARIATION = 0.05  # a counter that barely varies says nothing of where to look
FLOOR = 0.1  # of a counter's limit: smaller amounts are all as good as none
HEADROOM = 1.2  # a better configuration may work this much faster than any trial has
SOFTNESS = 0.35
STRENGTH = 3.0


def log_chance_within_limits(history: History, best_first: Rows, features: Features, pool: Floats) -> Floats:
    """For each configuration of the pool, which is given by its features; 0 while the trials' counters say nothing."""
    if (counted := _counted_trials(history, best_first)) is None:
        return np.zeros(len(pool))
    rows, amounts, times_ms = counted
    limits = (amounts / times_ms[:, None]).max(axis=0) * times_ms.min()
    logs = np.log(amounts / limits + FLOOR)
    usual = logs.mean(axis=0)
    regressor = Hyperparameters(features.weights).regressor(features(rows), logs - usual)
    predicted = Posterior(regressor, pool)
    amplitudes = np.sqrt((regressor.alpha_ * regressor.y_train_).mean(axis=0))
    doubt = np.hypot(np.outer(predicted.deviation, amplitudes), SOFTNESS)
    chances = log_ndtr((np.log(HEADROOM + FLOOR) - usual - predicted.mean) / doubt)
    # The counters have equal say, and one more share is left for whatever none of them measures.
    return np.asarray(STRENGTH * chances.sum(axis=1) / (len(limits) + 1))


def _counted_trials(history: History, best_first: Rows) -> tuple[Rows, Floats, Floats] | None:
    """Trials, the counters that they share and that vary among them, and their times; None if there are none."""
    counted = [config for config in map(key, best_first) if config in history.counters]
    succeeded = [config for config in counted if np.isfinite(history.costs[config])]
    names = _shared_names(history, succeeded)
    configs = [config for config in succeeded if history.counters[config].keys() >= names][:MOST_TRIALS]
    times_ms = _as_times(np.array([history.costs[config] for config in configs]))
    if not names or times_ms is None:
        return None
    amounts = np.array([[history.counters[config][name] for name in sorted(names)] for config in configs])
    varying = amounts.std(axis=0) > LEAST_VARIATION * amounts.mean(axis=0)
    return (history.rows(configs), amounts[:, varying], times_ms) if varying.any() else None


def _shared_names(history: History, configs: list[Key]) -> frozenset[str]:
    """The most counters that enough trials all have. On a live device only some trials get the costly ones."""
    kinds = Counter(frozenset(history.counters[config]) for config in configs)
    enough = [names for names in kinds if sum(n for kind, n in kinds.items() if kind >= names) >= FEWEST_TRIALS]
    return max(enough, key=len, default=frozenset())


def _as_times(costs: Floats) -> Floats | None:
    """Negative costs are speeds that a study maximises. A mix of signs is neither."""
    if (costs > 0).all():
        return costs
    return -1 / costs if (costs < 0).all() else None
