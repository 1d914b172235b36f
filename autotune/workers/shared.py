"""One object for all who hold it at a time."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Protocol


class _Closable(Protocol):
    def close(self) -> None: ...


class Shared[Held: _Closable]:
    """The first to hold it makes it, and the last to let go closes it."""

    def __init__(self, make: Callable[[], Held]) -> None:
        self._make, self._lock, self._holders = make, threading.Lock(), 0
        self._held: Held | None = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[Held]:
        with self._lock:
            held = self._held = self._held or self._make()
            self._holders += 1
        try:
            yield held
        finally:
            with self._lock:
                self._holders -= 1
                if is_last := not self._holders:
                    self._held = None
            if is_last:
                held.close()
