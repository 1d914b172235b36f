"""Choose a space's device. A machine without a GPU can still compile a CUDA kernel, and check its arguments."""

import contextlib
from dataclasses import replace

from autotune.device import LIMITS, Device
from autotune.device.selection import choose_device
from autotune.errors import NoDeviceError, NoResultError
from autotune.measure.builders import COMPILER
from autotune.measure.evaluator import default_failure
from autotune.measure.setup import Setup
from autotune.measurement import TrialError
from autotune.space.enumeration import Enumeration
from autotune.space.model import Space
from autotune.workers.pool import worker_pool

_AN_H100 = (132, 1980, 1024, 1024, 1024, 64, 48 * 2**10, 80 * 2**30, 80 * 2**30, 64 * 2**10, 50 * 2**20, 128, 1)
NOMINAL_GPU = Device(
    "a CUDA GPU", "gpu", platform="CUDA", architecture="sm_90", wave_width=32,
    limits=dict(zip(LIMITS, _AN_H100, strict=True)), backend="cuda", dynamic_local_bytes=227 * 2**10,
)  # fmt: skip


def device_for(space: Space, wanted: str | int | Device | None) -> Device:
    try:
        return choose_device(wanted, preferred=space.captured_on, language=space.source.language)
    except NoDeviceError as error:
        if space.source.language != "cuda":
            raise
        _compile_default(space.written, str(error))
        raise NoDeviceError(f"{space.source.name} compiles and its arguments fit, but {error}") from None


def _compile_default(space: Space, lack: str) -> None:
    default = Enumeration(space, NOMINAL_GPU).default
    with worker_pool() as pool, pool.folder.subfolder() as folder:
        setup = Setup.in_folder(folder, space, NOMINAL_GPU)
        with contextlib.closing(pool.take(None, COMPILER, *setup.for_compiler)) as worker:
            try:
                worker.call(
                    "check",
                    replace(space, also=(), reference=None, inputs=None, verify=None),
                    space.plan(default, NOMINAL_GPU),
                )
            except TrialError as error:
                raise NoResultError(default_failure(default, error.measurement(), False)) from None
            except NoResultError:  # there is no compiler either
                raise NoDeviceError(lack) from None
