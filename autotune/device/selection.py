"""List the machine's devices and pick one."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future

from autotune.device import Device
from autotune.device.runtimes import install_advice
from autotune.errors import InputError, NoResultError
from autotune.measurement import TrialError
from autotune.workers.pool import WorkerPool, worker_pool

SURVEY = "autotune.backends:Survey"


@contextlib.contextmanager
def surveying(wanted: str | None) -> Iterator[WorkerPool]:
    """The devices are found and the likely one is opened in the background, while the caller gets on with a command."""

    def open_likely(found: Future[list[Device]]) -> None:
        with contextlib.suppress(Exception):  # the command will meet the same fault
            device = choose_device(wanted or _named_by_variable(), found.result())
            pool.open_ahead(device.index, "autotune.backends:open_runtime", device)

    with worker_pool() as pool:
        pool.asked(SURVEY, "devices").add_done_callback(open_likely)
        yield pool


def list_devices() -> list[Device]:
    """Asked of a worker, so that no driver is loaded into the caller's process."""
    with worker_pool() as pool:
        try:
            devices: list[Device] = list(pool.asked(SURVEY, "devices").result())
        except TrialError as error:
            raise NoResultError(f"an OpenCL driver is broken ({error.reason}); reinstall or remove it") from None
    return devices


def _named_by_variable() -> str | None:
    return os.environ.get("AUTOTUNE_DEVICE") or None


def choose_device(
    wanted: str | int | None, devices: Sequence[Device] | None = None, preferred: str | None = None
) -> Device:
    """By index or part of a name.

    By default AUTOTUNE_DEVICE, else the one of the `preferred` name, else the first GPU, else CPU; never a simulator.
    """
    if devices is None:
        devices = list_devices()
        wanted = _named_by_variable() if wanted is None else wanted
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
