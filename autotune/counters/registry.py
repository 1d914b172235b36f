"""The costly counter sources: which devices each is for, and how a worker opens it."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autotune.counters.source import Source, UnavailableError
from autotune.hardware import Device

if TYPE_CHECKING:
    import pyopencl as cl


@dataclass(frozen=True)
class SourceEntry:
    gives: str
    is_for: Callable[[Device], bool]
    modelled: bool = False
    batch: int = 1  # configurations that it counts at little more than the cost of one


# Where two sources give the same counter, the later one counts.
SOURCES = {
    "trace": SourceEntry("accesses, arithmetic, bounds and races, by source line", lambda _: True, modelled=True),
    "perf": SourceEntry("the processor's hardware counters", lambda device: device.kind == "cpu"),
    "amd": SourceEntry("the GPU's hardware counters", lambda device: device.is_amd_gpu),
    "nvidia": SourceEntry("the GPU's hardware counters", lambda device: device.is_nvidia, batch=24),
}


def sources_for(device: Device) -> list[str]:
    return [name for name, entry in SOURCES.items() if entry.is_for(device)]


def open_source(name: str, device: Device, handle: cl.Device) -> Source:
    """Each source's module has an `open_source` like this one, which raises UnavailableError with the fix."""
    try:
        module = importlib.import_module(f"autotune.counters.{name}")
    except ModuleNotFoundError as error:
        extra = "[nvidia]" if name == "nvidia" else ""
        raise UnavailableError(f"{error.name} is missing; pip install 'opencl-autotune{extra}'") from None
    source: Source = module.open_source(device, handle)
    return source
