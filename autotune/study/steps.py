"""The way from the kernel as written to a rewritten winner, one rewrite at a time."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from autotune.config import Config
from autotune.measure.samples import Ratio, Verdict
from autotune.prior.evidence import evidence, evidence_text
from autotune.prior.model import RewritePrior
from autotune.rewritten import PARAMETERS_OF, rewrite_of
from autotune.space.candidates import Candidates
from autotune.store.records import Contender, Step

# Those that enable others come first. A work-group's shape suits the finished kernel, so it comes as late as it can.
_ORDER = ("restrict", "fold", "swap", "split", "stage", "coarsen", "vector", "pad", "unroll", "group")
_CLEAR = 1.05
_ACCOUNTS = 0.5  # of the logarithm of a measured gain, that the forecast must have


def way(default: Config, winner: Config, candidates: Candidates, rewrites: Collection[str]) -> list[Config]:
    """It ends at the winner. A step that would not be valid takes the winner's shape too, or else joins the next."""
    if not rewrites:
        return []
    own = [name for name in winner if not rewrite_of(name, rewrites)]
    shape = {name: winner[name] for name in PARAMETERS_OF["group"] if rewrite_of(name, rewrites) and name in winner}
    found, config = [default], default
    for names in (own, *(PARAMETERS_OF[rewrite] for rewrite in _ORDER if rewrite in rewrites)):
        config = config | {name: winner[name] for name in names if name in winner}
        config = config if config in candidates else config | shape
        found += [config] if config != found[-1] and config in candidates else []
    return found[1:]


def steps(default: Contender, timed: Sequence[Contender], prior: RewritePrior | None) -> list[Step]:
    """One that did not run joins the next. A counter is named only for a clear change, and in its direction."""
    found, before = [], default
    for after in (contender for contender in timed if contender.measurement.ok):
        changes = {name: value for name, value in after.config.items() if value != before.config[name]}
        step = Step(changes, after.measurement.time_ms or 0, gain := before.over(after))
        if prior and prior.uses_counters and gain and _is_clear(gain):
            moved = evidence(prior, before.config, after.config, gain.value > 1)
            share = math.log(prior.forecast_gain(before.config, after.config)) / math.log(gain.value)
            step = replace(step, evidence=moved, is_accounted_for=bool(moved) and share >= _ACCOUNTS)
        found.append(step)
        before = after
    return found


def step_text(step: Step) -> str:
    if step.evidence:
        return evidence_text(step.evidence) + ("" if step.is_accounted_for else ", which accounts for only part of it")
    return "no known counter" if not step.gain or _is_clear(step.gain) else "the time barely changes"


def _is_clear(gain: Ratio) -> bool:
    return gain.verdict is not Verdict.TIE and max(gain.value, 1 / gain.value) >= _CLEAR
