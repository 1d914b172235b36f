"""How a study ends: check and re-time the finalists, then move each of the winner's parameters back."""

import math
from dataclasses import replace

from autotune.config import Config
from autotune.device.load import is_busy
from autotune.measurement import Depth
from autotune.study.comparison import Verdict
from autotune.study.evaluator import Evaluator
from autotune.study.moves import Arena, moved_back
from autotune.study.progress import Progress, Report
from autotune.study.record import Comparison, Contender, Ending, by_time
from autotune.study.seeding import Seeding
from autotune.study.subject import Subject
from autotune.study.trials import Trials, nothing_correct
from autotune.study.verifier import Verifier

_MAX_CHANGES_OF_LEAD = 8
_MAX_REPAIRS = 4


class Finals:
    def __init__(
        self, subject: Subject, evaluator: Evaluator, arena: Arena, verifier: Verifier, trials: Trials, report: Report
    ) -> None:
        self._subject, self._evaluator, self._trials, self._report = subject, evaluator, trials, report
        self._arena, self._verifier = arena, verifier
        # A CPU shares its cores and caches with other programs, and with other virtual machines.
        self._seeding = Seeding(trials, self._arena, speed_drifts=subject.device.kind == "cpu")

    def run(self, basis: str, incumbent: Config | None) -> Ending:
        """`incumbent` won an earlier ending of this study, perhaps as a neighbour and not as a trial."""
        while True:  # each round that ends without a winner has failed one more configuration
            finalists = self._race_finalists(incumbent)
            won = self._race_neighbours(finalists[0].config)
            if won.best.may_win and self._arena.sound([won.best.config], Depth.WINNER):
                recipe = self._subject.recipe(won.best.config)
                was_busy = self._evaluator.repeats and self._evaluator.beside_device(is_busy)
                return Ending(basis, won.best, won.other, won.moves, won.pairs, finalists, recipe, was_busy)

    def _race_finalists(self, incumbent: Config | None) -> list[Contender]:
        """Those that may win, fastest first."""
        while entrants := [
            *self._fastest_sound_trials(),
            *self._arena.sound([incumbent] if incumbent else []),
            *self._repaired(),
        ]:
            self._tell("timing the finalists")
            if finalists := [finalist for finalist in self._arena.race(entrants).values() if finalist.may_win]:
                return sorted(finalists, key=_time_ms)
        raise nothing_correct(self._trials.all)

    def _repaired(self) -> list[Contender]:
        """The search tuned a fallen leader's other parameters well. Moving the one at fault back may keep the rest."""
        default, candidates, repaired = self._subject.default, self._subject.candidates, list[Config]()
        while len(repaired) < _MAX_REPAIRS:
            to_beat_ms = min((trial.measurement.time_ms or 0 for trial in by_time(self._trials.all)), default=math.inf)
            fallen = [(ms, c) for ms, c in self._verifier.fallen if ms < to_beat_ms and c not in repaired]
            if not fallen:
                break
            repaired.append(config := min(fallen, key=lambda pair: pair[0])[1])
            moved = [moved_back(config, name, default, candidates) for name in config if config[name] != default[name]]
            faster = [c for c, measured in self._arena.measured(moved) if (measured.time_ms or math.inf) < to_beat_ms]
            if sound := self._arena.sound(faster):
                return sound
        return []

    def _fastest_sound_trials(self) -> list[Contender]:
        self._tell("checking the finalists")
        while close := self._seeding.finalists():
            if len(sound := self._arena.sound(close)) == len(close):  # any others are now failed trials, so look again
                return sound
        return []

    def _race_neighbours(self, leader: Config) -> Comparison:
        """A faster neighbour takes the lead, and has its own parameters moved back."""
        led = [leader]
        while True:
            self._tell("moving each parameter back")
            raced = self._arena.compare(led[-1], self._subject.default)
            rivals = [raced.other, *(move.contender for move in (*raced.moves, *raced.pairs))]
            faster = [rival for rival in rivals if rival.config not in led and _beats(rival, raced)]
            if not faster or len(led) > _MAX_CHANGES_OF_LEAD:
                return raced
            if self._arena.sound([rival := min(faster, key=_time_ms).config]):
                led.append(rival)

    def _tell(self, stage: str) -> None:
        correct = by_time(self._trials.all)
        progress = Progress(stage, len(self._trials), len(self._trials) - len(correct))
        self._report(replace(progress, best_ms=correct[0].measurement.time_ms) if correct else progress)


def _beats(rival: Contender, raced: Comparison) -> bool:
    """By more than the noise, where that is known. The default needs only to be no slower."""
    ratio = rival.over(raced.best)
    if not (rival.may_win and ratio and ratio.value < 1):
        return False
    return ratio.verdict is not Verdict.TIE or rival.config == raced.other.config


def _time_ms(contender: Contender) -> float:
    return contender.measurement.time_ms or float("inf")
