"""Find the machine's OpenCL devices, and describe them."""

import ctypes

import pyopencl as cl

from autotune.device import LIMITS, Device, DeviceKind
from autotune.device.runtimes import register_runtimes

_SIMULATORS = ("oclgrind", "emulation")
_DEVICE_UUID_KHR = 0x106A


def handles() -> list[cl.Device]:
    register_runtimes()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    # The loader's order can change from run to run, and a library named twice is listed twice.
    distinct = {(platform.name, platform.version): platform for platform in platforms}
    return [device for _, platform in sorted(distinct.items()) for device in _devices_of(platform)]


def _devices_of(platform: cl.Platform) -> list[cl.Device]:
    try:
        return list(platform.get_devices())
    except cl.Error:  # a driver with no hardware
        return []


def describe(index: int, device: cl.Device) -> Device:
    architecture, wave_width = _architecture(device)
    limits = {f"max_work_item_size_{axis}": size for axis, size in enumerate(device.max_work_item_sizes[:3])}
    limits |= {name: getattr(device, name) for name in LIMITS if name not in limits}
    return Device(
        name=device.name.strip(),
        kind=_kind(device),
        index=index,
        vendor=device.vendor.strip(),
        platform=device.platform.name.strip(),
        driver=device.driver_version.strip(),
        architecture=architecture,
        wave_width=wave_width,
        extensions=tuple(device.extensions.split()),
        limits=limits,
        pci_address=_pci_address(device),
        uuid=_uuid(device),
    )


def _pci_address(device: cl.Device) -> str:
    if "cl_nv_device_attribute_query" not in device.extensions:
        return ""
    return f"{device.pci_domain_id_nv:08x}:{device.pci_bus_id_nv:02x}:{device.pci_slot_id_nv:02x}.0"


def _uuid(device: cl.Device) -> str:
    """pyopencl has no such query, so it goes to the loader that pyopencl's own library links."""
    if "cl_khr_device_uuid" not in device.extensions:
        return ""
    uuid = ctypes.create_string_buffer(16)
    get_info = getattr(ctypes.CDLL(cl._cl.__file__), "clGetDeviceInfo", None)  # Windows looks in no linked library
    if not get_info or get_info(ctypes.c_void_p(device.int_ptr), _DEVICE_UUID_KHR, ctypes.c_size_t(16), uuid, None):
        return ""
    return uuid.raw.hex() if any(uuid.raw) else ""


def _kind(device: cl.Device) -> DeviceKind:
    if any(word in f"{device.platform.name} {device.name}".lower() for word in _SIMULATORS):
        return "simulator"
    if device.type & cl.device_type.GPU:
        return "gpu"
    return "cpu" if device.type & cl.device_type.CPU else "accelerator"


def _architecture(device: cl.Device) -> tuple[str, int | None]:
    if device.type & cl.device_type.CPU:
        return "", device.native_vector_width_float
    if "cl_nv_device_attribute_query" in device.extensions:
        return f"sm_{device.compute_capability_major_nv}{device.compute_capability_minor_nv}", device.warp_size_nv
    if "cl_amd_device_attribute_query" in device.extensions:
        return device.name.partition(":")[0].strip(), device.wavefront_width_amd
    return "", None
