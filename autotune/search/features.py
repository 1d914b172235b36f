"""Turns configurations into the numbers that the models read."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from autotune.config import Value
from autotune.search.arrays import Floats, spread_evenly
from autotune.space.candidates import Candidates, Rows

# Weights are relative inverse length scales: how far apart a feature's extremes are, until trials say otherwise.
POWER_OF_TWO_WEIGHT = 0.7
PRODUCT_WEIGHT = 0.6
MOST_PRODUCTS = 28
MOST_CATEGORIES = 16
TYPICAL_ROWS = 4000


class Features:
    """Each feature spans about 1 and averages 0 over the space."""

    def __init__(self, candidates: Candidates) -> None:
        self.typical = candidates.rows[spread_evenly(len(candidates.rows), TYPICAL_ROWS)]
        lists = list(candidates.parameters.values())
        tables, weights = zip(*map(_own_features, lists), strict=True) if lists else ((), ())
        self._tables = [_centred(table, self.typical[:, at]) for at, table in enumerate(tables)]
        self._logs = [_centred(_log_sizes(values), self.typical[:, at]) for at, values in enumerate(lists)]
        self._products = _products(self.logs(self.typical))
        self.weights = np.concatenate([*weights, np.full(self._products.shape[1], PRODUCT_WEIGHT)])

    def __call__(self, rows: Rows) -> Floats:
        return np.hstack([_looked_up(self._tables, rows), self.logs(rows) @ self._products])

    def remoteness(self, rows: Rows) -> Floats:
        """The squared distance from the middle of the space: largest at the ends of the lists."""
        own = _looked_up(self._tables, rows)
        return np.asarray(np.square(own * self.weights[: own.shape[1]]).sum(axis=1))

    def logs(self, rows: Rows) -> Floats:
        """Logarithms of the parameters that could be sizes."""
        return _looked_up(self._logs, rows)


def numbers(values: Sequence[Value]) -> Floats | None:
    """None unless every value is a finite number."""
    if not all(isinstance(value, int | float) for value in values):
        return None
    array = np.array(values, float)
    return array if np.isfinite(array).all() else None


def nearest_position(value: Value, values: Sequence[Value]) -> int:
    """Where the value is, or else the nearest number; -1 for a name that the list lacks."""
    if len(values) == 1:
        return 0
    if value in values:
        return values.index(value)
    sizes = numbers([value, *values])
    return -1 if sizes is None else int(np.abs(sizes[1:] - sizes[0]).argmin())


def powers_of_two(values: Sequence[Value]) -> Floats | None:
    """1 for a power of two or zero, else 0. None unless the values are three or more whole, unsigned numbers."""
    whole = [value for value in values if isinstance(value, int) and value >= 0]
    return np.array([value.bit_count() <= 1 for value in whole], float) if len(whole) == len(values) > 2 else None


def _own_features(values: Sequence[Value]) -> tuple[Floats, Floats]:
    """A row for each of one parameter's values, and each column's weight."""
    sizes = numbers(values)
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
    is_power = powers_of_two(values)
    if is_power is None or is_power.all():
        return []
    twos = [(int(value) & -int(value) or 1).bit_length() for value in values]
    return [(is_power, POWER_OF_TWO_WEIGHT), (np.array(twos, float), 1)]


def _log(sizes: Floats) -> Floats | None:
    """Zero, which often means "off", sits one halving below the smallest other value."""
    return np.log(np.maximum(sizes, sizes[sizes > 0].min() / 2)) if sizes.min() >= 0 < sizes.max() else None


def _log_sizes(values: Sequence[Value]) -> Floats:
    sizes = numbers(values)
    logs = None if sizes is None or len(values) <= 2 else _log(sizes)
    return np.empty((len(values), 0)) if logs is None else logs[:, None]


def _products(logs: Floats) -> Floats:
    """Maps logarithms to those of pairwise products, such as a group's size. Adjacent parameters pair first."""
    pairs = sorted(combinations(range(logs.shape[1]), 2), key=lambda pair: pair[1] - pair[0])[:MOST_PRODUCTS]
    sums = np.zeros((logs.shape[1], len(pairs)), np.float32)
    for column, pair in enumerate(pairs):
        sums[list(pair), column] = 1
    return np.asarray(sums / np.maximum(np.ptp(logs @ sums, axis=0), 0.1), np.float32)


def _unit(column: Floats) -> Floats:
    return np.asarray((column - column.min()) / (np.ptp(column) or 1))


def _centred(table: Floats, positions: Rows) -> Floats:
    return np.asarray(table - table[positions].mean(axis=0), np.float32)


def _looked_up(tables: Sequence[Floats], rows: Rows) -> Floats:
    columns = [table.take(rows[:, at], axis=0) for at, table in enumerate(tables)]
    return np.hstack([np.empty((len(rows), 0), np.float32), *columns])
