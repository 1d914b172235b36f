"""The further inputs that a finalist is checked on, as ranges of numbers. Nothing here touches a device."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any

import numpy as np

from autotune.space.elements import Array
from autotune.space.plan import Plan

_PLANTED = 6
_SMALL = 2.0**-20  # its sixth power is still a normal float
_OCTAVES = 16


class Distribution(Enum):
    PLAIN = auto()
    SIGNED = auto()
    NEGATIVE = auto()
    SMALL = auto()
    LARGE = auto()
    WIDE = auto()
    HIGH_EXTREMES = auto()
    LOW_EXTREMES = auto()


class Reach(IntEnum):
    """How far values go where the space declares no range. A set on which the default fails steps down."""

    USUAL = 0  # 0 to 1, and 0 to 99
    FLOATS = 1  # whole numbers stay as usual, since they may be indices
    ALL = 2


@dataclass(frozen=True)
class InputSet:
    name: str  # as a message gives it
    distribution: Distribution
    seed: int
    reach: Reach = Reach.ALL
    only_in_place: bool = False  # other buffers are drawn plain
    is_generated: bool = False  # the space's `inputs` function is called again, which may be slow
    is_targeted: bool = False  # the extremes lie wherever one configuration's trace shows no access
    is_broad: bool = False  # and they take any value of the range
    overrides_fills: bool = False  # constants and given data are drawn too, as a last resort
    overrides_data: bool = False  # given floats are drawn; given whole numbers stay, since they may be indices

    @property
    def keeps_updates_large(self) -> bool:
        """Where all inputs are tiny, their products sink into the rounding of the value that they update."""
        return self.only_in_place or self.distribution not in (Distribution.SMALL, Distribution.WIDE)


# Dense sets come first. A kernel that indexes by its input then strays near a buffer, where a guard band shows it.
SETS = (
    InputSet("values of both signs", Distribution.SIGNED, 1),
    InputSet("large values", Distribution.LARGE, 2),
    InputSet("a few high extremes", Distribution.HIGH_EXTREMES, 3),
    InputSet("a few low extremes", Distribution.LOW_EXTREMES, 4),
    InputSet("small values", Distribution.SMALL, 5),
    InputSet("low values", Distribution.NEGATIVE, 6),
    InputSet("values of a wide range", Distribution.WIDE, 7),
    InputSet("small values to update in place", Distribution.SMALL, 8, only_in_place=True),
    InputSet("another seed", Distribution.PLAIN, 9, is_generated=True),
)
# A program's own data may be constant or symmetric, which would hide a fault in a rewritten kernel or its compiler.
REDRAWN = InputSet("random floats in place of the given data", Distribution.PLAIN, 14, Reach.USUAL, overrides_data=True)
TARGETED = (
    InputSet("high values in the elements that it leaves out", Distribution.HIGH_EXTREMES, 10, is_targeted=True),
    InputSet("low values in the elements that it leaves out", Distribution.LOW_EXTREMES, 11, is_targeted=True),
    # For a search after one of the usual values.
    InputSet(
        "low values in all that it reads", Distribution.HIGH_EXTREMES, 12, Reach.USUAL, is_targeted=True, is_broad=True
    ),
    InputSet(
        "high values in all that it reads", Distribution.LOW_EXTREMES, 13, Reach.USUAL, is_targeted=True, is_broad=True
    ),
)


@dataclass(frozen=True)
class InputCase:
    """One configuration on one set."""

    plan: Plan
    default: Plan | None  # None if it does not run
    shares_layout: bool  # with a default that runs
    timeout_s: float
    input_set: InputSet = SETS[0]


@dataclass(frozen=True)
class Spread:
    """Values from `low` to `high`. Their distances from `centre` are shrunk by up to 2**octaves, at random."""

    low: float
    centre: float
    high: float
    octaves: float = 0


@dataclass(frozen=True)
class Range:
    """What one buffer may hold."""

    dtype: np.dtype[Any]
    low: float
    high: float
    is_open: bool  # only the usual range, which the user did not ask for

    def spread(self, distribution: Distribution, is_targeted: bool = False) -> Spread:
        """For extremes, that of the quiet values between them."""
        if distribution is Distribution.PLAIN:
            return self._fitted(self.low, self.low, self.high)
        if distribution in (Distribution.HIGH_EXTREMES, Distribution.LOW_EXTREMES):
            return self._quiet(distribution, _SMALL if is_targeted else 1 / 16)
        return self._beyond(distribution) if self.is_open else self._within(distribution)

    def extremes(self, distribution: Distribution, is_broad: bool = False) -> Spread:
        """The top or bottom sixteenth of all that is allowed, or else all of it. Its centre is the very end."""
        # As an index, an extreme still lands in a guard band.
        far = min(self._large, 8000)
        low, high = (max(-far, self._limits[0]), far) if self.is_open else (self.low, self._top)
        if is_broad:
            return self._fitted(low, high if distribution is Distribution.HIGH_EXTREMES else low, high, _OCTAVES / 2)
        step = self._part(high - low, 1 / 16)
        return (
            self._fitted(high - step, high, high)
            if distribution is Distribution.HIGH_EXTREMES
            else self._fitted(low, low, low + step)
        )

    def planted(self, distribution: Distribution, count: int, rng: np.random.Generator) -> tuple[Array, list[float]]:
        """Places and values. Of extremes, the last element is the most extreme, so that it decides a maximum."""
        if distribution not in (Distribution.HIGH_EXTREMES, Distribution.LOW_EXTREMES):
            outliers = self._outliers(rng) if distribution is Distribution.WIDE else []
            return rng.integers(count, size=len(outliers)), outliers
        ends = self.extremes(distribution)
        places = np.array([*rng.integers(count, size=_PLANTED), 0, count - 1])
        shares = rng.uniform(0.1, 1, _PLANTED + 1)
        values = [ends.centre + self._part(ends.low + ends.high - 2 * ends.centre, share) for share in shares]
        return places, [*values, ends.centre]

    def _outliers(self, rng: np.random.Generator) -> list[float]:
        """What no draw gives. They are few, so that no floats tie and no sum of whole numbers overflows."""
        if self._is_float:
            return [0] * (self.low <= 0 < self.high)
        if not self.is_open or self.dtype.itemsize < 4:
            return []
        exact = 2 ** (24 if self.dtype.itemsize == 4 else 53)  # a float of that size holds no odd number beyond
        top_bit = [int(0.6 * self._limits[1])] * (self.dtype.kind == "u")  # negative values set it in signed types
        return [*(exact + 4 * int(n) + 3 for n in rng.integers(exact // 4, size=_PLANTED)), *top_bit]

    def _beyond(self, distribution: Distribution) -> Spread:
        usual, large = self.high, self._large
        small = (2.0**-7 if self.dtype.itemsize == 2 else _SMALL) if self._is_float else 1
        spreads = {
            Distribution.SIGNED: (-usual, 0, usual if self.dtype.kind != "u" else 255, 0),
            Distribution.NEGATIVE: (-usual, -usual, -small, 0),
            Distribution.SMALL: (0, 0, small, 0),
            Distribution.LARGE: (0, 0, large, 0),
            Distribution.WIDE: (-large, 0, large, _OCTAVES),
        }
        return self._fitted(*spreads[distribution])

    def _within(self, distribution: Distribution) -> Spread:
        low, top, span = self.low, self._top, self.high - self.low
        zero, quarter = min(max(0, low), top), self._part(span, 1 / 4)
        near = self._step(zero, _SMALL) or 1
        spreads = {
            Distribution.SIGNED: (low, zero, top, 0),
            Distribution.NEGATIVE: (low, low, low + quarter, 0),
            Distribution.SMALL: (max(low, zero - near), zero, min(top, zero + near), 0),
            Distribution.LARGE: (top - quarter, top, top, 0),
            Distribution.WIDE: (
                low,
                zero,
                top,
                min(_OCTAVES, float(np.log2(1.0 + span))) if not self._is_float else _OCTAVES,
            ),
        }
        return self._fitted(*spreads[distribution])

    def _quiet(self, distribution: Distribution, share: float) -> Spread:
        """Near zero, so that one extreme shows in a sum, unless zero is itself near the extremes."""
        if self.is_open and self.dtype.kind != "u":
            return self._fitted(0, 0, self._step(0, share) or 1)
        zero, middle = min(max(0, self.low), self._top), self.low + self._part(self.high - self.low, 1 / 2)
        quarter = self._part(self.high - self.low, 1 / 4)
        if distribution is Distribution.HIGH_EXTREMES:
            start = zero if zero <= middle + quarter else self.low
            return self._fitted(start, start, start + self._step(start, share))
        start = zero if zero >= middle - quarter > self.low else self._top
        return self._fitted(start - self._step(start, share), start, start)

    def _step(self, start: float, share: float) -> float:
        """That share of the range, or enough of it for floats near `start` to differ, since ties break either way."""
        span = self.high - self.low
        least = max(abs(start) / 256, float(np.finfo(self.dtype).tiny) * 64) if self._is_float else 0
        return max(self._part(span, share), min(span / 16, least))

    @property
    def _is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def _large(self) -> float:
        if self._is_float:
            return 16 if self.dtype.itemsize == 2 else 1000
        return min(2**17, self._limits[1])  # beyond 16 bits

    @property
    def _top(self) -> float:
        """Random floats stay below `high`, and a kernel that makes an index of one relies on that."""
        return self.high - (self.high - self.low) / 1024 if self._is_float else self.high

    @property
    def _limits(self) -> tuple[float, float]:
        return (-np.inf, np.inf) if self._is_float else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)

    def _part(self, span: float, share: float) -> float:
        return span * share if self._is_float else int(span * share)

    def _fitted(self, low: float, centre: float, high: float, octaves: float = 0) -> Spread:
        least, most = self._limits
        low, centre, high = (min(max(value, least), most) for value in (low, centre, high))
        return Spread(low, centre, high, octaves)


def has_structure(data: Array, left_out: Array) -> bool:
    """Whether given data lets a correct kernel leave elements out: it is sorted or symmetric, or they are zeros."""
    lines = [(data.ravel(), 0), *((data, axis) for axis in range(data.ndim) if data.ndim > 1 and data.shape[axis] > 4)]
    for values, axis in lines:
        earlier, later = (np.delete(values, end, axis) for end in (-1, 0))
        if (earlier <= later).all() or (earlier >= later).all():
            return True
    side = round(data.size**0.5)
    square = data.reshape(side, side) if side * side == data.size else None
    is_symmetric = square is not None and np.array_equal(np.abs(square), np.abs(square.T))
    return is_symmetric or (left_out.sum() > 1 and not data[left_out].any())


def with_extremes(data: Array, places: Array, distribution: Distribution) -> Array:
    """Given data with its own largest or smallest value in those places, and nothing beyond its median elsewhere."""
    values = np.sort(data[np.isfinite(data)])
    if not values.size:
        return data
    middle = values[values.size // 2]
    end, other_end, held_back = (
        (values[-1], values[0], np.minimum)
        if distribution is Distribution.HIGH_EXTREMES
        else (values[0], values[-1], np.maximum)
    )
    return np.asarray(np.where(places, end, held_back(data, other_end if middle == end else middle)))
