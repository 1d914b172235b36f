"""Put a comparison's causes, proof, limit and next steps together."""

from autotune.explain import Confidence, Explanation
from autotune.explain.advice import next_steps
from autotune.explain.causes import Attribution, attribute
from autotune.explain.limit import limit
from autotune.explain.proof import effects, interactions
from autotune.explain.sample import counted_by, sample
from autotune.study.comparison import SMALLEST_DIFFERENCE, Ratio, Verdict
from autotune.study.record import Comparison, Study
from autotune.wording import factor


def explain(study: Study, comparison: Comparison | None = None) -> Explanation:
    """By default against the default, from what the study's ending measured. It needs no device."""
    comparison = comparison or study.finished.comparison
    best, other = comparison.best, comparison.other
    speedup = other.over(best)
    is_faster = speedup is not None and speedup.verdict is not Verdict.TIE and speedup.value > 1 + SMALLEST_DIFFERENCE
    found = attribute(study, comparison) if is_faster else Attribution(Confidence("There is no saving to explain."))
    winner = sample(study, best.measurement, counted_by(best.measurement))
    roof = limit(study, winner.counters, winner.time_ms)
    return Explanation(
        best=best,
        against=other,
        speedup=speedup,
        summary=_summary(study, comparison, speedup, is_faster and not found.causes and found.confidence.fitted_on > 0),
        causes=found.causes,
        unexplained=1 - sum(cause.share for cause in found.causes),
        remarks=found.remarks + interactions(comparison),
        parameters=effects(comparison),
        limit=roof,
        next_steps=next_steps(study, winner, roof),
        confidence=found.confidence,
    )


def _summary(study: Study, comparison: Comparison, speedup: Ratio | None, is_unexplained: bool) -> str:
    other, is_default = comparison.other, comparison.other.config == study.description.default
    name = "the default" if is_default else "that configuration"
    if other.config == comparison.best.config:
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
        return f"The winner is slower than {name}: {times} as fast.{barred or ' Tune with more trials.'}"
    unexplained = " The counters do not account for the difference." if is_unexplained else ""
    return f"Speed-up over {name}: {times}.{barred}{unexplained}"
