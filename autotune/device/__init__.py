"""What is known about a device, as plain data that needs no driver to read."""

from dataclasses import dataclass, field
from typing import Literal

Language = Literal["opencl", "cuda"]  # each has the back end of its name
LANGUAGES: dict[Language, str] = {"opencl": "OpenCL", "cuda": "CUDA"}
DeviceKind = Literal["gpu", "cpu", "accelerator", "simulator", "recording"]

# OpenCL's names in lower case. Expressions read them as device.NAME.
LIMITS = (
    "max_compute_units", "max_clock_frequency", "max_work_group_size", "max_work_item_size_0", "max_work_item_size_1",
    "max_work_item_size_2", "local_mem_size", "global_mem_size", "max_mem_alloc_size", "max_constant_buffer_size",
    "global_mem_cache_size", "global_mem_cacheline_size", "native_vector_width_float",
)  # fmt: skip


@dataclass(frozen=True)
class Device:
    name: str
    kind: DeviceKind
    index: int = 0
    vendor: str = ""
    platform: str = ""
    driver: str = ""
    architecture: str = ""  # "sm_90" or "gfx90a", where the driver says
    wave_width: int | None = None  # work-items that run in lockstep: a warp, a wavefront or SIMD lanes
    extensions: tuple[str, ...] = ()
    limits: dict[str, int] = field(default_factory=dict)
    pci_address: str = ""  # of an NVIDIA GPU, by which NVML knows it
    uuid: str = ""  # where the driver gives one; the same in every process and container
    backend: Language = "opencl"
    dynamic_local_bytes: int = 0  # what a CUDA launch may ask for, which is more than its kernel may declare

    @property
    def is_nvidia(self) -> bool:
        return self.backend == "cuda" or "cl_nv_compiler_options" in self.extensions

    @property
    def has_doubles(self) -> bool:
        return self.backend == "cuda" or "cl_khr_fp64" in self.extensions

    @property
    def most_local_bytes(self) -> int:
        return max(self.limits["local_mem_size"], self.dynamic_local_bytes)

    @property
    def is_amd_gpu(self) -> bool:
        return self.kind == "gpu" and "cl_amd_device_attribute_query" in self.extensions

    @property
    def is_pocl(self) -> bool:
        return self.platform == "Portable Computing Language"

    def is_same_card(self, other: "Device") -> bool:
        return self.is_nvidia and other.is_nvidia and self.uuid == other.uuid

    def answers_to(self, wanted: str) -> bool:
        """Whether `--device` could mean it by this part of a name."""
        return wanted.lower() in f"{self.name} {self.platform} {self.kind} {'pocl' if self.is_pocl else ''}".lower()

    @property
    def identity(self) -> str:
        """Times are comparable only between devices for which this is equal."""
        return f"{self.name} | {self.platform} | {self.driver} | {self.limits.get('max_compute_units', '?')} units"
