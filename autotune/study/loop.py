"""The search loop: propose, evaluate, commit."""

from __future__ import annotations

import contextlib
import time
from concurrent.futures import FIRST_COMPLETED, Future, as_completed, wait
from typing import TYPE_CHECKING

from autotune.config import Config, config_text
from autotune.counters import Coverage
from autotune.counters.catalogue import search_counters
from autotune.counters.derived import counters
from autotune.log import logger
from autotune.measure import Evaluator
from autotune.measurement import Measurement
from autotune.options import TuneOptions
from autotune.store.records import Trial
from autotune.study import Progress, Report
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
        self._verifier = verifier
        # Trials that turned out wrong led the search astray, so its lull since the last true gain means little.
        self._least_trials = len(trials) + _TRIALS_AFTER_A_REJECTION if verifier.rejected else 0
        self._problem, self._evaluator, self._counting = problem, evaluator, counting
        self._search, self._trials, self._report = search, trials, report
        self._pending: dict[Future[Measurement], tuple[int, Config]] = {}
        self._best_ms: float | None = None
        self._failed = 0
        self._uncounted: list[Trial] = []
        self._bottlenecks: set[str] = set()
        self._earlier_s = max((trial.elapsed_s for trial in trials.all), default=0.0)
        for trial in trials.all:
            self._tell(trial)

    def run(self, options: TuneOptions, prior: RewritePrior | None) -> str:
        """Returns why it stopped."""
        self._started, stopped = time.monotonic(), None
        while (stopped := stopped or self._propose(options)) is None or self._pending:
            self._report(self._progress(options))
            self._commit_finished()
            if prior and prior.uses_counters:
                self._profile_again(prior)
            # A prior has no use for the counters of other trials.
            is_wanted = not prior or self._counting.coverage is Coverage.ALL
            if is_wanted and (due := self._counting.due(len(self._uncounted), self._elapsed_s)):
                self._count(due)
        if self._counting.coverage is Coverage.ALL:
            self._count(len(self._uncounted))
        return stopped

    def _commit_finished(self) -> None:
        """It lingers for trials that end at much the same time, so that the next proposals learn from them all."""
        if wait(self._pending, timeout=0.5, return_when=FIRST_COMPLETED).done:
            trial_s = self._elapsed_s * len(self._pending) / (self._trials.added + len(self._pending))
            with contextlib.suppress(TimeoutError):
                for future in as_completed(list(self._pending), timeout=_LINGER * trial_s):
                    self._commit(*self._pending.pop(future), future.result())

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
        if options.time_s is not None and self._elapsed_s >= options.time_s and proposed:
            return "the time is up"
        if (free := capacity - len(self._pending)) < max(1, capacity // 4):  # a batch costs one fit, as does one
            return None
        if not (options.trials or options.time_s) and proposed >= self._least_trials and self._search.converged():
            return "further gain is unlikely"
        configs = self._search.ask(min(free, (options.trials or proposed + free) - proposed))
        for config in configs:
            self._pending[self._evaluator.submit(config, self._best_ms)] = self._trials.next_number, config
            self._trials.next_number += 1
        return None if configs else "every configuration in the sample is tried"

    def _commit(self, number: int, config: Config, measurement: Measurement) -> None:
        trial = Trial(number, config, self._verifier.screened(config, measurement), self._earlier_s + self._elapsed_s)
        self._trials.save(trial)  # before counting, which takes longer than the trial did
        self._tell(trial)
        outcome = trial.measurement.reason or f"{trial.measurement.time_ms:.4g} ms"
        logger.debug("trial {}: {}: {}: {}", number, config_text(config), trial.measurement.status, outcome)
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
            self._best_ms = min(time_ms, self._best_ms or time_ms)

    def _progress(self, options: TuneOptions) -> Progress:
        total = min(options.trials, self._problem.candidates.count) if options.trials else None
        left_s = [max(0.0, options.time_s - self._elapsed_s)] if options.time_s else []
        if total and self._trials.added:
            left_s.append((total - len(self._trials)) * self._elapsed_s / self._trials.added)
        return Progress("searching", len(self._trials), self._failed, self._best_ms, total, min(left_s, default=None))
