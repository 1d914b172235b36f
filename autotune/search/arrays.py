"""Array types and small array helpers that the search's models share."""

import numpy as np
from numpy.typing import NDArray

from autotune.space.candidates import Rows

Floats = NDArray[np.floating]
Positions = NDArray[np.intp]
Key = tuple[int, ...]  # one row of `Candidates`, as a dictionary key


def key(row: Rows) -> Key:
    return tuple(row.tolist())


def spread_evenly(count: int, most: int) -> Positions:
    """At most `most` of the positions below `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def smallest(values: NDArray[np.number], most: int) -> Positions:
    """Where the smallest values are, in no particular order."""
    return np.argpartition(values, most)[:most] if len(values) > most else np.arange(len(values))


def moves_from(rows: Rows, origin: Rows) -> Positions:
    """How many parameters of each row differ from the origin's."""
    return np.asarray((rows != origin) @ np.ones(len(origin), np.uint16), np.intp)
