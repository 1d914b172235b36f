"""One user's processes take turns at what they cannot share."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from autotune.device.load import other_processes
from autotune.device.scratch import temporary_files
from autotune.hardware import Device
from autotune.log import logger


@contextlib.contextmanager
def turn(key: str, what: str) -> Iterator[None]:
    """Waits for any other process that holds the same key."""
    name = hashlib.sha256(f"{key} {os.getuid() if os.name == 'posix' else ''}".encode()).hexdigest()[:16]
    with temporary_files():
        lock = FileLock(Path(tempfile.gettempdir()) / f"autotune-{name}.lock", is_singleton=True)  # turns may nest
        try:
            lock.acquire(timeout=0)
        except Timeout:
            logger.info("waiting for another autotune process to finish with {}", what)
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def device_turn(device: Device) -> Iterator[None]:
    """So that processes do not disturb each other's timings. CPU runtimes all share the same cores."""
    with turn(f"{device.identity} {device.index}" if device.kind == "gpu" else "cpu", device.name):
        if others := other_processes(device):
            who = "another process is" if others == 1 else f"{others} other processes are"
            logger.warning(
                "{} using {}, so times may be too long and the winner unsure; see nvidia-smi", who, device.name
            )
        yield
