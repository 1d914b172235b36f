"""What is known of a configuration before any trial: the numbers that the models read, and how fast it looks."""

from collections.abc import Callable, Sequence

import numpy as np

from autotune.config import Value
from autotune.search.history import Floats, spread_evenly
from autotune.space.candidates import Candidates, Columns, Rows

MOST_CATEGORIES = 16
TYPICAL_ROWS = 4000
# The prior's terms are in standard scores, and trials soon overrule them.
ODD_SIZE_PENALTY = 1.8
MANY_GROUPS_PENALTY = 0.5
GROUP_SIZE_PENALTY = 0.3
USUAL_GROUP_SIZE = 180  # between 128 and 256


class Features:
    """Each feature spans 1 and averages 0 over the space."""

    def __init__(self, candidates: Candidates) -> None:
        self.typical = candidates.rows[spread_evenly(len(candidates.rows), TYPICAL_ROWS)]
        lists = list(candidates.parameters.values())
        tables, weights = zip(*map(_feature_table, lists), strict=True) if lists else ((), ())
        self._tables = [table - table[self.typical[:, at]].mean(axis=0) for at, table in enumerate(tables)]
        self.weights = np.concatenate([[], *weights])  # how far apart each feature's ends are, until trials say

    def __call__(self, rows: Rows) -> Floats:
        columns = [table.take(rows[:, at], axis=0) for at, table in enumerate(self._tables)]
        return np.hstack([np.empty((len(rows), 0)), *columns])

    def remoteness(self, rows: Rows) -> Floats:
        """The squared distance from the middle of the space: largest at the ends of the lists."""
        return np.asarray(np.square(self(rows) * self.weights).sum(axis=1))


class Standardised:
    """A measure of configurations, shifted and scaled to mean 0 and deviation 1 on typical ones. Unknown gives 0."""

    def __init__(self, measure: Callable[[Rows], Floats], typical: Rows) -> None:
        self._measure = measure
        sample = np.ma.masked_invalid(measure(typical))
        self._mean, self._deviation = sample.mean(axis=0).filled(0), sample.std(axis=0).filled(0)

    def __call__(self, rows: Rows) -> Floats:
        spread = np.where(self._deviation > 1e-4, self._deviation, np.inf)
        standard: Floats = (self._measure(rows) - self._mean) / spread
        return np.where(np.isfinite(standard), standard, 0)


class PowerOfTwoPrior:
    """Sizes that are powers of two usually win. The rarer those are in a list, the more being one says."""

    def __init__(self, candidates: Candidates) -> None:
        powers = enumerate(map(_powers_of_two, candidates.parameters.values()))
        self._oddness = {at: (1 - is_power) * (1 - is_power.mean()) for at, is_power in powers if is_power is not None}

    def __call__(self, rows: Rows) -> Floats:
        oddness = sum((by_value[rows[:, at]] for at, by_value in self._oddness.items()), np.zeros(len(rows)))
        return np.asarray(-ODD_SIZE_PENALTY * oddness)


class GeometryPrior:
    """From counters known before compiling: each group has a cost, and tiny or huge ones fill a unit badly."""

    def __init__(self, candidates: Candidates, typical: Rows) -> None:
        self._faults = Standardised(lambda rows: _geometry_faults(candidates.known(rows), len(rows)), typical)

    def __call__(self, rows: Rows) -> Floats:
        return np.asarray(self._faults(rows) @ [-MANY_GROUPS_PENALTY, -GROUP_SIZE_PENALTY])


def nearest_position(value: Value, values: Sequence[Value]) -> int:
    """Where the value is, or else the nearest number; -1 for a name that the list lacks."""
    if len(values) == 1:
        return 0
    if value in values:
        return values.index(value)
    sizes = _numbers([value, *values])
    return -1 if sizes is None else int(np.abs(sizes[1:] - sizes[0]).argmin())


def _numbers(values: Sequence[Value]) -> Floats | None:
    """None unless every value is a finite number."""
    if not all(isinstance(value, int | float) for value in values):
        return None
    array = np.array(values, float)
    return array if np.isfinite(array).all() else None


def _powers_of_two(values: Sequence[Value]) -> Floats | None:
    """1 for a power of two or zero, else 0. None unless the values are three or more whole, unsigned numbers."""
    whole = [value for value in values if isinstance(value, int) and value >= 0]
    return np.array([value.bit_count() <= 1 for value in whole], float) if len(whole) == len(values) > 2 else None


def _feature_table(values: Sequence[Value]) -> tuple[Floats, Floats]:
    """A row for each of one parameter's values, and each column's weight."""
    sizes = _numbers(values)
    columns = _category_columns(len(values)) if sizes is None else _order_columns(sizes) + _alignment_columns(values)
    varying = [(_unit(column), weight) for column, weight in columns if np.ptp(column) > 0]
    table = np.array([column for column, _ in varying]).reshape(len(varying), len(values)).T
    return table, np.array([weight for _, weight in varying])


def _category_columns(count: int) -> list[tuple[Floats, float]]:
    positions = np.arange(count, dtype=float)
    if count <= 2:
        return [(positions, 1)]
    indicators = [((positions % MOST_CATEGORIES == at) * 1.0, 0.5**0.5) for at in range(MOST_CATEGORIES)]
    return [*indicators, (positions // MOST_CATEGORIES, 1)]


def _order_columns(sizes: Floats) -> list[tuple[Floats, float]]:
    ranks, logs = sizes.argsort().argsort().astype(float), _log(sizes)
    if logs is None or np.allclose(_unit(logs), _unit(ranks), atol=0.01):
        return [(ranks, 1)]
    return [(ranks, 1), (logs, 1)]


def _alignment_columns(values: Sequence[Value]) -> list[tuple[Floats, float]]:
    """Waves, banks and cache lines come in powers of two, so 64 can be more like 128 than like 48."""
    is_power = _powers_of_two(values)
    if is_power is None or is_power.all():
        return []
    return [(np.array([(int(value) & -int(value) or 1).bit_length() for value in values], float), 1)]


def _log(sizes: Floats) -> Floats | None:
    """Zero, which often means "off", sits one halving below the smallest other value."""
    return np.log(np.maximum(sizes, sizes[sizes > 0].min() / 2)) if sizes.min() >= 0 < sizes.max() else None


def _unit(column: Floats) -> Floats:
    return np.asarray((column - column.min()) / (np.ptp(column) or 1))


def _geometry_faults(known: Columns, count: int) -> Floats:
    groups, size = (np.maximum(known.get(name, np.full(count, np.nan)), 1) for name in ("work_groups", "group_size"))
    return np.column_stack([np.log(groups), np.log(size / USUAL_GROUP_SIZE) ** 2])
