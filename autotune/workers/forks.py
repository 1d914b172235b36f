"""Start workers by forking a process that has loaded their modules. They then start at once, and share that memory."""

import contextlib
import importlib
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from autotune.workers.shared import Shared

_PRELOADED = ("autotune.measure.runner", "autotune.backends.opencl")  # neither opens a driver, which a fork would break
_READ_AT_IMPORT = {
    "PYOPENCL_NO_CACHE": "1",
    # After a reference's matrix product, idle BLAS threads would spin while a kernel is timed.
    "OPENBLAS_THREAD_TIMEOUT": "4",
}
_MOST_DESCRIPTORS = 16


class ForkedProcess:
    """The part of `Popen` that a worker needs. `reports` gives its id, and later its exit status."""

    def __init__(self, stdin: IO[bytes], stdout: IO[bytes], reports: IO[bytes]) -> None:
        self.stdin, self.stdout, self._reports = stdin, stdout, reports
        self.pid = int(reports.readline())
        self.returncode: int | None = None
        self._reading = threading.Lock()

    def poll(self) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        with self._reading:
            if self.returncode is None:
                (watch := select.poll()).register(self._reports)
                if not watch.poll(timeout and 1000 * timeout):
                    raise subprocess.TimeoutExpired("worker", timeout or 0)
                with self._reports:  # without its server, it counts as killed, and ends when its input is closed
                    self.returncode = int(self._reports.readline() or -signal.SIGKILL)
            return self.returncode


Process = ForkedProcess | subprocess.Popen[bytes]


class ForkServer:
    """Only Linux is safe to fork on. Elsewhere, or if the server dies, each worker is a new interpreter."""

    def __init__(self) -> None:
        self._server: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.RLock()

    def start(self, *also_preloaded: str) -> None:
        with self._lock:
            if not self._server and sys.platform == "linux":
                ours, theirs = socket.socketpair()
                with theirs:
                    command = [__name__, *also_preloaded]
                    self._server = _python(command, theirs.fileno(), subprocess.DEVNULL, subprocess.DEVNULL), ours

    def worker(self, output: IO[bytes], holds: Sequence[int]) -> Process:
        """It keeps the descriptors in `holds` open for as long as it lives."""
        self.start()
        if self._server:
            with contextlib.suppress(ConnectionError, ValueError):
                return self._forked(self._server[1], output, holds)
        return _python(["autotune.workers.child"], subprocess.PIPE, subprocess.PIPE, output.fileno(), holds)

    def _forked(self, server: socket.socket, output: IO[bytes], holds: Sequence[int]) -> ForkedProcess:
        (its_input, stdin), (stdout, its_output), (reports, its_reports) = os.pipe(), os.pipe(), os.pipe()
        ours = os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb"), os.fdopen(reports, "rb", buffering=0)
        try:
            with self._lock:
                socket.send_fds(server, [b"."], [its_reports, its_input, its_output, output.fileno(), *holds])
        finally:
            for descriptor in (its_reports, its_input, its_output):
                os.close(descriptor)
        return ForkedProcess(*ours)

    def close(self) -> None:
        if self._server:
            process, requests = self._server
            requests.close()
            process.kill()
            process.wait()


fork_server = Shared(ForkServer)


def _python(
    command: list[str], stdin: int, stdout: int, stderr: int, holds: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", *command],
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        env={**worker_variables(), "PYTHONPATH": os.pathsep.join(import_path())},
        pass_fds=holds,
        start_new_session=True,  # Ctrl-C is for the parent to handle
    )


def worker_variables() -> dict[str, str]:
    return {**os.environ, **_READ_AT_IMPORT}


def import_path() -> list[str]:
    return [str(Path(entry).absolute()) for entry in sys.path]


def _serve_forks() -> None:
    """It returns only in a new worker, whose standard streams are in place."""
    requests, reports = socket.socket(fileno=os.dup(0)), dict[int, int]()

    def report(descriptor: int, number: int) -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(descriptor, b"%d\n" % number)

    def reap(*_: object) -> None:
        for pid in list(reports):
            with contextlib.suppress(ChildProcessError):  # another signal has interrupted this one, and seen to it
                if (ended := os.waitpid(pid, os.WNOHANG))[0]:
                    report(descriptor := reports.pop(pid), os.waitstatus_to_exitcode(ended[1]))
                    os.close(descriptor)

    signal.signal(signal.SIGCHLD, reap)
    while descriptors := socket.recv_fds(requests, 1, _MOST_DESCRIPTORS)[1]:
        if not (pid := os.fork()):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.setsid()
            report(descriptors[0], os.getpid())  # only now that it leads a group, which is what gets killed
            requests.close()
            for stream, descriptor in enumerate(descriptors[1:4]):
                os.dup2(descriptor, stream)
            for descriptor in (*descriptors[:4], *reports.values()):
                os.close(descriptor)
            return
        reports[pid] = descriptors[0]
        for descriptor in descriptors[1:]:
            os.close(descriptor)
        reap()
    os._exit(0)


if __name__ == "__main__":
    import gc

    from autotune.workers import child

    gc.disable()
    for name in (*_PRELOADED, *sys.argv[1:]):
        with contextlib.suppress(Exception):  # the worker that needs it will report that
            importlib.import_module(name)
    gc.freeze()  # or each worker's collector would write to every page, and so copy it
    gc.enable()
    _serve_forks()
    child.serve()
