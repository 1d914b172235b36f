"""The workers of one command, which pass from one study to the next, and the folder where they share their builds."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from autotune.workers.forks import fork_server, worker_variables
from autotune.workers.parent import Functions, Worker
from autotune.workers.scratch import ScratchFolder, temporary_files
from autotune.workers.shared import Shared


class WorkerPool:
    """Opening a GPU takes a tenth of a second or more in each process, and so does closing it."""

    def __init__(self) -> None:
        with contextlib.ExitStack() as owned, temporary_files():
            self.forks = owned.enter_context(fork_server())
            self.folder = owned.enter_context(contextlib.closing(ScratchFolder()))
            self._owned = owned.pop_all()
        self._idle: dict[int | None, list[Worker]] = {}  # by the index of the device that they have open
        self._all: list[Worker] = []
        self._retired: list[Worker] = []
        self._answers: dict[tuple[str, str], Future[Any]] = {}
        self._opening: dict[int, Future[None]] = {}
        self._asking, self._lock = ThreadPoolExecutor(1), threading.RLock()

    def take(self, device: int | None, factory: str, *arguments: Any, functions: Functions | None = None) -> Worker:
        """A worker that will hold `factory(*arguments)`, and has no other device open."""
        wait([self._opening[device]] if device in self._opening else [])
        with self._lock:
            self._all = [worker for worker in self._all if not worker.is_closed]  # each may hold a space's data
            if idle := self._idle.get(device) or self._idle.get(None):
                worker = idle.pop()
            else:
                self._all.append(worker := Worker(self.forks, self.folder.holds, self._variables()))
        worker.become(factory, arguments, functions or {})
        return worker

    def put_back(self, device: int | None, workers: Sequence[Worker]) -> None:
        """Only those that have run no kernel and no code of the user's."""
        with self._lock:
            self._idle.setdefault(device, []).extend(worker for worker in workers if worker.is_running)

    def retire(self, worker: Worker) -> None:
        """It ends while the caller goes on."""
        worker.is_closed = True
        worker.interrupt()
        with self._lock:
            self._retired.append(worker)

    def await_retired(self) -> None:
        """Until then they may hold the device's memory."""
        with self._lock:
            while self._retired:
                self._retired.pop().close()

    @contextlib.contextmanager
    def borrowed(self, device: int | None, factory: str, *arguments: Any) -> Iterator[Worker]:
        worker = self.take(device, factory, *arguments)
        try:
            yield worker
        finally:
            self.put_back(device, [worker])

    def asked(self, factory: str, method: str) -> Future[Any]:
        """In the background, and once for all who hold the pool."""

        def ask() -> Any:
            with self.borrowed(None, factory) as worker:
                return worker.call(method)

        with self._lock:
            if (factory, method) not in self._answers:
                self._answers[factory, method] = self._asking.submit(ask)
            return self._answers[factory, method]

    def open_ahead(self, device: int, factory: str, *arguments: Any) -> None:
        """Have an idle worker make `factory(*arguments)`, which opens the device, for whoever takes it next."""
        worker = self.take(device, factory, *arguments)

        def open_it() -> None:
            worker.start()
            self.put_back(device, [worker])

        self._opening[device] = self._asking.submit(open_it)

    def dismiss(self) -> None:
        """All workers end side by side, while the caller goes on."""
        for worker in self._all:
            worker.interrupt()

    def close(self) -> None:
        self._asking.shutdown(cancel_futures=True, wait=False)
        with self._owned:
            self.dismiss()
            for worker in [*self._all, *self._retired]:
                worker.close()

    def _variables(self) -> dict[str, str]:
        folder = self.folder.path
        return worker_variables() | {
            "TMPDIR": str(folder),  # a killed worker cannot remove its compiler's or profiler's files
            "PYOPENCL_BUILD_OPTIONS": "",  # no study or header would record them
            "POCL_CACHE_DIR": os.environ.get("POCL_CACHE_DIR", str(folder / "pocl")),  # it never shrinks
            # NVIDIA's usual cache overlooks edited includes and loses the build log. This one starts empty,
            # and carries assembled programs from the compiling workers to the one that runs them.
            "CUDA_CACHE_PATH": str(folder / "nvidia"),
            "CUDA_CACHE_DISABLE": "0",
            # Each worker has one queue. NVIDIA's usual eight channels slow its start, and every counting pass.
            "CUDA_DEVICE_MAX_CONNECTIONS": "1",
            "CUDA_DEVICE_MAX_COPY_CONNECTIONS": "1",
        }


worker_pool = Shared(WorkerPool)
