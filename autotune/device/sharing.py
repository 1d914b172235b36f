"""A device has other users: tuners wait for each other's lock, and other programs' load is noticed."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from autotune.device import Device
from autotune.log import logger
from autotune.workers.scratch import temporary_files

_WATCH_S = 0.15
_LEAST_CORES, _LEAST_SHARE = 0.5, 0.1


@contextlib.contextmanager
def process_lock(key: str, what: str) -> Iterator[None]:
    """Waits for any other process that holds the same key."""
    name = hashlib.sha256(f"{key} {os.getuid() if os.name == 'posix' else ''}".encode()).hexdigest()[:16]
    with temporary_files():
        lock = FileLock(Path(tempfile.gettempdir()) / f"autotune-{name}.lock", is_singleton=True)  # so that it nests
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
def device_lock(device: Device) -> Iterator[None]:
    """So that processes do not disturb each other's timings."""
    with process_lock(lock_key(device), device.name):
        if others := other_processes(device):
            who = "another process is" if others == 1 else f"{others} other processes are"
            logger.warning(
                "{} using {}, so times may be too long and the winner unsure; see nvidia-smi", who, device.name
            )
        yield


def lock_key(device: Device) -> str:
    """CPU runtimes all share the same cores. A card's index depends on which cards a process is shown."""
    if device.kind in ("cpu", "simulator"):
        return "cpu"
    return device.uuid or (f"{device.identity} {device.index}" if device.kind == "gpu" else "cpu")


def is_busy(device: Device) -> bool:
    """Call it on the device's machine, while the tuner runs nothing."""
    if device.kind != "cpu":
        return other_processes(device) > 0
    percents = psutil.cpu_percent(_WATCH_S, percpu=True)
    ours = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(percents))
    loads = [percent / 100 for core, percent in enumerate(percents) if core in ours]
    return sum(loads) >= max(_LEAST_CORES, _LEAST_SHARE * len(loads))


def other_processes(device: Device) -> int:
    """Those that NVML shows computing on the GPU, besides this one and tuners' workers. Only NVIDIA's can tell."""
    if not device.pci_address:
        return 0
    import pynvml

    with contextlib.suppress(pynvml.NVMLError), contextlib.ExitStack() as stack:
        pynvml.nvmlInit()
        stack.callback(pynvml.nvmlShutdown)
        handle = pynvml.nvmlDeviceGetHandleByPciBusId(device.pci_address)
        listed = [process.pid for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle)]
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        if set(listed) - {process.pid for process in family}:
            family = list({*family, *filter(_is_worker, psutil.process_iter(["cmdline"]))})
        if foreign := [pid for pid in listed if pid not in {process.pid for process in family}]:
            # In a container NVML gives the host's ids, so ours can only be counted.
            return len(foreign) if len(foreign) < len(listed) else max(0, len(listed) - sum(map(_has_context, family)))
    return 0


def _is_worker(process: psutil.Process) -> bool:
    """Another tuner's, which are idle while it waits for its turn."""
    return any(word.startswith("autotune.workers.") for word in process.info["cmdline"] or ())


def _has_context(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return any("nvidia-uvm" in region.path for region in process.memory_maps())
    return False
