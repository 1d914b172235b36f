"""How many work-groups a kernel's indices and guards call for."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from autotune.source.footprint import GROUP_IDS, LOCAL_IDS, Footprint, variables_behind
from autotune.source.polynomials import ONE, Polynomial, applied, divides, of, total

GROUP_COUNTS = [f"groups {axis}" for axis in "xyz"]  # until they are known; no source can have these names
_SHARING_GROUPS = 64  # for a kernel that divides its problem among however many there are


@dataclass(frozen=True)
class LaunchAxis:
    local: Polynomial
    extent: Polynomial = ONE  # of the problem
    span: Polynomial = ONE  # how much of that one work-group covers
    is_guarded: bool = False  # so a work-group may reach past the extent

    def groups(self, values: Mapping[str, int]) -> Polynomial:
        is_exact = divides(self.span, self.extent, values)
        return self.extent / self.span if is_exact else applied("ceil_div", self.extent, self.span)

    def items(self, values: Mapping[str, int]) -> str:
        if self.span == ONE or (not self.is_guarded and divides(self.span, self.extent, values)):
            return str(self.groups(values) * self.local)
        if self.span == self.local:
            return f"round_up({self.extent}, {self.local})"
        return f"ceil_div({self.extent}, {self.span}) * {self.local.factor_text}"


class AxisFinder:
    """`footprint` is for a known local size. `tuning` are the names that may set a work-group's share."""

    def __init__(self, footprint: Footprint, tuning: Collection[str], values: Mapping[str, int]) -> None:
        self._footprint, self._tuning, self._values = footprint, tuning, values

    def find(self, axis: int, local: Polynomial, new_extent: Callable[[int], str]) -> LaunchAxis:
        share, strides = self._share(axis), self._strides(axis)
        for count in self._counts(axis):
            return LaunchAxis(local, count)
        for extent, span in sorted(self._limits(axis), key=self._groups, reverse=True):
            return LaunchAxis(local, extent, span * share, is_guarded=True)
        for extent, span in sorted(self._rows(axis), key=self._groups):
            return LaunchAxis(local, extent, span * share)
        if self._has_one_group(axis):
            return LaunchAxis(local)
        if any(stride.over_and_under[1].names & set(GROUP_COUNTS) for stride in strides):
            return LaunchAxis(local, of(_SHARING_GROUPS))
        spans = [s.factors(self._tuning) * (ONE if local.names else local) for s in strides if _is_known(s)]
        span = max(spans, key=lambda span: (span.value(self._values), len(span.names)), default=local)
        return LaunchAxis(local, of(new_extent(axis)), span * share)

    def _has_one_group(self, axis: int) -> bool:
        """Either the kernel never asks which group it is in, or several groups could write to one place."""
        writes = [touch.offset for touch in self._footprint.writes if touch.kind == "write"]
        placing = variables_behind(writes) & set(GROUP_IDS)
        return GROUP_IDS[axis] not in (placing or self._footprint.variables)

    def _strides(self, axis: int) -> list[Polynomial]:
        return list(filter(None, (offset.coefficient(GROUP_IDS[axis]) for offset in self._footprint.offsets)))

    def _groups(self, pair: tuple[Polynomial, Polynomial]) -> float:
        return float(pair[0].value(self._values) / pair[1].value(self._values))

    def _share(self, axis: int) -> Polynomial:
        """As in `for (i = 0; i < SHARE; i++) x[i * get_global_size(0) + get_global_id(0)]`."""
        for offset in self._footprint.offsets:
            for counter in (v for v in offset.variables if v.kind == "counter" and v.guards[0]):
                trips = counter.guards[0][0] + of(counter) + 1
                is_share = GROUP_COUNTS[axis] in offset.coefficient(counter).names and trips.is_term
                if is_share and trips.names and trips.names <= set(self._tuning):
                    return trips
        return ONE

    def _counts(self, axis: int) -> Iterator[Polynomial]:
        """As in `for (i = get_global_id(0); i < n; i += GROUPS * SIZE)`."""
        for start, step in (stride for loop in self._footprint.loops for stride in loop.strides):
            span = start.coefficient(GROUP_IDS[axis])
            if span.is_term and _is_known(count := step / span) and count.names and count.is_whole:
                yield count

    def _limits(self, axis: int) -> Iterator[tuple[Polynomial, Polynomial]]:
        """As in `if (get_global_id(0) < n)`."""
        for guard in map(_undivided, self._footprint.guards):
            span, limit = -guard.coefficient(GROUP_IDS[axis]), guard.fixed + 1
            named = total(term for term in limit.positive if term.names - set(self._tuning))
            extent, under = (named or limit).over_and_under
            is_limit = _is_known(extent) and (named or extent.value(self._values) > 1)
            if is_limit and _is_known(span) and span.value(self._values) > 0:
                yield extent, span * under

    def _rows(self, axis: int) -> Iterator[tuple[Polynomial, Polynomial]]:
        """As in `x[row * width + get_global_id(0)]`."""
        for offset in self._footprint.offsets:
            span, others = offset.coefficient(GROUP_IDS[axis]), {*offset.variables} - {GROUP_IDS[axis], LOCAL_IDS[axis]}
            for variable in (v for v in offset.variables if v in others and span.is_term and _is_known(span)):
                stride = offset.coefficient(variable)
                extent, under = (stride / stride.factors(self._tuning) / span).over_and_under
                is_row = _is_known(extent) and _is_known(under) and not extent.names & set(self._tuning)
                if is_row and under.value(self._values) > 0 and self._groups((extent, under)) > 1:
                    yield extent - self._first_column(offset, extent, span) * under, under

    def _first_column(self, offset: Polynomial, extent: Polynomial, span: Polynomial) -> Polynomial:
        """In groups, for a kernel that starts whole tiles into each row."""
        skipped = (term / span for term in offset.fixed.positive if not term.names & extent.names)
        return total(groups for groups in skipped if extent.names and groups.is_whole and not groups.names)


def _is_known(value: Polynomial) -> bool:
    return bool(value) and not value.variables and not value.names & set(GROUP_COUNTS)


def _undivided(guard: Polynomial) -> Polynomial:
    """`i / width < height` limits i to width * height."""
    for variable in guard.variables:
        if variable.kind == "/" and variable.operands[1].is_term:
            dividend, divisor = variable.operands
            return (guard + 1) * divisor + guard.coefficient(variable) * (dividend - of(variable) * divisor) - 1
    return guard
