"""List the machine's devices and pick one."""

import contextlib
import os
from collections.abc import Sequence

from autotune.counters.registry import sources_for
from autotune.counters.source import UnavailableError
from autotune.device.process import Worker
from autotune.device.runtimes import install_advice
from autotune.errors import InputError, NoResultError
from autotune.hardware import Device
from autotune.measurement import TrialError


def list_devices() -> list[Device]:
    """Asked of a worker, so that no driver is loaded into the caller's process."""
    with contextlib.closing(Worker("autotune.device.opencl:Survey")) as survey:
        try:
            devices: list[Device] = survey.call("devices")
        except TrialError as error:
            raise NoResultError(f"an OpenCL driver is broken ({error.reason}); reinstall or remove it") from None
    return devices


def source_faults(devices: Sequence[Device]) -> list[dict[str, str | None]]:
    """For each device, why each of its counter sources does not open; None for one that does."""
    with contextlib.closing(Worker("autotune.device.opencl:Survey")) as survey:
        return [{name: source_fault(survey, name, device) for name in sources_for(device)} for device in devices]


def source_fault(worker: Worker, name: str, *arguments: object) -> str | None:
    try:
        worker.call("open_source", name, *arguments)
    except (UnavailableError, TrialError, RuntimeError) as error:
        return str(error).strip().splitlines()[-1]
    return None


def choose_device(wanted: str | int | None, devices: Sequence[Device] | None = None) -> Device:
    """By index or part of a name. By default AUTOTUNE_DEVICE, else the first GPU, else CPU; never a simulator."""
    if devices is None:
        devices = list_devices()
        wanted = (os.environ.get("AUTOTUNE_DEVICE") or None) if wanted is None else wanted
    if wanted is None or not devices:
        for kind in ("gpu", "cpu", "accelerator"):
            if found := next((device for device in devices if device.kind == kind), None):
                return found
        raise NoResultError(f"there is no OpenCL device; {install_advice()}")
    part = str(wanted).lower()
    by_index = [device for device in devices if str(device.index) == part]
    # A lone digit is an index, and must not match the 1 of "H100".
    by_name = [device for device in devices if len(part) > 1 and part in _names(device)]
    if found := next(iter(by_index + by_name), None):
        return found
    listed = "; ".join(f"{device.index}: {device.name} ({device.platform})" for device in devices)
    raise InputError(f"--device {wanted}: no such device; give an index or part of a name from: {listed}")


def _names(device: Device) -> str:
    return f"{device.name} {device.platform} {device.kind} {'pocl' if device.is_pocl else ''}".lower()
