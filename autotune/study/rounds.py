"""Time a few configurations in interleaved rounds, so that drift falls on all alike."""

import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autotune.measure import Evaluator
from autotune.measure.samples import SMALLEST_DIFFERENCE, is_hopeless, median_interval
from autotune.measurement import Measurement
from autotune.store.records import Contender
from autotune.study.budget import FEWEST_SAMPLES

_FAR_BEHIND = 2  # times slower than the fastest: how noisy it is changes no decision
_SAMPLES_FOR_ALL = 5
_NOW_AND_THEN = 3  # rounds


@dataclass(frozen=True)
class Rounds:
    fewest: int = FEWEST_SAMPLES
    most: int = 61
    patience_s: float = 2.0  # for the times to settle


FINAL = Rounds()
PRELIMINARY = Rounds(3, 3)


def time_interleaved(evaluator: Evaluator, contenders: Sequence[Contender], rounds: Rounds = FINAL) -> list[Contender]:
    """Each gets a new sample in every round. Every sample is verified, and a failure ends its contender."""
    samples: dict[int, list[float]] = {at: [] for at, contender in enumerate(contenders) if contender.measurement.ok}
    failures: dict[int, Measurement] = {}
    started, shuffle = time.monotonic(), random.Random(0)
    for done in range(1, (rounds.most if evaluator.repeats else 1) + 1):
        best_ms = min(map(min, samples.values()), default=None) if done > _SAMPLES_FOR_ALL else None
        for at in shuffle.sample(list(samples), len(samples)):
            if best_ms and _sits_out(min(samples[at]), best_ms, done):
                continue
            measured = evaluator.retime(contenders[at].config)
            samples[at] += measured.samples_ms
            if not measured.ok:
                failures[at] = measured
                del samples[at]
        is_late = time.monotonic() - started > rounds.patience_s
        if done >= rounds.fewest and (is_late or _settled(list(samples.values()))):
            break
    return [_with_samples(contender, samples.get(at), failures.get(at)) for at, contender in enumerate(contenders)]


def _sits_out(time_ms: float, best_ms: float, done: int) -> bool:
    """One that is far behind still runs now and then, so that its samples span the same drift."""
    return is_hopeless(time_ms, best_ms) or (time_ms > _FAR_BEHIND * best_ms and done % _NOW_AND_THEN > 0)


def _settled(all_samples: list[list[float]]) -> bool:
    fastest = min(map(statistics.median, all_samples), default=0)
    intervals = (median_interval(samples) for samples in all_samples if min(samples) < _FAR_BEHIND * fastest)
    return all(high / low - 1 < 2 * SMALLEST_DIFFERENCE for low, high in filter(None, intervals))


def _with_samples(contender: Contender, samples: list[float] | None, failure: Measurement | None) -> Contender:
    if not samples:
        return replace(contender, measurement=failure or contender.measurement)
    retimed = replace(contender.measurement, time_ms=statistics.median(samples), samples_ms=samples)
    return replace(contender, measurement=retimed)
