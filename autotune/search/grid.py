"""Optuna's distributions as candidates, for a study that brings none."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from autotune.space.candidates import Candidates

MOST_VALUES = 1025  # of one range
MOST_ROWS = 20_000


def grid(distributions: Mapping[str, BaseDistribution], rng: np.random.Generator) -> Candidates:
    """Every combination is valid. A continuous or very long range becomes MOST_VALUES values."""
    parameters = {name: _values(distribution) for name, distribution in distributions.items()}
    sizes = [len(values) for values in parameters.values()]
    count = math.prod(sizes)
    if count <= MOST_ROWS:
        rows = np.indices(sizes).reshape(len(sizes), count).T
    else:
        rows = np.unique(rng.integers(sizes, size=(MOST_ROWS, len(sizes))), axis=0)
    return Candidates(parameters, np.ascontiguousarray(rows, np.int32), count, lambda rows: np.ones(len(rows), bool))


def _values(distribution: BaseDistribution) -> list[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    low, high, step = distribution.low, distribution.high, distribution.step
    points: NDArray[Any] = (np.geomspace if distribution.log else np.linspace)(low, high, MOST_VALUES)
    if step and (high - low) / step < MOST_VALUES:
        points = low + step * np.arange(round((high - low) / step) + 1)
    elif step:
        points = low + step * np.round((points - low) / step)
    kind = int if isinstance(distribution, IntDistribution) else float
    return [kind(point) for point in np.unique(np.clip(points, low, high))]
