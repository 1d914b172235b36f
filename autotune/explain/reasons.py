"""Which resource accounts for one step's gain, by the counters that moved in it."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from autotune.config import config_key
from autotune.counters.catalogue import CATALOGUE, Resource
from autotune.explain import Confidence
from autotune.explain.evidence import CountedRun, counted_by, counted_run, evidence, removes_reloads
from autotune.explain.model import TimeModel
from autotune.explain.terms import terms_for
from autotune.measurement import CounterChange, Measurement
from autotune.prior.evidence import evidence_text
from autotune.store.records import Comparison, Contender, Study, by_time
from autotune.study.walk import Step
from autotune.wording import counted

_MOST_FITTED = 150
_STEP_WEIGHT = 2.0
_OTHERS_WEIGHT = 2.0  # of all the study's other configurations together
_ACCOUNTS = 0.4  # of the measured saving, that the model must find in the counters
_PART_OF_ONE = 0.08  # of what a reload costs in all, that its wait must be
_ALSO = 0.6  # of the first resource's saving, for a second to be named


@dataclass(frozen=True)
class Reason:
    resource: Resource
    phrase: str  # follows "PAD=1"
    moved: CounterChange
    is_modelled: bool  # that counter


class Reasons:
    def __init__(self, study: Study, comparison: Comparison) -> None:
        self._study, self._comparison = study, comparison
        self._peaks = study.calibration.peaks if study.calibration else {}
        self._runs: dict[frozenset[str], dict[str, CountedRun]] = {}  # by sources, then by configuration

    def of(self, step: Step) -> Reason | None:
        """The model is fitted to this one change. The peaks and the study's other configurations keep it honest."""
        if not (fitting := self._fitting(step)):
            return None
        model, (slow, fast, *others) = fitting
        # Beside a far slower configuration, an error in the faster one's time hardly changes the saving.
        weights = [_STEP_WEIGHT, _STEP_WEIGHT * min(1.0, 2 * math.sqrt(fast.time_ms / slow.time_ms))]
        weights += [min(1.0, _OTHERS_WEIGHT / math.sqrt(len(others)))] * len(others) if others else []
        runs = [slow, fast, *others]
        model = model.fitted([run.counters for run in runs], np.array([run.time_ms for run in runs]), np.array(weights))
        savings = model.savings_ms(slow.counters, fast.counters)
        if sum(savings.values()) < _ACCOUNTS * step.saved_ms:
            return None
        first, second, *_ = sorted(savings := _with_reloads_as_one(savings, slow, fast), key=lambda r: -savings[r])
        reason = self._reason(model, first, slow, fast)
        also = self._reason(model, second, slow, fast) if savings[second] > _ALSO * savings[first] else None
        return replace(reason, phrase=f"{reason.phrase}, and {also.phrase}") if reason and also else reason or also

    def why_not(self, step: Step) -> str:
        return "no counter moves enough" if self._fitting(step) else "its work was not counted"

    @functools.cached_property
    def confidence(self) -> Confidence:
        if not (fitting := self._fitting(Step(self._comparison.other, self._comparison.best))):
            return Confidence("The two have no counts of their work in common, so no cause can be given.")
        model, runs = fitting
        error = model.median_error([run.counters for run in runs], np.array([run.time_ms for run in runs]))
        used = {term.counter for term in model.terms if any(term.work(run.counters) for run in runs[:2])}
        return _confidence(len(runs), error, used, runs[0].modelled)

    def _fitting(self, step: Step) -> tuple[TimeModel, list[CountedRun]] | None:
        """A model of the counters that both sides have, and those two runs before the others that it can learn from."""
        study, sources = self._study, counted_by(step.before.measurement) & counted_by(step.after.measurement)

        def is_usable(measurement: Measurement) -> bool:
            return measurement.ok and sources <= counted_by(measurement)

        trials = [trial for trial in by_time(study.trials) if is_usable(trial.measurement)]
        spread = [Contender(trial.config, trial.measurement) for trial in trials[:: 1 + len(trials) // _MOST_FITTED]]
        known: dict[str, Measurement] = {}
        for contender in (step.before, step.after, *self._comparison.contenders, *spread):
            if is_usable(contender.measurement):
                known.setdefault(config_key(contender.config), contender.measurement)
        cache = self._runs.setdefault(frozenset(sources), {})
        cache |= {key: counted_run(study, measured, sources) for key, measured in known.items() if key not in cache}
        runs = [cache[key] for key in known]
        terms = terms_for(study.device, self._peaks, [run.counters for run in runs[:2]])
        if not any(term.resource is Resource.COMPUTE for term in terms):  # any costly source counts that
            return None
        model = TimeModel(study.device, terms, self._peaks)
        return model, [run for run in runs if model.can_predict(run.counters)]

    def _reason(self, model: TimeModel, resource: Resource, slow: CountedRun, fast: CountedRun) -> Reason | None:
        counters = [term.counter for term in model.falling_terms(resource, slow.counters, fast.counters)]
        if not (found := evidence(resource, counters, slow, fast, self._study.device)):
            return None
        place = (found.line.file, found.line.line) if found.line else (None, None)
        moved = CounterChange(found.counter, slow.counters[found.counter], fast.counters[found.counter], *place)
        return Reason(resource, found.phrase, moved, found.counter in slow.modelled)


def _with_reloads_as_one(savings: dict[Resource, float], slow: CountedRun, fast: CountedRun) -> dict[Resource, float]:
    """A value that goes through memory in each iteration costs a store, a load and a wait, and has one cure."""
    parts = [Resource.LATENCY, Resource.GLOBAL_LOAD, Resource.GLOBAL_STORE, Resource.LOCAL_MEMORY]
    whole = sum(savings[part] for part in parts)
    # A CPU's prices cannot tell the wait from the accesses, so there only gathers make it another story.
    is_plain_cpu = slow.counters.get("gathered_loads", math.inf) <= fast.counters.get("gathered_loads", 0)
    if not (removes_reloads(slow, fast) and (is_plain_cpu or savings[Resource.LATENCY] >= _PART_OF_ONE * whole)):
        return savings
    return savings | dict.fromkeys(parts, 0.0) | {Resource.LATENCY: whole}


def forecast_reason(study: Study, step: Step) -> Reason | None:
    """A study that stored its rewrites' steps without counters has a forecast of them."""
    for stored in study.finished.steps:
        moved = stored.evidence if stored.changes == step.changes and stored.is_accounted_for else None
        if moved and moved.counter in CATALOGUE and (resource := CATALOGUE[moved.counter].resource):
            return Reason(resource, f"is forecast to change {evidence_text(moved)}", moved, is_modelled=True)
    return None


def _confidence(fitted_on: int, error: float | None, used: set[str], modelled: frozenset[str]) -> Confidence:
    measured, traced = sorted(used - modelled - {"problem_bytes"}), sorted(used & modelled)
    fit = f"Shares are measured. The model that names their reasons is fitted on {counted(fitted_on, 'configuration')}"
    fit += ", too few to cross-validate." if error is None else f"; its cross-validated median error is {error:.0%}."
    if not traced:
        kinds = "are measured"
    elif set(measured) <= {"work_groups", "waves", "launches", "private_mem_bytes"}:
        kinds = "are modelled from a trace"
    else:
        kinds = "come from the hardware, and the rest are modelled from a trace"
    return Confidence(f"{fit} Its counters {kinds}.", fitted_on, error, measured, traced)
