"""When a configuration has been timed enough. Plain numbers in, a decision out."""

import math
import statistics
from collections.abc import Sequence

MIN_SAMPLES = 3
MAX_SAMPLES = 31
_STABLE = 0.01  # standard error of the median, relative to it
_BUDGET_MS = 250
_CLEAR_LOSER = 1.5
_SAMPLE_MS = 0.25  # timestamps can tick in whole microseconds
_MAX_BATCH = 32
_WARM_UP_MS = 20
_MAX_WARM_UP_RUNS = 8


def warm_up_runs(time_ms: float) -> int:
    """A last-level cache resists being filled by one pass, so data that nearly fill it take several to settle in."""
    return min(_MAX_WARM_UP_RUNS, math.ceil(_WARM_UP_MS / max(time_ms, 1e-6)))


def batch_size(time_ms: float) -> int:
    """How many runs make one sample."""
    return min(_MAX_BATCH, math.ceil(_SAMPLE_MS / max(time_ms, 1e-6)))


def enough(samples_ms: Sequence[float], spent_ms: float, best_ms: float | None) -> bool:
    if len(samples_ms) < MIN_SAMPLES:
        return False
    if best_ms is not None and min(samples_ms) > _CLEAR_LOSER * best_ms:
        return True
    return len(samples_ms) >= MAX_SAMPLES or spent_ms >= _BUDGET_MS or _relative_error(samples_ms) <= _STABLE


def _relative_error(samples: Sequence[float]) -> float:
    median = statistics.median(samples)
    # The mean deviation: with three samples, a median one would call any two that agree stable.
    spread = statistics.fmean(abs(sample - median) for sample in samples) * math.sqrt(math.pi / 2)
    return 1.25 * spread / math.sqrt(len(samples)) / median
