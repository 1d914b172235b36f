"""What every worker of one study is started with."""

import os
from dataclasses import dataclass
from pathlib import Path

from autotune.hardware import Device
from autotune.space.model import Space

COMPILE_TIMEOUT_S = 60.0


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
            "PYOPENCL_NO_CACHE": "1",
            "POCL_CACHE_DIR": os.environ.get("POCL_CACHE_DIR", str(self.folder / "pocl")),  # it never shrinks
            # NVIDIA's usual cache overlooks edited includes and loses the build log. This one starts empty,
            # and carries assembled programs from the compiling workers to the one that runs them.
            "CUDA_CACHE_PATH": str(self.folder / "nvidia"),
            "CUDA_CACHE_DISABLE": "0",
            # Each worker has one queue. NVIDIA's usual eight channels slow its start, and every counting pass.
            "CUDA_DEVICE_MAX_CONNECTIONS": "1",
            "CUDA_DEVICE_MAX_COPY_CONNECTIONS": "1",
            # After a reference's matrix product, idle BLAS threads would spin while a kernel is timed.
            "OPENBLAS_THREAD_TIMEOUT": "4",
        }
