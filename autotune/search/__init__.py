"""Chooses which configuration to measure next. Importing the package loads neither Optuna nor scikit-learn."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Protocol

from autotune.config import Config

if TYPE_CHECKING:
    from autotune.search.history import Floats
    from autotune.space.candidates import Rows


class Strategy(StrEnum):
    COUNTERS = "counters"  # a model of parameters, counters and times
    BLIND = "blind"  # the same, on parameters and times alone
    TPE = "tpe"
    RANDOM = "random"
    EXHAUSTIVE = "exhaustive"

    @property
    def has_model(self) -> bool:
        return self in (Strategy.COUNTERS, Strategy.BLIND)


class Prior(Protocol):
    """What other kernels teach about a space of rewrites."""

    knows_every_parameter: bool

    def __call__(self, rows: "Rows") -> "Floats":
        """The `history.nearness` to the optimum that it expects."""

    def relief(self, leader: "Rows", counters: Mapping[str, float], rows: "Rows") -> "Floats":
        """The log of how far each eases the bottleneck that the leader's counters show; 0 without those."""


@dataclass(frozen=True)
class Hint:
    """A trial of an earlier study. Its time is None if it failed."""

    config: Config
    time_ms: float | None
    counters: Mapping[str, float] = field(default_factory=dict)
