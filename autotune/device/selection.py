"""List the machine's devices and pick one."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future

from autotune.device import LANGUAGES, Device, Language
from autotune.device.runtimes import install_advice
from autotune.errors import InputError, NoDeviceError, NoResultError
from autotune.measurement import TrialError
from autotune.workers.pool import WorkerPool, worker_pool

SURVEY = "autotune.backends:Survey"


@contextlib.contextmanager
def surveying(wanted: str | None, language: Language = "opencl") -> Iterator[WorkerPool]:
    """The devices are found and the likely one is opened in the background, while the caller gets on with a command."""

    def open_likely(found: Future[list[Device]]) -> None:
        with contextlib.suppress(Exception):  # the command will meet the same fault
            device = choose_device(wanted or _named_by_variable(), found.result(), language=language)
            pool.open_ahead(device.index, "autotune.backends:open_device", device)

    with worker_pool() as pool:
        _survey(pool, language).add_done_callback(open_likely)
        yield pool


def _survey(pool: WorkerPool, language: Language | None) -> Future[list[Device]]:
    return pool.asked(SURVEY, "opencl_devices" if language == "opencl" else "devices")


def list_devices(language: Language | None = None) -> list[Device]:
    """Asked of a worker, so that the caller's process loads no driver. With a language, others may be left out."""
    with worker_pool() as pool:
        try:
            return list(_survey(pool, language).result())
        except TrialError as error:
            raise NoResultError(f"a driver is broken ({error.reason}); reinstall or remove it") from None


def _named_by_variable() -> str | None:
    return os.environ.get("AUTOTUNE_DEVICE") or None


def choose_device(
    wanted: str | int | Device | None,
    devices: Sequence[Device] | None = None,
    preferred: str | None = None,
    language: Language | None = None,
) -> Device:
    """By index or part of a name. A card that runs both languages is listed twice, and either entry stands for both.

    By default AUTOTUNE_DEVICE, else the one of the `preferred` name, else the first GPU, else CPU; never a simulator.
    """
    if isinstance(wanted, Device) and language in (None, wanted.backend):
        return wanted
    if devices is None:
        devices = list_devices(language)
        wanted = _named_by_variable() if wanted is None else wanted
    able = [device for device in devices if language in (None, device.backend)]
    if wanted is None or not able:
        return _usual_device(able, preferred, language)
    named = wanted if isinstance(wanted, Device) else _named_device(str(wanted), devices)
    twins = (d for d in able if d is named or (d.backend != named.backend and d.is_same_card(named)))
    if found := next(twins, None):
        return found
    raise InputError(f"{named.name} does not run {LANGUAGES[able[0].backend]}; give --device one of: {_listed(able)}")


def _usual_device(devices: Sequence[Device], preferred: str | None, language: Language | None) -> Device:
    if found := next((device for device in devices if device.name == preferred), None):
        return found
    for kind in ("gpu", "cpu", "accelerator"):
        if found := next((device for device in devices if device.kind == kind), None):
            return found
    if language == "cuda":
        fix = "it takes an NVIDIA GPU, driver 580 or later, and: pip install 'opencl-autotune[nvidia]'"
        raise NoDeviceError(f"there is no CUDA device; {fix}")
    raise NoDeviceError(f"there is no OpenCL device; {install_advice()}")


def _named_device(part: str, devices: Sequence[Device]) -> Device:
    by_index = [device for device in devices if str(device.index) == part]
    # A lone digit is an index, and must not match the 1 of "H100".
    by_name = [device for device in devices if len(part) > 1 and device.answers_to(part)]
    by_name.sort(key=lambda device: device.backend != part.lower())  # NVIDIA calls its OpenCL platform CUDA too
    if found := next(iter(by_index + by_name), None):
        return found
    raise InputError(f"--device {part}: no such device; give an index or part of a name from: {_listed(devices)}")


def _listed(devices: Sequence[Device]) -> str:
    return "; ".join(f"{device.index}: {device.name} ({device.platform})" for device in devices)
