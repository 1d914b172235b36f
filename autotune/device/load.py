"""How much of a processor other programs use. Steady load can change the winner and leave every interval narrow."""

import os

import psutil

from autotune.hardware import Device

_WATCH_S = 0.15
_LEAST_CORES, _LEAST_SHARE = 0.5, 0.1


def is_busy(device: Device) -> bool:
    """Call it on the device's machine, while the tuner runs nothing. A GPU's load cannot be seen through OpenCL."""
    if device.kind != "cpu":
        return False
    percents = psutil.cpu_percent(_WATCH_S, percpu=True)
    ours = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(percents))
    loads = [percent / 100 for core, percent in enumerate(percents) if core in ours]
    return sum(loads) >= max(_LEAST_CORES, _LEAST_SHARE * len(loads))
