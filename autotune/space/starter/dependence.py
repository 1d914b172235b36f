"""Which sizes and macros a kernel's answer depends on, as far as its source shows."""

from collections.abc import Iterable, Iterator

from autotune.source.footprint import GROUP_IDS, LOCAL_IDS, Touch, names_in, origins, picks_items, variables_behind
from autotune.source.polynomials import Polynomial, Variable, of
from autotune.space.starter.sizing import Sizing


def names_in_answer(sizing: Sizing) -> set[str]:
    checks = _in_extents, _in_values, _in_branches, _in_repeats, _in_cooperation
    return {name for check in checks for name in check(sizing)}


def _in_extents(sizing: Sizing) -> Iterator[str]:
    """Such as a filter's width, or the group's size where each group writes one sum."""
    touches = [touch for touch in sizing.footprint.touches if touch.memory.is_buffer]
    yield from names_in(touch.offset.fixed for touch in touches if not _is_halo(touch))
    for name in {touch.memory.name for touch in touches} & sizing.ends.keys():
        yield from names_in(sizing.furthest(name))
        yield from _shape(sizing) if None in sizing.ends[name] and sizing.kernel.depends_on_groups else ()


def _in_values(sizing: Sizing) -> Iterator[str]:
    """A work-item's place in the whole launch may be stored, but not its place in its group."""
    are_groups_shaped = bool(_spans(sizing.footprint.offsets) & _shape(sizing))
    for value in origins(_stored(sizing)):
        yield from names_in(term for term in value if not any(map(_is_place, term.variables)))
        yield from _shape(sizing) if _splits_position(value) and (are_groups_shaped or not _counts(value)) else ()


def _in_branches(sizing: Sizing) -> Iterator[str]:
    """As in `get_local_id(0) == 0 ? a : b`. Who copies what into local memory is free to choose."""
    footprint = sizing.footprint
    staging = {touch.memory.contents for touch in footprint.touches if touch.memory.space == "local"}
    cases = (guards for v in variables_behind(_stored(sizing)) - staging if v.kind == "either" for guards in v.guards)
    tests = {guard for guards in cases for guard in guards if all(v.kind == "position" for v in guard.variables)}
    if any(map(_splits_position, tests)):
        yield from _spans(touch.offset for touch in footprint.writes)


def _in_repeats(sizing: Sizing) -> Iterator[str]:
    """A loop that goes nowhere in memory does its work again, as in time steps."""
    footprint = sizing.footprint
    tests = set(footprint.guards) - set(footprint.trip_limits)
    moving = variables_behind([*tests, *(touch.offset for touch in footprint.touches)])
    for counter in (loop.counter for loop in footprint.loops if loop.counter not in moving):
        yield from names_in(limit for limit in counter.guards[0] if counter in limit.variables)


def _in_cooperation(sizing: Sizing) -> Iterator[str]:
    """Where a group's part of the data is set by its shape, no result may depend on where that part ends."""
    footprint = sizing.footprint
    if all(touch.kind == "atomic" for touch in sizing.footprint.writes):  # which combine the groups' results
        return
    if sizing.kernel.calls_collectives:
        yield from _spans(footprint.offsets)
    for touch in dict.fromkeys(footprint.touches):
        is_shared = not (_is_halo(touch) or _follows_the_item(touch.offset, variables_behind([touch.offset])))
        if touch.memory.is_buffer and is_shared:
            yield from _spans([touch.offset])
        if touch.memory.space == "local" and touch.kind != "write":
            loads = [footprint.loads[v] for v in variables_behind([of(touch.memory.contents)]) if v.kind == "load"]
            if any(load.memory.space == "local" for load in loads):  # the work-items combine their values
                yield from _spans(other.offset for other in (*loads, *footprint.writes))
            elif any(map(picks_items, touch.guards)) or not _follows_the_item(touch.offset, touch.offset.variables):
                yield from _spans(load.offset for load in loads)


def _is_halo(touch: Touch) -> bool:
    """A few work-items fetch what lies beside their group's part."""
    return touch.kind == "read" and any(map(picks_items, touch.guards))


def _stored(sizing: Sizing) -> list[Polynomial]:
    return [of(touch.memory.contents) for touch in sizing.footprint.writes]


def _shape(sizing: Sizing) -> set[str]:
    return names_in(sizing.setting.local)


def _spans(offsets: Iterable[Polynomial]) -> set[str]:
    """The names that set how far apart the groups work."""
    return names_in(value.coefficient(group) for value in origins(offsets) for group in GROUP_IDS)


def _splits_position(value: Polynomial) -> bool:
    """Whether it has the group's number without the work-item's, or the other way round."""
    return any((GROUP_IDS[axis] in value.variables) != (LOCAL_IDS[axis] in value.variables) for axis in range(3))


def _is_place(variable: Variable) -> bool:
    return variable.kind in ("position", "counter")


def _counts(value: Polynomial) -> bool:
    return any(variable.kind == "counter" or variable in GROUP_IDS for variable in value.variables)


def _follows_the_item(offset: Polynomial, variables: Iterable[Variable]) -> bool:
    """Whether the next work-item goes to the next place, in the direction that the groups take."""
    signs = ((offset.coefficient(i), offset.coefficient(g)) for i, g in zip(LOCAL_IDS, GROUP_IDS, strict=True))
    is_mirrored = any(item and bool(item.positive) != bool(group.positive or not group) for item, group in signs)
    return not is_mirrored and not set(LOCAL_IDS).isdisjoint(variables)
