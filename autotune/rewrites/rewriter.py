"""Apply the rewrites in turn to one kernel, and say which it is open to."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from autotune.device import Device
from autotune.rewrites import (
    Choices,
    Rewrite,
    Settings,
    coarsen,
    fold,
    group,
    pad,
    restrict,
    split,
    stage,
    swap,
    unroll,
    vector,
)
from autotune.rewrites.ir import NotApplicableError
from autotune.rewrites.ir.normal_form import without_unused
from autotune.rewrites.ir.printing import Line
from autotune.rewrites.ir.unit import KernelUnit
from autotune.rewrites.variant import AXES, Variant, WrittenLaunch
from autotune.rewritten import REWRITES, Assumptions, FixedScalar, MappedAxis, RewrittenKernel

_MODULES: tuple[Rewrite, ...] = (fold, restrict, swap, group, split, stage, coarsen, vector, pad, unroll)
BY_NAME = dict(zip(REWRITES, _MODULES, strict=True))
_ENABLING = ("fold", "restrict")  # they show the others what they need to know


@dataclass(frozen=True)
class Applicable:
    choices: Choices
    needs: tuple[str, ...] = ()  # the enabling rewrites without which it is not


def as_written(unit: KernelUnit, launch: WrittenLaunch, device: Device) -> Variant:
    order = tuple(range(launch.dimensions))
    return Variant(unit, launch, device, unit.body, launch.local_size, order, (1,) * launch.dimensions)


def enabled(kernel: Variant, names: Collection[str]) -> Variant:
    for name in (name for name in _ENABLING if name in names):
        kernel = BY_NAME[name].apply(kernel, {})
    return kernel


def applicable(kernel: Variant, names: Collection[str]) -> dict[str, Applicable | str]:
    """For each of those rewrites, its values or the reason that it does not apply."""
    found: dict[str, Applicable | str] = {}
    for name in (name for name in REWRITES if name in names):
        on = [other for other in _ENABLING if isinstance(found.get(other), Applicable)]
        if isinstance(choices := _choices(name, kernel, on, names), str):
            found[name] = choices
        else:
            needs = (one for one in on if isinstance(_choices(name, kernel, set(on) - {one}, names), str))
            found[name] = Applicable(choices, tuple(needs))
    if isinstance(found.get("vector"), Applicable) and not isinstance(found.get("coarsen"), Applicable):
        found["vector"] = "it needs `coarsen`, which gives each work-item the elements of a vector"
    return found


def _choices(name: str, kernel: Variant, on: Collection[str], names: Collection[str]) -> Choices | str:
    try:
        ready = enabled(kernel, on)
        choices = BY_NAME[name].choices(ready)
        is_shapeless = name in ("split", "stage") and not ready.group and "group" not in names
        return "the runtime chooses the work-group's shape; turn on `group` too" if is_shapeless else choices
    except NotApplicableError as error:
        return str(error)


def rewritten(kernel: Variant, choices: Mapping[str, Choices], settings: Settings) -> Variant:
    """A rewrite that does not apply to this configuration of the space's own parameters leaves it as it is."""
    active = {name: own for name, own in choices.items() if any(settings[key] != own[key][0] for key in own)}
    copies = tuple(settings.get(f"coarsen_{axis}", 1) for axis in AXES[: kernel.launch.dimensions])
    result = replace(kernel, copies=copies, lanes=min(settings.get("vector", 1), copies[0]))
    for name in REWRITES:
        try:
            result = BY_NAME[name].apply(result, settings) if name in active else result
            result = group.rounded_up(result) if name == "group" and _moves(active) else result
        except NotApplicableError:
            idle = {
                key: values[0] for one in ([name] if name in active else active) for key, values in active[one].items()
            }
            return rewritten(kernel, choices, {**settings, **idle})
    return result


def _moves(active: Collection[str]) -> bool:
    return any(name in active for name in ("swap", "group", "split", "stage", "coarsen"))


def finished(kernel: Variant, table: int, flags: list[str]) -> tuple[RewrittenKernel, list[Line]]:
    unit, launch, done = kernel.unit, kernel.launch, {change.rewrite for change in kernel.changes}
    local = [
        size * (kernel.workers if axis == 0 else 1)
        for axis, size in enumerate(kernel.group or (0,) * len(kernel.order))
    ]
    axes = list(map(MappedAxis, kernel.order, kernel.tile, local)) if _moves(done) else []
    lines, span = list[Line](), (0, 0)
    if done - {"group"} or kernel.fixes_sizes or (done and unit.fixes_group):
        fresh, body = kernel.fresh_names(), without_unused(kernel.body, kernel.facts_of)
        body = tuple(sorted(body, key=lambda s: not (s.must_be_outermost and s.variable.type.space == "local")))
        renamed = {unit.parameters[n].text: fresh(f"unused_{unit.parameters[n].text}") for n in kernel.folded}
        lines, span = unit.with_body(body, renamed, kernel.restricted, local if axes and kernel.group else None)
    sizes = [0 if step else size for size, step in zip(launch.global_size, launch.steps, strict=True)]
    assumptions = Assumptions(
        scalars=[FixedScalar(n, text, (launch.scalars[n] or b"").hex()) for n, text in kernel.folded.items()],
        apart=restrict.pairs_apart(kernel) if kernel.is_apart else [],
        global_size=sizes if kernel.fixes_sizes else [],
        local_size=list(launch.local_size or ()) if kernel.fixes_group or unit.fixes_group else [],
        no_offset=bool(lines) and not launch.has_offset and (bool(axes) or kernel.fixes_sizes or unit.joins_ids),
    )
    source = "".join(f"{text}\n" for text, _ in lines)
    names = [parameter.text for parameter in unit.parameters]
    changes, options = list(kernel.changes), flags * bool(lines)
    return RewrittenKernel(
        unit.name, table, names, axes, assumptions, changes, source, options, *unit.location, span
    ), lines
