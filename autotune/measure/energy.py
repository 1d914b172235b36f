"""The energy of one run: the power that the device draws while it repeats that run, times the time that each takes."""

import bisect
import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from autotune.backends import Runtime
from autotune.counters.sources import Repeatable
from autotune.device.sensors import open_sensor
from autotune.errors import NoResultError
from autotune.measurement import Energy

_SETTLING_S = 0.02
_WINDOW_S = 0.25  # three of NVML's ticks
_RUNS_IN_A_WINDOW = 4  # at least, so that the part of a run at either end matters little
_BATCH_MS, _MOST_IN_A_BATCH = 10, 400
_STUCK_S = 2.0
_AT_THE_LIMIT, _THROTTLES_IN_S, _RECOVERS_IN_S = 1.01, 1.5, 0.35
_COOLS_IN_S, _WARMING_S = 2.0, 0.65  # a GPU that has been idle reads up to 4% low at first

Change = tuple[float, float]  # when the counter was first seen at that many joules


def reading_s(time_ms: float) -> float:
    """About how long a reading takes."""
    return 0.15 + max(_WINDOW_S, _RUNS_IN_A_WINDOW * time_ms / 1000) + 2 * time_ms / 1000


class Ticks:
    """A poll sees a tick late, at times by 30 ms, so their number tells the time better than the polls do."""

    def __init__(self) -> None:
        self._periods_s: list[float] = []

    def span_s(self, changes: Sequence[Change]) -> float:
        gaps_s, steps_j = np.diff(changes, axis=0).T
        rough_s = statistics.median_low(self._periods_s or gaps_s)
        # A slow poll may miss a tick, which shows in both the time and the energy.
        counts = np.minimum(gaps_s / rough_s, steps_j / steps_j.min()).round().clip(min=1)
        numbered = zip([0, *counts.cumsum()], (moment for moment, _ in changes), strict=True)
        self._periods_s += [(b - a) / (m - n) for (n, a), (m, b) in itertools.combinations(numbered, 2)]
        return float(counts.sum() * statistics.median(self._periods_s))


class EnergyMeter:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._sensor, self._ticks = runtime, open_sensor(runtime.device), Ticks()
        self._watcher = ThreadPoolExecutor(1)
        self._restoring: dict[object, tuple[float, float]] = {}
        self._warm_until = self._throttled_until = -math.inf

    def read(self, run: Repeatable, time_ms: float) -> Energy:
        """Buffers that a run updates are restored before each, and what that takes by itself is subtracted."""

        def whole_run() -> None:
            run.restore()
            run.run()

        if time.perf_counter() > self._warm_until:
            self._cost(whole_run, time_ms, _WARMING_S)
        if (key := tuple(run.restores)) and key not in self._restoring:
            self._restoring = {key: self._cost(run.restore, _BATCH_MS / 20)}
        energy_mj, run_ms = self._cost(whole_run, time_ms)
        self._warm_until = time.perf_counter() + _COOLS_IN_S
        less_mj, less_ms = self._restoring.get(key, (0, 0))
        if energy_mj <= less_mj or run_ms <= less_ms:
            raise NoResultError("the kernel's energy is lost in that of restoring its buffers; use larger sizes")
        return Energy([energy_mj - less_mj], [run_ms - less_ms])

    def _cost(self, enqueue: Callable[[], object], time_ms: float, window_s: float = _WINDOW_S) -> tuple[float, float]:
        """In millijoules and milliseconds. A batch is always queued behind the one that runs."""
        size = min(_MOST_IN_A_BATCH, math.ceil(_BATCH_MS / time_ms))
        self._runtime.finish()
        watching = self._watcher.submit(self._sustained, max(window_s, _RUNS_IN_A_WINDOW * time_ms / 1000))
        markers, ends_s = [], list[float]()
        while not watching.done() or len(ends_s) < 2:
            for _ in range(size):
                enqueue()
            markers.append(self._runtime.marker())
            if len(markers) > 1:
                markers.pop(0).wait()
                ends_s.append(time.perf_counter())
        self._runtime.finish()
        began_s, watts = watching.result()
        ends_s = ends_s[min(bisect.bisect(ends_s, began_s), len(ends_s) - 2) :]
        run_ms = 1000 * (ends_s[-1] - ends_s[0]) / (len(ends_s) - 1) / size
        return watts * run_ms, run_ms

    def _sustained(self, window_s: float) -> tuple[float, float]:
        """When a window began, and its power. A GPU can exceed its limit for a while, so such windows are passed by."""
        time.sleep(max(_SETTLING_S, self._throttled_until - time.perf_counter()))
        window, gives_up_s = list[Change](), time.perf_counter() + window_s + _THROTTLES_IN_S
        for change in self._changes():
            window.append(change)
            (began_s, before_j), (now_s, after_j) = window[0], change
            if now_s - began_s >= window_s:
                span_s = self._ticks.span_s(window) if self._sensor.has_ticks else now_s - began_s
                watts = (after_j - before_j) / span_s
                if watts <= _AT_THE_LIMIT * self._sensor.limit_watts or now_s > gives_up_s:
                    return began_s, watts
                del window[0]
                self._throttled_until = now_s + _RECOVERS_IN_S
        raise NoResultError(f"{self._runtime.device.name}'s energy counter does not move; use --objective time")

    def _changes(self) -> Iterator[Change]:
        """For as long as the counter moves."""
        moved_s, last_j = time.perf_counter(), self._sensor.joules()
        while time.perf_counter() - moved_s < _STUCK_S:
            time.sleep(self._sensor.poll_s)
            if (joules := self._sensor.joules()) != last_j:
                moved_s, last_j = time.perf_counter(), joules
                yield moved_s, joules
