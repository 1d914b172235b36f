"""The protocol between a counter source and the device code that calls it, inside a worker process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from autotune.errors import AutotuneError
from autotune.hardware import Device
from autotune.measurement import Reading
from autotune.space.plan import Plan

if TYPE_CHECKING:
    import pyopencl as cl

    from autotune.counters.sweep import CacheSweep


class UnavailableError(AutotuneError):
    """The source cannot count this device or kernel. The message says why, and the fix if there is one."""


class Rig(Protocol):
    """A built and verified configuration with its buffers on the device. A source may overwrite the buffers."""

    device: Device
    queue: cl.CommandQueue  # in order
    plan: Plan
    program: cl.Program
    source_path: Path  # the kernel's file, in UTF-8
    include_folders: list[Path]
    sweep: CacheSweep | None  # empties the caches, if timed launches find them cold

    @property
    def buffers(self) -> Mapping[str, cl.Buffer]: ...

    def restore(self) -> None:
        """Put every buffer back as the first launch expects it: inputs filled, outputs poisoned."""

    def arguments(self, launch: int) -> list[Any]:
        """What `kernel.set_args` takes for that launch of the plan."""

    def launch(self, launch: int) -> cl.Event:
        """Enqueue that launch of the plain kernel."""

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
    def read(self, rig: Rig) -> Reading:
        """Count the whole pipeline once, under the catalogue's names. Raises UnavailableError."""


@runtime_checkable
class BatchSource(Source, Protocol):
    def read_all(self, rigs: Sequence[Rig]) -> list[Reading]:
        """For rigs that share their buffers, at less cost than reading each."""
