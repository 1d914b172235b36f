"""How far a correct configuration may be from the default, beyond the tolerance. Plain numpy."""

from collections.abc import Iterator

import numpy as np

from autotune.device.inputs import Arrays
from autotune.space.expression import Array

_MOST_ERROR = 0.01  # of a value; a result further than this from the precise one is wrong, whatever the default's is
_TYPICAL_TO_WORST = 8  # from the median of rounding errors to the largest among millions
_NUDGES = 2


def is_same_computation(default: Array, precise: Array) -> bool:
    """A kernel that works on its floats' bits computes something else in double precision."""
    both = np.isfinite(default) & np.isfinite(precise)
    ours, theirs = default[both].astype(np.float64), precise[both].astype(np.float64)
    return bool(both.any() and np.linalg.norm(ours - theirs) <= 0.9 * np.linalg.norm(theirs))


def rounding_slack(default: Array, precise: Array) -> Array:
    """A result that is no further from the precise one than the default's, or than the default's usually is."""
    error, size = distance(default, precise), distance(precise, np.zeros_like(precise))
    if not error.any():
        return error
    usual = min(error.max(), _TYPICAL_TO_WORST * np.median(error[error > 0]))
    return np.asarray(np.minimum(1.001 * np.maximum(error, usual), _MOST_ERROR * (size + np.median(size))))


def distance(one: Array, other: Array) -> Array:
    """0 where either is not finite."""
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(np.abs(one.astype(np.float64) - other.astype(np.float64)), posinf=0))


def nudged(inputs: Arrays, share: float) -> Iterator[Arrays]:
    """Floats changed by up to that share, each way in turn and inside their range, as rounding would change them."""
    rng = np.random.default_rng(0)
    for _ in range(_NUDGES):
        steps = {name: share * rng.uniform(-1, 1, array.shape) for name, array in inputs.items()}
        for sign in (1, -1):
            yield {
                name: np.clip(array * (1 + sign * steps[name]), array.min(), array.max()).astype(array.dtype)
                for name, array in inputs.items()
            }
