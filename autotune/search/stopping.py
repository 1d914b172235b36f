"""When further gain is unlikely."""

import numpy as np

from autotune.search.arrays import Floats

GAIN = 0.02  # anything smaller is within a timer's noise
LEAST_PATIENCE = 20
PATIENCE_PER_DOUBLING = 5  # trials, for each doubling of the space


def trials_since_gain(costs: Floats) -> int:
    """How long ago a trial first came within GAIN of today's best. `costs` are in the order told."""
    best = costs.min()
    return len(costs) - int(np.argmax(costs <= best + GAIN * abs(best)))


def has_stalled(costs: Floats, configurations: int, patience_factor: float) -> bool:
    """Whether the search has gone without a gain for long enough. While everything fails, it has not."""
    patience = patience_factor * max(LEAST_PATIENCE, PATIENCE_PER_DOUBLING * np.log2(float(configurations)))
    return bool(np.isfinite(costs).any() and trials_since_gain(costs) > patience)
