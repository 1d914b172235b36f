"""What a search is told of an earlier study."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from autotune.config import Config


@dataclass(frozen=True)
class Hint:
    """A trial of an earlier study. Its time is None if it failed."""

    config: Config
    time_ms: float | None
    counters: Mapping[str, float] = field(default_factory=dict)
