"""Share the time saved among the steps of the walk, as measured, and say what each one changed and why it gained."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from autotune.config import config_text
from autotune.explain import Cause, Confidence, ExplainedStep
from autotune.explain.evidence import counted_by
from autotune.explain.reasons import Reasons, forecast_reason
from autotune.rewritten import in_words
from autotune.store.records import Comparison, Contender, Study
from autotune.study.walk import Step, Walk, longest_route
from autotune.wording import digits, factor, listed

_LITTLE = 0.3  # of a gain
_MUCH_MORE = 0.67  # a step that is less than this part of moving back needs a word on why


@dataclass(frozen=True)
class Attribution:
    confidence: Confidence
    steps: list[ExplainedStep] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def attribute(study: Study, comparison: Comparison) -> Attribution:
    """For a winner that is measurably the faster."""
    return _Attributing(study, _with_a_walk(study, comparison)).run()


def _with_a_walk(study: Study, comparison: Comparison) -> Comparison:
    """One from before a walk was timed goes through what was. A CPU's trials drift too much to serve."""
    if comparison.between:
        return comparison
    trials = [Contender(trial.config, trial.measurement) for trial in study.trials if study.device.kind != "cpu"]
    sources = counted_by(comparison.best.measurement) & counted_by(comparison.other.measurement)
    usable = [c for c in (*trials, *comparison.contenders) if c.measurement.ok and sources <= counted_by(c.measurement)]
    return replace(comparison, between=longest_route(comparison.best, comparison.other, usable))


class _Attributing:
    def __init__(self, study: Study, comparison: Comparison) -> None:
        self._study, self._walk, self._reasons = study, Walk(comparison), Reasons(study, comparison)
        self._whole = Step(comparison.other, comparison.best)

    def run(self) -> Attribution:
        steps, left_ms = [], self._whole.saved_ms
        for step in self._walk.steps:
            # Noise in the steps between must not have any time counted twice.
            saved_ms = min(step.saved_ms, left_ms, left_ms - Step(step.after, self._whole.after).saved_ms)
            steps.append(self._explained(step, max(0.0, saved_ms) * step.is_gain))
            left_ms -= steps[-1].saved_ms
        remarks = [remark for step in self._walk.steps if step.is_gain for remark in self._remarks(step)]
        return Attribution(self._reasons.confidence, steps, [*remarks, *self._overlaps()])

    def _explained(self, step: Step, saved_ms: float) -> ExplainedStep:
        time_ms, share = step.after.measurement.time_ms or 0, saved_ms / self._whole.saved_ms
        plain = ExplainedStep(step.changes, time_ms, step.gain, saved_ms, share, "", "")
        if not saved_ms:
            unclear = "too noisy to tell" if step.gain.is_noisy or step.is_gain else "the time barely changes"
            return replace(plain, finding="it loses time" if Step(step.after, step.before).is_gain else unclear)
        stand_ins = self._stand_ins(step)
        who = self._who(step) + (f", or {listed(self._settings(stand_ins), 'or')} in its place," if stand_ins else "")
        amount = f"{digits(saved_ms, 2)} of the {digits(self._whole.saved_ms, 2)} ms saved"
        amount += "" if len(self._walk.steps) == 1 else f", {factor(step.gain.value)} at that step"
        reason = self._reasons.of(step) or forecast_reason(self._study, step)
        if not reason:
            unknown = f"the reason is unknown: {self._reasons.why_not(step)}"
            return replace(plain, finding=unknown, text=f"{who} accounts for {amount}, but {unknown}.")
        text = f"{who} {reason.phrase}: {amount}."
        moved, names = reason.moved, [*step.changes, *stand_ins]
        numbers = moved.counter, moved.before, moved.after, reason.is_modelled
        cause = Cause(reason.resource, share, saved_ms, text, names, *numbers, moved.file, moved.line)
        return replace(plain, finding=reason.phrase, text=text, cause=cause)

    def _stand_ins(self, step: Step) -> list[str]:
        """Those that would do nearly all that a lone parameter does."""
        spare = [name for name, move in self._walk.spare(step).items() if move.is_within(_LITTLE, step)]
        return self._walk.stand_ins(step, *spare) if len(spare) == len(step.changes) == 1 else []

    def _who(self, step: Step) -> str:
        rewrites = self._study.description.rewrites
        words = dict.fromkeys(in_words(name, rewrites) for name in step.changes)
        first, *rest = self._settings(list(step.changes))
        settings = f"{first} {'together with' if step.is_joint else 'with'} {listed(rest)}" if rest else first
        return settings + (next(iter(words)) if len(words) == 1 else "")

    def _settings(self, names: list[str]) -> list[str]:
        return [config_text({name: self._whole.after.config[name]}) for name in names]

    def _remarks(self, step: Step) -> Iterator[str]:
        """Wherever moving a parameter back from the winner tells another story than its step."""
        spare, rest = self._walk.spare(step), [name for name in step.changes if name not in step.enablers]
        first, later = listed(self._settings(list(step.enablers))), listed(self._settings(rest))
        if step.is_joint and len(step.changes) == 2 and not spare:
            yield f"{listed(self._settings(list(step.changes)))} help only together."
        elif step.enablers and not spare:
            both_ways = ", nor the other way round" * step.is_joint
            yield f"Without {later}, there is little or no gain from {first}{both_ways}."
        for name, move in spare.items():
            yield self._spare_remark(step, name, move)
        for name in rest if not step.enablers else ():
            if (back := self._walk.move_back(name)) and back.is_gain and step.is_within(_MUCH_MORE, back):
                cost = f"Moving {name} back costs {factor(back.gain.value)}, more than its step gains"
                yield f"{cost}, since later changes build on it."

    def _overlaps(self) -> Iterator[str]:
        """Gains that multiply: each is the same ratio in the winner, and so a shorter time."""
        lone = [step for step in self._walk.steps if step.is_gain and len(step.changes) == 1]
        moves = [
            (next(iter(step.changes)), back)
            for step in lone
            if (back := self._walk.move_back(*step.changes)) and not self._walk.spare(step)
            if back.saved_ms < _MUCH_MORE * step.saved_ms
        ]
        if costs := [f"{name} {digits(back.saved_ms, 2)} ms" for name, back in moves if back.is_gain]:
            yield f"Later steps cut into the same time, so moving back loses less than a step saved: {listed(costs)}."

    def _spare_remark(self, step: Step, name: str, move: Step) -> str:
        [setting], stand_ins = self._settings([name]), self._settings(self._walk.stand_ins(step, name))
        cost = f"only {factor(move.gain.value)}" if move.gain.value > 1 else "nothing"
        cost = f"moving {name} back from the winner costs {cost}"
        if stand_ins:
            relation = "is interchangeable with" if move.is_within(_LITTLE, step) else "saves partly the same time as"
            return f"{setting} {relation} {listed(stand_ins, 'or')}, so {cost}."
        if len(step.changes) > 1:
            return f"The winner needs {setting} far less than its step gains: {cost}."
        return f"Later changes would save most of what {setting} does, so {cost}."
