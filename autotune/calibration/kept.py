"""A user's calibrations, one for each device and driver, which serve every database."""

import contextlib
import hashlib
from pathlib import Path

import msgspec
from platformdirs import user_state_path

from autotune.calibration import Calibration
from autotune.device import Device
from autotune.errors import InputError
from autotune.files import OutputKind, write_file

_OWN = OutputKind("a calibration", lambda _: True)


def kept_calibration(device: Device) -> Calibration | None:
    with contextlib.suppress(OSError, msgspec.MsgspecError):
        return msgspec.json.decode(_path(device).read_bytes(), type=Calibration)
    return None


def keep_calibration(device: Device, calibration: Calibration) -> None:
    with contextlib.suppress(InputError):  # with a read-only home folder, each database has its own
        write_file(_path(device), msgspec.json.encode(calibration, enc_hook=float), _OWN)


def _path(device: Device) -> Path:
    name = hashlib.sha256(device.identity.encode()).hexdigest()[:32]
    return user_state_path("autotune") / "calibrations" / f"{name}.json"
