"""How a study ends: check and re-time the finalists, move each of the winner's parameters back, and walk to it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from autotune.config import Config
from autotune.device.sharing import is_busy
from autotune.measure import Evaluator, Form
from autotune.measure.samples import Verdict
from autotune.measurement import Depth
from autotune.store.records import Comparison, Contender, Ending, by_time, tied
from autotune.study import Progress, Report
from autotune.study.budget import Budget
from autotune.study.comparator import Comparator, neighbours
from autotune.study.problem import Problem
from autotune.study.rounds import FINAL, PRELIMINARY, Rounds
from autotune.study.trials import Trials, nothing_correct
from autotune.study.verifier import Verifier

_MAX_CHANGES_OF_LEAD = 8
_MAX_REPAIRS = 4
_AS_FAST = 1.02
_FINALISTS = 5
_FINALISTS_WITHIN = 1.3  # times the leader's time
_ENTRANTS = 16
_ENTRANTS_WITHIN = 2.0
_PATIENCE, _LEAST_PATIENCE_S, _MOST_PATIENCE_S = 0.1, 0.3, 5.0  # of the search's time, for times to settle


class WinnerSelection:
    def __init__(
        self,
        problem: Problem,
        evaluator: Evaluator,
        comparator: Comparator,
        verifier: Verifier,
        trials: Trials,
        report: Report,
    ) -> None:
        self._problem, self._evaluator, self._trials, self._report = problem, evaluator, trials, report
        self._comparator, self._verifier = comparator, verifier
        self._budget = verifier.budget
        # A CPU shares its cores and caches with other programs, and with other virtual machines.
        self._selection = FinalistSelection(
            trials, self._comparator, self._budget, speed_drifts=problem.device.kind == "cpu"
        )

    def run(self, basis: str, incumbent: Config | None) -> Ending:
        """`incumbent` won an earlier ending of this study, perhaps as a neighbour and not as a trial."""
        while True:  # each round that ends without a winner has failed one more configuration
            finalists = self._time_finalists(incumbent)
            won = self._time_neighbours(finalists[0].config)
            ties = [tie.config for tie in tied(won.best.config, finalists)]
            self._comparator.prepare_to_count(won, ties)
            if not (won.best.may_win and self._is_verified(won.best.config)):
                continue
            self._tell("reading the counters")
            won = self._comparator.counted(won, ties)
            finalists = [finalist for finalist in map(self._comparator.updated, finalists) if finalist.may_win]
            if won.best.may_win:
                return self._ending(basis, won, finalists)

    def _ending(self, basis: str, won: Comparison, finalists: list[Contender]) -> Ending:
        recipe = self._problem.recipe(won.best.config)
        was_busy = self._evaluator.repeats and self._evaluator.beside_device(is_busy)
        last = max(trial.number for trial in self._trials.all)
        timed = won.best, won.other, won.moves, won.pairs
        return Ending(basis, *timed, finalists, recipe, was_busy, last, between=won.between)

    def _is_verified(self, config: Config) -> bool:
        self._tell("verifying the winner")
        self._evaluator.prebuild([config], Form.TRACED)
        self._evaluator.prebuild([config], Form.COVERAGE)
        with self._budget.timing("winner"):
            return bool(self._comparator.eligible([config], Depth.WINNER))

    @property
    def _rounds(self) -> Rounds:
        searched_s = max(trial.elapsed_s for trial in self._trials.all)
        patience_s = min(max(_PATIENCE * searched_s, _LEAST_PATIENCE_S), _MOST_PATIENCE_S)
        return replace(FINAL, patience_s=min(patience_s, self._budget.spare_s / 4))

    def _time_finalists(self, incumbent: Config | None) -> list[Contender]:
        """Those that may win, fastest first."""
        if self._budget.limit_s and (lone := self._verified_leader(incumbent)):
            return [lone]
        while entrants := [
            *self._fastest_eligible_trials(),
            *self._comparator.eligible([incumbent] if incumbent else []),
            *self._repaired(),
        ]:
            self._tell("timing the finalists")
            timed = self._comparator.time_interleaved(entrants, self._rounds).values()
            if finalists := [finalist for finalist in timed if finalist.may_win]:
                return sorted(finalists, key=_time_ms)
        raise nothing_correct(self._trials.all)

    def _verified_leader(self, incumbent: Config | None) -> Contender | None:
        """With a time limit, what cannot be left out comes first. None if that leaves time for other finalists."""
        budget, correct = self._budget, [trial.config for trial in by_time(self._trials.all)]
        for leader in sorted(self._comparator.uncounted([*correct, *filter(None, [incumbent])]), key=_time_ms):
            if self._is_verified(leader.config):
                rivals_s = _FINALISTS * (budget.check_s + budget.samples_s(leader.measurement.time_ms))
                explaining_s = budget.trace_s + budget.trial_s
                return None if budget.affords(budget.winner_s + rivals_s + explaining_s) else leader
        return None

    def _repaired(self) -> list[Contender]:
        """A rejected leader's other parameters are well tuned, so moving the one at fault back may keep the rest."""
        default, candidates, repaired = self._problem.default, self._problem.candidates, list[Config]()
        while len(repaired) < _MAX_REPAIRS:
            to_beat_ms = min((trial.measurement.time_ms or 0 for trial in by_time(self._trials.all)), default=math.inf)
            rejected = [(ms, c) for ms, c in self._verifier.rejected if ms < to_beat_ms and c not in repaired]
            if not rejected:
                break
            repaired.append(config := min(rejected, key=lambda pair: pair[0])[1])
            moved = list(neighbours(config, default, candidates).values())
            faster = [
                c for c, measured in self._comparator.measured(moved) if (measured.time_ms or math.inf) < to_beat_ms
            ]
            if eligible := self._comparator.eligible(faster):
                return eligible
        return []

    def _fastest_eligible_trials(self) -> list[Contender]:
        self._tell("checking the finalists")
        while close := self._selection.finalists():
            self._comparator.prebuild(close[0], self._problem.default)  # it is the likeliest to lead
            self._comparator.prebuild_traces(close)
            eligible = self._comparator.eligible(close)
            if len(eligible) == len(close):  # any others are now failed trials, so look again
                return eligible
        return []

    def _time_neighbours(self, leader: Config) -> Comparison:
        """A faster neighbour takes the lead, and has its own parameters moved back."""
        led, default = [leader], self._problem.default
        while True:
            self._tell("moving each parameter back")
            timed = self._comparator.compare(led[-1], default, self._rounds)
            rivals = [rival for rival in timed.contenders if rival is not timed.best]
            faster = [rival for rival in rivals if rival.config not in led and _beats(rival, timed)]
            faster = faster or [rival for rival in self._simpler(timed) if rival.config not in led]
            if not faster or len(led) > _MAX_CHANGES_OF_LEAD or not self._has_time_for(faster[0], timed):
                return timed
            if self._comparator.eligible([rival := min(faster, key=_time_ms).config]):
                led.append(rival)

    def _has_time_for(self, rival: Contender, timed: Comparison) -> bool:
        """The default is never passed over, or the winner could be slower than it."""
        is_default = rival is timed.other or _beats(timed.other, timed)
        return is_default or self._budget.affords(self._budget.winner_s + self._budget.trace_s)

    def _simpler(self, timed: Comparison) -> list[Contender]:
        """A rewrite that gains nothing is only more to review. Without `fold`, a winner serves other scalars too."""
        if not self._problem.recipe(timed.best.config).rewritten:
            return []
        unfolded = [move.contender for move in timed.moves if move.name == "fold" and not move.also]
        rivals = [timed.other, *unfolded * ("fold" in self._problem.description.rewrites)]
        ratios = ((rival, rival.over(timed.best)) for rival in rivals if rival.may_win)
        return [
            rival
            for rival, ratio in ratios
            if ratio and ratio.verdict is Verdict.TIE and (rival is timed.other or ratio.value < _AS_FAST)
        ][:1]

    def _tell(self, stage: str) -> None:
        correct = by_time(self._trials.all)
        progress = Progress(stage, len(self._trials), len(self._trials) - len(correct))
        self._report(replace(progress, best_ms=correct[0].measurement.time_ms) if correct else progress)


def _beats(rival: Contender, timed: Comparison) -> bool:
    """By more than the noise, where that is known. The default needs only to be no slower."""
    ratio = rival.over(timed.best)
    if not (rival.may_win and ratio and ratio.value < 1):
        return False
    return ratio.verdict is not Verdict.TIE or rival.config == timed.other.config


def _time_ms(contender: Contender) -> float:
    return contender.measurement.time_ms or float("inf")


@dataclass(frozen=True)
class RelativeTime:
    config: Config
    cost: float  # in proportion to its time


class FinalistSelection:
    """Where speed drifts, trials from different moments cannot be compared, so the best are timed again."""

    def __init__(self, trials: Trials, comparator: Comparator, budget: Budget, speed_drifts: bool) -> None:
        self._trials, self._comparator, self._speed_drifts = trials, comparator, speed_drifts
        self._budget = budget
        self._ranking: list[RelativeTime] = []

    def finalists(self) -> list[Config]:
        """Empty once every trial has failed."""
        while correct := by_time(self._trials.all):
            self._ranking = [entry for entry in self._ranking if self._is_correct(entry.config)]
            if self._ranking:
                return _leading(self._ranking, _FINALISTS, _FINALISTS_WITHIN)
            by_trial = [RelativeTime(trial.config, trial.measurement.time_ms or 0) for trial in correct]
            finalists = _leading(by_trial, _FINALISTS, _FINALISTS_WITHIN)
            entrants = _leading(by_trial, _ENTRANTS, _ENTRANTS_WITHIN)
            cost_s = sum(self._budget.samples_s(one.cost, PRELIMINARY.most) for one in by_trial[: len(entrants)])
            if (
                not self._speed_drifts
                or entrants == finalists
                or not self._budget.affords(3 * cost_s + self._budget.winner_s)
            ):
                return finalists
            preliminary = [Contender(trial.config, trial.measurement) for trial in correct[: len(entrants)]]
            self._ranking = relative_times(list(self._comparator.time_interleaved(preliminary, PRELIMINARY).values()))
        return []

    def _is_correct(self, config: Config) -> bool:
        return bool((trial := self._trials.get(config)) and trial.measurement.ok)


def relative_times(timed: list[Contender]) -> list[RelativeTime]:
    """Fastest first. Each sample counts against its own round, so one change of speed upsets one round only."""
    if not (finished := [contender for contender in timed if contender.measurement.ok]):
        return []
    samples = np.array([contender.measurement.samples_ms for contender in finished])
    costs = np.median(samples / np.median(samples, axis=0), axis=1)
    return [RelativeTime(finished[at].config, float(costs[at])) for at in np.argsort(costs, kind="stable")]


def _leading(fastest_first: list[RelativeTime], most: int, within: float) -> list[Config]:
    return [entry.config for entry in fastest_first[:most] if entry.cost <= within * fastest_first[0].cost]
