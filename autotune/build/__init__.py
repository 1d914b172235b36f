"""Tuning as a step of an application's build. The functions load on first use, to keep an idle build quick."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autotune.build.check import check_winners
    from autotune.build.job import Job
    from autotune.build.loader import load_kernel
    from autotune.build.step import build_header
    from autotune.build.tuned_kernel import TunedKernel

__all__ = ["Job", "TunedKernel", "build_header", "check_winners", "load_kernel"]

_MODULES = {
    "Job": "job",
    "TunedKernel": "tuned_kernel",
    "build_header": "step",
    "check_winners": "check",
    "load_kernel": "loader",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'autotune.build' has no attribute {name!r}")
    return getattr(importlib.import_module(f"autotune.build.{_MODULES[name]}"), name)
