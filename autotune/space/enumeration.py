"""Find a space's valid configurations by filtering whole columns, one parameter at a time."""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.config import Config, Value, config_text
from autotune.device import Device
from autotune.errors import InputError
from autotune.space.candidates import Candidates, Columns, Mask, Rows
from autotune.space.elements import Array
from autotune.space.evaluation import truth
from autotune.space.expression import Expression
from autotune.space.model import LaunchSpec, LocalSpec, Space
from autotune.space.plan import geometry

MAX_LISTED = 2_000_000  # beyond this many valid configurations, a sample stands for them
SAMPLE_SIZE = 200_000
_MAX_TESTED = 8_000_000  # rows tested for each parameter added
_CHUNK = 500_000


@dataclass(frozen=True)
class Rule:
    test: Expression
    demand: str  # what a configuration that breaks it fails to do


def rules(space: Space, device: Device) -> list[Rule]:
    """The space's constraints, and what any launch needs of the device."""
    found = [Rule(constraint, f'{constraint.where}: "{constraint.text}" must hold') for constraint in space.constraints]
    for launch in space.launches:
        found += _launch_rules(launch, device)
    found += [_whole_number_rule(part.repeat.count) for part in space.launches if part.repeat]
    found += [_whole_number_rule(space.repeat.count)] if space.repeat else []
    for buffer in space.buffers.values():
        if space.parameters_behind(buffer.names):
            found += map(_whole_number_rule, buffer.shape)
    return found


def _launch_rules(launch: LaunchSpec, device: Device) -> list[Rule]:
    def rule(test: str, demand: str) -> Rule:
        return Rule(Expression(test, launch.where), f"{launch.where}: {demand}")

    local_size = launch.local_sizes_or(1)
    local_bytes = [argument.bytes for argument in launch.arguments if isinstance(argument, LocalSpec)]
    found = [_whole_number_rule(extent) for extent in (*launch.global_size, *local_size, *local_bytes)]
    for axis, (items, group) in enumerate(zip(launch.global_size, local_size, strict=False)):
        limit = f"device.max_work_item_size_{axis}"
        found.append(rule(f"({group.text}) <= {limit}", f"local[{axis}] must be at most {limit}"))
        demand = f"global[{axis}] must be a multiple of local[{axis}] (see round_up)"
        found += [] if launch.partial_groups else [rule(f"({items.text}) % ({group.text}) == 0", demand)]
    for terms, sign, limit, what in (
        (local_size, "*", "device.max_work_group_size", "the work-group"),
        (local_bytes, "+", str(device.dynamic_local_bytes or "device.local_mem_size"), "local memory"),
    ):
        if total := sign.join(f"({term.text})" for term in terms):
            found.append(rule(f"{total} <= {limit}", f"{what} must be at most {limit}"))
    return found


def _whole_number_rule(extent: Expression) -> Rule:
    test = Expression(f"({extent.text}) >= 1 and ({extent.text}) % 1 == 0", extent.where)
    return Rule(test, f'{extent.where}: "{extent.text}" must be a positive whole number')


class Enumeration:
    """A space's configurations on one device."""

    def __init__(self, space: Space, device: Device) -> None:
        self.space, self.device = space, device
        self.rules = rules(space, device)
        self._values = {name: column(values) for name, values in space.parameters.items()}

    @functools.cached_property
    def candidates(self) -> Candidates:
        rows, count = self._rows({})
        return Candidates(self.space.parameters, rows, count, self._valid, self._geometry)

    @functools.cached_property
    def default(self) -> Config:
        """The space's default; where it leaves parameters open, the first valid configuration that agrees with it."""
        if not self.space.default:
            return self.candidates.config(self.candidates.rows[0])
        return self.completed(self.space.default, f"{self.space.origin}: default")

    def completed(self, partial: Mapping[str, Value], where: str) -> Config:
        try:
            rows, _ = self._rows({name: self.space.parameters[name].index(value) for name, value in partial.items()})
        except _NothingLeftError as error:
            self._rows({})  # a space with nothing in it is the more useful message
            raise InputError(f"{where}: {config_text(partial)} is not valid here, because {error.demand}") from None
        return {name: values[at] for (name, values), at in zip(self.space.parameters.items(), rows[0], strict=True)}

    def _rows(self, pinned: Mapping[str, int]) -> tuple[Rows, int]:
        """Valid rows in the file's order, and how many there are."""
        rng = np.random.default_rng(0)
        rows, weight = np.zeros((1, 0), np.int16), 1.0  # each row stands for `weight` configurations
        order, waiting = self._binding_order(), list(self.rules)
        for rule in (rule for rule in waiting if not order and not self._holds(rule, rows, []).all()):
            raise _NothingLeftError(rule.demand, self.device, sampled=False)
        for bound in (order[: n + 1] for n in range(len(order))):
            positions = [pinned[bound[-1]]] if bound[-1] in pinned else range(len(self._values[bound[-1]]))
            ready = [rule for rule in waiting if self.space.parameters_behind(rule.test.names) <= set(bound)]
            waiting = [rule for rule in waiting if rule not in ready]
            rows, weight = _thinned(rows, weight, _MAX_TESTED // len(positions), rng)
            rows = self._extended(rows, positions, bound, ready, sampled=weight > 1)
            if weight > 1 or len(rows) > MAX_LISTED:
                rows, weight = _thinned(rows, weight, SAMPLE_SIZE, rng)
        rows = rows[:, [order.index(name) for name in self.space.parameters]]
        return rows[np.lexsort(rows.T[::-1]) if order else ...].astype(np.int32), math.ceil(len(rows) * weight)

    def _binding_order(self) -> list[str]:
        """Parameters in the order that lets rules prune soonest."""
        order: list[str] = []
        wanted = [self.space.parameters_behind(rule.test.names) for rule in self.rules]
        while wanted := [rest for names in wanted if (rest := names - set(order))]:
            cheapest = min(wanted, key=lambda names: math.prod(len(self._values[name]) for name in names))
            order += [name for name in self.space.parameters if name in cheapest]
        return order + [name for name in self.space.parameters if name not in order]

    def _extended(
        self, rows: Array, positions: Sequence[int], bound: list[str], ready: list[Rule], sampled: bool
    ) -> Array:
        """Each row with each position of the last bound parameter, where the ready rules allow."""
        kept, last_applied = [], -1
        for chunk in np.array_split(rows, math.ceil(len(rows) * len(positions) / _CHUNK)):
            added = np.tile(np.array(positions, np.int16), len(chunk))
            grown = np.column_stack([np.repeat(chunk, len(positions), axis=0), added])
            for at, rule in enumerate(ready):
                if len(grown):
                    grown, last_applied = grown[self._holds(rule, grown, bound)], max(at, last_applied)
            kept.append(grown)
        if not any(map(len, kept)):
            raise _NothingLeftError(ready[last_applied].demand, self.device, sampled)
        return np.concatenate(kept)

    def _holds(self, rule: Rule, rows: Array, names: list[str]) -> Mask:
        values, undefined = self._columns(rule.test, rows, names)
        return np.broadcast_to(truth(values) & ~undefined, len(rows))

    def _columns(self, expression: Expression, rows: Array, names: list[str]) -> tuple[Array, Array]:
        scope, undefined = self.space.fixed_scope(self.device), np.asarray(False)
        for name in expression.names - scope.keys():
            if name in self.space.defines:
                scope[name], undefined_here = self._columns(self.space.defines[name], rows, names)
                undefined = undefined | undefined_here
            else:
                scope[name] = self._values[name][rows[:, names.index(name)]]
        with np.errstate(all="ignore"):
            values, undefined_here = expression.columns(scope)
        return np.asarray(values), undefined | undefined_here

    def _valid(self, rows: Rows) -> Mask:
        valid = np.ones(len(rows), bool)
        for rule in self.rules:
            valid[valid] = self._holds(rule, rows[valid], list(self.space.parameters))
        return valid

    def _geometry(self, rows: Rows) -> Columns:
        def extents(sizes: Sequence[Expression]) -> list[Any]:
            return [self._columns(size, rows, list(self.space.parameters))[0].astype(float) for size in sizes]

        space = self.space
        launches = [(extents(launch.global_size), extents(launch.local_sizes_or(1))) for launch in space.launched]
        repeats = [math.prod(extents([r.count for r in (space.repeat, x.repeat) if r])) for x in space.launches]
        counters = geometry(launches, self.device.wave_width, repeats)
        return {name: np.broadcast_to(np.asarray(value, float), len(rows)) for name, value in counters.items()}


class _NothingLeftError(InputError):
    def __init__(self, demand: str, device: Device, sampled: bool) -> None:
        self.demand = demand
        scope = "no configuration in a large random sample" if sampled else "no configuration"
        super().__init__(f"{demand}, and {scope} meets that on {device.name}; loosen it, or change the values or sizes")


def column(values: Collection[Value]) -> Array:
    mixes_text_and_numbers = len({isinstance(value, str) for value in values}) > 1
    return np.array(list(values), dtype=object if mixes_text_and_numbers else None)


def _thinned(rows: Array, weight: float, most: int, rng: np.random.Generator) -> tuple[Array, float]:
    if len(rows) <= most:
        return rows, weight
    return rows[rng.choice(len(rows), most, replace=False)], weight * len(rows) / most
