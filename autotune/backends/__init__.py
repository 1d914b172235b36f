"""The `Runtime` protocol, behind which each back end keeps its API. Only worker processes load a back end."""

import contextlib
import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from autotune.device import Device, Language
from autotune.errors import NoResultError
from autotune.space.elements import Array
from autotune.space.images import Sampler
from autotune.space.plan import (
    Argument,
    BufferArgument,
    ImagePlan,
    LaunchPlan,
    LocalArgument,
    NullArgument,
    ScalarArgument,
)

_NVIDIA_REGISTERS_PER_GROUP, _NVIDIA_REGISTERS_PER_ITEM = 65536, 255


class DeviceError(Exception):
    """The driver refused a call, or the device failed."""


class BuildError(DeviceError):
    """Its text is the compiler's log."""


class Buffer(Protocol):
    @property
    def size(self) -> int:
        """In bytes."""


@dataclass(frozen=True)
class Slice:
    """Some of a buffer's bytes."""

    buffer: Buffer
    start: int
    stop: int


@dataclass(frozen=True)
class Image:
    """A buffer's contents as an image. What the kernel writes to it ends up in the buffer."""

    buffer: Buffer
    plan: ImagePlan


@dataclass(frozen=True)
class Symbol:
    """A buffer's contents as a variable of the program, such as CUDA's `__constant__` ones. It is no parameter."""

    name: str
    buffer: Buffer


# None is a null pointer. A scalar, vector or struct comes as a numpy scalar or as its bytes.
KernelArgument = Buffer | Slice | Image | Symbol | Sampler | LocalArgument | np.generic | bytes | None


@dataclass(frozen=True)
class KernelParameter:
    name: str
    type: str  # as the source spells it, without qualifiers: float4*
    is_local: bool


class Kernel(Protocol):
    @property
    def local_mem_bytes(self) -> int | None:
        """Declared in its body; None where the driver does not know."""

    @property
    def private_mem_bytes(self) -> int | None:
        """None where the driver does not know."""

    @property
    def max_group_size(self) -> int: ...

    @property
    def required_group_size(self) -> tuple[int, ...] | None:
        """In three dimensions, if its source demands one."""

    @property
    def parameter_count(self) -> int: ...

    @property
    def parameters(self) -> list[KernelParameter]:
        """Known only in a program that was compiled `with_parameters`."""

    @property
    def symbols(self) -> dict[str, bool]:
        """The variables that a `Symbol` can fill, and whether it reads each without the source giving it a value."""


class Program(Protocol):
    log: str

    @property
    def binary(self) -> bytes:
        """For `Runtime.load`, in any process."""

    @property
    def kernel_names(self) -> list[str]: ...

    def kernel(self, name: str) -> Kernel: ...


class Command(Protocol):
    """A launch or transfer in the queue. Its times, by the device's clock, are known once it has ended."""

    def wait(self) -> None: ...

    def wait_until_compiled(self) -> None:
        """Some drivers compile again at a launch, which must not count against the kernel's deadline."""

    @property
    def queued_ns(self) -> tuple[int, int]:
        """When it was queued, and when it was submitted to the device."""

    @property
    def running_ns(self) -> tuple[int, int]:
        """When it started and ended."""


class Runtime(Protocol):
    """An open device with one queue, whose commands run in order. Any call may raise DeviceError."""

    device: Device

    def compile(self, source: str, options: Sequence[str] = (), *, group_size: int | None = None) -> Program:
        """For the tuner's own OpenCL C, with warnings off. Its kernels can be launched in groups of `group_size`."""

    def compile_file(
        self,
        path: Path,
        include_folders: Sequence[Path],
        options: Sequence[str],
        kernels: Sequence[str] = (),
        *,
        with_parameters: bool = False,
    ) -> Program:
        """For a user's source in the back end's language, copied to a scratch folder, from which the log names files.

        `kernels` are those that will be asked for, which a template needs to know.
        """

    def load(self, binary: bytes) -> Program: ...

    def predefined_macros(self, options: tuple[str, ...], names: tuple[str, ...]) -> Mapping[str, str]:
        """Those of the names that the compiler defines under these options, with their values."""

    def allocate(self, size: int) -> Buffer: ...

    def upload(self, contents: Array) -> Buffer:
        """A new buffer that holds the array."""

    def view(self, buffer: Buffer, offset: int, size: int) -> Buffer:
        """A part of a buffer. The offset is a multiple of 4096 bytes."""

    def fill(self, buffer: Buffer, pattern: Array) -> Command:
        """With copies of the array's one element."""

    def write(self, buffer: Buffer, contents: Array, offset: int = 0) -> None:
        """The array may change as soon as this returns."""

    def read(self, buffer: Buffer, into: Array, offset: int = 0) -> None:
        """It waits for the commands before it."""

    def copy(self, target: Buffer, source: Buffer) -> Command: ...

    def launch(
        self,
        kernel: Kernel,
        global_size: tuple[int, ...],
        local_size: tuple[int, ...] | None,
        arguments: Sequence[KernelArgument],
        offset: tuple[int, ...] | None = None,
    ) -> Command:
        """`global_size` counts work-items. Without a `local_size`, the back end chooses one."""

    def repeatable(
        self,
        kernel: Kernel,
        global_size: tuple[int, ...],
        local_size: tuple[int, ...] | None,
        arguments: Sequence[KernelArgument],
        offset: tuple[int, ...] | None = None,
    ) -> Callable[[], object]:
        """A function that enqueues that launch untimed, with nothing else around it and at the least cost."""

    def marker(self) -> Command:
        """It ends once the commands before it have."""

    def finish(self) -> None:
        """Wait for every command."""


class Survey:
    """What a worker is asked when the tuner wants to know the machine's devices."""

    def opencl_devices(self) -> list[Device]:
        """They come first, so an OpenCL command need not wait for CUDA's bindings to load."""
        return list(require_back_end("opencl").devices())

    def devices(self) -> list[Device]:
        found = self.opencl_devices()
        with contextlib.suppress(NoResultError):  # the `nvidia` extra is optional
            found += require_back_end("cuda").devices()
        return [replace(device, index=index) for index, device in enumerate(found)]

    def predefined_macros(
        self, identity: str, options: tuple[str, ...], names: tuple[str, ...]
    ) -> dict[str, str] | None:
        """None if no device here has that identity."""
        lists = (listed() for listed in (self.opencl_devices, self.devices))
        device = next((device for devices in lists for device in devices if device.identity == identity), None)
        return dict(open_runtime(device).predefined_macros(options, names)) if device else None


def open_runtime(device: Device, shared: Path | None = None) -> Runtime:
    """What one process builds, another with the same `shared` folder has only to load."""
    runtime: Runtime = require_back_end(device.backend).open_runtime(device, shared)
    return runtime


def open_device(device: Device) -> None:
    """For whoever uses this process next."""
    open_runtime(device).finish()


def require_back_end(name: Language) -> Any:
    """A module with `devices()` and `open_runtime`."""
    try:
        return importlib.import_module(f"autotune.backends.{name}")
    except ModuleNotFoundError as error:
        raise NoResultError(f"CUDA needs {error.name}; pip install 'opencl-autotune[nvidia]'") from None


def register_limit(group_size: int) -> int:
    """NVIDIA hands registers out in eights, to four warps at a time."""
    share = _NVIDIA_REGISTERS_PER_GROUP // (math.ceil(group_size / 128) * 128) // 8 * 8
    return min(share, _NVIDIA_REGISTERS_PER_ITEM)


def bound_arguments(arguments: Sequence[Argument], buffers: Mapping[str, Buffer]) -> list[KernelArgument]:
    """A plan's arguments, as `Runtime.launch` takes them."""
    return [_bound(argument, buffers) for argument in arguments]


def _bound(argument: Argument, buffers: Mapping[str, Buffer]) -> KernelArgument:
    match argument:
        case BufferArgument(name, symbol=str(symbol)):
            return Symbol(symbol, buffers[name])
        case BufferArgument(name, span, image):
            return Image(buffers[name], image) if image else Slice(buffers[name], *span) if span else buffers[name]
        case ScalarArgument():
            return argument.data
        case NullArgument():
            return None
    return argument


def least_local_bytes(kernel: Kernel, launch: LaunchPlan) -> int:
    """Local memory that is passed as arguments or declared in the kernel. Exact, if the driver knows the latter."""
    return (kernel.local_mem_bytes or 0) + launch.local_argument_bytes
