"""The search loop: propose, evaluate, commit."""

from __future__ import annotations

import contextlib
import math
import time
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, Future, as_completed, wait
from typing import TYPE_CHECKING

from autotune.config import Config
from autotune.counters import Coverage
from autotune.counters.catalogue import search_counters
from autotune.counters.derived import counters
from autotune.log import logger
from autotune.measure import Evaluator, Form
from autotune.measurement import Measurement
from autotune.options import TuneOptions
from autotune.store.records import Trial
from autotune.study import Progress, Report
from autotune.study.comparator import neighbours
from autotune.study.counting import Counting, failed_if_faulty
from autotune.study.problem import Problem
from autotune.study.trials import Trials, nothing_correct
from autotune.study.verifier import Verifier

if TYPE_CHECKING:
    from autotune.prior.model import RewritePrior
    from autotune.search.search import Search

_FAILURES_BEFORE_GIVING_UP = 20
_TRIALS_AFTER_A_REJECTION = 20
_LINGER = 0.05  # of a trial's time
_LAST_TRIALS = 0.1  # of the search's time: how long those still under way at its end are waited for
_REPORT_S = 0.5
# Patience shrinks with what the roofline leaves to gain. Some always remains, since `bytes` may be overstated.
_ROOM_FOR_FULL_PATIENCE, _LEAST_PATIENCE = 0.06, 0.25
_BEYOND_THE_ROOFLINE = 0.98  # of its time; then the peak or the space's figure is wrong


class SearchLoop:
    def __init__(
        self,
        problem: Problem,
        evaluator: Evaluator,
        counting: Counting,
        verifier: Verifier,
        search: Search,
        trials: Trials,
        report: Report,
    ) -> None:
        self._verifier, self._budget = verifier, verifier.budget
        # Trials that turned out wrong led the search astray, so its lull since the last true gain means little.
        self._least_trials = len(trials) + _TRIALS_AFTER_A_REJECTION if verifier.rejected else 0
        self._problem, self._evaluator, self._counting = problem, evaluator, counting
        self._search, self._trials, self._report = search, trials, report
        self._pending: dict[Future[Measurement], tuple[int, Config, float]] = {}  # with when each was proposed
        self._best_ms: float | None = None
        self._leader, self._patience = problem.default, 1.0
        self._prepared_for = problem.default
        self._failed = 0
        self._uncounted: list[Trial] = []
        self._bottlenecks: set[str] = set()
        self._earlier_s = max((trial.elapsed_s for trial in trials.all), default=0.0)
        for trial in trials.all:
            self._tell(trial)

    def run(self, options: TuneOptions, prior: RewritePrior | None) -> str:
        """Returns why it stopped."""
        self._started, stopped, ends_s = time.monotonic(), None, math.inf
        while (stopped := stopped or self._propose(options)) is None or self._pending:
            if (
                stopped
                and not options.trials
                and len(self._trials) + len(self._pending) < self._problem.candidates.count
            ):
                ends_s = min(ends_s, (1 + _LAST_TRIALS) * self._elapsed_s)
            if (left_s := min(ends_s - self._elapsed_s, self._left_s)) <= 0 and self._best_ms:
                self._evaluator.abandon([config for _, config, _ in self._pending.values()])
                stopped = stopped or "the time is up"
                break
            self._report(self._progress(options))
            self._commit_finished(min(left_s, _REPORT_S) if left_s > 0 else _REPORT_S)
            if self._evaluator.shares_cores and self._pending:
                continue
            if prior and prior.uses_counters and self._counting.can_afford(self._elapsed_s):
                self._profile_again(prior)
            # A prior has no use for the counters of other trials.
            is_wanted = not prior or self._counting.coverage is Coverage.ALL
            if is_wanted and (due := self._counting.due(len(self._uncounted), self._elapsed_s)):
                self._count(due)
        if self._counting.coverage is Coverage.ALL and self._counting.can_afford(self._elapsed_s):
            self._count(len(self._uncounted))
        return stopped

    def _commit_finished(self, timeout_s: float) -> None:
        """It lingers for trials that end at much the same time, so that the next proposals learn from them all."""
        in_batches = self._evaluator.shares_cores
        done, running = wait(self._pending, timeout_s, ALL_COMPLETED if in_batches else FIRST_COMPLETED)
        if done and not (in_batches and running and self._left_s > 0):
            trial_s = self._elapsed_s * len(self._pending) / (self._trials.added + len(self._pending))
            with contextlib.suppress(TimeoutError):
                for future in as_completed(list(self._pending), timeout=_LINGER * trial_s):
                    self._commit(*self._pending.pop(future), future.result())

    @property
    def _left_s(self) -> float:
        return self._budget.search_s(len(self._leader))

    @property
    def _elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def _propose(self, options: TuneOptions) -> str | None:
        """Fills the evaluator, or says why nothing more will be proposed."""
        proposed, capacity = len(self._trials) + len(self._pending), self._evaluator.capacity
        if proposed >= self._problem.candidates.count and self._problem.candidates.complete:
            return "every valid configuration is tried"
        if options.trials is not None and proposed >= options.trials:
            return "the number of trials is reached"
        if self._left_s <= 0 and proposed:
            return "the time is up"
        least = (
            capacity if self._evaluator.shares_cores else max(1, capacity // 4)
        )  # a batch costs one fit, as does one
        if (free := capacity - len(self._pending)) < least:
            return None
        if not (options.trials or options.time_s) and proposed >= self._least_trials:
            if self._search.converged(self._patience):
                return "further gain is unlikely" + (" so near the roofline" if self._patience < 1 else "")
            if self._leader != self._prepared_for and self._search.converged(self._patience / 2):
                moved = neighbours(self._leader, self._problem.default, self._problem.candidates)
                self._evaluator.prebuild(list(moved.values()), Form.PLAIN)  # the ending will want these
                for form in (Form.TRACED, Form.COVERAGE):
                    self._evaluator.prebuild([self._leader, self._problem.default], form)
                self._prepared_for = self._leader
        configs = self._search.ask(min(free, (options.trials or proposed + free) - proposed))
        for config in configs:
            self._pending[self._evaluator.submit(config, self._best_ms)] = (
                self._trials.next_number,
                config,
                self._elapsed_s,
            )
            self._trials.next_number += 1
        return None if configs else "every configuration in the sample is tried"

    def _commit(self, number: int, config: Config, proposed_s: float, measurement: Measurement) -> None:
        sharing = self._evaluator.capacity if self._evaluator.shares_cores else 1
        self._budget.note("trial", (self._elapsed_s - proposed_s) / sharing)
        trial = Trial(number, config, self._verifier.screened(config, measurement), self._earlier_s + self._elapsed_s)
        self._trials.save(trial)  # before counting, which takes longer than the trial did
        self._tell(trial)
        if self._evaluator.repeats and self._failed == len(self._trials) >= _FAILURES_BEFORE_GIVING_UP:
            raise nothing_correct(self._trials.all)

    def _profile_again(self, prior: RewritePrior) -> None:
        """Count the leader when its bottleneck is forecast to be one that no leader before it had."""
        leader = min(self._uncounted, key=lambda trial: trial.measurement.time_ms or 0, default=None)
        if not leader or leader.measurement.time_ms != self._best_ms:
            return
        if (bottleneck := prior.bottleneck(leader.config)) not in self._bottlenecks | {prior.bottleneck(prior.default)}:
            logger.debug("the bottleneck has moved to {}, so the leader is profiled", bottleneck)
            self._bottlenecks.add(bottleneck)
            self._uncounted.sort(key=lambda trial: trial is leader)
            self._count(1)

    def _count(self, count: int) -> None:
        """The latest trials, which are where the search is looking."""
        counted = [self._uncounted.pop() for _ in range(count)]
        for trial, measurement in zip(
            counted, self._counting.during_search([(t.config, t.measurement) for t in counted]), strict=True
        ):
            self._trials.remeasured(trial.config, failed_if_faulty(measurement))
            self._search.learn(trial.config, self._counters(measurement))

    def _counters(self, measurement: Measurement) -> dict[str, float]:
        return search_counters(counters(measurement, self._problem.device))

    def _tell(self, trial: Trial) -> None:
        time_ms = trial.measurement.time_ms
        self._search.tell(trial.config, time_ms, self._counters(trial.measurement))
        self._failed += time_ms is None
        if time_ms is not None:
            self._uncounted.append(trial)
            if time_ms < (self._best_ms or math.inf):
                self._leader, self._best_ms, self._budget.best_ms = trial.config, time_ms, time_ms
                self._patience = patience(time_ms, self._problem.roofline_ms(trial.config, self._counting.known_peaks))

    def _progress(self, options: TuneOptions) -> Progress:
        total = min(options.trials, self._problem.candidates.count) if options.trials else None
        left_s = [max(0.0, self._budget.left_s)] if options.time_s else []
        if total and self._trials.added:
            left_s.append((total - len(self._trials)) * self._elapsed_s / self._trials.added)
        return Progress("searching", len(self._trials), self._failed, self._best_ms, total, min(left_s, default=None))


def patience(time_ms: float, roofline_ms: float) -> float:
    """The share of the usual lull after which the search stops."""
    if time_ms < _BEYOND_THE_ROOFLINE * roofline_ms:
        return 1
    return min(1, max(_LEAST_PATIENCE, (1 - roofline_ms / time_ms) / _ROOM_FOR_FULL_PATIENCE))
