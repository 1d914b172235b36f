"""How large the buffers must be at some sizes, and sizes at which a kernel stays in bounds and runs in moments."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from autotune.source.execution import footprint_of
from autotune.source.expressions import Setting
from autotune.source.footprint import GROUP_IDS, LOCAL_IDS, Touch, variables_behind
from autotune.source.kernels import KernelDefinition
from autotune.source.polynomials import ONE, Polynomial, Variable, of, total
from autotune.source.ranges import Ranges

_MOST_ITEMS, _MOST_STEPS = 2**20, 2**26
_MOST_BYTES = {"global": 2**24, "constant": 2**16, "local": 2**15}  # the last two are what every device has
MOST_GROUP_ITEMS = 256
_LEEWAY = 1.1  # for a halo
_LEAST_EXTENT = _UNKNOWN_TRIPS = 16
_MOST_REPAIRS = 60
_HALVING = 1 / 16  # what it is worth to halve a cost, where an access out of bounds weighs 1


class Flaw(NamedTuple):
    weight: float
    names: frozenset[str]  # that might mend it


class Sizing:
    """A kernel's footprint in one setting."""

    def __init__(self, kernel: KernelDefinition, setting: Setting) -> None:
        self.kernel, self.setting, self.values = kernel, setting, setting.values
        self.footprint = footprint_of(kernel, setting)
        self.ranges = Ranges(self.footprint, setting)
        self._touches = list(dict.fromkeys(self.footprint.touches))

    @cached_property
    def ends(self) -> dict[str, list[Polynomial | None]]:
        """Where the accesses to each pointer parameter end, in bytes; None where that is unknown."""
        found: dict[str, dict[Polynomial | None, None]] = {p.name: {} for p in self.kernel.parameters if p.type.target}
        for touch in (touch for touch in self._touches if touch.memory.is_parameter and touch.memory.name in found):
            found[touch.memory.name][self.ranges.greatest(touch.offset + touch.bytes, touch.guards)] = None
        return {name: list(ends) for name, ends in found.items()}

    def furthest(self, name: str) -> list[Polynomial]:
        """The known ends that could be the last one at some sizes."""
        kept: list[Polynomial] = []
        for end in sorted(filter(None, self.ends[name]), key=lambda end: (-end.value(self.values), len(end.names))):
            kept += [] if any(end.positive.names <= other.names for other in kept) else [end]
        return kept

    @cached_property
    def rooms(self) -> list[tuple[Polynomial, Polynomial]]:
        """Each greatest subscript, with the length that it must stay below."""
        uses = dict.fromkeys(self.footprint.subscripts)
        pairs = ((self.ranges.greatest(use.position, use.guards), use.length) for use in uses)
        return list(dict.fromkeys((last, length) for last, length in pairs if last is not None))

    @cached_property
    def costs(self) -> list[tuple[Polynomial, int]]:
        """What grows with the sizes, each with its limit."""
        group = math.prod(self.setting.local, start=ONE)
        items = math.prod(self.setting.groups, start=group)
        nests = dict.fromkeys(touch.loops for touch in self._touches)
        costs = [(items, _MOST_ITEMS), (group, MOST_GROUP_ITEMS)]
        costs += [(math.prod(map(self._trips, nest), start=items), _MOST_STEPS) for nest in nests]
        costs += [(total(self.footprint.local_bytes.values()), _MOST_BYTES["local"])]
        for parameter in self.kernel.parameters:
            if target := parameter.type.target:
                costs += [(end, _MOST_BYTES[target.space or "global"]) for end in self.furthest(parameter.name)]
        return costs

    def _trips(self, counter: Variable) -> Polynomial:
        last = self.ranges.greatest(of(counter), ())
        return of(_UNKNOWN_TRIPS) if last is None else last + 1 if last.value(self.values) >= 1 else ONE

    def fitted(self, powers: Mapping[str, int], most: int) -> dict[str, int]:
        """The values, with these sizes at their powers of the largest extent that keeps the costs in their limits."""
        growing = [(cost, limit) for cost, limit in self.costs if cost.names & powers.keys()]
        extent = most
        while True:
            values = {**self.values, **{name: extent**power for name, power in powers.items()}}
            if extent <= _LEAST_EXTENT or all(cost.value(values) <= _LEEWAY * limit for cost, limit in growing):
                return values
            extent //= 2

    @cached_property
    def flaws(self) -> list[Flaw]:
        excess = [(cost.value(self.values) / (_LEEWAY * limit), cost.names) for cost, limit in self.costs]
        flaws = [Flaw(math.log2(ratio) * _HALVING, names) for ratio, names in excess if ratio > 1]
        flaws += [Flaw(1, (a - b).names) for a, b in self.rooms if (a - b).value(self.values) >= 0]
        flaws += [Flaw(1, groups.names) for groups in self.clashing if groups.value(self.values) > 1]
        return [*flaws, *self._underruns(), *self._idle_outputs()]

    @cached_property
    def clashing(self) -> set[Polynomial]:
        """The number of groups along each axis on which they could write different values to one place."""
        writes = [t for t in self.footprint.writes if t.kind == "write" and t.stored and t.stored.variables]
        return {
            self.setting.groups[axis]
            for touch in writes
            for axis, group in enumerate(GROUP_IDS)
            if group not in variables_behind([touch.offset], stop="load") and not self._is_for_one_group(touch, axis)
        }

    def _is_for_one_group(self, touch: Touch, axis: int) -> bool:
        local = self.setting.local[axis]
        item = local * of(GROUP_IDS[axis]) + of(LOCAL_IDS[axis])
        first, last = self.ranges.least(item, touch.guards), self.ranges.greatest(item, touch.guards)
        is_pinned = any(GROUP_IDS[axis] in guard.variables and -guard in touch.guards for guard in touch.guards)
        return is_pinned or (first is not None and last is not None and (last - first - local).value(self.values) < 0)

    @property
    def is_followed(self) -> bool:
        return not any(None in ends for ends in self.ends.values())

    @property
    def badness(self) -> float:
        return sum(flaw.weight for flaw in self.flaws)

    def _underruns(self) -> Iterator[Flaw]:
        starts = (self.ranges.least(touch.offset, touch.guards) for touch in self._touches)
        return (Flaw(1, start.names) for start in set(filter(None, starts)) if start.value(self.values) < 0)

    def _idle_outputs(self) -> Iterator[Flaw]:
        """Buffers none of whose accesses, or none of whose writes, can be reached."""
        groups: dict[tuple[str, bool], list[frozenset[str] | None]] = {}
        for touch in (touch for touch in self._touches if touch.memory.is_buffer):
            groups.setdefault((touch.memory.name, touch.kind != "read"), []).append(self._obstacle(touch))
        for (_, is_written), obstacles in groups.items():
            if None not in obstacles:
                yield Flaw(4 if is_written else 2, frozenset[str]().union(*filter(None, obstacles)))

    def _obstacle(self, touch: Touch) -> frozenset[str] | None:
        """The names in a guard that cannot be met."""
        slacks = (self.ranges.greatest(guard, touch.guards) for guard in touch.guards)
        return next((slack.names for slack in slacks if slack and slack.value(self.values) < 0), None)


def repaired(first: Sizing, options: Mapping[str, Iterable[int]], sized: Callable[[dict[str, int]], Sizing]) -> Sizing:
    """Change one value at a time, for as long as that lessens the flaws."""
    best, attempts = first, 0
    for name in [*options, *options]:
        for value in options[name]:
            if attempts < _MOST_REPAIRS and value != best.values[name] and any(name in f.names for f in best.flaws):
                attempts += 1
                other = sized({**best.values, name: value})
                best = other if other.badness < best.badness - _HALVING / 2 else best
    return best
