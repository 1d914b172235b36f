"""The child's side of `parent.Worker`: build an object, then answer calls to it."""

import contextlib
import errno
import importlib
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from dataclasses import dataclass
from typing import IO, Any, NoReturn

from autotune.errors import AutotuneError
from autotune.measurement import TrialError

_replies: IO[bytes] | None = None
_requests: queue.SimpleQueue[tuple[bytes, list[bytes]]] = queue.SimpleQueue()


@dataclass(frozen=True)
class Deadline:
    stage: str
    seconds: float | None


@dataclass(frozen=True)
class CallBack:
    function: str
    keywords: dict[str, Any]


def call_parent(function: str, /, **keywords: Any) -> Any:
    """For a function that holds something which cannot leave the parent, such as an open file."""
    _send(CallBack(function, keywords))
    reply = _received()
    if isinstance(reply, BaseException):
        raise reply
    return reply


def set_deadline(stage: str, seconds: float | None) -> None:
    """Tell the parent what comes next, and to kill this process if it hears nothing more in time."""
    _send(Deadline(stage, seconds))


def _received() -> Any:
    message, arrays = _requests.get()
    return pickle.loads(message, buffers=arrays)


def _send(message: object) -> None:
    if _replies:
        try:
            _replies.write(pickle.dumps(message))
            _replies.flush()
        except BrokenPipeError:
            _vanish()


def serve() -> None:
    global _replies
    pipe, _replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what compilers, kernels and references print must not enter the pipe
    threading.Thread(target=_listen, args=(pipe,), daemon=True).start()
    _settle(*_received())
    target: Any = None
    while True:
        try:
            name, arguments = _received()
            if ":" in name:
                module, factory = name.split(":")
                target, reply = getattr(importlib.import_module(module), factory)(*arguments), None
            else:
                reply = getattr(target, name)(*arguments)
        except (AutotuneError, TrialError) as error:
            reply = error
        except Exception as error:
            is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            reply = error if is_full else RuntimeError(f"a worker failed:\n{traceback.format_exc()}")
        _send(reply)


def _settle(variables: dict[str, str], folder: str, import_path: list[str]) -> None:
    """A forked worker has its server's, which may be older than the parent's."""
    os.environ.clear()
    os.environ.update(variables, PYTHONPATH=os.pathsep.join(import_path))
    sys.path[:] = import_path
    with contextlib.suppress(OSError):
        os.chdir(folder)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # crashing kernels are routine


def _listen(pipe: IO[bytes]) -> NoReturn:
    """The pipe closes when the parent dies, however it dies. Then nothing may be left behind."""
    try:
        while True:
            _requests.put(pickle.load(pipe))
    finally:
        _vanish()


def _vanish() -> NoReturn:
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)  # a worker leads its own group, with any linker or profiler it started
    os._exit(1)


if __name__ == "__main__":
    from autotune.workers import child  # the one copy of this module that others import

    child.serve()
