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
from pathlib import Path
from typing import IO, Any

import cloudpickle

from autotune.errors import NoResultError
from autotune.log import logger
from autotune.measurement import DamageError, Status, TrialError
from autotune.workers.child import CallBack, Deadline
from autotune.workers.scratch import temporary_files

_START = Deadline("starting the OpenCL runtime", 120)
_GRACE_S = 1.0  # for the transfers around a launch, and a busy machine
_ENDED = object()

Functions = Mapping[str, Callable[[dict[str, Any]], Any]]


class Worker:
    """Starts on the first call, and again on the first call after a fault. One call at a time."""

    def __init__(
        self,
        factory: str,
        *arguments: Any,
        holds: Sequence[int] = (),
        environment: Mapping[str, str] | None = None,
        functions: Functions | None = None,
    ) -> None:
        """`factory` is "module:name". The worker keeps the descriptors in `holds` open for as long as it lives.

        It can call the `functions`, which run in this process.
        """
        self._module, _, name = factory.partition(":")
        self._setup = name, arguments
        self._holds, self._environment = holds, environment or {}
        self._functions = functions or {}
        self._child: _Child | None = None
        self._closed = False
        self._starting = threading.Lock()

    def spawn(self) -> "_Child":
        """The process loads its modules, and builds nothing before `start`."""
        with self._starting:
            if self._closed:
                raise NoResultError("the worker is closed")
            if self._child and self._child.process.poll() is None:
                return self._child
            self.stop()
            with temporary_files():
                child = self._child = _Child(self._module, self._holds, self._environment)
            return child

    def start(self) -> "_Child":
        child = self.spawn()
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

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()

    def close(self) -> None:
        with self._starting:
            self._closed = True
            self.stop()


class _Child:
    def __init__(self, module: str, holds: Sequence[int], environment: Mapping[str, str]) -> None:
        self.is_set_up = False
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed by kill)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "autotune.workers.child", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(str(Path(p).absolute()) for p in sys.path),
                **environment,
            },
            pass_fds=holds,
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(self.process.stdout,), daemon=True).start()

    def _listen(self, pipe: IO[bytes]) -> None:
        try:
            with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    self._replies.put(pickle.load(pipe))
        finally:
            self._replies.put(_ENDED)

    def exchange(self, request: object) -> Any:
        assert self.process.stdin
        message = cloudpickle.dumps(request)
        with contextlib.suppress(OSError, ValueError):  # a dead child is reported by the listener
            pickle.dump(message, self.process.stdin)
            self.process.stdin.flush()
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

    def kill(self) -> None:
        assert self.process.stdin
        if sys.platform != "win32" and self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # with any linker or profiler that it started
        self.process.kill()
        self.process.wait()
        if printed := self._printed():
            logger.debug("a worker printed:\n{}", printed)
        self._output.close()
        with contextlib.suppress(OSError):
            self.process.stdin.close()
