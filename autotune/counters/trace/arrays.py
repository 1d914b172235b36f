"""Small array routines that the analyses share."""

import numpy as np

from autotune.counters.trace.layout import Array


def starts_a_run(ordered: Array) -> Array:
    """True where a value differs from the one before it along the last axis."""
    changes = np.ones(ordered.shape, bool)
    changes[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    return changes


def distinct(values: Array) -> Array:
    """np.unique hashes, which is several times slower on these sizes."""
    ordered = np.sort(values, axis=None)
    return np.asarray(ordered[starts_a_run(ordered)])


def ratio(numerator: Array, denominator: Array) -> Array:
    """Zero where the denominator is."""
    return np.asarray(np.divide(numerator, denominator, out=np.zeros(np.shape(numerator)), where=denominator != 0))


def grain_bytes(places: Array, sizes: list[int], most: int) -> int:
    """The largest power of two, up to `most`, that divides all of these."""
    bits = int(np.bitwise_or.reduce(places, initial=np.bitwise_or.reduce(sizes) | most))
    return bits & -bits
