"""What every worker of one study is started with."""

from dataclasses import dataclass
from pathlib import Path

from autotune.device import Device
from autotune.options import COMPILE_TIMEOUT_S
from autotune.space.model import Space
from autotune.workers.scratch import temporary_files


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
        with temporary_files():
            return cls(space, device, folder, space.source.write(folder / "source"), compile_timeout_s)

    @property
    def include_folders(self) -> list[Path]:
        return [(self.source_path.parent / folder).resolve() for folder in self.space.source.include_folders]

    @property
    def for_compiler(self) -> tuple[Device, Path, list[Path], float, Path]:
        """The arguments of a `Compiler`, which needs none of the space's data. Studies of one command share builds."""
        return self.device, self.source_path, self.include_folders, self.compile_timeout_s, self.folder.parent
