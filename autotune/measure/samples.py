"""Statistics of timing samples: when there are enough, and whether two configurations differ."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

MIN_SAMPLES = 3
MAX_SAMPLES = 31
_STABLE = 0.01  # standard error of the median, relative to it
_BUDGET_MS = 100  # finalists are timed again
_BEHIND, _CLEAR_LOSER = 1.2, 3
_AGREE = 1.03
_OWN_AVERAGE_MS = 10  # a launch this long has averaged out the noise of short ones
_LONG_MS, _FAR_BEHIND = 100, 4
_SAMPLE_MS = 0.25  # timestamps can tick in whole microseconds
_MAX_BATCH = 32
_WARM_UP_MS = 20
_MAX_WARM_UP_RUNS = 8
_RESAMPLES = 2000
_PERCENTILES = (2.5, 97.5)
_NOISY = 1.1  # 5% either way
SMALLEST_DIFFERENCE = 0.01  # less than this is a tie, however quiet the device


def warm_up_runs(time_ms: float) -> int:
    """A last-level cache resists being filled by one pass, so data that nearly fill it take several to settle in."""
    return min(_MAX_WARM_UP_RUNS, math.ceil(_WARM_UP_MS / max(time_ms, 1e-6)))


def batch_size(time_ms: float) -> int:
    """How many runs make one sample."""
    return min(_MAX_BATCH, math.ceil(_SAMPLE_MS / max(time_ms, 1e-6)))


def middle_mean(times_ms: Sequence[float]) -> float:
    """Of the middle half. A mean resolves less than a tick, but another process's turn on the device would spoil it."""
    return statistics.fmean(sorted(times_ms)[len(times_ms) // 4 : len(times_ms) - len(times_ms) // 4])


def is_hopeless(time_ms: float, best_ms: float | None) -> bool:
    """Whether it is so slow, and so far behind, that more samples would cost much and decide nothing."""
    return best_ms is not None and time_ms > max(_LONG_MS, _FAR_BEHIND * best_ms)


def is_clear_loser(time_ms: float, best_ms: float | None) -> bool:
    """Whether no warm-up could bring it near the best. One launch may have been held up, so it takes two to tell."""
    return best_ms is not None and time_ms > _CLEAR_LOSER * best_ms


def is_steadily_behind(first_ms: float, second_ms: float, best_ms: float | None) -> bool:
    """For launches from a cold cache, which no warm-up would speed up."""
    return best_ms is not None and _agree(
        first_ms, second_ms, over_ms=max(_SAMPLE_MS, _BEHIND * best_ms), within=_AGREE
    )


def are_alike(first_ms: float, second_ms: float) -> bool:
    """Whether two launches from a cold cache tell the time as well as more would."""
    return _agree(first_ms, second_ms, over_ms=_OWN_AVERAGE_MS, within=1 + _STABLE)


def _agree(first_ms: float, second_ms: float, over_ms: float, within: float) -> bool:
    low_ms, high_ms = sorted([first_ms, second_ms])
    return over_ms < low_ms and high_ms < within * low_ms


def enough(samples_ms: Sequence[float], spent_ms: float, best_ms: float | None) -> bool:
    if len(samples_ms) < MIN_SAMPLES:
        return False
    if best_ms is not None and min(samples_ms) > _BEHIND * best_ms:
        return True
    return len(samples_ms) >= MAX_SAMPLES or spent_ms >= _BUDGET_MS or _relative_error(samples_ms) <= _STABLE


def _relative_error(samples: Sequence[float]) -> float:
    median = statistics.median(samples)
    # The mean deviation: with three samples, a median one would call any two that agree stable.
    spread = statistics.fmean(abs(sample - median) for sample in samples) * math.sqrt(math.pi / 2)
    return 1.25 * spread / math.sqrt(len(samples)) / median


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
    ordered, count = np.sort(np.asarray(samples)[rounds], axis=1), len(samples)
    return np.asarray((ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2)


def median_interval(samples: Sequence[float]) -> tuple[float, float] | None:
    if len(samples) < 2:
        return None
    low, high = np.percentile(_resampled_medians(samples), _PERCENTILES)
    return float(low), float(high)


def interval_of_few(samples: Sequence[float]) -> tuple[float, float] | None:
    """Student's, on logarithms. Resampling three readings gives only their range, which is too narrow."""
    if len(samples) < 2:
        return None
    from scipy.special import stdtrit  # slow to load

    logs = np.log(samples)
    reach = stdtrit(len(logs) - 1, _PERCENTILES[1] / 100) * logs.std(ddof=1) / math.sqrt(len(logs))
    return math.exp(logs.mean() - reach), math.exp(logs.mean() + reach)


def ratio_of_few(samples: Sequence[float], base: Sequence[float]) -> Ratio:
    """Paired by round."""
    ratios = [one / other for one, other in zip(samples, base, strict=False)]
    return Ratio(statistics.median(ratios), interval_of_few(ratios))
