"""How a study ends: check and re-time the finalists, then move each of the winner's parameters back."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from autotune.config import Config, config_key
from autotune.measurement import Measurement
from autotune.space.candidates import Candidates
from autotune.study.comparison import Verdict
from autotune.study.counting import Counting, bar, judged
from autotune.study.evaluator import Evaluator
from autotune.study.loop import Trials, nothing_correct
from autotune.study.progress import Progress, Report
from autotune.study.race import race
from autotune.study.record import Contender, Ending, Move, by_time
from autotune.study.subject import Subject

_FINALISTS = 5
_WITHIN = 1.3  # a trial this many times slower than the best is no finalist
_MAX_CHANGES_OF_LEAD = 8


class Finals:
    def __init__(
        self, subject: Subject, evaluator: Evaluator, counting: Counting, trials: Trials, report: Report
    ) -> None:
        self._subject, self._evaluator, self._counting = subject, evaluator, counting
        self._trials, self._report = trials, report
        self._checked: dict[str, Contender] = {}

    def run(self, basis: str, incumbent: Config | None) -> Ending:
        """`incumbent` won an earlier ending of this study, perhaps as a neighbour and not as a trial."""
        for _ in range(len(self._trials) + _MAX_CHANGES_OF_LEAD):
            finalists = self._race_finalists(incumbent)
            if result := self._race_neighbours(finalists[0].config):
                best, default, moves = result
                return Ending(basis, best, default, moves, finalists, self._subject.recipe(best.config))
        raise nothing_correct(self._trials.all)

    def _race_finalists(self, incumbent: Config | None) -> list[Contender]:
        """Those that may win, fastest first."""
        while entrants := [*self._fastest_sound_trials(), *self._sound([incumbent] if incumbent else [])]:
            self._tell("timing the finalists")
            if finalists := [finalist for finalist in self._race(entrants).values() if finalist.may_win]:
                return sorted(finalists, key=_time_ms)
        raise nothing_correct(self._trials.all)

    def _fastest_sound_trials(self) -> list[Contender]:
        self._tell("checking the finalists")
        while trials := by_time(self._trials.all)[:_FINALISTS]:
            slowest_ms = _WITHIN * (trials[0].measurement.time_ms or 0)
            close = [trial.config for trial in trials if (trial.measurement.time_ms or 0) <= slowest_ms]
            if len(sound := self._sound(close)) == len(close):  # any others are now failed trials, so look again
                return sound
        return []

    def _race_neighbours(self, leader: Config) -> tuple[Contender, Contender, list[Move]] | None:
        """The winner, the default and the moves; None if the leader fails. A faster neighbour takes the lead."""
        default, led = self._subject.default, [leader]
        while True:
            self._tell("moving each parameter back")
            moved = {name: moved_back(leader, name, default, self._subject.candidates) for name in leader}
            neighbours = {name: config for name, config in moved.items() if config != leader}
            raced = self._race(self._contenders([leader, default, *neighbours.values()]))
            best = raced[config_key(leader)]
            if not best.may_win:
                return None
            rivals = [rival for rival in raced.values() if rival.config not in led and _beats(rival, best, default)]
            if not rivals or len(led) > _MAX_CHANGES_OF_LEAD:
                moves = [_move(name, raced[config_key(config)], leader) for name, config in neighbours.items()]
                return best, raced[config_key(default)], moves
            leader = min(rivals, key=_time_ms).config
            led.append(leader)

    def _sound(self, configs: Sequence[Config]) -> list[Contender]:
        return [contender for contender in self._contenders(configs) if contender.may_win]

    def _contenders(self, configs: Sequence[Config]) -> list[Contender]:
        """Verified, counted by every source, and checked for bounds and races."""
        unchecked = {config_key(config): config for config in configs if config_key(config) not in self._checked}
        untried = {key: self._evaluator.submit(c) for key, c in unchecked.items() if not self._usable_trial(c)}
        measured = {key: future.result() for key, future in untried.items()}
        uncounted = [(config, self._usable_trial(config) or measured[key]) for key, config in unchecked.items()]
        for (key, config), measurement in zip(unchecked.items(), self._counting.in_full(uncounted), strict=True):
            if key not in measured:
                self._trials.remeasured(config, judged(measurement))
            self._checked[key] = Contender(config, measurement, bar(measurement))
        return [self._checked[config_key(config)] for config in configs]

    def _usable_trial(self, config: Config) -> Measurement | None:
        """A barred trial has lost its time, which the comparison still needs."""
        trial = self._trials.get(config)
        return trial.measurement if trial and not bar(trial.measurement) else None

    def _race(self, contenders: Iterable[Contender]) -> dict[str, Contender]:
        entrants = {config_key(contender.config): contender for contender in contenders}
        raced = dict(zip(entrants, race(self._evaluator, list(entrants.values())), strict=True))
        for key, contender in raced.items():
            if entrants[key].measurement.ok and not contender.measurement.ok:
                self._checked[key] = contender
                self._trials.remeasured(contender.config, contender.measurement)
        return raced

    def _tell(self, stage: str) -> None:
        correct = by_time(self._trials.all)
        progress = Progress(stage, len(self._trials), len(self._trials) - len(correct))
        self._report(replace(progress, best_ms=correct[0].measurement.time_ms) if correct else progress)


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


def _move(name: str, neighbour: Contender, best: Config) -> Move:
    return Move(name, neighbour, [other for other in best if other != name and neighbour.config[other] != best[other]])


def _beats(rival: Contender, leader: Contender, default: Config) -> bool:
    """By more than the noise, where that is known. The default needs only to be no slower."""
    ratio = rival.over(leader)
    if not (rival.may_win and ratio and ratio.value < 1):
        return False
    return ratio.verdict is not Verdict.TIE or rival.config == default


def _time_ms(contender: Contender) -> float:
    return contender.measurement.time_ms or float("inf")
