"""Split the time saved among resources, and hold each claim against the parameters that were moved back."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from autotune.config import config_key, config_text
from autotune.counters.catalogue import Resource, label
from autotune.explain import Cause, Confidence
from autotune.explain.evidence import CountedRun, Evidence, change, counted_by, counted_run, evidence
from autotune.explain.model import TimeModel
from autotune.explain.terms import terms_for
from autotune.measure.samples import Ratio, Verdict
from autotune.measurement import Measurement
from autotune.rewritten import in_words
from autotune.store.records import Comparison, Contender, Move, Study, by_time
from autotune.wording import counted, digits

_MOST_FITTED = 150
_PAIR_WEIGHT = 2.0  # the two that are compared were timed with the most care
_SMALLEST_SHARE = 0.05
_LEAST_EXPLAINED = 0.3  # below this, counters tell no story
_CONTRADICTED = 0.25  # of the modelled cost; a move that surely costs less drops the claim
_BRINGS_BACK = 0.25  # of a counter's change, for a parameter to be named
_COSTLY_MOVE = 1.1


@dataclass(frozen=True)
class Attribution:
    confidence: Confidence
    causes: list[Cause] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def attribute(study: Study, comparison: Comparison) -> Attribution:
    """For a winner that is measurably the faster."""
    return _Attributing(study, comparison).run()


class _Attributing:
    def __init__(self, study: Study, comparison: Comparison) -> None:
        self._study, self._comparison = study, comparison
        self._sources = counted_by(comparison.best.measurement) & counted_by(comparison.other.measurement)
        self._slow, self._fast = (self._run(side.measurement) for side in (comparison.other, comparison.best))
        self._saved_ms = self._slow.time_ms - self._fast.time_ms
        peaks = study.calibration.peaks if study.calibration else {}
        terms = terms_for(study.device, peaks, [self._slow.counters, self._fast.counters])
        self._model = TimeModel(study.device, terms, peaks)

    def run(self) -> Attribution:
        if not any(term.resource is Resource.COMPUTE for term in self._model.terms):  # any costly source counts that
            return Attribution(Confidence("The two have no counts of their work in common, so no cause can be given."))
        confidence = self._fit()
        savings = self._model.savings_ms(self._slow.counters, self._fast.counters)
        causes, remarks = [], []
        for resource, credited in _shares(savings, self._saved_ms):
            if credited >= _SMALLEST_SHARE and (found := self._evidence(resource, self._slow)):
                upheld, move = min(self._tests(resource, savings[resource]), default=(1.0, ""))
                share = min(credited, upheld * savings[resource] / self._saved_ms)
                undone = f"moving {move} back undoes that and costs"
                if upheld < _CONTRADICTED or share < _SMALLEST_SHARE:
                    remarks.append(f"Not a cause: the winner {found.phrase}, but {undone} little or no time.")
                    continue
                causes.append(self._cause(resource, share, found))
                if share < credited - _SMALLEST_SHARE:
                    credit = f"The model credits {resource} with {credited:.0%}"
                    remarks.append(f"{credit}, but {undone} less, so the measurement sets its share.")
        causes.sort(key=lambda cause: -cause.share)
        if sum(cause.share for cause in causes) < _LEAST_EXPLAINED:
            modelled_ms = sum(savings.values())
            expected = f"a saving of {digits(modelled_ms, 2)} ms" if modelled_ms > 0 else "no saving"
            gap = f"From the counters the model expects {expected}, and {digits(self._saved_ms, 2)} ms is measured."
            return Attribution(confidence, remarks=[gap, *remarks, *self._other_costs([])])
        return Attribution(confidence, causes, [*self._prices_paid(savings), *remarks, *self._other_costs(causes)])

    def _run(self, measurement: Measurement) -> CountedRun:
        return counted_run(self._study, measurement, self._sources)

    def _is_usable(self, measurement: Measurement) -> bool:
        return measurement.ok and self._sources <= counted_by(measurement)

    def _fit(self) -> Confidence:
        comparison, runs = self._comparison, dict[str, CountedRun]()
        moved = [move.contender for move in (*comparison.moves, *comparison.pairs)]
        trials = [trial for trial in by_time(self._study.trials) if self._is_usable(trial.measurement)]
        spread = [Contender(trial.config, trial.measurement) for trial in trials[:: 1 + len(trials) // _MOST_FITTED]]
        for contender in (comparison.other, comparison.best, *moved, *spread):
            if self._is_usable(contender.measurement):
                runs.setdefault(config_key(contender.config), self._run(contender.measurement))
        usable = [known for known in runs.values() if self._model.can_predict(known.counters)]
        rows, times_ms = [known.counters for known in usable], np.array([known.time_ms for known in usable])
        error = self._model.median_error(rows, times_ms)
        # Beside a far slower configuration, an error in the winner's time hardly changes the saving.
        winners = _PAIR_WEIGHT * min(1.0, 2 * math.sqrt(self._fast.time_ms / self._slow.time_ms))
        self._model = self._model.fitted(rows, times_ms, np.array([_PAIR_WEIGHT, winners] + [1] * (len(rows) - 2)))
        used = {t.counter for t in self._model.terms if t.work(self._slow.counters) or t.work(self._fast.counters)}
        return _confidence(len(rows), error, used, self._slow.modelled)

    def _evidence(self, resource: Resource, slow: CountedRun) -> Evidence | None:
        term = self._model.leading_term(resource, slow.counters, self._fast.counters)
        found = evidence(resource, term.counter if term else None, slow, self._fast, self._study.device)
        return found if found and slow.counters[found.counter] != self._fast.counters[found.counter] else None

    @functools.cached_property
    def _counted_moves(self) -> list[tuple[Move, CountedRun, Ratio]]:
        moves = [move for move in self._comparison.moves if self._is_usable(move.contender.measurement)]
        found = [(m, self._run(m.contender.measurement), m.contender.over(self._comparison.best)) for m in moves]
        return [(m, moved, ratio) for m, moved, ratio in found if ratio and self._model.can_predict(moved.counters)]

    def _tests(self, resource: Resource, saving_ms: float) -> Iterator[tuple[float, str]]:
        """Each move that undoes most of the change, after the most that it can have cost as a share of the model's."""
        for move, moved, ratio in self._counted_moves:
            restored = self._model.savings_ms(moved.counters, self._fast.counters)
            relief_ms = -sum(min(0.0, time_ms) for time_ms in restored.values())  # the move may gain elsewhere
            most_ms = ((ratio.interval[1] if ratio.interval else ratio.value) - 1) * self._fast.time_ms
            if restored[resource] >= saving_ms / 2:
                yield (most_ms + relief_ms) / min(restored[resource], saving_ms), move.name

    def _responsible(self, counter: str) -> list[str]:
        """At most two parameters whose move back both costs time and takes the counter much of the way back."""
        before, after = self._slow.counters[counter], self._fast.counters[counter]

        def distance(value: float) -> float:  # in ratios, since parameters multiply work; the floor allows for zero
            return math.log((value + 0.01 * before + 1e-9) / (after + 0.01 * before + 1e-9))

        costly = [
            (move, moved.counters)
            for move, moved, ratio in self._counted_moves
            if ratio.verdict is not Verdict.TIE and ratio.value > 1
        ]
        way_back = [(distance(counters.get(counter, after)) / distance(before), move) for move, counters in costly]
        moves = [move for part, move in sorted(way_back, key=lambda pair: -pair[0]) if part >= _BRINGS_BACK]
        # A move that dragged another parameter along is credited only if that one's own move is not.
        alone = {move.name for move in moves if not move.also}
        return [move.name for move in moves if not alone & set(move.also)][:2]

    def _cause(self, resource: Resource, share: float, found: Evidence) -> Cause:
        best, other = self._comparison.best.config, self._comparison.other.config
        differing = [name for name in best if best[name] != other[name]]
        names = differing if len(differing) == 1 else self._responsible(found.counter)
        who = (
            " with ".join(
                config_text({name: best[name]}) + in_words(name, self._study.description.rewrites) for name in names
            )
            or "The winner"
        )
        caused_ms = share * self._saved_ms
        text = f"{who} {found.phrase}: {digits(caused_ms, 2)} of the {digits(self._saved_ms, 2)} ms saved."
        numbers = (
            self._slow.counters[found.counter],
            self._fast.counters[found.counter],
            found.counter in self._slow.modelled,
        )
        place = (found.line.file, found.line.line) if found.line else (None, None)
        return Cause(resource, share, caused_ms, text, names, found.counter, *numbers, *place)

    def _other_costs(self, causes: list[Cause]) -> Iterator[str]:
        """A parameter can matter to the winner and be no cause, as padding does when the other side has no tile."""
        for move, moved, ratio in sorted(self._counted_moves, key=lambda entry: -entry[2].value):
            is_costly = ratio.verdict is not Verdict.TIE and ratio.value >= _COSTLY_MOVE
            cost_ms = (ratio.value - 1) * self._fast.time_ms
            credited_ms = sum(cause.saved_ms for cause in causes if move.name in cause.parameters)
            is_alone = not move.also and move.contender.config != self._comparison.other.config
            if is_costly and is_alone and credited_ms < min(cost_ms, self._saved_ms) / 2:
                setting = config_text({move.name: self._comparison.best.config[move.name]})
                yield f"Within the winner, {setting} saves {digits(cost_ms, 2)} ms{self._reason(moved, cost_ms)}."

    def _reason(self, moved: CountedRun, cost_ms: float) -> str:
        for resource, share in _shares(self._model.savings_ms(moved.counters, self._fast.counters), cost_ms):
            if share >= _LEAST_EXPLAINED and (found := self._evidence(resource, moved)):
                return f", {share:.0%} of it (modelled) because it {found.phrase}"
        return "; no one counter accounts for that"

    def _prices_paid(self, savings: dict[Resource, float]) -> list[str]:
        dearer = [resource for resource, saving in savings.items() if saving < -_SMALLEST_SHARE * self._saved_ms]
        terms = [self._model.leading_term(resource, self._fast.counters, self._slow.counters) for resource in dearer]
        before, after = self._slow.counters, self._fast.counters
        risen = [term.counter for term in terms if term and after[term.counter] > before[term.counter]]
        rises = [f"{label(counter)} ({change(counter, before, after)})" for counter in risen]
        return [f"The savings are net of what it pays in {' and '.join(rises)}."] if rises else []


def _shares(savings: dict[Resource, float], saved_ms: float) -> list[tuple[Resource, float]]:
    """Of the measured saving, largest first. A model that overshoots is as wrong as one that falls short."""
    modelled_ms = sum(savings.values())
    explained = min(modelled_ms / saved_ms, saved_ms / modelled_ms) if modelled_ms > 0 else 0
    gains = {resource: gain for resource, gain in savings.items() if gain > 0}
    shares = [(resource, explained * gain / sum(gains.values())) for resource, gain in gains.items()]
    return sorted(shares, key=lambda pair: -pair[1])


def _confidence(fitted_on: int, error: float | None, used: set[str], modelled: frozenset[str]) -> Confidence:
    measured, traced = sorted(used - modelled - {"problem_bytes"}), sorted(used & modelled)
    fit = f"The time model is fitted on {counted(fitted_on, 'configuration')}"
    fit += ", too few to cross-validate." if error is None else f"; its cross-validated median error is {error:.0%}."
    if not traced:
        return Confidence(f"{fit} Its counters are measured.", fitted_on, error, measured, traced)
    is_all_traced = set(measured) <= {"work_groups", "waves", "private_mem_bytes"}
    kinds = (
        "Its counters are modelled from a trace"
        if is_all_traced
        else f"Its counters are measured, except {', '.join(traced)}, from a trace"
    )
    return Confidence(f"{fit} {kinds}.", fitted_on, error, measured, traced)
