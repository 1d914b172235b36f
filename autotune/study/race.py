"""Time a few configurations again, in turn, so that drift and other load fall on all alike."""

import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autotune.measurement import Measurement
from autotune.study.comparison import SMALLEST_DIFFERENCE, median_interval
from autotune.study.evaluator import Evaluator
from autotune.study.record import Contender

_BUDGET_S = 5.0
_HOPELESS = 2  # times slower than the fastest: how noisy it is changes no decision


@dataclass(frozen=True)
class Length:
    fewest_rounds: int
    most_rounds: int


FINAL = Length(9, 61)
HEAT = Length(3, 5)


def race(evaluator: Evaluator, contenders: Sequence[Contender], length: Length = FINAL) -> list[Contender]:
    """Each comes back with the race's samples. Every sample is verified, and one that fails ends its contender."""
    samples: dict[int, list[float]] = {at: [] for at, contender in enumerate(contenders) if contender.measurement.ok}
    failures: dict[int, Measurement] = {}
    started, shuffle = time.monotonic(), random.Random(0)
    for rounds in range(1, (length.most_rounds if evaluator.repeats else 1) + 1):
        for at in shuffle.sample(list(samples), len(samples)):
            measured = evaluator.retime(contenders[at].config)
            samples[at] += measured.samples_ms
            if not measured.ok:
                failures[at] = measured
                del samples[at]
        is_late = time.monotonic() - started > _BUDGET_S
        if rounds >= length.fewest_rounds and (is_late or _settled(list(samples.values()))):
            break
    return [_with_result(contender, samples.get(at), failures.get(at)) for at, contender in enumerate(contenders)]


def _settled(all_samples: list[list[float]]) -> bool:
    fastest = min(map(statistics.median, all_samples), default=0)
    intervals = [median_interval(samples) for samples in all_samples if min(samples) < _HOPELESS * fastest]
    return all(high / low - 1 < 2 * SMALLEST_DIFFERENCE for low, high in filter(None, intervals))


def _with_result(contender: Contender, samples: list[float] | None, failure: Measurement | None) -> Contender:
    if not samples:
        return replace(contender, measurement=failure or contender.measurement)
    retimed = replace(contender.measurement, time_ms=statistics.median(samples), samples_ms=samples)
    return replace(contender, measurement=retimed)
