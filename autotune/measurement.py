"""What running one configuration yields."""

import statistics
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum
from typing import Literal


class Status(StrEnum):
    OK = "ok"
    COMPILE_ERROR = "compile_error"
    LAUNCH_ERROR = "launch_error"
    WRONG_RESULT = "wrong_result"
    CRASHED = "crashed"
    TIMEOUT = "timeout"


class Depth(IntEnum):
    """How far a configuration is checked beyond the space's own inputs. Each includes those before it."""

    LEADER = 1  # on inputs that the device draws
    FINALIST = 2  # on another result of the space's `inputs` function
    WINNER = 3  # by a trace of the whole launch, and on inputs that target the elements which it leaves out


@dataclass(frozen=True)
class Event:
    """One launch or transfer. Times are nanoseconds since the first event of its timeline was queued."""

    kind: Literal["launch", "transfer"]
    name: str
    queued_ns: int
    submit_ns: int
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class LineCounters:
    """Catalogue counters for one source line, as totals over the whole launch."""

    file: str
    line: int
    counters: dict[str, float]


@dataclass(frozen=True)
class AccessPattern:
    """How one access in the source walks through a buffer. Steps are in bytes."""

    file: str
    line: int
    buffer: str
    operation: Literal["load", "store", "update", "atomic"]  # an update, such as +=, loads and then stores
    bytes: int
    count: float  # by all work-items
    repeats: float  # by each work-item that makes it
    steps: tuple[float, float, float]  # to the next work-item in x, y and z
    loop_step: float  # to the same work-item's next

    @property
    def is_in_loop(self) -> bool:
        return self.repeats > 1.5


@dataclass(frozen=True)
class CounterChange:
    """A counter that a rewrite moves, by the forecast."""

    counter: str
    before: float
    after: float
    file: str | None = None  # of the access that it is mostly about
    line: int | None = None


@dataclass(frozen=True)
class Finding:
    """A fault in the kernel that its output did not show. A certain one bars it from winning."""

    kind: Literal["out_of_bounds", "race"]
    file: str
    line: int
    text: str
    certain: bool
    likely: bool = False  # not certain, but it bars a configuration if the default is free of such faults

    def __str__(self) -> str:
        return f"{self.file} line {self.line}: {self.text}"


@dataclass(frozen=True)
class Reading:
    """What one source says about one configuration. An unknown counter is absent, never 0."""

    counters: dict[str, float] = field(default_factory=dict)
    lines: list[LineCounters] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    note: str = ""  # why counters are missing or less than exact
    patterns: list[AccessPattern] = field(default_factory=list)  # of the largest launch


@dataclass(frozen=True)
class Energy:
    """Of one run among many back to back. Each reading gives a sample."""

    samples_mj: list[float]
    runs_ms: list[float]  # from one run's start to the next's

    @property
    def energy_mj(self) -> float:
        return statistics.median(self.samples_mj)

    @property
    def run_ms(self) -> float:
        return statistics.median(self.runs_ms)

    @property
    def watts(self) -> float:
        return self.energy_mj / self.run_ms

    def with_more(self, later: "Energy") -> "Energy":
        return Energy([*self.samples_mj, *later.samples_mj], [*self.runs_ms, *later.runs_ms])


@dataclass(frozen=True)
class Measurement:
    status: Status
    reason: str | None = None
    time_ms: float | None = None  # the median sample; None unless the status is ok
    samples_ms: list[float] = field(default_factory=list)
    readings: dict[str, Reading] = field(default_factory=dict)  # by source
    timeline: list[Event] = field(default_factory=list)
    build_log: str = ""
    energy: Energy | None = None

    @property
    def energy_mj(self) -> float | None:
        return self.energy.energy_mj if self.energy else None

    @property
    def ok(self) -> bool:
        return self.status is Status.OK

    def as_wrong(self, fault: str) -> "Measurement":
        return replace(self, status=Status.WRONG_RESULT, reason=fault, time_ms=None, energy=None)


class TrialError(Exception):
    """Ends one configuration's evaluation; it becomes that trial's status and reason."""

    is_damage = False

    def __init__(self, status: Status, reason: str, build_log: str = "") -> None:
        super().__init__(status, reason, build_log)
        self.status, self.reason, self.build_log = status, reason, build_log

    def __str__(self) -> str:
        return self.reason

    def measurement(self) -> Measurement:
        return Measurement(self.status, self.reason, build_log=self.build_log)


class DamageError(TrialError):
    """The configuration may have harmed its process or context, which must not be used again."""

    is_damage = True
