"""The part of a study that lives on each Dask worker."""

import asyncio
import contextlib
import copy
import threading
from collections.abc import Callable, Mapping
from typing import Any

from distributed import Reschedule, Status, Worker, WorkerPlugin, get_worker

from autotune.device import Device, Language
from autotune.device.selection import choose_device
from autotune.errors import AutotuneError
from autotune.measure import Evaluator
from autotune.study.problem import Problem

_IDLE_S = 300  # then the device's memory is freed, in case the coordinator has died


def own_device(language: Language) -> Device | None:
    """That which AUTOTUNE_DEVICE names on this worker, or its default."""
    with contextlib.suppress(AutotuneError):
        return choose_device(None, language=language)
    return None


class StudyPlugin(WorkerPlugin):
    """Dask gives one to each worker, late ones too. Only one with the study's kind of device offers to work."""

    def __init__(self, name: str, problem: Problem, assigned: Mapping[Any, Device]) -> None:
        """`assigned` gives devices by worker name, where the coordinator started the workers itself."""
        self.name, self._problem, self._assigned = name, problem, assigned

    async def setup(self, worker: Worker) -> None:
        wanted = self._problem.device
        device = wanted if wanted.kind == "recording" else self._assigned.get(worker.name)
        device = device or await asyncio.to_thread(own_device, wanted.backend)
        if device and device.identity == wanted.identity:
            problem = copy.copy(self._problem)
            problem.device = device  # the same model and driver, but perhaps at another index
            evaluator = worker.extensions[self.name] = _WorkerEvaluator(problem)
            await worker.set_resources(**{self.name: min(evaluator.capacity, worker.state.nthreads)})
            if worker.status is Status.running:
                # The scheduler looks again at tasks that had nowhere to run only when a worker starts running.
                worker.status = Status.paused
                worker.status = Status.running

    def teardown(self, worker: Worker) -> None:
        if evaluator := worker.extensions.pop(self.name, None):
            evaluator.close()


def run_on_worker[Result](name: str, job: Callable[[Evaluator], Result]) -> Result:
    """The body of every task."""
    evaluator: _WorkerEvaluator = get_worker().extensions[name]
    return evaluator.run(job)


class _WorkerEvaluator:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._evaluator = problem, problem.evaluator()
        self.capacity = self._evaluator.capacity
        self._lock, self._running, self._timer = threading.Lock(), 0, threading.Timer(0, self._rest)
        self._is_closed = False

    def run[Result](self, job: Callable[[Evaluator], Result]) -> Result:
        with self._lock:
            self._running += 1
        try:
            result = job(self._evaluator)
        finally:
            with self._lock:
                self._running -= 1
                self._timer.cancel()
                self._timer = threading.Timer(_IDLE_S, self._rest)
                self._timer.daemon = True
                self._timer.start()
            if self._is_closed:  # the worker is leaving and has killed the kernel, which is no fault of the trial's
                raise Reschedule
        return result

    def _rest(self) -> None:
        with self._lock:
            if not (self._running or self._is_closed):
                self._evaluator.close()
                self._evaluator = self._problem.evaluator()  # which starts nothing until it is used

    def close(self) -> None:
        self._is_closed = True
        self._evaluator.close()
