"""Run or resume one study, from finding it in the database to its ending."""

import contextlib
import hashlib
import importlib
import json
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from autotune.config import config_key
from autotune.counters import Coverage
from autotune.device.sharing import process_lock
from autotune.errors import InputError, NoAnswerError, NoResultError
from autotune.files import real_path
from autotune.log import logger
from autotune.measure import Evaluator, Form
from autotune.measurement import Measurement, Status
from autotune.options import Objective, TuneOptions
from autotune.prior.model import RewritePrior
from autotune.rewritten import rewrite_of
from autotune.search import Hint, Strategy
from autotune.store import Store, Summary
from autotune.store.records import Contender, Ending, Interrupted, Settings, Study, Trial, by_time, doubt_of_default
from autotune.study import Progress, Report
from autotune.study.budget import Budget
from autotune.study.comparator import Comparator
from autotune.study.counting import Counting, failed_if_faulty
from autotune.study.ending import WinnerSelection
from autotune.study.energy import EnergySelection, require_energy_sensor
from autotune.study.hints import hints, related_studies
from autotune.study.loop import SearchLoop
from autotune.study.priors import lessons
from autotune.study.problem import Problem
from autotune.study.trials import Trials
from autotune.study.verifier import Verifier

_ENERGY_S, _ENERGY_SHARE = 10, 0.3  # the most of a time limit that the search leaves for readings of energy


def tune(problem: Problem, options: TuneOptions, store: Store, report: Report) -> Study:
    with problem.lock(), contextlib.closing(problem.evaluator()) as evaluator:
        return tune_with(evaluator, problem, options, store, report)


def tune_with(evaluator: Evaluator, problem: Problem, options: TuneOptions, store: Store, report: Report) -> Study:
    with process_lock(f"{real_path(store.path)} {problem.identity} {options.study}", "this study"):
        return _Tuning(problem, options, store, evaluator, report).run()


class _Tuning:
    def __init__(
        self, problem: Problem, options: TuneOptions, store: Store, evaluator: Evaluator, report: Report
    ) -> None:
        self._problem, self._options, self._store = problem, options, store
        self._evaluator, self._report, self._beside = evaluator, report, ThreadPoolExecutor(1)
        self._budget = Budget(options.time_s, options.started)
        self._counting = Counting(evaluator, problem.device, store, options.counters, options.sources, self._budget)
        self._verifier = Verifier(evaluator, problem.default, self._budget)
        self._has_started = self._has_searched = False
        self._loading: list[Future[None]] = []

    def run(self) -> Study:
        self._report(Progress("checking the default"))
        if self._options.objective is Objective.ENERGY:
            require_energy_sensor(self._evaluator)
            self._budget.reserved_s = min(_ENERGY_S, _ENERGY_SHARE * (self._options.time_s or 0))
        stored = self._stored()
        origins = self._origins(stored)
        earlier = hints(self._store, origins)  # now, so that a bad --from leaves no study behind
        options = self._options
        counting = options.counters.value, list(options.sources or ())
        settings = Settings(options.strategy.value, options.seed, self._problem.timeouts_s, origins, *counting)
        settings = replace(settings, objective=options.objective.value)
        with self._budget.starting():
            trials = self._resumed(stored, settings) if stored else self._created(settings, earlier)
            if options.time_s:
                self._learn_costs(trials)
        try:
            stopped = self._finish(trials, origins, earlier, stored.ending if stored else None)
        except NoAnswerError:
            self._store.save_ending(trials.study, None)
            raise
        except KeyboardInterrupt:
            raise Interrupted(replace(self._store.study(trials.study), new_trials=trials.added)) from None
        finally:
            wait(self._loading)  # two threads that import parts of scipy can get in each other's way
        return replace(self._store.study(trials.study), new_trials=trials.added, stopped=stopped)

    def _finish(self, trials: Trials, origins: list[str], hinted: list[list[Hint]], ending: Ending | None) -> str:
        """The search goes on for as long as its budget lasts and finalists are rejected. Returns why it stopped."""
        comparator = Comparator(self._problem.candidates, self._evaluator, self._counting, trials, self._verifier)
        while True:
            stopped, rejected = self._search(trials, origins, hinted), len(self._verifier.rejected)
            ending = self._end(trials, comparator, ending)
            if len(self._verifier.rejected) == rejected:
                self._store.save_files_read(trials.study, self._evaluator.files_read())
                return stopped

    def _stored(self) -> Summary | None:
        """The study that this call continues."""
        summaries = [] if self._options.fresh else self._store.summaries()
        named = [summary for summary in summaries if self._options.study in (None, summary.name)]
        alike = [summary for summary in named if summary.identity == self._problem.identity]
        stored = next((summary for summary in alike if self._problem.still_has(summary.description.files_read)), None)
        if stored and self._has_same_answer(stored):
            return stored
        if any(summary.description.space == self._problem.description.space for summary in named):
            logger.info("the source, data, sizes, buffers or device differ from earlier studies', so this is a new one")
        return None

    def _has_same_answer(self, stored: Summary) -> bool:
        """Without a reference, a new default is a new answer, unless the old default agrees with it."""
        old = stored.description.default
        if stored.description.has_own_answer or old == self._problem.default:
            return True
        with contextlib.suppress(InputError):  # it may no longer have a launch size
            return self._evaluator.retime(old).ok
        return False

    def _origins(self, stored: Summary | None) -> list[str]:
        warm_start = self._options.warm_start
        if not isinstance(warm_start, bool):
            return list(warm_start)
        if self._options.fresh or not warm_start or not self._options.strategy.has_model:
            return []
        related = related_studies(self._store, self._problem, stored.name if stored else None)
        # A study that began without hints, or with others, goes on as it began.
        return [name for name in related if not stored or name in stored.settings.warm_started_from]

    def _start(self, done: int) -> None:
        if not self._has_started:
            count = self._problem.candidates.count
            self._evaluator.start(min(count, self._options.trials or count) - done)
        self._has_started = True

    def _created(self, settings: Settings, earlier: list[list[Hint]]) -> Trials:
        problem = self._problem
        self._start(0)
        self._counting.prebuild([problem.default] * bool(problem.description.rewrites), Form.TRACED)
        self._loading = [self._beside.submit(self._build_first_picks, earlier), self._beside.submit(self._load_model)]
        wait(self._loading if self._evaluator.shares_cores else [])
        self._evaluator.require_proof()  # so that bad input leaves no study behind
        description = replace(problem.description, files_read=self._evaluator.files_read())
        name = self._store.create(self._options.study, problem.identity, problem.device, description, settings)
        return Trials(self._store, name)

    @property
    def _starts_without_model(self) -> bool:
        """A prior's first picks need it, a recording's take no time, and a CPU has no core to load it on."""
        return self._evaluator.repeats and not (self._problem.description.rewrites or self._evaluator.shares_cores)

    def _build_first_picks(self, earlier: list[list[Hint]]) -> None:
        """While the default is checked."""
        from autotune.search.search import Search

        problem, options, evaluator = self._problem, self._options, self._evaluator
        if self._starts_without_model:
            twin = Search(problem.candidates, options.strategy, options.seed, problem.default, earlier)
            count = min(evaluator.capacity + 1, options.trials or problem.candidates.count)
            evaluator.prebuild(twin.ask(count)[1:], Form.PLAIN)

    def _load_model(self) -> None:
        """scikit-learn takes a second."""
        if self._options.strategy.has_model:
            importlib.import_module("autotune.search.acquisition")

    def _learn_costs(self, trials: Trials) -> None:
        """From the default, which the ending will time and trace anyway."""
        budget, default = self._budget, self._default_trial(trials)
        budget.default_ms = default.measurement.time_ms or 0
        budget.best_ms = min((trial.measurement.time_ms or 0 for trial in by_time(trials.all)), default=0)
        if default.measurement.ok and self._evaluator.repeats:
            self._evaluator.require_proof()
            started = time.monotonic()
            self._evaluator.retime(default.config)
            budget.around_a_sample_s = max(0, time.monotonic() - started - budget.default_ms / 1000)
            [traced] = self._counting.traced([(default.config, default.measurement)])
            trials.remeasured(default.config, failed_if_faulty(traced))

    def _default_trial(self, trials: Trials) -> Trial:
        default = self._problem.default
        if not (trial := trials.get(default)):
            measured = self._verifier.screened(default, self._evaluator.submit(default).result())
            trials.save(trial := Trial(trials.next_number, default, measured))
            trials.next_number += 1
        return trial

    def _resumed(self, stored: Summary, settings: Settings) -> Trials:
        problem = self._problem
        self._store.follow(stored)
        description = replace(problem.description, files_read=stored.description.files_read)
        self._store.revise(stored.name, description, settings, problem.candidates.__contains__)
        if stored.ending and (
            stored.description.default != problem.default or stored.ending.best.config not in problem.candidates
        ):
            self._store.save_ending(stored.name, None)
        if _is_more_patient(settings, stored.settings):
            self._store.forget_timeouts(stored.name)
        trials = Trials(self._store, stored.name)
        first = next((trial for trial in trials.all if trial.measurement.ok), None)
        if first and problem.refreshed(first.config, first.measurement) != first.measurement:
            for trial in trials.all:
                trials.remeasured(trial.config, problem.refreshed(trial.config, trial.measurement))
            self._store.save_ending(stored.name, None)
        return trials

    def _search(self, trials: Trials, origins: list[str], earlier: list[list[Hint]]) -> str:
        problem, options = self._problem, self._options
        self._default_trial(trials)
        if options.trials and len(trials) >= options.trials:
            return "the number of trials is reached"
        if options.time_s and self._budget.search_s(len(problem.default)) <= 0:
            return "the time is up"
        self._start(len(trials))
        if origins and not self._has_searched:
            logger.info("warm start from {}", ", ".join(origins))
        prior = self._prior(trials, options.strategy is Strategy.COUNTERS) if options.strategy.has_model else None
        self._evaluator.prepare_sources(self._counting.known_to_work)
        wait(self._loading[:1] if self._starts_without_model else self._loading)
        if self._evaluator.shares_cores:
            self._load_model()
        from autotune.search.search import Search

        if prior and problem.description.rewrites and options.warm_start and not options.fresh:
            prior.learn_from(list(lessons(self._store, problem.device, trials.study, prior.uses_counters)))
        search = Search(problem.candidates, options.strategy, options.seed, problem.default, earlier, prior)
        self._has_searched = True
        loop = SearchLoop(problem, self._evaluator, self._counting, self._verifier, search, trials, self._report)
        return loop.run(options, prior)

    def _prior(self, trials: Trials, use_counters: bool) -> RewritePrior | None:
        """The default of a space with rewrites becomes its first trial here, since all others are forecast from it."""
        problem = self._problem
        if not any(rewrite_of(name, problem.description.rewrites) for name in problem.default):
            return problem.prior(Measurement(Status.OK), {}, use_counters)
        self._report(Progress("profiling the default"))
        trial = self._default_trial(trials)
        [as_written] = (
            self._counting.traced([(trial.config, trial.measurement)]) if use_counters else [trial.measurement]
        )
        trials.remeasured(trial.config, failed_if_faulty(as_written))
        return problem.prior(as_written, self._counting.calibration.peaks, use_counters)

    def _end(self, trials: Trials, comparator: Comparator, earlier: Ending | None) -> Ending:
        problem, options = self._problem, self._options
        configs = sorted(config_key(trial.config) for trial in trials.all)
        space = problem.description.parameters, problem.candidates.count, problem.default
        basis = hashlib.sha256(json.dumps([configs, space, options.counters is Coverage.NONE]).encode()).hexdigest()
        basis += " for energy" * (options.objective is Objective.ENERGY)
        current = self._store.summary(trials.study).ending
        if current and current.basis == basis and all(c.config in problem.candidates for c in current.contenders):
            if self._still_wins(current.best, comparator):
                return current
            self._store.save_ending(trials.study, earlier := None)
        incumbent = earlier.best.config if earlier and earlier.best.config in problem.candidates else None
        try:
            selection = EnergySelection if options.objective is Objective.ENERGY else WinnerSelection
            ending = selection(problem, self._evaluator, comparator, self._verifier, trials, self._report).run(
                basis, incumbent
            )
        except NoResultError:
            self._store.save_ending(trials.study, None)
            raise
        if self._budget.was_short:  # so that a later run with more time does it in full
            ending = replace(ending, basis=f"{basis} in part")
            logger.info("--time left no room for some comparisons and counters; run again without it to add them")
        self._store.save_ending(trials.study, ending)
        self._counting.check_peaks(ending.best.measurement, problem.description.cache == "warm")
        if doubt := doubt_of_default(problem.description, trials.all):
            logger.warning(doubt)
        return ending

    def _still_wins(self, best: Contender, comparator: Comparator) -> bool:
        """No hash covers all that an answer depends on, so a stored winner is verified again before it is reported."""
        self._report(Progress("verifying the winner again"))
        if fault := comparator.verify_again(best.config):
            logger.warning("the stored winner now fails, so another is chosen: {}", fault)
        return not fault


def _is_more_patient(now: Settings, before: Settings) -> bool:
    """Then trials that timed out may finish."""
    return any(new and (not old or new > old) for new, old in zip(now.timeouts_s, before.timeouts_s, strict=True))
