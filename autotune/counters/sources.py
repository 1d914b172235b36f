"""The costly counter sources: what one is given, what it returns, and which devices each is for."""

import contextlib
import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, cast, runtime_checkable

import numpy as np

from autotune.backends import Buffer, Command, KernelArgument, Program, Runtime
from autotune.device import Device
from autotune.errors import AutotuneError
from autotune.measurement import Reading, TrialError
from autotune.space.plan import Plan
from autotune.workers.parent import Worker
from autotune.workers.pool import worker_pool

_STEP = 2**16


class CacheSweep:
    """Empties the device's caches before a timed or counted launch."""

    def __init__(self, runtime: Runtime) -> None:
        device = runtime.device
        # Drivers report the first or second level at best: an H100's 50 MB of L2 reads as 4 MB.
        wanted = max(256 * 2**20, 2 * device.limits["global_mem_cache_size"])
        room = min(device.limits["global_mem_size"] // 16, device.limits["max_mem_alloc_size"])
        size = min(wanted, room) // _STEP * _STEP
        program = runtime.compile(Path(__file__).with_name("sweep.cl").read_text(encoding="utf-8"))
        runtime.fill(lines := runtime.allocate(size), np.zeros(1, np.uint32))
        self._enqueue = runtime.repeatable(program.kernel("sweep"), (size // 16,), None, [lines])

    def __call__(self) -> None:
        self._enqueue()


@dataclass(frozen=True)
class Repeatable:
    """A configuration's run on buffers that it holds on to. Each function only enqueues."""

    launches: Sequence[Callable[[], object]]
    restores: Sequence[Callable[[], object]]  # of the buffers whose earlier contents change what a run does

    def restore(self) -> None:
        for restore in self.restores:
            restore()

    def run(self) -> None:
        for launch in self.launches:
            launch()


class UnavailableError(AutotuneError):
    """The source cannot count this device or kernel. The message says why, and the fix if there is one."""


class Launchable(Protocol):
    """A built and verified configuration with its buffers on the device. A source may overwrite the buffers."""

    device: Device
    runtime: Runtime
    plan: Plan
    program: Program
    source_path: Path  # the kernel's file, in UTF-8
    include_folders: list[Path]
    sweep: CacheSweep | None  # empties the caches, if timed launches find them cold

    @property
    def buffers(self) -> Mapping[str, Buffer]:
        """Each lies between guard bands, of which at least 4 KiB may be read."""

    def restore(self) -> None:
        """Put every buffer back as the first launch expects it: inputs filled, outputs poisoned."""

    def arguments(self, launch: int) -> list[KernelArgument]:
        """What `Runtime.launch` takes for that launch of the plan."""

    def launch(self, launch: int) -> Command:
        """Enqueue that launch of the plain kernel."""

    def repeatable(self) -> Repeatable:
        """For many runs, and for runs after the next instance has been made."""

    def run(self) -> None:
        """Launch the whole pipeline and wait for it."""

    def warm_or_sweep(self) -> None:
        """After `restore`: leave the caches as a timed launch finds them."""

    def time_ms(self) -> float:
        """The time of one run, uncounted."""

    def command(self) -> list[str]:
        """A program whose last launches are one run of the pipeline."""

    def tolerance(self, buffer: str) -> tuple[float, float]:
        """The rtol and atol within which two results in that buffer are the same."""

    def fault(self) -> str | None:
        """What is wrong with the buffers, taken as the result of the whole pipeline; None if nothing."""


class Source(Protocol):
    def read(self, instance: Launchable) -> Reading:
        """Count the whole pipeline once, under the catalogue's names. Raises UnavailableError."""


@runtime_checkable
class BatchSource(Source, Protocol):
    def read_all(self, instances: Iterable[Launchable]) -> list[Reading]:
        """At less cost than reading each. One that fails gets a note.

        They share all but their scratch buffers, and each can be launched only until the next is taken.
        """


@dataclass(frozen=True)
class SourceEntry:
    module: str  # it has `open_source(device)`, which returns a Source or raises UnavailableError with the fix
    gives: str
    is_for: Callable[[Device], bool]
    modelled: bool = False
    batch: int = 1  # configurations that it counts at little more than the cost of one


# Where two sources give the same counter, the later one counts.
SOURCES = {
    "trace": SourceEntry(
        "autotune.trace", "accesses, arithmetic, bounds and races, by source line", lambda _: True, modelled=True
    ),
    "perf": SourceEntry(
        "autotune.counters.perf", "the processor's hardware counters", lambda device: device.kind == "cpu"
    ),
    "amd": SourceEntry("autotune.counters.amd", "the GPU's hardware counters", lambda device: device.is_amd_gpu),
    "nvidia": SourceEntry(
        "autotune.counters.nvidia", "the GPU's hardware counters", lambda device: device.is_nvidia, batch=24
    ),
}


def sources_for(device: Device) -> list[str]:
    return [name for name, entry in SOURCES.items() if entry.is_for(device)]


class OpenSources:
    """Those that a worker has opened. A worker that runs no kernel has only this."""

    def __init__(self) -> None:
        self._opened: dict[tuple[str, int], Source] = {}
        self._ahead: dict[tuple[str, int], Future[Source]] = {}

    def get(self, name: str, device: Device) -> Source:
        if (key := (name, device.index)) not in self._opened:
            ahead = self._ahead.pop(key, None)
            self._opened[key] = ahead.result() if ahead else _opener(name)(device)
        return self._opened[key]

    def open_ahead(self, name: str, device: Device) -> None:
        """In the background. Its module loads now, since the user's functions change the path while they run."""
        if (key := (name, device.index)) not in self._opened | self._ahead:
            self._ahead[key] = ThreadPoolExecutor(1).submit(_opener(name), device)

    def open_source(self, name: str, device: Device) -> None:
        self.get(name, device)


def _opener(name: str) -> Callable[[Device], Source]:
    try:
        return cast(Callable[[Device], Source], importlib.import_module(SOURCES[name].module).open_source)
    except ModuleNotFoundError as error:
        extra = "[nvidia]" if name == "nvidia" else ""
        raise UnavailableError(f"{error.name} is missing; pip install 'opencl-autotune{extra}'") from None


def source_faults(devices: Sequence[Device]) -> list[dict[str, str | None]]:
    """For each device, why each of its counter sources does not open; None for one that does."""
    with worker_pool() as pool, contextlib.closing(pool.take(None, f"{__name__}:OpenSources")) as worker:
        return [{name: source_fault(worker, name, device) for name in sources_for(device)} for device in devices]


def source_fault(worker: Worker, name: str, device: Device) -> str | None:
    try:
        worker.call("open_source", name, device)
    except (UnavailableError, TrialError, RuntimeError) as error:
        return str(error).strip().splitlines()[-1]
    return None
