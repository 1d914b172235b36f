"""What is expected of a configuration before any trial, in standard scores. Trials soon overrule it."""

from collections.abc import Callable

import numpy as np

from autotune.search.arrays import Floats
from autotune.search.features import powers_of_two
from autotune.space.candidates import Candidates, Columns, Rows

ODD_SIZE_PENALTY = 1.8
MANY_GROUPS_PENALTY = 0.5
GROUP_SIZE_PENALTY = 0.3
USUAL_GROUP_SIZE = 180  # between 128 and 256
GEOMETRY_DOUBT = 0.3  # of each penalty: how far trials can move it


class Standardised:
    """A measure of configurations, shifted and scaled to mean 0 and deviation 1 on typical ones. Unknown gives 0."""

    def __init__(self, measure: Callable[[Rows], Floats], typical: Rows) -> None:
        self._measure = measure
        sample = np.ma.masked_invalid(measure(typical))
        self._mean, self._deviation = sample.mean(axis=0).filled(0), sample.std(axis=0).filled(0)

    def __call__(self, rows: Rows) -> Floats:
        standard = (self._measure(rows) - self._mean) / np.where(self._deviation > 1e-4, self._deviation, np.inf)
        return np.where(np.isfinite(standard), standard, 0)


class ValuePrior:
    """Sizes that are powers of two usually win. The rarer those are in a list, the more being one says."""

    def __init__(self, candidates: Candidates) -> None:
        powers = enumerate(map(powers_of_two, candidates.parameters.values()))
        self._oddness = {at: (1 - is_power) * (1 - is_power.mean()) for at, is_power in powers if is_power is not None}

    def __call__(self, rows: Rows) -> Floats:
        oddness = sum((by_value[rows[:, at]] for at, by_value in self._oddness.items()), np.zeros(len(rows)))
        return np.asarray(-ODD_SIZE_PENALTY * oddness)


class GeometryPrior:
    """From counters known before compiling: each group has a cost, and tiny or huge ones fill a unit badly."""

    def __init__(self, candidates: Candidates, typical: Rows) -> None:
        self._faults = Standardised(lambda rows: _geometry_faults(candidates.known(rows), len(rows)), typical)

    def __call__(self, rows: Rows) -> tuple[Floats, Floats]:
        """The expected score, and trends through which trials can correct it."""
        terms = self._faults(rows) * [-MANY_GROUPS_PENALTY, -GROUP_SIZE_PENALTY]
        return terms.sum(axis=1), GEOMETRY_DOUBT * terms


def _geometry_faults(known: Columns, count: int) -> Floats:
    groups, size = (np.maximum(known.get(name, np.full(count, np.nan)), 1) for name in ("work_groups", "group_size"))
    return np.column_stack([np.log(groups), np.log(size / USUAL_GROUP_SIZE) ** 2])
