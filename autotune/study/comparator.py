"""Check a few configurations in full, and time them in interleaved rounds so that drift falls on all alike."""

import itertools
import random
import statistics
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autotune.config import Config, config_key
from autotune.counters import Coverage
from autotune.measure import Evaluator
from autotune.measure.samples import SMALLEST_DIFFERENCE, is_hopeless, median_interval
from autotune.measurement import Depth, Measurement
from autotune.space.candidates import Candidates
from autotune.store import Store
from autotune.store.records import Comparison, Contender, Move
from autotune.study.counting import Counting, Measured, certain_fault, failed_if_faulty
from autotune.study.problem import Problem
from autotune.study.trials import Trials
from autotune.study.verifier import Verifier

_PAIRED = 3  # the costliest parameters, which are also moved two at a time
_COSTLY = 1.05
_BUDGET_S = 5.0
_HOPELESS = 2  # times slower than the fastest: how noisy it is changes no decision


@dataclass(frozen=True)
class Rounds:
    fewest: int
    most: int


FINAL = Rounds(9, 61)
PRELIMINARY = Rounds(3, 5)


class Comparator:
    """Verifies, counts and times the configurations that a study compares. A trial that fails here is marked so."""

    def __init__(
        self, candidates: Candidates, evaluator: Evaluator, counting: Counting, trials: Trials, verifier: Verifier
    ) -> None:
        self._candidates, self._evaluator, self._counting, self._trials = candidates, evaluator, counting, trials
        self._verifier = verifier
        self._checked: dict[str, Contender] = {}
        self._untried: dict[str, Measurement] = {}

    def compare(self, best: Config, other: Config, between: Sequence[Config] = ()) -> Comparison:
        moved = {name: moved_back(best, name, other, self._candidates) for name in best if best[name] != other[name]}
        entrants = self.contenders([best, other, *moved.values()])
        pairs = self._pairs(best, dict(zip(moved, entrants[2:], strict=True)), entrants[0])
        uncounted = [Contender(*measured) for measured in self.measured(between)]
        timed = self.time_interleaved([*uncounted, *entrants, *self.contenders(list(pairs.values()))])
        return Comparison(
            best=timed[config_key(best)],
            other=timed[config_key(other)],
            moves=[Move(name, timed[config_key(c)], _others_changed(name, c, best)) for name, c in moved.items()],
            pairs=[Move(one, timed[config_key(config)], [two]) for (one, two), config in pairs.items()],
            between=[timed[config_key(config)] for config in between],
        )

    def contenders(self, configs: Sequence[Config]) -> list[Contender]:
        """Verified, counted by every source, and checked for bounds and races."""
        unchecked = {config_key(config): config for config in configs if config_key(config) not in self._checked}
        counted = self._counting.in_full(self.measured(list(unchecked.values())))
        for (key, config), measurement in zip(unchecked.items(), counted, strict=True):
            if key not in self._untried:
                self._trials.remeasured(config, failed_if_faulty(measurement))
            self._checked[key] = Contender(config, measurement, certain_fault(measurement))
        return [self._checked[config_key(config)] for config in configs]

    def eligible(self, configs: Sequence[Config], depth: Depth = Depth.FINALIST) -> list[Contender]:
        """Those that may win, once they are also checked on further inputs. Counting, which costs more, comes last."""
        for contender in self.contenders(self._passing(configs, min(depth, Depth.FINALIST))):
            if contender.barred and all(contender.config != config for _, config in self._verifier.rejected):
                self._verifier.reject(contender.config, contender.measurement, contender.barred, Depth.WINNER)
        return [contender for contender in self.contenders(self._passing(configs, depth)) if contender.may_win]

    def _passing(self, configs: Sequence[Config], depth: Depth) -> list[Config]:
        hopeful, passing = [], []
        for config in configs:
            if (known := self._checked.get(config_key(config))) and not known.may_win:
                self._trials.remeasured(config, failed_if_faulty(known.measurement))  # it may have become a trial since
            else:
                hopeful.append(config)
        for config, after in zip(hopeful, self._verifier.checked(self.measured(hopeful), depth), strict=True):
            if after.ok:
                passing.append(config)
            else:
                self._fail(config, after)
        return passing

    def verify_again(self, config: Config) -> str | None:
        """What is wrong with it now, whatever was found before."""
        if not (measurement := self._verifier.in_full(config)).ok:
            self._fail(config, measurement)
        return measurement.reason

    def _fail(self, config: Config, measurement: Measurement) -> None:
        self._checked[config_key(config)] = Contender(config, measurement)
        self._trials.remeasured(config, measurement)

    def measured(self, configs: Sequence[Config]) -> list[Measured]:
        """With the fullest measurement that there is. One that is no trial is run now."""
        known = [self._known(config) for config in configs]
        running = {config_key(c): self._evaluator.submit(c) for c, m in zip(configs, known, strict=True) if not m}
        self._untried |= {key: future.result() for key, future in running.items()}
        return [
            (config, found or self._untried[config_key(config)]) for config, found in zip(configs, known, strict=True)
        ]

    def time_interleaved(self, contenders: Iterable[Contender], rounds: Rounds = FINAL) -> dict[str, Contender]:
        entrants = {config_key(contender.config): contender for contender in contenders}
        timed = dict(zip(entrants, time_interleaved(self._evaluator, list(entrants.values()), rounds), strict=True))
        for key, contender in timed.items():
            if entrants[key].measurement.ok and not contender.measurement.ok:
                self._fail(contender.config, contender.measurement)
        return timed

    def _known(self, config: Config) -> Measurement | None:
        """A barred trial has lost its time, which a comparison still needs."""
        if checked := self._checked.get(config_key(config)):
            return checked.measurement
        trial = self._trials.get(config)
        return (
            trial.measurement
            if trial and not certain_fault(trial.measurement)
            else self._untried.get(config_key(config))
        )

    def _pairs(self, best: Config, moved: dict[str, Contender], leader: Contender) -> dict[tuple[str, str], Config]:
        times_ms = {
            name: c.measurement.time_ms or 0 for name, c in moved.items() if not _others_changed(name, c.config, best)
        }
        costly = [name for name, time_ms in times_ms.items() if time_ms > _COSTLY * (leader.measurement.time_ms or 0)]
        names = sorted(costly, key=lambda name: -times_ms[name])[:_PAIRED]
        both = {
            pair: best | {name: moved[name].config[name] for name in pair} for pair in itertools.combinations(names, 2)
        }
        return {pair: config for pair, config in both.items() if config in self._candidates}


def comparator_for(problem: Problem, evaluator: Evaluator, store: Store, study: str, counters: Coverage) -> Comparator:
    """To measure more of a study that has ended."""
    counting, verifier = (
        Counting(evaluator, problem.device, store, counters, None),
        Verifier(evaluator, problem.default),
    )
    return Comparator(problem.candidates, evaluator, counting, Trials(store, study), verifier)


def moved_back(config: Config, name: str, towards: Config, candidates: Candidates) -> Config:
    """With that parameter as in `towards`. If that is not valid, the nearest that is: the fewest other changes."""
    moved = config | {name: towards[name]}
    if moved in candidates:
        return moved
    row, goal, column = candidates.row(moved), candidates.row(towards), list(candidates.parameters).index(name)
    assert row is not None and goal is not None
    rows = np.vstack([candidates.rows[candidates.rows[:, column] == goal[column]], goal])
    changed = rows != row
    steps, off_course = np.abs(rows - row).sum(axis=1), (changed & (rows != goal)).sum(axis=1)
    return candidates.config(rows[np.lexsort((steps, off_course, changed.sum(axis=1)))[0]])


def _others_changed(name: str, moved: Config, best: Config) -> list[str]:
    return [other for other in best if other != name and moved[other] != best[other]]


def time_interleaved(evaluator: Evaluator, contenders: Sequence[Contender], rounds: Rounds = FINAL) -> list[Contender]:
    """Each gets a new sample in every round. Every sample is verified, and a failure ends its contender."""
    samples: dict[int, list[float]] = {at: [] for at, contender in enumerate(contenders) if contender.measurement.ok}
    failures: dict[int, Measurement] = {}
    started, shuffle = time.monotonic(), random.Random(0)
    for done in range(1, (rounds.most if evaluator.repeats else 1) + 1):
        best_ms = min(map(min, samples.values()), default=None) if done > PRELIMINARY.most else None
        for at in shuffle.sample(list(samples), len(samples)):
            if best_ms and is_hopeless(min(samples[at]), best_ms):
                continue
            measured = evaluator.retime(contenders[at].config)
            samples[at] += measured.samples_ms
            if not measured.ok:
                failures[at] = measured
                del samples[at]
        is_late = time.monotonic() - started > _BUDGET_S
        if done >= rounds.fewest and (is_late or _settled(list(samples.values()))):
            break
    return [_with_samples(contender, samples.get(at), failures.get(at)) for at, contender in enumerate(contenders)]


def _settled(all_samples: list[list[float]]) -> bool:
    fastest = min(map(statistics.median, all_samples), default=0)
    intervals = (median_interval(samples) for samples in all_samples if min(samples) < _HOPELESS * fastest)
    return all(high / low - 1 < 2 * SMALLEST_DIFFERENCE for low, high in filter(None, intervals))


def _with_samples(contender: Contender, samples: list[float] | None, failure: Measurement | None) -> Contender:
    if not samples:
        return replace(contender, measurement=failure or contender.measurement)
    retimed = replace(contender.measurement, time_ms=statistics.median(samples), samples_ms=samples)
    return replace(contender, measurement=retimed)
