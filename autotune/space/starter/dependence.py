"""Which sizes and macros a kernel's answer depends on, as far as its source shows."""

from collections.abc import Iterable, Iterator

from autotune.source.footprint import GROUP_IDS, LOCAL_IDS, origins, picks_items, variables_behind
from autotune.source.polynomials import Polynomial, Variable, of
from autotune.space.starter.sizing import Sizing


def names_in_answer(sizing: Sizing) -> set[str]:
    return {*_in_extents(sizing), *_in_values(sizing), *_in_cooperation(sizing)}


def _in_extents(sizing: Sizing) -> Iterator[str]:
    """Such as a filter's width, or the group's size where each group writes one sum."""
    for touch in (touch for touch in sizing.footprint.touches if touch.memory.is_buffer):
        yield from touch.offset.fixed.names
    for name in {
        touch.memory.name for touch in sizing.footprint.touches if touch.memory.is_buffer
    } & sizing.ends.keys():
        yield from (size for end in sizing.furthest(name) for size in end.names)
        yield from _shape(sizing) if None in sizing.ends[name] and sizing.kernel.depends_on_groups else ()


def _in_values(sizing: Sizing) -> Iterator[str]:
    """A work-item's place in the whole launch may be stored, but not its place in its group."""
    for value in origins(of(touch.memory.contents) for touch in sizing.footprint.writes):
        yield from (name for term in value if not any(map(_is_place, term.variables)) for name in term.names)
        if any(
            (group in value.variables) != (item in value.variables)
            for group, item in zip(GROUP_IDS, LOCAL_IDS, strict=True)
        ):
            yield from _shape(sizing) if _spans(sizing.footprint.offsets) & _shape(sizing) or not _counts(value) else ()


def _in_cooperation(sizing: Sizing) -> Iterator[str]:
    """Where a group's part of the data is set by its shape, no result may depend on where that part ends."""
    footprint = sizing.footprint
    if all(touch.kind == "atomic" for touch in sizing.footprint.writes):  # which combine the groups' results
        return
    if sizing.kernel.calls_collectives:
        yield from _spans(footprint.offsets)
    for touch in dict.fromkeys(footprint.touches):
        if touch.memory.is_buffer and not _follows_the_item(touch.offset, variables_behind([touch.offset])):
            yield from _spans([touch.offset])
        if touch.memory.space == "local" and touch.kind != "write":
            loads = [footprint.loads[v] for v in variables_behind([of(touch.memory.contents)]) if v.kind == "load"]
            if any(load.memory.space == "local" for load in loads):  # the work-items combine their values
                yield from _spans(other.offset for other in (*loads, *footprint.writes))
            elif any(map(picks_items, touch.guards)) or not _follows_the_item(touch.offset, touch.offset.variables):
                yield from _spans(load.offset for load in loads)


def _shape(sizing: Sizing) -> set[str]:
    return {name for size in sizing.setting.local for name in size.names}


def _spans(offsets: Iterable[Polynomial]) -> set[str]:
    """The names that set how far apart the groups work."""
    return {name for value in origins(offsets) for group in GROUP_IDS for name in value.coefficient(group).names}


def _is_place(variable: Variable) -> bool:
    return variable.kind in ("position", "counter")


def _counts(value: Polynomial) -> bool:
    return any(variable.kind == "counter" or variable in GROUP_IDS for variable in value.variables)


def _follows_the_item(offset: Polynomial, variables: Iterable[Variable]) -> bool:
    """Whether the next work-item goes to the next place, in the direction that the groups take."""
    signs = ((offset.coefficient(i), offset.coefficient(g)) for i, g in zip(LOCAL_IDS, GROUP_IDS, strict=True))
    is_mirrored = any(item and bool(item.positive) != bool(group.positive or not group) for item, group in signs)
    return not is_mirrored and not set(LOCAL_IDS).isdisjoint(variables)
