"""The CUDA driver: its errors, devices, contexts and memory."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cuda.bindings import driver

from autotune.backends import DeviceError
from autotune.device import Device
from autotune.measurement import DamageError, Status

_SPOIL_THE_CONTEXT = (214, 700, 702, 710, *range(714, 720))  # a kernel's faults, after which every call fails
_LIMITS = {
    "max_compute_units": "MULTIPROCESSOR_COUNT", "max_work_group_size": "MAX_THREADS_PER_BLOCK",
    "max_work_item_size_0": "MAX_BLOCK_DIM_X", "max_work_item_size_1": "MAX_BLOCK_DIM_Y",
    "max_work_item_size_2": "MAX_BLOCK_DIM_Z", "local_mem_size": "MAX_SHARED_MEMORY_PER_BLOCK",
    "max_constant_buffer_size": "TOTAL_CONSTANT_MEMORY", "global_mem_cache_size": "L2_CACHE_SIZE",
}  # fmt: skip


def checked(result: tuple[Any, ...]) -> Any:
    """The value of one of the bindings' calls, which all return their status first."""
    if status := int(result[0]):
        text = f"{driver.cuGetErrorString(result[0])[1].decode()} ({result[0].name})"
        if status in _SPOIL_THE_CONTEXT:
            raise DamageError(Status.CRASHED, f"the device failed: {text}")
        raise DeviceError(text)
    return result[1] if len(result) > 1 else None


@functools.cache
def cards() -> list[Any]:
    """None without a driver."""
    try:
        checked(driver.cuInit(0))
    except (RuntimeError, DeviceError):  # the first is a library that does not load
        return []
    return [checked(driver.cuDeviceGet(at)) for at in range(checked(driver.cuDeviceGetCount()))]


def _attribute(card: Any, name: str) -> int:
    attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(checked(driver.cuDeviceGetAttribute(attribute, card)))


def _pci_address(card: Any) -> str:
    return "{:08x}:{:02x}:{:02x}.0".format(
        *(_attribute(card, f"PCI_{part}_ID") for part in ("DOMAIN", "BUS", "DEVICE"))
    )


def _uuid(card: Any) -> str:
    return bytes(checked(driver.cuDeviceGetUuid(card)).bytes).hex()


def describe(card: Any, compiler: str) -> Device:
    number, memory = functools.partial(_attribute, card), int(checked(driver.cuDeviceTotalMem(card)))
    limits = {name: number(attribute) for name, attribute in _LIMITS.items()}
    limits |= {"global_mem_size": memory, "max_mem_alloc_size": memory, "global_mem_cacheline_size": 128}
    limits |= {"max_clock_frequency": number("CLOCK_RATE") // 1000, "native_vector_width_float": 1}
    version = checked(driver.cuDriverGetVersion())
    return Device(
        name=checked(driver.cuDeviceGetName(256, card)).partition(b"\0")[0].decode().strip(),
        kind="gpu",
        vendor="NVIDIA Corporation",
        platform="CUDA",
        driver=f"{version // 1000}.{version % 1000 // 10} with {compiler}",
        architecture=f"sm_{number('COMPUTE_CAPABILITY_MAJOR')}{number('COMPUTE_CAPABILITY_MINOR')}",
        wave_width=number("WARP_SIZE"),
        limits=limits,
        pci_address=_pci_address(card),
        uuid=_uuid(card),
        backend="cuda",
        dynamic_local_bytes=number("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
    )


def card_of(device: Device) -> int:
    """Its place among the cards, whichever back end described it. Parts of one card share its address."""
    matches = [at for at, card in enumerate(cards()) if _uuid(card) == device.uuid]
    matches += [at for at, card in enumerate(cards()) if _pci_address(card) == device.pci_address]
    if not matches:
        raise DeviceError(f"CUDA does not see {device.name}; check CUDA_VISIBLE_DEVICES")
    return matches[0]


@functools.cache
def primary_context(card: int) -> Any:
    """The one that CuPy, PyTorch and CUDA's runtime use too."""
    return checked(driver.cuDevicePrimaryCtxRetain(cards()[card]))


@contextlib.contextmanager
def inside(context: Any) -> Iterator[None]:
    checked(driver.cuCtxPushCurrent(context))
    try:
        yield
    finally:
        driver.cuCtxPopCurrent()


def release_with(owner: object, release: Callable[[Any], object], handle: Any) -> None:
    """In the present context, on whichever thread drops the owner."""

    def released(context: Any) -> None:
        with contextlib.suppress(DeviceError, DamageError), inside(context):
            release(handle)

    weakref.finalize(owner, released, checked(driver.cuCtxGetCurrent())).atexit = False


@dataclass(frozen=True, eq=False)
class DeviceMemory:
    address: int
    size: int
    owner: object = None  # kept alive for as long as this is

    @classmethod
    def allocated(cls, size: int) -> "DeviceMemory":
        memory = cls(int(checked(driver.cuMemAlloc(size))), size)
        release_with(memory, driver.cuMemFree, memory.address)
        return memory

    def part(self, offset: int, size: int) -> "DeviceMemory":
        if not 0 <= offset <= offset + size <= self.size:
            raise DeviceError(f"{size} bytes at {offset} do not lie in a buffer of {self.size}")
        return DeviceMemory(self.address + offset, size, self)
