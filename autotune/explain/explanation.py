"""Put a comparison's causes, proof, limit and next steps together."""

import math

from autotune.config import config_text
from autotune.explain import Confidence, Explanation, ParameterEffect
from autotune.explain.advice import next_steps
from autotune.explain.causes import Attribution, attribute
from autotune.explain.energy import explain_energy
from autotune.explain.evidence import counted_by, counted_run
from autotune.explain.limit import limit
from autotune.measure.samples import SMALLEST_DIFFERENCE, Ratio, Verdict
from autotune.store.records import Comparison, Move, Study
from autotune.wording import factor


def explain(study: Study, comparison: Comparison | None = None) -> Explanation:
    """By default against the default, from what the study's ending measured. It needs no device."""
    comparison = comparison or study.finished.comparison
    best, other = comparison.best, comparison.other
    speedup = other.over(best)
    is_faster = speedup is not None and speedup.verdict is not Verdict.TIE and speedup.value > 1 + SMALLEST_DIFFERENCE
    found = attribute(study, comparison) if is_faster else Attribution(Confidence("There is no saving to explain."))
    causes = sorted((step.cause for step in found.steps if step.cause), key=lambda cause: -cause.share)
    winner = counted_run(study, best.measurement, counted_by(best.measurement))
    roof = limit(study, winner.counters, winner.time_ms)
    return Explanation(
        best=best,
        against=other,
        speedup=speedup,
        summary=_summary(study, comparison, speedup, is_faster and not causes and found.confidence.fitted_on > 0),
        causes=causes,
        unexplained=max(0.0, 1 - sum(cause.share for cause in causes)),
        remarks=found.remarks,
        parameters=effects(comparison),
        limit=roof,
        next_steps=next_steps(study, winner, roof),
        confidence=found.confidence,
        steps=found.steps,
        warnings=study.warnings,
        energy=explain_energy(study, study.finished.energy) if study.finished.energy else None,
    )


def _summary(study: Study, comparison: Comparison, speedup: Ratio | None, is_unexplained: bool) -> str:
    other, is_default = comparison.other, comparison.other.config == study.description.default
    name = "the default" if is_default else "that configuration"
    if other.config == comparison.best.config:
        if study.finished.energy:
            return f"The winner is {name}."
        return (
            "The default wins: nothing tried is measurably faster."
            if is_default
            else "That configuration is the winner."
        )
    if speedup is None:
        return f"There is no speed-up to give, since {name} fails: {other.measurement.reason}"
    times, barred = factor(speedup.value, speedup.interval), f" It may not win: {other.barred}" if other.barred else ""
    if speedup.verdict is Verdict.TIE or abs(speedup.value - 1) <= SMALLEST_DIFFERENCE:
        return f"The winner ties with {name}: {times} is too close to call.{barred}"
    if speedup.value < 1:
        advice = "" if study.finished.energy else " Tune with more trials."
        return f"The winner is slower than {name}: {times} as fast.{barred or advice}"
    unexplained = " The counters do not account for the difference." if is_unexplained else ""
    return f"Speed-up over {name}: {times}.{barred}{unexplained}"


def effects(comparison: Comparison) -> list[ParameterEffect]:
    best, other = comparison.best.config, comparison.other.config
    moves = {move.name: move for move in comparison.moves}
    found = [_effect(name, moves.get(name), comparison) for name in best if best[name] != other[name]]
    return sorted(found, key=lambda effect: -effect.slowdown.value if effect.slowdown else math.inf)


def _effect(name: str, move: Move | None, comparison: Comparison) -> ParameterEffect:
    values = comparison.best.config[name], comparison.other.config[name]
    if move is None:
        return ParameterEffect(name, *values, None, None, {}, "not measured")
    moved, slowdown = move.contender, move.contender.over(comparison.best)
    also = {other: moved.config[other] for other in move.also}
    notes = [f"{moved.measurement.status}: {moved.measurement.reason}"] if slowdown is None else []
    notes += [_tie(slowdown)] if slowdown and slowdown.verdict is Verdict.TIE else []
    notes += [f"with {config_text(also)} to stay valid"] if also else []
    notes += [f"barred: {moved.barred}"] if moved.barred else []
    return ParameterEffect(name, *values, slowdown, moved.measurement.time_ms, also, ", ".join(notes))


def _tie(slowdown: Ratio) -> str:
    return "too noisy to tell" if slowdown.is_noisy else "no measurable effect"
