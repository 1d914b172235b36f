"""Why a study's winner beats another configuration. These types are the answer; `explanation.explain` works it out."""

from dataclasses import dataclass, field

from autotune.config import Value
from autotune.counters.catalogue import Resource
from autotune.measure.samples import Ratio
from autotune.store.records import Contender


@dataclass(frozen=True)
class Cause:
    resource: Resource
    share: float  # of the time saved; modelled
    saved_ms: float
    text: str
    parameters: list[str]
    counter: str  # the evidence, which falls from `before` to `after`
    before: float
    after: float
    modelled: bool  # whether that counter is
    file: str | None = None
    line: int | None = None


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
class Explanation:
    best: Contender
    against: Contender
    speedup: Ratio | None  # None if `against` does not run
    summary: str
    causes: list[Cause]  # largest first
    unexplained: float  # it and the causes' shares sum to 1
    remarks: list[str]  # what the winner pays for its gain, claims that were dropped, parameters that work together
    parameters: list[ParameterEffect]  # costliest first
    limit: Limit | None
    next_steps: list[str]
    confidence: Confidence
