"""How to tune: the one list of options that the command line, the Python API and builds share."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from autotune.counters import Coverage
from autotune.errors import InputError, suggestion
from autotune.search import Strategy

COMPILE_TIMEOUT_S: float = 60
_NO_TIME_S = 0.01

Rewrites = bool | str | Sequence[str] | None  # as in a space file or after --rewrites; None leaves it to the space


class Objective(StrEnum):
    TIME = "time"
    ENERGY = "energy"


@dataclass(frozen=True)
class TuneOptions:
    trials: int | None = None  # the study's total
    time_s: float | None = None  # for the whole call; with neither, it stops when further gain is unlikely
    strategy: Strategy = Strategy.COUNTERS
    seed: int = 0
    study: str | None = None  # its name; by default the latest study of the same space goes on
    fresh: bool = False  # start a new study that ignores earlier ones
    warm_start: bool | Sequence[str] = True  # or the studies and recordings to take hints from
    counters: Coverage = Coverage.SOME
    db: str | Path | None = None
    timeout_s: float | None = None  # for one launch; by default it follows from the default's time
    compile_timeout_s: float = COMPILE_TIMEOUT_S
    sources: Sequence[str] | None = None  # of counters; by default all that work
    started: float | None = None  # the `time.monotonic()` from which `time_s` counts; by default the call's start
    objective: Objective = Objective.TIME

    def __post_init__(self) -> None:
        object.__setattr__(self, "counters", choice(Coverage, self.counters))  # from Python they may come as text
        object.__setattr__(self, "strategy", choice(Strategy, self.strategy))
        object.__setattr__(self, "objective", choice(Objective, self.objective))
        if isinstance(self.warm_start, str):
            object.__setattr__(self, "warm_start", [self.warm_start])
        if not all(limit is None or limit > 0 for limit in (self.trials, self.time_s)):
            raise InputError("--trials and --time must be above 0")
        if not 0 <= self.seed < 2**32:
            raise InputError("--seed is a whole number from 0 to 4294967295")
        if self.study is not None and not self.study.strip():
            raise InputError("--study needs a name")

    def begun(self) -> "TuneOptions":
        return self if self.started else replace(self, started=time.monotonic())

    def shared_among(self, studies: int) -> "TuneOptions":
        """For the next of that many studies, which gets an equal part of the time that is left."""
        if not (self.time_s and self.started):
            return self
        left_s = self.started + self.time_s - (now := time.monotonic())
        return replace(self, time_s=max(left_s / studies, _NO_TIME_S), started=now)

    @property
    def timeouts_s(self) -> tuple[float | None, float]:
        return self.timeout_s, self.compile_timeout_s


def choice[Choice: StrEnum](choices: type[Choice], given: str) -> Choice:
    try:
        return choices(given)
    except ValueError:
        raise InputError(f"unknown {choices.__name__.lower()} {given!r}; {suggestion(given, choices)}") from None
