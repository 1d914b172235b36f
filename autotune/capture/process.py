"""Run the program to its end. A signal that is meant to stop it leaves this process to write the spaces."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from autotune.errors import InputError

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_S = 0.01
_GRACE_S = 0.5  # in which it may end by a signal that its whole group got


Received = list[tuple[float, int]]  # when each signal came, and its number


def run_program(
    command: Sequence[str],
    environment: Mapping[str, str],
    stdout: int | None,
    received: Received,
    meanwhile: Callable[[], None],
) -> tuple[int, float]:
    """Returns its status, and its time in seconds."""
    started, ended = time.perf_counter(), list[float]()
    try:
        child = subprocess.Popen(command, env=environment, stdout=stdout, close_fds=False)
    except OSError as error:
        fix = "write ./NAME for a program in this folder" if "/" not in command[0] else "check its path and mode"
        raise InputError(f"{command[0]} cannot be run ({error.strerror}); {fix}") from None

    def wait() -> None:
        child.wait()
        ended.append(time.perf_counter())

    (waiter := threading.Thread(target=wait, daemon=True)).start()
    while waiter.is_alive():
        meanwhile()
        waiter.join(_POLL_S)
        if received and time.perf_counter() - received[0][0] > _GRACE_S:
            child.send_signal(received.pop(0)[1])
    return child.returncode, ended[0] - started


@contextlib.contextmanager
def held_signals() -> Iterator[Received]:
    """They stop nothing here. It lists those that the program may not have had; a terminal sends Ctrl-C to both."""
    received: Received = []

    def note(number: int, _: object) -> None:
        if not (number == signal.SIGINT and _is_in_foreground()):
            received.append((time.perf_counter(), number))

    is_main = threading.current_thread() is threading.main_thread()
    watched = [number for number in _STOPS if is_main and signal.getsignal(number) != signal.SIG_IGN]
    usual = {number: signal.signal(number, note) for number in watched}
    try:
        yield received
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    """As the job that a shell started. Under another program, the signal may be that program's."""
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpid()
    return False
