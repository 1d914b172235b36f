"""Exchange the first two dimensions, so that neighbouring work-items touch neighbouring elements."""

from autotune.rewrites import Choices, Settings
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.arithmetic import global_id
from autotune.rewrites.ir.tree import call
from autotune.rewrites.variant import Variant


def choices(kernel: Variant) -> Choices:
    if min((*kernel.sizes, 1)[:2]) == 1:
        raise NotApplicableError("its launch has work-items along only one of the first two dimensions")
    kernel.require_free_items()
    return {"swap": (0, 1)}


def apply(kernel: Variant, settings: Settings) -> Variant:
    kernel.require_free_items()
    ids, sizes = {a: global_id(1 - a) for a in (0, 1)}, {a: call("get_global_size", 1 - a) for a in (0, 1)}
    body, order = kernel.with_positions(kernel.body, ids, sizes), (1, 0, *kernel.order[2:])
    return kernel.changed("swap", "exchanges the first two dimensions of the launch", None, body=body, order=order)
