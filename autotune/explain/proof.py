"""What the measurements of moved parameters show, with no model in between."""

import math

from autotune.config import config_text
from autotune.explain import ParameterEffect
from autotune.study.comparison import Ratio, Verdict
from autotune.study.record import Comparison, Contender, Move

_NO_HELP = 1.03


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


def interactions(comparison: Comparison) -> list[str]:
    """From moving two parameters back at once."""
    best, alone = comparison.best, {move.name: move.contender for move in comparison.moves}
    remarks = []
    for pair in comparison.pairs:
        one, two = pair.name, pair.also[0]
        if not (_helps(best, alone[one]) and _helps(best, alone[two]) and pair.contender.measurement.ok):
            continue
        # Moving only `two` back leaves `one` as the winner has it.
        needs = [
            (name, partner) for name, partner in ((one, two), (two, one)) if _is_useless(alone[partner], pair.contender)
        ]
        texts = [[config_text({name: best.config[name]}) for name in names] for names in needs]
        if texts:
            remarks.append(
                " and ".join(texts[0]) + " help only together."
                if len(texts) == 2
                else " helps only with ".join(texts[0]) + "."
            )
    return remarks


def _helps(faster: Contender, slower: Contender) -> bool:
    ratio = slower.over(faster)
    return ratio is not None and ratio.verdict is not Verdict.TIE and ratio.value > _NO_HELP


def _is_useless(with_it: Contender, without_it: Contender) -> bool:
    """Surely so: a gain that noise hides is not none."""
    ratio = without_it.over(with_it)
    return ratio is not None and (ratio.interval[1] if ratio.interval else ratio.value) <= _NO_HELP
