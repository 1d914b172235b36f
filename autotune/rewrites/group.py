"""Launch with another work-group shape. Where a fixed size does not divide, the launch is rounded up."""

import math
from dataclasses import replace

from autotune.rewrites import Choices, Settings
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.arithmetic import global_id
from autotune.rewrites.ir.tree import INT, binary, cast, guarded, number
from autotune.rewrites.variant import AXES, Variant

_LARGEST, _MOST_VALUES = 1024, 12


def choices(kernel: Variant) -> Choices:
    """Where the runtime chooses as written, the first value is 0."""
    launch = kernel.launch
    if reason := kernel.unit.group_dependence:
        raise NotApplicableError(reason)
    if launch.tunes_groups:
        raise NotApplicableError("the space's own parameters choose the work-group's shape")
    extents = [step or size for step, size in zip(launch.steps, launch.global_size, strict=True)]
    found = {}
    for axis, own in enumerate(launch.local_size or (0,) * launch.dimensions):
        either = (
            extents[:2] if axis < 2 and min(launch.global_size[:2]) > 1 else extents[axis : axis + 1]
        )  # with `swap`
        values = {size for extent in either for size in _sizes(extent)}
        found[f"group_{AXES[axis]}"] = (own, *sorted(values - {own}))
    return found


def _sizes(extent: int) -> list[int]:
    """The powers of two, and where few of those divide, a spread of the other divisors."""
    powers = [2**n for n in range(_LARGEST.bit_length()) if 2**n < 2 * extent]
    others = [size for size in range(1, _LARGEST + 1) if extent % size == 0 and size not in powers and extent % 256]
    return [
        *powers,
        *others[:: -max(1, math.ceil(len(others) / max(1, _MOST_VALUES - (extent & -extent).bit_length())))],
    ]


def apply(kernel: Variant, settings: Settings) -> Variant:
    if reason := kernel.unit.group_dependence:
        raise NotApplicableError(reason)
    group = tuple(settings[f"group_{axis}"] for axis in AXES[: kernel.launch.dimensions])
    return kernel.changed("group", f"launches work-groups of {' x '.join(map(str, group))}", None, group=group)


def rounded_up(kernel: Variant) -> Variant:
    """Once the tile is known. The work-items beyond the written size do nothing."""
    spans = zip(kernel.sizes, kernel.steps, kernel.tile, strict=True)
    if not (uneven := [axis for axis, (size, step, tile) in enumerate(spans) if (step or size) % tile]):
        return kernel
    kernel.require_free_items()
    if any(kernel.steps[axis] for axis in uneven):
        raise NotApplicableError("the launch's size varies, and not in whole work-groups")
    body = kernel.with_positions(kernel.body, {}, {axis: number(kernel.sizes[axis]) for axis in uneven})
    limits = [binary("<", cast(global_id(axis), INT), kernel.sizes[axis]) for axis in uneven]
    if body and body[-1].kind == "if" and not body[-1].other and _are_only_names(kernel):
        inner = body[-1]  # one condition is simpler than two
        return replace(
            kernel, body=(*body[:-1], *guarded(inner.at, [*limits, *inner.exprs], inner.body)), fixes_sizes=True
        )
    shared = [statement for statement in body if statement.must_be_outermost]
    rest = guarded(kernel.unit.location, limits, (statement for statement in body if statement not in shared))
    return replace(kernel, body=(*shared, *rest), fixes_sizes=True)


def _are_only_names(kernel: Variant) -> bool:
    """Whether all but the last statement declare plain values, which any work-item may work out."""
    facts = kernel.facts
    return all(s.kind == "declare" and facts.is_harmless(s.exprs[1:], set()) for s in kernel.body[:-1])
