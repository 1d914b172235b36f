"""Time what a stream does, with CUDA's events."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from cuda.bindings import driver

from autotune.backends.cuda.contexts import checked

_EPOCH_NS = 10**9  # events give their distance in single precision, which is too coarse much later than this


class CudaEvent:
    def __init__(self) -> None:
        self.handle = checked(driver.cuEventCreate(0))

    def __del__(self) -> None:
        if driver and hasattr(self, "handle"):  # neither holds at the interpreter's end, or after a fault
            driver.cuEventDestroy(self.handle)

    def record(self, stream: Any = 0) -> "CudaEvent":
        checked(driver.cuEventRecord(self.handle, stream))
        return self

    def wait(self) -> None:
        checked(driver.cuEventSynchronize(self.handle))

    def ns_since(self, earlier: "CudaEvent") -> int:
        return round(1e6 * float(checked(driver.cuEventElapsedTime(earlier.handle, self.handle))))


class StreamClock:
    """Puts events on the host's clock, by one that was recorded while the stream was idle."""

    def __init__(self) -> None:
        self._epoch: tuple[CudaEvent, int] | None = None

    def timed(self, enqueue: Callable[[], object], lead_in: Callable[[], object] = tuple) -> "_Command":
        if not self._epoch or time.perf_counter_ns() - self._epoch[1] > _EPOCH_NS:
            checked(driver.cuStreamSynchronize(0))
            self._epoch = CudaEvent().record(), time.perf_counter_ns()
        start, end, queued_ns = CudaEvent(), CudaEvent(), time.perf_counter_ns()
        lead_in()
        start.record()
        enqueue()
        return _Command(self._epoch, queued_ns, start, end.record())


class _Command:
    def __init__(self, epoch: tuple[CudaEvent, int], queued_ns: int, start: CudaEvent, end: CudaEvent) -> None:
        self._epoch, self._queued_ns, self._start, self.wait, self._end = epoch, queued_ns, start, end.wait, end

    def wait_until_compiled(self) -> None:
        """It was loaded as machine code."""

    @property
    def queued_ns(self) -> tuple[int, int]:
        return (min(self._queued_ns, self.running_ns[0]),) * 2

    @cached_property
    def running_ns(self) -> tuple[int, int]:
        start_ns = self._epoch[1] + self._start.ns_since(self._epoch[0])
        return start_ns, start_ns + self._end.ns_since(self._start)
