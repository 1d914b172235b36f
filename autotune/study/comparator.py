"""Verify, time and count the few configurations that a study compares."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import wait
from dataclasses import replace

import numpy as np

from autotune.config import Config, config_key
from autotune.counters import Coverage
from autotune.measure import Evaluator, Form
from autotune.measurement import Depth, Measurement
from autotune.space.candidates import Candidates
from autotune.store import Store
from autotune.store.records import Comparison, Contender, Move
from autotune.study.counting import Counting, Measured, certain_fault, failed_if_faulty
from autotune.study.problem import Problem
from autotune.study.rounds import FINAL, Rounds, time_interleaved
from autotune.study.trials import Trials
from autotune.study.verifier import Verifier
from autotune.study.walk import Walk, differences, route

Count = Callable[[Counting, Sequence[Measured]], list[Measurement]]


class Comparator:
    """Verifies, counts and times the configurations that a study compares. A trial that fails here is marked so."""

    def __init__(
        self, candidates: Candidates, evaluator: Evaluator, counting: Counting, trials: Trials, verifier: Verifier
    ) -> None:
        self._candidates, self._evaluator, self._counting, self._trials = candidates, evaluator, counting, trials
        self._verifier, self._budget = verifier, verifier.budget
        self._checked: dict[str, Contender] = {}
        self._untried: dict[str, Measurement] = {}

    def compare(self, best: Config, other: Config, rounds: Rounds = FINAL) -> Comparison:
        """Timed, and not yet counted. It leaves out the configurations that there is no time for."""
        moved, sides = neighbours(best, other, self._candidates), self.uncounted([best, other])
        self.prebuild(best, other)
        entrants, between, probes = self._affordable(list(moved.values()), sides), list[Config](), list[Config]()
        if all(side.measurement.ok for side in sides):
            moves = _comparison(entrants, best, other, moved).moves
            moved_ms = {move.name: move.contender.measurement.time_ms or math.inf for move in moves}
            between = route(best, other, moved_ms, self._candidates.__contains__)
            entrants = self._affordable(between, list(entrants.values()))
            first_times = _comparison(entrants, best, other, moved, between)
            self.prebuild_traces(_worth_counting(first_times))
            probes = Walk(first_times).probes(self._candidates.__contains__)
            entrants = self._affordable(probes, list(entrants.values()))
        return _comparison(self.time_interleaved(entrants.values(), rounds), best, other, moved, between, probes)

    def prebuild(self, best: Config, other: Config) -> None:
        """What comparing the two will need, in the order that it is waited for."""
        self._evaluator.prebuild(list(neighbours(best, other, self._candidates).values()), Form.PLAIN)
        self._evaluator.prebuild([best], Form.TRACED)
        self._evaluator.prebuild([best, other], Form.COVERAGE)
        self.prebuild_traces([other])

    def prebuild_traces(self, configs: Sequence[Config]) -> None:
        self._counting.prebuild(configs, Form.TRACED)

    def _affordable(self, configs: Sequence[Config], certain: Sequence[Contender]) -> dict[str, Contender]:
        """The `certain` ones, of which the first two are already paid for, and as many others as can be timed."""
        budget, entrants = self._budget, {config_key(contender.config): contender for contender in certain}
        cost_s = sum(budget.samples_s(contender.measurement.time_ms) for contender in certain[2:])
        if budget.affords(cost_s + 2 * budget.trial_s):
            self._run(configs, (budget.spare_s - cost_s) / 2 if budget.limit_s else None)
        for contender in self.uncounted([config for config in configs if self._known(config)]):
            more_s = budget.samples_s(contender.measurement.time_ms)
            if (key := config_key(contender.config)) not in entrants and budget.affords(cost_s + more_s):
                entrants[key], cost_s = contender, cost_s + more_s
        return entrants

    def prepare_to_count(self, timed: Comparison, others: Sequence[Config]) -> list[Config]:
        configs = [*_worth_counting(timed), *others]
        self._counting.prebuild(configs, Form.TRACED, Form.REPLAYED)
        return configs

    def counted(self, timed: Comparison, others: Sequence[Config] = ()) -> Comparison:
        """With its times as they are. The `others` are counted in the same batch."""
        self.contenders(self.prepare_to_count(timed, others))
        moves, pairs = (
            [replace(m, contender=self.updated(m.contender)) for m in ms] for ms in (timed.moves, timed.pairs)
        )
        best, other, *between = map(self.updated, (timed.best, timed.other, *timed.between))
        return Comparison(best, other, moves, pairs, between)

    def updated(self, timed: Contender) -> Contender:
        """With the counters and faults that have been found since it was timed."""
        [known] = self.uncounted([timed.config])
        if not (known.measurement.ok and timed.measurement.ok):
            return known if timed.measurement.ok else timed
        return Contender(timed.config, replace(timed.measurement, readings=known.measurement.readings), known.barred)

    def uncounted(self, configs: Sequence[Config]) -> list[Contender]:
        return [
            Contender(config, measured, certain_fault(measured) if measured.ok else None)
            for config, measured in self.measured(configs)
        ]

    def contenders(self, configs: Sequence[Config], count: Count = Counting.in_full) -> list[Contender]:
        """Verified, counted (by every source, unless `count` says otherwise), and checked for bounds and races."""
        measured = self.measured(list({config_key(config): config for config in configs}.values()))
        counted = count(self._counting, measured)
        for (config, _), measurement in zip(measured, counted, strict=True):
            if config_key(config) not in self._untried:
                self._trials.remeasured(config, failed_if_faulty(measurement))
            self._checked[config_key(config)] = Contender(config, measurement, certain_fault(measurement))
        return self.uncounted(configs)

    def eligible(self, configs: Sequence[Config], depth: Depth = Depth.FINALIST) -> list[Contender]:
        """Those that may win, once they are also checked on further inputs. A trace, which costs more, comes last."""
        passing = self._passing(configs, min(depth, Depth.FINALIST))
        if depth is Depth.WINNER:
            self.contenders(passing, Counting.traced)
        for contender in self.uncounted(configs):
            if contender.barred and all(contender.config != config for _, config in self._verifier.rejected):
                self._verifier.reject(contender.config, contender.measurement, contender.barred, Depth.WINNER)
        return [contender for contender in self.uncounted(self._passing(passing, depth)) if contender.may_win]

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
                self.fail(config, after)
        return passing

    def verify_again(self, config: Config) -> str | None:
        """What is wrong with it now, whatever was found before."""
        if not (measurement := self._verifier.in_full(config)).ok:
            self.fail(config, measurement)
        return measurement.reason

    def fail(self, config: Config, measurement: Measurement) -> None:
        self._checked[config_key(config)] = Contender(config, measurement)
        self._trials.remeasured(config, measurement)

    def measured(self, configs: Sequence[Config]) -> list[Measured]:
        """With the fullest measurement that there is. One that is no trial is run now."""
        self._run(configs, None)
        return [(config, known) for config in configs if (known := self._known(config))]

    def _run(self, configs: Sequence[Config], timeout_s: float | None) -> None:
        new = {config_key(config): config for config in configs if not self._known(config)}
        running = {key: self._evaluator.submit(config) for key, config in new.items()}
        late = wait(running.values(), timeout_s).not_done
        self._evaluator.abandon([new[key] for key, future in running.items() if future in late])
        self._budget.was_short |= bool(late)
        self._untried |= {key: future.result() for key, future in running.items() if future not in late}

    def time_interleaved(self, contenders: Iterable[Contender], rounds: Rounds = FINAL) -> dict[str, Contender]:
        entrants = {config_key(contender.config): contender for contender in contenders}
        timed = dict(zip(entrants, time_interleaved(self._evaluator, list(entrants.values()), rounds), strict=True))
        for key, contender in timed.items():
            if entrants[key].measurement.ok and not contender.measurement.ok:
                self.fail(contender.config, contender.measurement)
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


def comparator_for(problem: Problem, evaluator: Evaluator, store: Store, study: str, counters: Coverage) -> Comparator:
    """To measure more of a study that has ended."""
    counting, verifier = (
        Counting(evaluator, problem.device, store, counters, None),
        Verifier(evaluator, problem.default),
    )
    return Comparator(problem.candidates, evaluator, counting, Trials(store, study), verifier)


def neighbours(config: Config, towards: Config, candidates: Candidates) -> dict[str, Config]:
    return {name: moved_back(config, name, towards, candidates) for name in config if config[name] != towards[name]}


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


def _comparison(
    timed: dict[str, Contender],
    best: Config,
    other: Config,
    moved: dict[str, Config],
    between: Sequence[Config] = (),
    probes: Sequence[Config] = (),
) -> Comparison:
    """Of those that were timed."""

    def moves(named: Iterable[tuple[str, Config]]) -> list[Move]:
        return [
            Move(name, timed[config_key(config)], [also for also in differences(config, best) if also != name])
            for name, config in named
            if config_key(config) in timed
        ]

    pairs = moves((differences(config, best)[0], config) for config in probes)
    walked = [timed[key] for key in map(config_key, between) if key in timed]
    return Comparison(timed[config_key(best)], timed[config_key(other)], moves(moved.items()), pairs, walked)


def _worth_counting(timed: Comparison) -> list[Config]:
    """The two sides, then both ends of each step that gains, the largest first."""
    steps = Walk(timed).steps if timed.best.measurement.ok and timed.other.measurement.ok else []
    gains = sorted((step for step in steps if step.is_gain), key=lambda step: -step.saved_ms)
    return [timed.best.config, timed.other.config, *(end.config for step in gains for end in (step.before, step.after))]
