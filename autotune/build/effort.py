"""How hard a build tunes, when it has to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.counters import Coverage
from autotune.errors import InputError
from autotune.search import Strategy


@dataclass(frozen=True)
class Effort:
    """As for `autotune.tune`. Only `fresh`, or more `trials` than a locked winner had, calls for tuning again."""

    trials: int | None = None
    time_s: float | None = None
    strategy: Strategy = Strategy.COUNTERS
    seed: int = 0
    study: str | None = None
    fresh: bool = False
    warm_start: bool | Sequence[str] = True
    counters: Coverage = Coverage.SOME
    db: str | Path | None = None
    timeout_s: float | None = None
    compile_timeout_s: float = 60

    def __post_init__(self) -> None:
        if not all(limit is None or limit > 0 for limit in (self.trials, self.time_s)):
            raise InputError("--trials and --time must be above 0")
        try:  # from Python they may come as text
            object.__setattr__(self, "strategy", Strategy(self.strategy))
            object.__setattr__(self, "counters", Coverage(self.counters))
        except ValueError as error:
            raise InputError(f"{error}; use one of: {', '.join([*Strategy, *Coverage])}") from None
