"""Medians, ratios and verdicts from interleaved samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

_RESAMPLES = 2000
_PERCENTILES = (2.5, 97.5)
_NOISY = 1.1  # 5% either way
SMALLEST_DIFFERENCE = 0.01  # less than this is a tie, however quiet the device


class Verdict(StrEnum):
    FASTER = "faster"
    SLOWER = "slower"
    TIE = "tie"
    UNKNOWN = "unknown"  # one sample, so no noise figure


@dataclass(frozen=True)
class Ratio:
    """One configuration's median time over another's."""

    value: float
    interval: tuple[float, float] | None  # 95%

    @property
    def is_noisy(self) -> bool:
        """Whether its interval could hide a difference that matters."""
        return self.interval is not None and self.interval[1] / self.interval[0] > _NOISY

    @property
    def verdict(self) -> Verdict:
        if self.interval is None:
            return Verdict.UNKNOWN
        low, high = self.interval
        if low <= 1 <= high or abs(self.value - 1) < SMALLEST_DIFFERENCE:
            return Verdict.TIE
        return Verdict.SLOWER if self.value > 1 else Verdict.FASTER


def ratio(samples: Sequence[float], base: Sequence[float]) -> Ratio:
    """Samples of the same round are resampled together, so that a slow spell which hit both cancels."""
    value = float(np.median(samples) / np.median(base))
    if min(len(samples), len(base)) < 2:
        return Ratio(value, None)
    low, high = np.percentile(_resampled_medians(samples) / _resampled_medians(base), _PERCENTILES)
    return Ratio(value, (float(low), float(high)))


def _resampled_medians(samples: Sequence[float]) -> NDArray[np.float64]:
    """The seed is fixed, so lists of one length are resampled alike."""
    rounds = np.random.default_rng(0).integers(len(samples), size=(_RESAMPLES, len(samples)))
    return np.asarray(np.median(np.asarray(samples)[rounds], axis=1))


def median_interval(samples: Sequence[float]) -> tuple[float, float] | None:
    return ratio(samples, [1.0] * len(samples)).interval
