"""The evaluator that hands configurations to a Dask cluster."""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

from distributed import Client, KilledWorker

from autotune.cluster.plugin import StudyPlugin, run_on_worker
from autotune.config import Config
from autotune.device import Device
from autotune.errors import NoResultError
from autotune.log import logger
from autotune.measure import Evaluator, Form
from autotune.measurement import Depth, Measurement, Reading, Status
from autotune.study.problem import DeviceProblem, Problem

_MOST_IN_FLIGHT = 256
_POLL_S = 1.0


class ClusterEvaluator:
    shares_cores = False

    def __init__(self, client: Client, problem: Problem, assigned: Mapping[Any, Device]) -> None:
        self.repeats = problem.device.kind != "recording"
        self._client, self._device, self._name = client, problem.device, f"autotune-{uuid.uuid4().hex}"
        self._space = problem.space if isinstance(problem, DeviceProblem) and problem.space.hooks else None
        for hook in self._space.hooks.values() if self._space else ():
            hook.require_portable()
        client.register_plugin(StudyPlugin(self._name, problem, assigned), name=self._name)
        self._threads = ThreadPoolExecutor(_MOST_IN_FLIGHT)
        self._judge: str | None = None  # the one worker that times the finalists
        self._slots: dict[str, int] = {}
        self._looked_at = -_POLL_S

    @property
    def capacity(self) -> int:
        return min(_MOST_IN_FLIGHT, max(1, sum(self._workers().values())))

    def start(self, trials: int) -> None:
        """Each worker starts with its first trial."""

    def prepare_sources(self, names: Sequence[str]) -> None:
        """Which worker will count is not known."""

    def prebuild(self, configs: Sequence[Config], form: Form) -> None:
        """Which worker will get them is not known."""

    def abandon(self, configs: Sequence[Config]) -> None:
        """They run to their end."""

    def submit(self, config: Config, best_ms: float | None = None) -> Future[Measurement]:
        return self._threads.submit(self._measure, config, best_ms)

    def retime(self, config: Config) -> Measurement:
        self._judge = self._judge or min(self._workers(), default=None)
        return self._run(lambda there: there.retime(config), self._judge)

    def read_energy(self, config: Config) -> Measurement:
        self._judge = self._judge or min(self._workers(), default=None)
        return self._run(lambda there: there.read_energy(config), self._judge)

    def cross_check(self, configs: Sequence[Config], depth: Depth) -> list[str | None]:
        return self._run(lambda there: there.cross_check(configs, depth), self._judge)

    def count(self, configs: Sequence[Config], source: str) -> list[Reading]:
        return self._run(lambda there: there.count(configs, source))

    def source_fault(self, name: str) -> str | None:
        return self._run(lambda there: there.source_fault(name))

    def beside_device[Result](self, job: Callable[[Device], Result]) -> Result:
        return self._run(lambda there: there.beside_device(job))

    def require_usable_default(self) -> None:
        self._run(lambda there: there.require_usable_default())

    def require_proof(self) -> None:
        self._run(lambda there: there.require_proof())

    def files_read(self) -> dict[str, str]:
        """Only those that this machine has too, since a worker may keep its modules elsewhere."""
        there = self._run(lambda there: there.files_read(), self._judge) if self._space else {}
        here = {name: digest for name, digest in there.items() if self._space and self._space.still_has({name: digest})}
        return here | (self._space.files_read() if self._space else {})

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with contextlib.suppress(Exception):  # the scheduler may be gone
            self._client.unregister_worker_plugin(self._name)

    def _measure(self, config: Config, best_ms: float | None) -> Measurement:
        try:
            return self._run(lambda there: there.submit(config, best_ms).result())
        except KilledWorker:
            return Measurement(Status.CRASHED, "several workers in turn died while running it")

    def _run[Result](self, job: Callable[[Evaluator], Result], only_on: str | None = None) -> Result:
        """Dask runs a lost worker's task again elsewhere, and holds tasks while there is no worker to take them."""
        task = self._client.submit(
            run_on_worker, self._name, job, pure=False, resources={self._name: 1}, workers=only_on
        )
        done = threading.Event()  # Dask's own timeout can lose a result that arrives just as it expires
        task.add_done_callback(lambda _: done.set())
        while not (done.wait(_POLL_S) or task.done() or self._client.status == "closed"):
            if only_on and only_on not in self._workers():
                raise NoResultError("the worker timing the finalists is lost; run the same command again")
        try:
            result: Result = task.result()
        except (CancelledError, OSError, RuntimeError) as error:
            if self._client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise NoResultError("the cluster is gone; the same command resumes once it is back") from None
        return result

    def _workers(self) -> dict[str, int]:
        """Those with the study's device, and how many trials each takes at once."""
        if time.monotonic() - self._looked_at >= _POLL_S:
            self._looked_at = time.monotonic()
            workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
            offers = {address: int(worker["resources"].get(self._name, 0)) for address, worker in workers.items()}
            offered = {address: slots for address, slots in offers.items() if slots}
            if len(offered) != len(self._slots):
                logger.info("{} of the cluster's {} workers have {}", len(offered), len(workers), self._device.name)
            self._slots = offered
        return self._slots
