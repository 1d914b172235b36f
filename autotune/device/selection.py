"""List the machine's devices and pick one."""

import contextlib
import os
from collections.abc import Sequence

from autotune.device import Device
from autotune.device.runtimes import install_advice
from autotune.errors import InputError, NoResultError
from autotune.measurement import TrialError
from autotune.workers.parent import Worker


def list_devices() -> list[Device]:
    """Asked of a worker, so that no driver is loaded into the caller's process."""
    with contextlib.closing(Worker("autotune.backends:Survey")) as survey:
        try:
            devices: list[Device] = survey.call("devices")
        except TrialError as error:
            raise NoResultError(f"an OpenCL driver is broken ({error.reason}); reinstall or remove it") from None
    return devices


def choose_device(
    wanted: str | int | None, devices: Sequence[Device] | None = None, preferred: str | None = None
) -> Device:
    """By index or part of a name.

    By default AUTOTUNE_DEVICE, else the one of the `preferred` name, else the first GPU, else CPU; never a simulator.
    """
    if devices is None:
        devices = list_devices()
        wanted = (os.environ.get("AUTOTUNE_DEVICE") or None) if wanted is None else wanted
    if wanted is None and (found := next((device for device in devices if device.name == preferred), None)):
        return found
    if wanted is None or not devices:
        for kind in ("gpu", "cpu", "accelerator"):
            if found := next((device for device in devices if device.kind == kind), None):
                return found
        raise NoResultError(f"there is no OpenCL device; {install_advice()}")
    part = str(wanted)
    by_index = [device for device in devices if str(device.index) == part]
    # A lone digit is an index, and must not match the 1 of "H100".
    by_name = [device for device in devices if len(part) > 1 and device.answers_to(part)]
    if found := next(iter(by_index + by_name), None):
        return found
    listed = "; ".join(f"{device.index}: {device.name} ({device.platform})" for device in devices)
    raise InputError(f"--device {wanted}: no such device; give an index or part of a name from: {listed}")
