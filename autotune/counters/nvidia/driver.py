"""The few CUDA driver objects that a replay needs."""

import contextlib
import ctypes
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from cuda.bindings import driver

from autotune.backends import Buffer, Program, Runtime
from autotune.counters.nvidia_ptx import LOCAL_ALIGNMENT, cuda_ptx
from autotune.counters.sources import UnavailableError
from autotune.device import Device
from autotune.measurement import DamageError, Status
from autotune.space.elements import Array
from autotune.space.plan import Argument, BufferArgument, LaunchPlan, LocalArgument, ScalarArgument

_MARGIN_BYTES = 64 * 1024  # a stray read that OpenCL's guard bands absorb must not fault here
_STAGED_BYTES = 2**24  # fresh host memory for a whole buffer would cost more than the copies


def checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status != driver.CUresult.CUDA_SUCCESS:
        raise UnavailableError(f"the CUDA driver answers {status.name}")
    return values[0] if values else None


def open_context(device: Device) -> tuple[int, int]:
    """A current context on the same card, and that card's CUDA index."""
    checked(driver.cuInit(0))
    bus = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_PCI_BUS_ID
    domain = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID
    for index in range(checked(driver.cuDeviceGetCount())):
        card = checked(driver.cuDeviceGet(index))
        place = [checked(driver.cuDeviceGetAttribute(attribute, card)) for attribute in (domain, bus)]
        if place == [int(part, 16) for part in device.pci_address.split(":")[:2]]:
            context = checked(driver.cuDevicePrimaryCtxRetain(card))
            checked(driver.cuCtxSetCurrent(context))
            return int(context), index
    raise UnavailableError("CUDA does not see this card; check CUDA_VISIBLE_DEVICES")


def finish() -> None:
    """A fault spoils the context for good, so it ends the worker."""
    if (status := driver.cuCtxSynchronize()[0]) != driver.CUresult.CUDA_SUCCESS:
        raise DamageError(Status.CRASHED, f"the replay faulted ({status.name})")


class CudaMemory:
    """Zeroed device memory, freed with the object."""

    def __init__(self, size: int) -> None:
        start = checked(driver.cuMemAlloc(size + 2 * _MARGIN_BYTES))
        weakref.finalize(self, driver.cuMemFree, start)
        checked(driver.cuMemsetD8(start, 0, size + 2 * _MARGIN_BYTES))
        self.address, self.size = int(start) + _MARGIN_BYTES, size

    def read(self) -> Array:
        host = np.empty(self.size, np.uint8)
        checked(driver.cuMemcpyDtoH(host.ctypes.data, self.address, self.size))
        return host


class Mirror:
    """An OpenCL buffer's twin, with a copy of what it held when the twin was made."""

    def __init__(self, runtime: Runtime, buffer: Buffer) -> None:
        self.buffer, self._runtime = buffer, runtime
        self.memory, self._initial = CudaMemory(buffer.size), CudaMemory(buffer.size)
        host = np.empty(_STAGED_BYTES, np.uint8)
        for start in range(0, buffer.size, _STAGED_BYTES):
            runtime.read(buffer, part := host[: buffer.size - start], start)
            checked(driver.cuMemcpyHtoD(self._initial.address + start, part.ctypes.data, part.size))
        self.restore()
        self.verified: CudaMemory | None = None  # an earlier result that passed

    def restore(self) -> None:
        checked(driver.cuMemcpyDtoD(self.memory.address, self._initial.address, self.memory.size))

    def copy_to_opencl(self) -> None:
        self._runtime.write(self.buffer, self.memory.read())

    def note_verified(self) -> None:
        self.verified = self.verified or CudaMemory(self.memory.size)
        checked(driver.cuMemcpyDtoD(self.verified.address, self.memory.address, self.memory.size))


@contextlib.contextmanager
def loaded(program: Program, launch: LaunchPlan) -> Iterator[tuple[Any, int]]:
    """The launch's function, and the bytes that its `__local` arguments take."""
    offsets, local_bytes = {}, 0
    for position, argument in enumerate(launch.arguments):
        if isinstance(argument, LocalArgument):
            offsets[position] = -(-local_bytes // LOCAL_ALIGNMENT) * LOCAL_ALIGNMENT
            local_bytes = offsets[position] + argument.bytes
    module = checked(driver.cuModuleLoadData(cuda_ptx(program.binary, launch.kernel, offsets)))
    try:
        yield checked(driver.cuModuleGetFunction(module, launch.kernel.encode())), local_bytes
    finally:
        driver.cuModuleUnload(module)


@contextlib.contextmanager
def launcher(program: Program, launch: LaunchPlan, memory: Mapping[str, CudaMemory]) -> Iterator[Callable[[], None]]:
    """A function that runs the launch through CUDA and waits for it."""
    if launch.local_size is None:
        raise UnavailableError("the work-group size that the runtime picks is unknown; give `local` in the space")
    if any(launch.offset or ()) or any(isinstance(a, BufferArgument) and a.image for a in launch.arguments):
        raise UnavailableError("a launch with a global offset or an image cannot be replayed through CUDA")
    values = [ctypes.create_string_buffer(_argument_bytes(argument, memory)) for argument in launch.arguments]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    block = (*launch.local_size, 1, 1)[:3]
    grid = [items // size for items, size in zip((*launch.global_size, 1, 1), block, strict=False)]

    def run() -> None:
        checked(driver.cuLaunchKernel(function, *grid, *block, local_bytes, 0, ctypes.addressof(pointers), 0))
        finish()

    with loaded(program, launch) as (function, local_bytes):
        yield run


def _argument_bytes(argument: Argument, memory: Mapping[str, CudaMemory]) -> bytes:
    if isinstance(argument, ScalarArgument):
        return argument.data
    if isinstance(argument, BufferArgument):
        return np.uint64(memory[argument.name].address + argument.first_byte).tobytes()
    return np.uint64(0).tobytes()
