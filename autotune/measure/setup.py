"""What every worker of one study is started with."""

from dataclasses import dataclass
from pathlib import Path

from autotune.backends import driver_environment
from autotune.device import Device
from autotune.options import COMPILE_TIMEOUT_S
from autotune.space.model import Space


@dataclass(frozen=True)
class Setup:
    space: Space
    device: Device
    folder: Path  # temporary, and shared by the workers
    source_path: Path
    compile_timeout_s: float

    @classmethod
    def in_folder(
        cls, folder: Path, space: Space, device: Device, compile_timeout_s: float = COMPILE_TIMEOUT_S
    ) -> "Setup":
        return cls(space, device, folder, space.source.write(folder / "source"), compile_timeout_s)

    @property
    def include_folders(self) -> list[Path]:
        return [(self.source_path.parent / folder).resolve() for folder in self.space.source.include_folders]

    @property
    def environment(self) -> dict[str, str]:
        return {
            "TMPDIR": str(self.folder),  # a killed worker cannot remove its compiler's or profiler's files
            **driver_environment(self.folder),
            # After a reference's matrix product, idle BLAS threads would spin while a kernel is timed.
            "OPENBLAS_THREAD_TIMEOUT": "4",
        }
