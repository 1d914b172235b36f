"""A device's energy counter: NVML's on an NVIDIA GPU, RAPL's on a CPU. They are only read; nothing is set."""

import contextlib
import math
import os
from pathlib import Path
from typing import Protocol

from autotune.device import Device
from autotune.errors import NoResultError

_POWERCAP = "/sys/class/powercap"


class Sensor(Protocol):
    poll_s: float
    has_ticks: bool  # it moves at a steady period that is too long to ignore
    limit_watts: float  # above which the device soon slows itself down

    def joules(self) -> float:
        """Since some moment in the past."""


class _Nvml:
    poll_s, has_ticks = 0.001, True

    def __init__(self, device: Device) -> None:
        import pynvml

        self._read = pynvml.nvmlDeviceGetTotalEnergyConsumption
        try:
            pynvml.nvmlInit()
            self._read(handle := pynvml.nvmlDeviceGetHandleByPciBusId(device.pci_address))
        except pynvml.NVMLError as error:
            raise _lack(device, f"NVML answers {str(error)!r}; it takes a whole GPU, Volta or later") from None
        self._handle, self.limit_watts = handle, math.inf
        with contextlib.suppress(pynvml.NVMLError):  # a laptop's GPU may not tell
            self.limit_watts = pynvml.nvmlDeviceGetEnforcedPowerLimit(handle) / 1000

    def joules(self) -> float:
        return float(self._read(self._handle)) / 1000


class _Rapl:
    """The processor packages together. Each counter wraps around, after some minutes."""

    poll_s, has_ticks, limit_watts = 0.02, False, math.inf

    def __init__(self, device: Device) -> None:
        root = Path(os.environ.get("AUTOTUNE_POWERCAP") or _POWERCAP)
        self._zones = [name.parent for name in root.glob("intel-rapl:*/name") if name.read_text().startswith("package")]
        if not self._zones:
            raise _lack(device, f"{root} has no RAPL counter, as in most virtual machines and containers")
        try:
            self._ranges, self._last, self._total = self._numbers("max_energy_range_uj"), self._numbers("energy_uj"), 0
        except PermissionError as error:
            raise _lack(device, f"only root may read {error.filename}; have that file made readable") from None

    def _numbers(self, file: str) -> list[int]:
        return [int((zone / file).read_text()) for zone in self._zones]

    def joules(self) -> float:
        before, self._last = self._last, self._numbers("energy_uj")
        self._total += sum((new - old) % most for old, new, most in zip(before, self._last, self._ranges, strict=True))
        return self._total / 1e6


def open_sensor(device: Device) -> Sensor:
    if device.is_nvidia:
        return _Nvml(device)
    if device.kind == "cpu":
        return _Rapl(device)
    raise _lack(device, "only those of NVIDIA's GPUs and of CPUs can be read")


def require_sensor(device: Device) -> None:
    open_sensor(device)


def _lack(device: Device, why: str) -> NoResultError:
    return NoResultError(f"{device.name} has no energy sensor to read: {why}. Use --objective time, or another device")
