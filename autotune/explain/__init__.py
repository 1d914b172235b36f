"""Why a study's winner beats another configuration. These types are the answer; `explanation.explain` works it out."""

from dataclasses import dataclass, field

from autotune.config import Config, Value
from autotune.counters.catalogue import Resource
from autotune.measure.samples import Ratio
from autotune.store.records import Contender


@dataclass(frozen=True)
class Cause:
    resource: Resource
    share: float  # of the time saved; measured
    saved_ms: float
    text: str
    parameters: list[str]  # those of its step, then any that could stand in for them
    counter: str  # the evidence, which falls from `before` to `after`
    before: float
    after: float
    modelled: bool  # whether that counter is
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class ExplainedStep:
    """One on the walk to the winner."""

    changes: Config
    time_ms: float  # after it
    gain: Ratio
    saved_ms: float  # 0 unless the gain is clear
    share: float
    finding: str  # what it moved, or why that is not known
    text: str  # a whole sentence, for a clear gain
    cause: Cause | None = None


@dataclass(frozen=True)
class ParameterEffect:
    """The measured cost of moving one of the winner's parameters to the other configuration's value."""

    name: str
    value: Value
    other_value: Value
    slowdown: Ratio | None  # None if that configuration fails, or was never measured
    time_ms: float | None
    also: dict[str, Value]  # what had to move too, for the configuration to be valid
    note: str = ""


@dataclass(frozen=True)
class Limit:
    """The winner against the device's measured peaks."""

    text: str
    bound: str  # the busiest part of the device
    share_of_peak: float | None  # None if the peaks were measured on a busy device
    most_speedup: float | None  # if its time fell to the roofline
    time_shares: dict[str, float]  # compute, memory and waiting; modelled; they sum to 1


@dataclass(frozen=True)
class Confidence:
    text: str
    fitted_on: int = 0
    median_error: float | None = None  # cross-validated; None with too few configurations
    measured: list[str] = field(default_factory=list)
    modelled: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class EnergyExplanation:
    saving: Ratio | None  # the default's energy over the winner's
    summary: str
    reasons: list[str]
    front: list[Contender]  # fastest first
    fastest: Contender | None


@dataclass(frozen=True)
class Explanation:
    best: Contender
    against: Contender
    speedup: Ratio | None  # None if `against` does not run
    summary: str
    causes: list[Cause]  # largest first
    unexplained: float  # it and the causes' shares sum to 1
    remarks: list[str]  # parameters that need each other, or can stand in for each other
    parameters: list[ParameterEffect]  # costliest first
    limit: Limit | None
    next_steps: list[str]
    confidence: Confidence
    steps: list[ExplainedStep]
    warnings: list[str]
    energy: EnergyExplanation | None = None  # where that is the objective; all the rest is about time

    @property
    def unknowns(self) -> list[ExplainedStep]:
        """Clear gains that have no cause, largest first. Their shares are part of `unexplained`."""
        return sorted((step for step in self.steps if step.share and not step.cause), key=lambda step: -step.share)

    @property
    def unattributed(self) -> float:
        """The rest of `unexplained`, from steps too small or too noisy to tell."""
        return max(0.0, 1 - sum(step.share for step in self.steps))
