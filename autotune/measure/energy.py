"""The energy of one run: the power that the device draws while it repeats that run, times the time that each takes."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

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
_COOLS_IN_S, _WARMING_S = 2.0, 0.65  # a GPU that has been idle reads up to 4% low at first

Change = tuple[float, float]  # when the counter was first seen at that many joules


def reading_s(time_ms: float) -> float:
    """About how long a reading takes."""
    return 0.15 + max(_WINDOW_S, _RUNS_IN_A_WINDOW * time_ms / 1000) + 2 * time_ms / 1000


class Ticks:
    """A poll sees a tick some milliseconds late, so their number tells the time better than the polls do."""

    def __init__(self) -> None:
        self._seconds, self._count = 0.0, 0

    def span_s(self, moments: Sequence[float]) -> float:
        gaps = [later - earlier for earlier, later in itertools.pairwise(moments)]
        period_s = self._seconds / self._count if self._count else sorted(gaps)[(len(gaps) - 1) // 2]
        count = max(len(gaps), round(sum(gaps) / period_s))  # a slow poll may miss one
        self._seconds, self._count = self._seconds + sum(gaps), self._count + count
        return count * self._seconds / self._count


class EnergyMeter:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._sensor, self._ticks = runtime, open_sensor(runtime.device), Ticks()
        self._watcher = ThreadPoolExecutor(1)
        self._restoring: dict[object, tuple[float, float]] = {}
        self._warm_until = -math.inf

    def read(self, run: Repeatable, time_ms: float) -> Energy:
        """Buffers that a run updates are restored before each, and what that takes by itself is subtracted."""

        def whole_run() -> None:
            run.restore()
            run.run()

        if time.monotonic() > self._warm_until:
            self._cost(whole_run, time_ms, _WARMING_S)
        if (key := tuple(run.restores)) and key not in self._restoring:
            self._restoring = {key: self._cost(run.restore, _BATCH_MS / 20)}
        energy_mj, run_ms = self._cost(whole_run, time_ms)
        self._warm_until = time.monotonic() + _COOLS_IN_S
        less_mj, less_ms = self._restoring.get(key, (0, 0))
        if energy_mj <= less_mj or run_ms <= less_ms:
            raise NoResultError("the kernel's energy is lost in that of restoring its buffers; use larger sizes")
        return Energy([energy_mj - less_mj], [run_ms - less_ms])

    def _cost(self, enqueue: Callable[[], object], time_ms: float, window_s: float = _WINDOW_S) -> tuple[float, float]:
        """In millijoules and milliseconds. A batch is always queued behind the one that runs."""
        size = min(_MOST_IN_A_BATCH, math.ceil(_BATCH_MS / time_ms))
        self._runtime.finish()
        watching = self._watcher.submit(self._changes, max(window_s, _RUNS_IN_A_WINDOW * time_ms / 1000))
        markers, ends_s = [], list[float]()
        while not watching.done() or len(ends_s) < 2:
            for _ in range(size):
                enqueue()
            markers.append(self._runtime.marker())
            if len(markers) > 1:
                markers.pop(0).wait()
                ends_s.append(time.perf_counter())
        self._runtime.finish()
        moments, joules = zip(*watching.result(), strict=True)
        span_s = self._ticks.span_s(moments) if self._sensor.has_ticks else moments[-1] - moments[0]
        ends_s = ends_s[len(ends_s) // 8 :]
        run_ms = 1000 * (ends_s[-1] - ends_s[0]) / (len(ends_s) - 1) / size
        return (joules[-1] - joules[0]) / span_s * run_ms, run_ms

    def _changes(self, window_s: float) -> list[Change]:
        """From the first that comes once the device is busy."""
        time.sleep(_SETTLING_S)
        changes, last = list[Change](), (time.perf_counter(), self._sensor.joules())
        while len(changes) < 2 or changes[-1][0] - changes[0][0] < window_s:
            time.sleep(self._sensor.poll_s)
            joules, now = self._sensor.joules(), time.perf_counter()
            if joules != last[1]:
                changes.append(last := (now, joules))
            elif now - last[0] > _STUCK_S:
                raise NoResultError(f"{self._runtime.device.name}'s energy counter does not move; use --objective time")
        return changes
