"""An object in a process of its own, so that a kernel's crash or hang costs one call and no more."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

import cloudpickle

from autotune.errors import NoResultError
from autotune.log import logger
from autotune.measurement import DamageError, Status, TrialError
from autotune.workers.child import CallBack, Deadline
from autotune.workers.forks import ForkServer, import_path
from autotune.workers.scratch import temporary_files

_START = Deadline("starting the OpenCL runtime", 120)
_GRACE_S = 1.0  # for the transfers around a launch, and a busy machine
_ENDED = object()

Functions = Mapping[str, Callable[[dict[str, Any]], Any]]


class Worker:
    """Starts on the first call, and again on the first call after a fault. One call at a time."""

    def __init__(self, forks: ForkServer, holds: Sequence[int], variables: Mapping[str, str]) -> None:
        """The process keeps the descriptors in `holds` open for as long as it lives."""
        self._birth = forks, holds, variables
        self._child: _Child | None = None
        self.is_closed = False
        self._starting = threading.Lock()

    def become(self, factory: str, arguments: Sequence[Any], functions: Functions) -> None:
        """`factory` is "module:name". What it makes can call the `functions`, which run in this process."""
        self._setup, self._functions = (factory, arguments), functions
        if self._child:
            self._child.is_set_up = False

    @property
    def is_running(self) -> bool:
        return bool((child := self._child) and not child.is_killed and child.process.poll() is None)

    def start(self) -> "_Child":
        with self._starting:
            if self.is_closed:
                raise NoResultError("the worker is closed")
            if not (self.is_running and (child := self._child)):
                self.stop()
                with temporary_files():
                    child = self._child = _Child(*self._birth)
        if child.is_set_up:
            return child
        child.is_set_up = True
        try:
            self._exchange(child, self._setup)
        except TrialError as error:
            raise NoResultError(f"the OpenCL runtime does not start ({error.reason}); check its driver") from None
        return child

    def call(self, method: str, *arguments: Any) -> Any:
        """Raises what the method raised, or TrialError if the process died or missed a deadline."""
        return self._exchange(self.start(), (method, arguments))

    def _exchange(self, child: "_Child", request: object) -> Any:
        try:
            reply = child.exchange(request)
            while isinstance(reply, CallBack):
                reply = child.exchange(self._called(reply))
        except BaseException:
            self.stop()
            raise
        if isinstance(reply, BaseException):
            if isinstance(reply, DamageError) or request is self._setup:
                self.stop()
            with temporary_files():
                raise reply
        return reply

    def _called(self, call: CallBack) -> Any:
        try:
            return self._functions[call.function](call.keywords)
        except (Exception, SystemExit) as error:
            return error

    def interrupt(self) -> None:
        """From any thread. A call under way fails as if the process had crashed."""
        if child := self._child:
            child.interrupt()

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()

    def close(self) -> None:
        with self._starting:
            self.is_closed = True
            self.stop()


class _Child:
    def __init__(self, forks: ForkServer, holds: Sequence[int], variables: Mapping[str, str]) -> None:
        self.is_set_up = self.is_killed = False
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed by kill)
        self.process = forks.worker(self._output, holds)
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(self.process.stdout,), daemon=True).start()
        self._send((variables, os.path.realpath(os.curdir), import_path()))

    def _listen(self, pipe: IO[bytes]) -> None:
        try:
            with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    self._replies.put(pickle.load(pipe))
        finally:
            self._replies.put(_ENDED)

    def _send(self, request: object) -> None:
        assert self.process.stdin
        arrays: list[pickle.PickleBuffer] = []  # apart from the message, which spares a space's data two copies
        message = cloudpickle.dumps(request, 5, arrays.append)
        with contextlib.suppress(OSError, ValueError):  # a dead child is reported by the listener
            pickle.dump((message, arrays), self.process.stdin, 5)
            self.process.stdin.flush()

    def exchange(self, request: object) -> Any:
        self._send(request)
        reply: Any = _START
        while isinstance(deadline := reply, Deadline):
            try:
                reply = self._replies.get(timeout=deadline.seconds and deadline.seconds + _GRACE_S)
            except queue.Empty:
                raise TrialError(Status.TIMEOUT, f"still {deadline.stage} after {deadline.seconds:.3g} s") from None
            if reply is _ENDED:
                raise TrialError(Status.CRASHED, f"{self._cause_of_death()} while {deadline.stage}")
        return reply

    def _cause_of_death(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        if (status := self.process.returncode) is not None and status < 0:
            return f"the process died ({signal.strsignal(-status)})"
        last_words = self._printed().splitlines()[-1:]
        return f"the process ended ({': '.join([f'status {status}', *last_words])})"

    def _printed(self) -> str:
        with contextlib.suppress(ValueError):  # already closed
            self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - 4000))
            return self._output.read().decode(errors="replace").strip()
        return ""

    def interrupt(self) -> None:
        self.is_killed = True
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                if sys.platform == "win32":
                    os.kill(self.process.pid, signal.SIGTERM)
                else:
                    os.killpg(self.process.pid, signal.SIGKILL)  # with any linker or profiler that it started

    def kill(self) -> None:
        assert self.process.stdin
        self.interrupt()
        self.process.wait()
        if printed := self._printed():
            logger.debug("a worker printed:\n{}", printed)
        self._output.close()
        with contextlib.suppress(OSError):
            self.process.stdin.close()
