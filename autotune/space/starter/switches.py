"""Macros that choose between branches of the source, each of which has to be parsed to be judged."""

from collections.abc import Iterator

from autotune.source.kernels import KernelDefinition
from autotune.space.starter.macros import Macros
from autotune.space.starter.names import names_tuning

_LANES = {1, 2, 3, 4, 8, 16}


def likely_switches(kernel: KernelDefinition, macros: Macros) -> list[str]:
    """Those that are named for tuning, take the values of a vector's width, or bring in local memory."""
    around_local = macros.outline.conditions_around({"local", "__local"})
    deciding = macros.branching & macros.outline.used(kernel.name.__eq__)
    return [
        name
        for name in macros.numbers
        if name in deciding and macros.choices(name)
        if names_tuning(name) or _may_be_width(name, macros) or name in around_local
    ]


def other_forms(
    kernel: KernelDefinition, macros: Macros, name: str, values: list[int]
) -> Iterator[tuple[int, KernelDefinition]]:
    """The kernel at the macro's other values, where it still parses and takes the same kinds of arguments."""
    for value in (value for value in values if value != macros.numbers[name]):
        other = macros.kernels({name: value}).get(kernel.name)
        if other and len(other.parsed.errors) <= len(kernel.parsed.errors) and _signature(other) == _signature(kernel):
            yield value, other


def vector_widths(kernel: KernelDefinition, macros: Macros) -> dict[str, str]:
    """The macro that gives the lanes of each buffer that has one."""
    found: dict[str, str] = {}
    for name in (name for name in likely_switches(kernel, macros) if _may_be_width(name, macros)):
        value, other = next(other_forms(kernel, macros, name, macros.choices(name)), (0, kernel))
        for ours, theirs in zip(kernel.parameters, other.parameters, strict=True):
            if [(p.type.target or p.type).lanes for p in (ours, theirs)] == [macros.numbers[name], value]:
                found[ours.name] = name
    return found


def _may_be_width(name: str, macros: Macros) -> bool:
    return {4} < set(macros.choices(name)) <= _LANES


def _signature(kernel: KernelDefinition) -> list[tuple[str, str]]:
    return [(p.name, p.type.target.lane.name if p.type.target else p.type.name) for p in kernel.parameters]
