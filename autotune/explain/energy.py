"""Why the configuration that uses least energy is not the fastest, or the default."""

from autotune.counters.catalogue import CATALOGUE
from autotune.explain import EnergyExplanation
from autotune.measure.samples import Verdict
from autotune.search.energy import modelled_mj
from autotune.store.records import Contender, EnergyResult, Study
from autotune.wording import digits, factor, quantity

_LEAST_FALL = 0.05  # of a counter
_LEAST_SHARE = 1 / 3  # of the measured saving


def explain_energy(study: Study, result: EnergyResult) -> EnergyExplanation:
    best, default, fastest = study.finished.best, study.finished.default, result.of(result.fastest)
    saving = default.energy_over(best)
    if best.config == default.config:
        summary = "The default wins: nothing that was read uses measurably less energy."
    elif not saving:
        summary = "There is no saving to give, since the default fails."
    else:
        verdict = " That is too close to call." * (saving.verdict is Verdict.TIE)
        summary = f"The default uses {factor(saving.value, saving.interval)} the winner's energy.{verdict}"
    is_gain = saving and saving.verdict is not Verdict.TIE and best.config != default.config
    reasons = [_against(study, best, default, "the default")] if is_gain else []
    if fastest is None or fastest.config == best.config:
        reasons.append("The winner is also the fastest: no slower configuration that was read uses measurably less.")
    elif fastest.config != default.config:
        reasons.append(_against(study, result.of(best.config) or best, fastest, "the fastest"))
    return EnergyExplanation(saving, summary, reasons, result.front(best), fastest)


def _against(study: Study, best: Contender, other: Contender, name: str) -> str:
    """Energy is power times time, and both of those are measured."""
    ours, theirs, ratio = best.measurement.energy, other.measurement.energy, best.energy_over(other)
    assert ours and theirs and ratio
    text = (
        f"Against {name}, the winner uses {factor(ratio.value, ratio.interval)} the energy: it draws"
        f" {digits(ours.watts)} W against {digits(theirs.watts)} W, for {factor(ours.run_ms / theirs.run_ms)} the time."
    )
    if ratio.verdict is Verdict.TIE:
        return f"{text} That is too close to call."
    if ours.watts >= theirs.watts or ours.run_ms / theirs.run_ms < ours.watts / theirs.watts:
        return f"{text} The saving comes {'' if ours.watts >= theirs.watts else 'mostly '}from finishing sooner."
    return f"{text} {_less_work(study, best, other, 1 - ratio.value)}"


def _less_work(study: Study, best: Contender, other: Contender, saved_share: float) -> str:
    after, before = (study.counters(one.measurement) for one in (best, other))
    ours, theirs = (modelled_mj(other.measurement.time_ms or 0, counted) for counted in (after, before))
    savings = {name: theirs[name] - ours[name] for name in ours if name in theirs and name != "time"}
    falls = sorted((n for n in savings if after[n] < (1 - _LEAST_FALL) * before[n]), key=savings.__getitem__)[::-1][:2]
    if not falls or sum(map(savings.__getitem__, falls)) < _LEAST_SHARE * saved_share * sum(theirs.values()):
        return "No counter accounts for the lower power."

    def amount(name: str, value: float) -> str:
        return " ".join(quantity(value, CATALOGUE[name].unit)).strip()

    changes = [f"{name} falls from {amount(name, before[name])} to {amount(name, after[name])}" for name in falls]
    return f"The likely reason (modelled) is less work: {', and '.join(changes)}."
