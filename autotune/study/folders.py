"""The studies of a folder of spaces, and what they add up to for the program that it was captured from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.capture import Capture, CapturedKernel
from autotune.store.records import Study


@dataclass(frozen=True)
class FolderStudy:
    space: Path
    kernel: CapturedKernel | None  # as the last capture saw it
    study: Study | None
    error: str | None = None  # why there is no study

    @property
    def saved_ms(self) -> float | None:
        """Over all of the kernel's launches, if each gains as the captured one does."""
        time_ms, speedup = self.kernel and self.kernel.time_ms, self.study and self.study.speedup
        return time_ms * (1 - 1 / speedup) if time_ms and speedup else None


@dataclass(frozen=True)
class ProgramGain:
    """Modelled. Kernels with no study keep their time."""

    device_ms: float
    wall_ms: float
    saved_ms: float

    @property
    def device_speedup(self) -> float:
        return self.device_ms / (self.device_ms - self.saved_ms)

    @property
    def wall_speedup(self) -> float | None:
        """None where kernels ran side by side, so that their time says nothing of the run's."""
        return self.wall_ms / (self.wall_ms - self.saved_ms) if self.device_ms <= self.wall_ms else None


def program_gain(studies: Sequence[FolderStudy], profile: Capture | None) -> ProgramGain | None:
    """None without a capture's times, or without a study of any of its kernels."""
    savings = [study.saved_ms for study in studies if study.saved_ms is not None]
    if not (savings and profile and profile.wall_ms):
        return None
    return ProgramGain(sum(kernel.time_ms or 0 for kernel in profile.kernels), profile.wall_ms, sum(savings))
