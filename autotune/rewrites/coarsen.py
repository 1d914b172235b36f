"""Have one work-item do the work of several. `jam` runs those side by side, so that they share loads and loops."""

import math

from autotune.rewrites import Choices, Settings
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.jam import Jam
from autotune.rewrites.variant import AXES, Variant


def choices(kernel: Variant) -> Choices:
    kernel.require_free_items()
    kernel.require_no_return()
    found = {}
    for axis in (axis for axis, size in enumerate(kernel.sizes) if size > 1):
        most = 16 if axis == 0 and kernel.device.kind == "cpu" else 8
        found[f"coarsen_{AXES[axis]}"] = tuple(2**n for n in range(most.bit_length()))
    if not found:
        raise NotApplicableError("its launch has one work-item")
    return found


def apply(kernel: Variant, settings: Settings) -> Variant:
    """The copies are part of the kernel's launch from the start, since `stage` sizes its tiles by them."""
    kernel.require_free_items()
    kernel.require_no_return()
    jam = Jam(kernel)
    body = jam.body()
    shape = " x ".join(map(str, kernel.copies))
    text = f"gives each work-item the work of {shape if len(kernel.copies) > 1 else math.prod(kernel.copies)}"
    text += ", which share one loop" if jam.shared_loops else ""
    return kernel.changed("coarsen", text, next(iter(jam.shared_loops), None), body=body)
