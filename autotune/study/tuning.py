"""Run or resume one study, from finding it in the database to its ending."""

import contextlib
import hashlib
import importlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from autotune.config import config_key
from autotune.counters import Coverage
from autotune.errors import InputError, NoAnswerError, NoResultError
from autotune.files import real_path
from autotune.log import logger
from autotune.measurement import Status
from autotune.search import Hint, Strategy
from autotune.study.counting import Counting
from autotune.study.ending import Finals
from autotune.study.evaluator import Evaluator
from autotune.study.loop import Budget, SearchLoop
from autotune.study.memory import hints, related_studies
from autotune.study.moves import Arena
from autotune.study.progress import Progress, Report
from autotune.study.record import Contender, Ending, Interrupted, Settings, Study
from autotune.study.store import Store, Summary
from autotune.study.subject import Subject
from autotune.study.trials import Trials
from autotune.study.turns import turn
from autotune.study.verifier import Verifier


@dataclass(frozen=True)
class Request:
    budget: Budget = field(default_factory=Budget)
    strategy: Strategy = Strategy.COUNTERS
    seed: int = 0
    study: str | None = None
    fresh: bool = False
    warm_start: bool | Sequence[str] = True
    coverage: Coverage = Coverage.SOME
    sources: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not all(limit is None or limit > 0 for limit in (self.budget.trials, self.budget.seconds)):
            raise InputError("--trials and --time must be above 0")
        if not 0 <= self.seed < 2**32:
            raise InputError("--seed is a whole number from 0 to 4294967295")
        if self.study is not None and not self.study.strip():
            raise InputError("--study needs a name")


def tune(subject: Subject, request: Request, store: Store, report: Report) -> Study:
    with subject.turn(), contextlib.closing(subject.evaluator()) as evaluator:
        return tune_with(evaluator, subject, request, store, report)


def tune_with(evaluator: Evaluator, subject: Subject, request: Request, store: Store, report: Report) -> Study:
    with turn(f"{real_path(store.path)} {subject.identity} {request.study}", "this study"):
        return _Tuning(subject, request, store, evaluator, report).run()


class _Tuning:
    def __init__(self, subject: Subject, request: Request, store: Store, evaluator: Evaluator, report: Report) -> None:
        self._subject, self._request, self._store = subject, request, store
        self._evaluator, self._report = evaluator, report
        self._counting = Counting(evaluator, subject.device, store, request.coverage, request.sources)
        self._verifier = Verifier(evaluator, subject.default)
        self._searched_s = 0.0

    def run(self) -> Study:
        self._report(Progress("checking the default"))
        stored = self._stored()
        origins = self._origins(stored)
        earlier = hints(self._store, origins)  # now, so that a bad --from leaves no study behind
        request = self._request
        counting = request.coverage.value, list(request.sources or ())
        settings = Settings(request.strategy.value, request.seed, self._subject.timeouts_s, origins, *counting)
        trials = self._resumed(stored, settings) if stored else self._created(settings)
        try:
            stopped = self._finish(trials, origins, earlier, stored.ending if stored else None)
        except NoAnswerError:
            self._store.save_ending(trials.study, None)
            raise
        except KeyboardInterrupt:
            raise Interrupted(replace(self._store.study(trials.study), new_trials=trials.added)) from None
        return replace(self._store.study(trials.study), new_trials=trials.added, stopped=stopped)

    def _finish(self, trials: Trials, origins: list[str], hinted: list[list[Hint]], ending: Ending | None) -> str:
        """The search goes on for as long as its budget lasts and its finalists fall. Returns why it stopped."""
        arena = Arena(self._subject.candidates, self._evaluator, self._counting, trials, self._verifier)
        while True:
            stopped, fallen = self._search(trials, origins, hinted), len(self._verifier.fallen)
            ending = self._end(trials, arena, ending)
            if len(self._verifier.fallen) == fallen:
                self._store.save_files_read(trials.study, self._evaluator.files_read())
                return stopped

    def _stored(self) -> Summary | None:
        """The study that this request continues."""
        summaries = [] if self._request.fresh else self._store.summaries()
        named = [summary for summary in summaries if self._request.study in (None, summary.name)]
        alike = [summary for summary in named if summary.identity == self._subject.identity]
        stored = next((summary for summary in alike if self._subject.still_has(summary.description.files_read)), None)
        if stored and self._has_same_answer(stored):
            return stored
        if any(summary.description.space == self._subject.description.space for summary in named):
            logger.info("the source, data, sizes, buffers or device differ from earlier studies', so this is a new one")
        return None

    def _has_same_answer(self, stored: Summary) -> bool:
        """Without a reference, a new default is a new answer, unless the old default agrees with it."""
        old = stored.description.default
        if stored.description.has_own_answer or old == self._subject.default:
            return True
        with contextlib.suppress(InputError):  # it may no longer have a launch size
            return self._evaluator.retime(old).ok
        return False

    def _origins(self, stored: Summary | None) -> list[str]:
        warm_start = self._request.warm_start
        if not isinstance(warm_start, bool):
            return list(warm_start)
        if self._request.fresh or not warm_start or self._request.strategy not in (Strategy.COUNTERS, Strategy.BLIND):
            return []
        related = related_studies(self._store, self._subject, stored.name if stored else None)
        # A study that began without hints, or with others, goes on as it began.
        return [name for name in related if not stored or name in stored.settings.warm_started_from]

    def _created(self, settings: Settings) -> Trials:
        subject = self._subject
        self._evaluator.start()
        importlib.import_module("autotune.search.search")  # Optuna and scikit-learn load while the workers do
        self._evaluator.require_proof()  # so that bad input leaves no study behind
        description = replace(subject.description, files_read=self._evaluator.files_read())
        name = self._store.create(self._request.study, subject.identity, subject.device, description, settings)
        return Trials(self._store, name)

    def _resumed(self, stored: Summary, settings: Settings) -> Trials:
        subject = self._subject
        self._store.follow(stored)
        description = replace(subject.description, files_read=stored.description.files_read)
        self._store.revise(stored.name, description, settings, subject.candidates.__contains__)
        if stored.ending and (
            stored.description.default != subject.default or stored.ending.best.config not in subject.candidates
        ):
            self._store.save_ending(stored.name, None)
        if _is_more_patient(settings, stored.settings):
            self._store.forget_timeouts(stored.name)
        trials = Trials(self._store, stored.name)
        first = next((trial for trial in trials.all if trial.measurement.ok), None)
        if first and subject.refreshed(first.config, first.measurement) != first.measurement:
            for trial in trials.all:
                trials.remeasured(trial.config, subject.refreshed(trial.config, trial.measurement))
            self._store.save_ending(stored.name, None)
        return trials

    def _search(self, trials: Trials, origins: list[str], earlier: list[list[Hint]]) -> str:
        from autotune.search.search import Search

        subject, request = self._subject, self._request
        if request.budget.trials and len(trials) >= request.budget.trials:
            return "the number of trials is reached"
        if (seconds := request.budget.seconds) and seconds <= self._searched_s:
            return "the time is up"
        budget = replace(request.budget, seconds=seconds and seconds - self._searched_s)
        if origins and not self._searched_s:
            logger.info("warm start from {}", ", ".join(origins))
        search, started = (
            Search(subject.candidates, request.strategy, request.seed, subject.default, earlier),
            time.monotonic(),
        )
        stopped = SearchLoop(
            subject, self._evaluator, self._counting, self._verifier, search, trials, self._report
        ).run(budget)
        self._searched_s += time.monotonic() - started
        return stopped

    def _end(self, trials: Trials, arena: Arena, earlier: Ending | None) -> Ending:
        subject, request = self._subject, self._request
        configs = sorted(config_key(trial.config) for trial in trials.all)
        space = subject.description.parameters, subject.candidates.count, subject.default
        basis = hashlib.sha256(json.dumps([configs, space, request.coverage is Coverage.NONE]).encode()).hexdigest()
        current = self._store.summary(trials.study).ending
        if current and current.basis == basis and all(c.config in subject.candidates for c in current.contenders):
            if self._still_wins(current.best, arena):
                return current
            self._store.save_ending(trials.study, earlier := None)
        incumbent = earlier.best.config if earlier and earlier.best.config in subject.candidates else None
        try:
            ending = Finals(subject, self._evaluator, arena, self._verifier, trials, self._report).run(basis, incumbent)
        except NoResultError:
            self._store.save_ending(trials.study, None)
            raise
        self._store.save_ending(trials.study, ending)
        self._counting.check_peaks(ending.best.measurement, subject.description.cache == "warm")
        _warn_of_lonely_default(subject, trials)
        return ending

    def _still_wins(self, best: Contender, arena: Arena) -> bool:
        """No hash covers all that an answer depends on, so a stored winner is verified again before it is reported."""
        self._report(Progress("verifying the winner again"))
        if fault := arena.verify_again(best.config):
            logger.warning("the stored winner now fails, so another is chosen: {}", fault)
        return not fault


def _is_more_patient(now: Settings, before: Settings) -> bool:
    """Then trials that timed out may finish."""
    return any(new and (not old or new > old) for new, old in zip(now.timeouts_s, before.timeouts_s, strict=True))


def _warn_of_lonely_default(subject: Subject, trials: Trials) -> None:
    others = [trial.measurement for trial in trials.all if trial.config != subject.default]
    disagree = any(other.status is Status.WRONG_RESULT for other in others) and not any(other.ok for other in others)
    if disagree and not subject.description.has_own_answer:
        logger.warning(
            "no other configuration gives the default's output. Suspect the default, or a parameter that changes"
            " the answer; a `reference` in the space file settles it"
        )
