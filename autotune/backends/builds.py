"""The programs that one command's workers have built, so that none is built twice."""

import contextlib
import hashlib
import pickle
from collections.abc import Sequence
from pathlib import Path

from autotune.device import Device
from autotune.workers.scratch import write_shared


class SharedBuilds:
    """The files that a source includes must not change."""

    def __init__(self, folder: Path, device: Device) -> None:
        self._folder, self._device = folder, device.identity

    def get(self, source: str, options: Sequence[str]) -> tuple[bytes, str] | None:
        """The binary and the log."""
        path = self._path("program", source, *options)
        return pickle.loads(path.read_bytes()) if path.exists() else None

    def put(self, source: str, options: Sequence[str], binary: bytes, log: str) -> None:
        with contextlib.suppress(OSError):  # it is then built again
            write_shared(self._path("program", source, *options), pickle.dumps((binary, log)))

    def fullest_log(self, binary: bytes, log: str) -> str:
        """NVIDIA's assembler reports registers only the first time that it meets a binary."""
        path = self._path("log", binary)
        if path.exists() and len(known := path.read_bytes().decode()) >= len(log):
            return known
        with contextlib.suppress(OSError):
            write_shared(path, log.encode())
        return log

    def _path(self, kind: str, *key: str | bytes) -> Path:
        return self._folder / f"{kind}-{hashlib.sha256(repr((self._device, key)).encode()).hexdigest()}"
