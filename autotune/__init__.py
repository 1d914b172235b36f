"""Tune OpenCL kernels and learn why the winner wins. The functions load on first use."""

import importlib
from typing import TYPE_CHECKING, Any

from autotune.errors import AutotuneError, InputError, NoResultError

if TYPE_CHECKING:
    from autotune.api import (
        calibrate,
        capture_program,
        check,
        define_space,
        devices,
        explain_study,
        export_study,
        init,
        list_studies,
        load_space,
        load_study,
        profile,
        run_with_winners,
        tune,
        tune_folder,
    )
    from autotune.options import TuneOptions

__all__ = [
    "AutotuneError",
    "InputError",
    "NoResultError",
    "TuneOptions",
    "calibrate",
    "capture_program",
    "check",
    "define_space",
    "devices",
    "explain_study",
    "export_study",
    "init",
    "list_studies",
    "load_space",
    "load_study",
    "profile",
    "run_with_winners",
    "tune",
    "tune_folder",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'autotune' has no attribute {name!r}")
    return getattr(importlib.import_module("autotune.api"), name)
