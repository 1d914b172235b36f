"""A study: the search loop, and the ending that picks and proves its winner."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    stage: str
    trials: int = 0
    failed: int = 0
    best_ms: float | None = None
    total: int | None = None  # None when no number of trials is set
    left_s: float | None = None


Report = Callable[[Progress], None]
