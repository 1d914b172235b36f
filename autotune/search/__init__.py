"""Chooses which configuration to measure next. Importing the package loads neither Optuna nor scikit-learn."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from autotune.config import Config


class Strategy(StrEnum):
    COUNTERS = "counters"  # a model of parameters, counters and times
    BLIND = "blind"  # the same, on parameters and times alone
    TPE = "tpe"
    RANDOM = "random"
    EXHAUSTIVE = "exhaustive"


@dataclass(frozen=True)
class Hint:
    """A trial of an earlier study. Its time is None if it failed."""

    config: Config
    time_ms: float | None
    counters: Mapping[str, float] = field(default_factory=dict)
