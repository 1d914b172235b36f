"""Event times, checked against the wall clock. Apple's are about 42 times too short, or zero."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from autotune.backends import Command, Runtime
from autotune.measure.kernels import ElementKernels
from autotune.space.elements import Element

Spin = Callable[[int], tuple[float, float]]  # from rounds to a launch's event time and wall time, in ms

_SHORTEST_MS, _CONVINCING_MS = 2.0, 200.0
_TRUE = (0.7, 1.1)  # event time over wall time, which includes the launch and the wait
_SHARED = 0.2  # the least that other processes' time slices can make of that ratio
_STEADY = 1.25


def event_scale(spin: Spin) -> float | None:
    """What event times must be multiplied by; None if they are of no use.

    Other load only adds wall time, so one launch that agrees settles it. Only long ones can show that they do not.
    """
    rounds, shorter_ms, ratios = 2**16, math.inf, list[float]()
    while len(ratios) < 3:
        event_ms, wall_ms = spin(rounds)
        if wall_ms >= _SHORTEST_MS and _TRUE[0] <= event_ms / wall_ms <= _TRUE[1]:
            return 1.0
        # The wall time must come from the launch, and so grow with it.
        if ratios or rounds == 2**31 or wall_ms >= max(_CONVINCING_MS, 3 * shorter_ms):
            ratios.append(event_ms / wall_ms)
        else:
            rounds, shorter_ms = min(2**31, 4 * rounds), wall_ms
    if _SHARED < max(ratios) <= _TRUE[1]:
        return 1.0
    return 1 / max(ratios) if 0 < max(ratios) <= _STEADY * min(ratios) else None


def measured_scale(kernels: ElementKernels, element: Element) -> float | None:
    state = kernels.runtime.upload(np.zeros(1, np.uint32))

    def spin(rounds: int) -> tuple[float, float]:
        started = time.perf_counter()
        command = kernels.launch("spin", element, 1, state, np.uint32(rounds), group=1)
        command.wait()
        return Timed(command).duration_ms, 1000 * (time.perf_counter() - started)

    spin(1)  # which builds it
    return event_scale(spin)


@dataclass(frozen=True)
class Timed:
    """A command, with the clock that its times are read by."""

    command: Command
    scale: float = 1.0
    wall_ns: tuple[int, int] | None = None  # in place of the event's own times

    @property
    def stamps_ns(self) -> list[int]:
        """When it was queued, submitted, started and ended."""
        if self.wall_ns:
            return [self.wall_ns[0]] * 3 + [self.wall_ns[1]]
        stamps = [*self.command.queued_ns, *self.command.running_ns]
        return stamps if self.scale == 1 else [round(stamp * self.scale) for stamp in stamps]

    @property
    def duration_ms(self) -> float:
        start, end = self.wall_ns or self.command.running_ns
        return float(end - start) * self.scale / 1e6


@dataclass(frozen=True)
class Clock:
    runtime: Runtime
    scale: float | None

    def timed(self, enqueue: Callable[[], Command]) -> Timed:
        if self.scale is not None:
            return Timed(enqueue(), self.scale)
        self.runtime.finish()
        started = time.perf_counter_ns()
        command = enqueue()
        command.wait()
        return Timed(command, wall_ns=(started, time.perf_counter_ns()))
