"""What a study holds. Everything here is plain data, readable with no device."""

import itertools
import math
import operator
from dataclasses import dataclass, field

from autotune.calibration import Calibration
from autotune.config import Config, Value
from autotune.counters import Coverage
from autotune.counters.derived import counters
from autotune.device import Device
from autotune.errors import NoResultError
from autotune.measure.samples import Ratio, Verdict, ratio, ratio_of_few
from autotune.measurement import CounterChange, Measurement, Status
from autotune.rewritten import RewrittenKernel


@dataclass(frozen=True)
class LaunchSizes:
    kernel: str
    global_size: list[int]
    local_size: list[int] | None
    shared_bytes: int | None = None  # the dynamic shared memory of a CUDA launch


@dataclass(frozen=True)
class Description:
    """The problem, as it stood when the study was last worked on."""

    space: str  # its name
    parameters: dict[str, list[Value]]
    default: Config
    valid_configurations: int
    is_sampled: bool = False  # too many to list, so their number is an estimate
    path: str | None = None  # the file or bundled name to read it from again; None for one made in code
    sizes: dict[str, int | float] = field(default_factory=dict)
    defines: dict[str, Value] = field(default_factory=dict)  # those overridden
    source: str | None = None  # the kernel's key in `files`
    files: dict[str, str] = field(default_factory=dict)
    cache: str | None = None
    has_own_answer: bool = True  # False when the default's output is the answer
    files_read: dict[str, str] = field(default_factory=dict)  # by its functions: hashes, by path from its folder
    rewrites: dict[str, str | None] = field(default_factory=dict)  # those turned on, and why one does not apply
    launch: LaunchSizes | None = None  # the one that they change, as written


@dataclass(frozen=True)
class Settings:
    """How the study was last run."""

    strategy: str
    seed: int
    timeouts_s: tuple[float | None, float]  # for a launch, and for a build
    warm_started_from: list[str] = field(default_factory=list)
    counters: str = Coverage.SOME.value
    sources: list[str] = field(default_factory=list)  # none means every source that works
    objective: str = "time"


@dataclass(frozen=True)
class Trial:
    number: int
    config: Config
    measurement: Measurement
    elapsed_s: float = 0.0  # the study's search time when the trial ended


@dataclass(frozen=True)
class Contender:
    """A configuration timed again at a study's end. Its samples were taken in rounds, in turn with the others'."""

    config: Config
    measurement: Measurement
    barred: str | None = None  # why it may not win, although it runs

    @property
    def may_win(self) -> bool:
        return self.measurement.ok and not self.barred

    def over(self, other: "Contender") -> Ratio | None:
        """Its time over that of another from the same rounds; None if either failed."""
        both_ran = self.measurement.ok and other.measurement.ok
        return ratio(self.measurement.samples_ms, other.measurement.samples_ms) if both_ran else None

    def energy_over(self, other: "Contender") -> Ratio | None:
        ours, theirs = self.measurement.energy, other.measurement.energy
        return ratio_of_few(ours.samples_mj, theirs.samples_mj) if ours and theirs else None


@dataclass(frozen=True)
class Move:
    """The winner with one parameter moved back to another configuration's value."""

    name: str
    contender: Contender
    also: list[str]  # parameters that had to move too, for the configuration to be valid


@dataclass(frozen=True)
class Comparison:
    best: Contender
    other: Contender
    moves: list[Move]  # one for each parameter in which they differ
    pairs: list[Move]  # `name` moved back with `also`, to show how they interact
    between: list[Contender] = field(default_factory=list)  # the walk from `other` to `best`, without its ends

    @property
    def contenders(self) -> list[Contender]:
        """Where a configuration is there twice, the later one is the one to use."""
        return [*(move.contender for move in (*self.moves, *self.pairs)), *self.between, self.other, self.best]


@dataclass(frozen=True)
class StoredStep:
    """One on the way to a rewritten winner, in an ending that has no walk. It has a time and a forecast."""

    changes: Config
    time_ms: float
    gain: Ratio | None  # the time before it over the time after
    evidence: CounterChange | None = None
    is_accounted_for: bool = False  # the forecast has most of the gain


@dataclass(frozen=True)
class Recipe:
    """How to build and launch a configuration from the user's source, and the rewritten kernel that is faster."""

    macros: dict[str, str]
    options: list[str]  # with the macros
    launches: list[LaunchSizes] = field(default_factory=list)
    rewritten: RewrittenKernel | None = None
    written_launch: LaunchSizes | None = None  # the one that it replaces
    in_templates: dict[str, str] = field(default_factory=dict)  # values that reach a kernel through its name


@dataclass(frozen=True)
class EnergyResult:
    read: list[Contender]  # every configuration whose energy was read
    fastest: Config

    def of(self, config: Config) -> Contender | None:
        return next((one for one in self.read if one.config == config), None)

    def front(self, winner: Contender) -> list[Contender]:
        """Those that no other beats on both time and energy, from the fastest to the winner.

        A reading below the winner's is a tie, or an early one that lost to others as early; readings drift.
        """
        front, least_mj, most_mj = list[Contender](), winner.measurement.energy_mj or 0, math.inf
        for one in sorted((one for one in self.read if one.may_win), key=lambda one: one.measurement.time_ms or 0):
            if least_mj <= (energy_mj := one.measurement.energy_mj or 0) < most_mj:
                front.append(one)
                most_mj = energy_mj
        return front


@dataclass(frozen=True)
class Ending:
    basis: str  # a hash of the trials and settings that it was worked out from
    best: Contender
    default: Contender
    moves: list[Move]  # timed in the same rounds as `best` and `default`
    pairs: list[Move]
    finalists: list[Contender]  # timed in rounds of their own, fastest first
    recipe: Recipe
    was_busy: bool = False  # other programs were using the device
    last_trial: int | None = None  # the number of the latest trial that it knew
    steps: list[StoredStep] = field(default_factory=list)
    between: list[Contender] = field(default_factory=list)  # timed in the same rounds as `best` and `default`
    energy: EnergyResult | None = None  # where `best` is the one that uses least

    @property
    def gain(self) -> Ratio | None:
        """The default's time over the winner's, or its energy where that is the objective."""
        return self.default.energy_over(self.best) if self.energy else self.speedup

    @property
    def comparison(self) -> Comparison:
        configs = itertools.accumulate((step.changes for step in self.steps), operator.or_, initial=self.default.config)
        times = (Measurement(Status.OK, None, step.time_ms, [step.time_ms]) for step in self.steps[:-1])
        stored = list(map(Contender, itertools.islice(configs, 1, None), times))
        return Comparison(self.best, self.default, self.moves, self.pairs, self.between or stored)

    @property
    def contenders(self) -> list[Contender]:
        """Where a configuration is there twice, the later one was timed later."""
        return [*self.finalists, *self.comparison.contenders]

    @property
    def speedup(self) -> Ratio | None:
        return self.default.over(self.best)

    @property
    def is_noisy(self) -> bool:
        """Whether other load, or an unsteady time, leaves the winner unsure by more than 5%."""
        samples = self.best.measurement.samples_ms
        return self.was_busy or ratio(samples, [1.0] * len(samples)).is_noisy

    @property
    def warnings(self) -> list[str]:
        noise = "Timing noise prevents a sure choice of winner. Tune again with --fresh when the machine is quieter."
        found = [noise] * self.is_noisy
        for source, reading in self.best.measurement.readings.items():
            found += [f"The winner has no {source} counters: {reading.note}"] * bool(
                reading.note and not reading.counters
            )
            found += [f"Possible fault in the winner, {finding}" for finding in reading.findings]
        return found

    @property
    def ties(self) -> list[Contender]:
        """The finalists that the winner is not measurably faster than."""
        return tied(self.best.config, self.finalists)


def tied(winner: Config, finalists: list[Contender]) -> list[Contender]:
    best = next((finalist for finalist in finalists if finalist.config == winner), None)
    rivals = [(rival, rival.over(best)) for rival in finalists if best and rival is not best]
    return [rival for rival, over in rivals if over and over.verdict is Verdict.TIE]


@dataclass(frozen=True)
class Study:
    name: str
    identity: str
    device: Device
    description: Description
    settings: Settings
    trials: list[Trial]  # those valid in the space as it now stands, in the order proposed
    ending: Ending | None
    calibration: Calibration | None
    updated: str
    new_trials: int = 0  # run by the call that returned this
    stopped: str | None = None  # why that call's search stopped

    @property
    def finished(self) -> Ending:
        if self.ending is None:
            raise NoResultError(f"study {self.name} has no checked winner; run its `autotune tune` command to the end")
        return self.ending

    @property
    def best(self) -> Config:
        return self.finished.best.config

    @property
    def time_ms(self) -> float | None:
        return self.finished.best.measurement.time_ms

    @property
    def speedup(self) -> float | None:
        """None if the default does not run."""
        return self.finished.speedup.value if self.finished.speedup else None

    @property
    def warnings(self) -> list[str]:
        """What anyone who uses the winner should know."""
        doubt = doubt_of_default(self.description, self.trials)
        return [*(self.ending.warnings if self.ending else []), *filter(None, [doubt])]

    def counters(self, measurement: Measurement) -> dict[str, float]:
        return counters(measurement, self.device)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C. Every finished trial is in `study`, and in the database."""

    def __init__(self, study: Study) -> None:
        self.study = study


def doubt_of_default(about: Description, trials: list[Trial]) -> str | None:
    others = [trial.measurement for trial in trials if trial.config != about.default]
    disagree = any(other.status is Status.WRONG_RESULT for other in others) and not any(other.ok for other in others)
    if about.has_own_answer or not disagree:
        return None
    return (
        "Of the configurations tried, no other gives the default's output. Suspect the default, or a parameter that"
        " changes the answer; a `reference` in the space file settles it."
    )


def by_time(trials: list[Trial]) -> list[Trial]:
    """The correct trials, fastest first."""
    return sorted((trial for trial in trials if trial.measurement.ok), key=lambda trial: trial.measurement.time_ms or 0)
