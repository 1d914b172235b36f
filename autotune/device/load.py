"""Whether other programs use the device. Steady load can change the winner and leave every interval narrow."""

import contextlib
import os

import psutil

from autotune.hardware import Device

_WATCH_S = 0.15
_LEAST_CORES, _LEAST_SHARE = 0.5, 0.1


def is_busy(device: Device) -> bool:
    """Call it on the device's machine, while the tuner runs nothing."""
    if device.kind != "cpu":
        return other_processes(device) > 0
    percents = psutil.cpu_percent(_WATCH_S, percpu=True)
    ours = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(percents))
    loads = [percent / 100 for core, percent in enumerate(percents) if core in ours]
    return sum(loads) >= max(_LEAST_CORES, _LEAST_SHARE * len(loads))


def other_processes(device: Device) -> int:
    """Those that NVML shows computing on the GPU, besides this one and its workers. Other GPUs cannot be asked."""
    if not device.pci_address:
        return 0
    import pynvml

    with contextlib.suppress(pynvml.NVMLError), contextlib.ExitStack() as stack:
        pynvml.nvmlInit()
        stack.callback(pynvml.nvmlShutdown)
        handle = pynvml.nvmlDeviceGetHandleByPciBusId(device.pci_address)
        listed = [process.pid for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle)]
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        if foreign := [pid for pid in listed if pid not in {process.pid for process in family}]:
            # In a container NVML gives the host's ids, so ours can only be counted.
            return len(foreign) if len(foreign) < len(listed) else max(0, len(listed) - sum(map(_has_context, family)))
    return 0


def _has_context(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return any("nvidia-uvm" in region.path for region in process.memory_maps())
    return False
