"""Workers that build programs side by side, ahead of the one worker that runs them."""

import contextlib
import math
import os
import statistics
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

from autotune.config import Config, config_key
from autotune.device import Device
from autotune.measure import Form
from autotune.measure.setup import Setup
from autotune.measurement import TrialError
from autotune.space.plan import Plan
from autotune.workers.parent import Worker
from autotune.workers.pool import WorkerPool

COMPILER = "autotune.measure.compiler:Compiler"
RUNNER = "autotune.measure.runner:Runner"

_MOST_FOR_A_GPU, CPU_BATCH = 14, 4
_BYTES_PER_BUILDER = 4 * 2**30  # each holds a context, of about a tenth of this
_TRIALS_TO_REPAY_A_START = 8  # on a CPU
_WORTH_A_SECOND_CONTEXT_S = 0.25  # a replay is built in one of CUDA's, and a driver opens one at a time
_QUICK_S = 1.0
_OPENING_AT_ONCE = 4
_MOST_COPIED_BYTES = 2**28
_REHEARSAL_S = 2.0

Job = tuple[str, Form]


class Builders:
    """On a CPU a build would take cores from the kernel being timed, so builds and launches take turns.

    PoCL does most of its compiling at the first launch. So its builders are runners, which rehearse on their own copies
    of the buffers, and leave the code in its cache.
    """

    def __init__(
        self, pool: WorkerPool, setup: Setup, plan: Callable[[Config], Plan], on_device: threading.RLock
    ) -> None:
        self._pool, self._setup, self._plan = pool, setup, plan
        self._turnstile = on_device if setup.device.kind != "gpu" else None
        self._rehearses = setup.device.is_pocl and setup.device.kind == "cpu"
        self.count = builder_count(setup.device, None)
        self._threads = ThreadPoolExecutor(max(1, self.count))
        self._idle: list[Worker] = []
        self._busy: dict[Worker, Job | None] = {}
        self._jobs: dict[Job, Future[None]] = {}
        self._unfinished: dict[Job, Future[None]] = {}
        self._built_in_s: dict[str, float] = {}
        self._after: list[Future[None]] = []
        self._change = threading.Condition()
        self._opening = threading.Semaphore(_OPENING_AT_ONCE)
        self._quick_replay, self._with_cuda = threading.Lock(), set[Worker]()

    def start(self, trials: int, default: Plan, after: Future[None]) -> None:
        """A driver opens one context at a time. The runner's comes first, since it has the answer to work out."""
        is_small = sum(buffer.bytes for buffer in default.buffers.values()) <= _MOST_COPIED_BYTES
        can_help = not self._rehearses or (is_small and not self._setup.space.layout_parameters)
        self.count, self._after = builder_count(self._setup.device, trials * can_help), [after]
        self._threads = ThreadPoolExecutor(max(1, self.count))
        for _ in range(0 if self._turnstile else min(self.count, trials)):
            self._threads.submit(self._start_one)

    def _start_one(self) -> None:
        with self._worker(None) as worker:
            self._start(worker)

    def _start(self, worker: Worker) -> None:
        """A driver shares its time among the contexts that are opening, so all at once would all be ready last."""
        with contextlib.nullcontext() if worker.is_running else self._opening:
            worker.start()

    def build(self, config: Config, form: Form) -> Future[None] | None:
        """Once for each configuration and form. Its result raises a failed build's TrialError."""
        with self._change:
            if self.count and (job := (config_key(config), form)) not in self._jobs:
                self._jobs[job] = self._unfinished[job] = self._threads.submit(self._build, config, job)
            return self._jobs.get((config_key(config), form))

    def wait(self, configs: Collection[Config], form: Form) -> None:
        """For those that are being built. On a CPU, for all others too, or they would be held up by the launch."""
        with self._change:
            wanted = {(config_key(config), form) for config in configs}
            self._unfinished = {job: future for job, future in self._unfinished.items() if not future.done()}
            futures = [future for job, future in self._unfinished.items() if job in wanted or self._turnstile]
        for future in futures:
            with contextlib.suppress(Exception):
                future.result()

    def _build(self, config: Config, job: Job) -> None:
        """Only a plain build's fault is ever asked for. The runner meets any other again, and reports it."""
        key, form = job
        is_quick_replay = form is Form.REPLAYED and self._built_in_s.get(key, 0) < _WORTH_A_SECOND_CONTEXT_S
        with self._quick_replay if is_quick_replay else contextlib.nullcontext(), self._worker(job) as worker:
            plan = self._plan(config)
            self._start(worker)
            started = time.monotonic()
            if self._rehearses:
                with contextlib.suppress(TrialError):
                    worker.call("rehearse", plan, form, _REHEARSAL_S)
            else:
                worker.call("prebuild", plan, form)
            self._built_in_s.setdefault(key, time.monotonic() - started)

    @contextlib.contextmanager
    def _worker(self, job: Job | None) -> Iterator[Worker]:
        wait(self._after)
        with self._turnstile or contextlib.nullcontext(), self._change:
            role = (RUNNER, self._setup) if self._rehearses else (COMPILER, *self._setup.for_compiler)
            is_replay = bool(job and job[1] is Form.REPLAYED)
            self._idle.sort(key=lambda idle: (idle.is_running, is_replay and idle in self._with_cuda))
            worker = self._idle.pop() if self._idle else self._pool.take(self._setup.device.index, *role)
            self._busy[worker] = job
            self._with_cuda |= {worker} if is_replay else set()
        try:
            yield worker
        finally:
            with self._change:
                del self._busy[worker]
                self._idle.append(worker)
                self._change.notify_all()

    def clear_the_cores(self) -> None:
        """Call it with the device's lock held, which keeps further builds from starting."""
        with self._change:
            self._change.wait_for(lambda: not (self._turnstile and self._busy))

    def abandon(self, configs: Collection[Config]) -> None:
        """Builds that are under way go on, if they hold nothing up and should take less than a new worker would."""
        with self._change:
            is_quick = not self._turnstile and statistics.median([*self._built_in_s.values()] or [math.inf]) < _QUICK_S
            for job in ((config_key(config), Form.PLAIN) for config in configs):
                if (future := self._jobs.get(job)) and not (future.done() or (is_quick and future.running())):
                    self._jobs.pop(job).cancel()
                    for worker in (worker for worker, doing in self._busy.items() if doing == job):
                        worker.interrupt()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._change:
            idle, busy, self._idle = self._idle, list(self._busy), []
        if self._rehearses:  # a kernel may have harmed them
            idle, busy = [], [*idle, *busy]
        self._pool.put_back(self._setup.device.index, idle)
        for worker in busy:
            worker.interrupt()
        for worker in busy:
            worker.close()


def builder_count(device: Device, trials: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if device.kind == "gpu":
        return max(1, min(cores - 2, _MOST_FOR_A_GPU, max(2, device.limits["global_mem_size"] // _BYTES_PER_BUILDER)))
    count = min(cores, CPU_BATCH, (trials or 0) // _TRIALS_TO_REPAY_A_START)
    return count if count > 1 and device.kind == "cpu" else 0
