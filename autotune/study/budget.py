"""What is left of a study's time limit, and what its ending is expected to need of it."""

import contextlib
import math
import statistics
import threading
import time
from collections.abc import Iterator

from autotune.log import logger

FEWEST_SAMPLES = 7

_CLOSING_S = 0.4  # to store, explain and print
_INPUT_SETS = 10
_TRACE_OVER_TRIAL = 1.5  # both are mostly a build
_MARGIN = 1.15
_ENDINGS_SHARE = 0.35  # of the spare time: the most that is kept for steps which an ending can do without
_SLOW_START = 0.75  # of the limit
_RECENT_TRIALS = 20


class Budget:
    """It is fed the times of steps as they happen. Without a limit it affords everything."""

    def __init__(self, limit_s: float | None = None, started: float | None = None) -> None:
        self.limit_s, self._started = limit_s, time.monotonic() if started is None else started
        self.default_ms = self.best_ms = 0.0
        self.around_a_sample_s = 0.0  # restoring, warming up and checking
        self._most_optional_s = 0.0
        self.reserved_s = 0.0  # for the ending, beyond its usual steps
        self.was_short = False  # a step was left out
        self._taken_s: dict[str, list[float]] = {"trial": [], "check": [], "trace": [], "winner": []}

    @property
    def left_s(self) -> float:
        return (self.limit_s or math.inf) - (time.monotonic() - self._started)

    @property
    def spare_s(self) -> float:
        """Beyond what it takes to verify a winner and to time it against the default."""
        return self.left_s - self.essential_s

    def affords(self, cost_s: float) -> bool:
        self.was_short |= cost_s > self.spare_s
        return cost_s <= self.spare_s

    def note(self, step: str, seconds: float) -> None:
        self._taken_s[step].append(seconds)

    @contextlib.contextmanager
    def timing(self, step: str, count: int = 1) -> Iterator[None]:
        started = time.monotonic()
        yield
        if count:
            self.note(step, (time.monotonic() - started) / count)

    def samples_s(self, time_ms: float | None, count: int = FEWEST_SAMPLES) -> float:
        return count * (self.around_a_sample_s + (time_ms or 0) / 1000)

    @property
    def trial_s(self) -> float:
        return statistics.median(self._taken_s["trial"][-_RECENT_TRIALS:] or [0])

    @property
    def check_s(self) -> float:
        """Of one configuration, on the further inputs."""
        guess_s = _INPUT_SETS * ((self.default_ms + self.best_ms) / 1000 + self.around_a_sample_s / 2)
        return max(self._taken_s["check"][-3:], default=guess_s)

    @property
    def trace_s(self) -> float:
        return max([*self._taken_s["trace"][-3:], _TRACE_OVER_TRIAL * self.trial_s])

    @property
    def winner_s(self) -> float:
        """To verify one in full."""
        return max(self._taken_s["winner"], default=_MARGIN * (self.check_s + 2 * self.trace_s))

    @property
    def essential_s(self) -> float:
        """Once a leader is verified in full, another takes its place only if there is time to verify that too."""
        timing_s = self.samples_s(self.default_ms) + self.samples_s(self.best_ms)
        return _CLOSING_S + timing_s + (0 if self._taken_s["winner"] else self.winner_s)

    def search_s(self, parameters: int) -> float:
        """How much longer trials may run."""
        neighbour_s = self.trial_s + self.trace_s + 3 * self.samples_s(self.best_ms)
        optional_s = self.winner_s + 4 * self.check_s + (parameters + 2) * neighbour_s
        return self.spare_s - min(optional_s, self._most_optional_s) - self.reserved_s

    def _plan(self) -> None:
        self._most_optional_s = max(0, _ENDINGS_SHARE * self.spare_s)
        if self.limit_s and self.spare_s < 0:
            logger.warning(
                "{:.2g} s is too short for a search, since starting and verifying a winner take about {:.2g} s. Only"
                " what is already known is verified, however long that takes; give the study more --time",
                self.limit_s,
                self.limit_s - self.spare_s,
            )

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """Nothing says beforehand how long a reference or a first launch will take."""
        text = "the default is still being checked, so this study cannot end within {:.2g} s"
        wait_s = self.left_s - (1 - _SLOW_START) * self.limit_s if self.limit_s else threading.TIMEOUT_MAX
        (alarm := threading.Timer(wait_s, logger.warning, [text, self.limit_s])).start()
        try:
            yield
        finally:
            alarm.cancel()
        self._plan()
