"""The least and greatest values of an index, in terms of sizes and macros."""

from collections.abc import Iterator

from autotune.source.expressions import Setting
from autotune.source.footprint import GROUP_IDS, LOCAL_IDS, Footprint, Memory
from autotune.source.polynomials import ONE, ZERO, Guards, Polynomial, Variable, applied, divides, of

_MOST_STEPS = 400  # for one bound, after which only the first way to bound each variable is tried
_Bounds = tuple[Polynomial | None, Polynomial | None]


def greatest_name(buffer: Memory | str) -> str:
    """The size that limits the whole numbers in a buffer."""
    return f"{buffer if isinstance(buffer, str) else buffer.name}_max"


class Ranges:
    """Variables are replaced by their limits, one at a time. The typical values choose among several limits."""

    def __init__(self, footprint: Footprint, setting: Setting) -> None:
        self._loads, self._values, self._steps = footprint.loads, setting.values, 0
        sizes = zip([*GROUP_IDS, *LOCAL_IDS], [*setting.groups, *setting.local], strict=True)
        self._own: dict[Variable, _Bounds] = {variable: (ZERO, size - 1) for variable, size in sizes}
        self._consequences: dict[Guards, Guards] = {}
        self._known: dict[tuple[Polynomial, Guards], Polynomial | None] = {}

    def greatest(self, value: Polynomial, guards: Guards) -> Polynomial | None:
        self._steps = 0
        return self._greatest(value, self._extended(guards) if value.variables else ())

    def least(self, value: Polynomial, guards: Guards) -> Polynomial | None:
        found = self.greatest(-value, guards)
        return None if found is None else -found

    def _extended(self, guards: Guards) -> Guards:
        """With what follows from each guard: if i < j and j <= n, then i < n."""
        if guards not in self._consequences:
            self._consequences[guards] = found = tuple(dict.fromkeys(guard for guard in guards if guard.variables))
            for guard in (guard for guard in found if guard.variables[1:] and guard.variables[-1].kind != "position"):
                others = tuple(other for other in guards if other != guard)
                found += tuple(weaker for weaker in self._without_last(guard, others) if weaker.variables)[:2]
            self._consequences[guards] = found
        return self._consequences[guards]

    def _greatest(self, value: Polynomial, guards: Guards) -> Polynomial | None:
        if not value.variables:
            return value
        key = value - value.fixed, guards
        if key not in self._known:
            self._steps += 1
            found = []
            for bound in (self._greatest(fewer, guards) for fewer in self._without_last(*key)):
                found += [] if bound is None else [bound]
                if self._steps > _MOST_STEPS:
                    break
            self._known[key] = min(found, key=self._order, default=None)
        known = self._known[key]
        return None if known is None else known + value.fixed

    def _order(self, bound: Polynomial) -> tuple[object, ...]:
        return bound.value(self._values), len(bound.names)

    def _without_last(self, value: Polynomial, guards: Guards) -> Iterator[Polynomial]:
        variable = value.variables[-1]
        factor = value.coefficient(variable)
        for limit in self._limits(variable, factor.value(self._values) >= 0, guards):
            if variable not in limit.variables:
                yield value + factor * (limit - of(variable))

    def _limits(self, variable: Variable, is_upper: bool, guards: Guards) -> Iterator[Polynomial]:
        for guard in dict.fromkeys(guards + (variable.guards[0] if variable.kind == "counter" else ())):
            factor = guard.coefficient(variable) if guard.variables[-1:] == [variable] else ZERO
            if factor.is_term and factor.value(self._values) * (-1 if is_upper else 1) > 0:
                yield of(variable) - guard / factor
        if variable.kind == ("min" if is_upper else "max"):
            yield from variable.operands
        elif (own := self._bounds(variable)[is_upper]) is not None:
            yield own

    def _bounds(self, variable: Variable) -> _Bounds:
        if variable not in self._own:
            self._own[variable] = None, None  # for one that grows from itself
            self._own[variable] = self._worked_out(variable)
        return self._own[variable]

    def _worked_out(self, variable: Variable) -> _Bounds:
        if variable.kind == "load":
            memory = self._loads[variable].memory
            if not memory.is_buffer:
                return self._bounds(memory.contents)
            return (ZERO, of(greatest_name(memory))) if greatest_name(memory) in self._values else (None, None)
        if variable.kind in ("test", "counter", "unknown"):
            return {"test": (ZERO, ONE), "counter": (ZERO, None)}.get(variable.kind, (None, None))
        cases = list(_cases(variable, set()) if variable.kind == "either" else _operands(variable))
        lows, highs = [self.least(*case) for case in cases], [self.greatest(*case) for case in cases]
        match variable.kind, highs:
            case "either" | "min" | "max", _:
                return self._extreme(lows, -1), self._extreme(highs, 1)
            case "%", [_, divisor]:
                return ZERO, None if divisor is None else divisor - 1
            case "&", _:
                return ZERO, min((high for high in highs if high is not None), key=self._order, default=None)
            case "|" | "^", [Polynomial() as left, Polynomial() as right]:
                return ZERO, left + right
            case "/", [Polynomial() as high, _]:
                return ZERO, self._quotient(high, lows[1] or ONE)
        return (ZERO, None) if variable.kind == "/" else (None, None)

    def _extreme(self, bounds: list[Polynomial | None], sign: int) -> Polynomial | None:
        known = [bound for bound in bounds if bound is not None]
        return max(known, key=lambda b: sign * b.value(self._values)) if known and known == bounds else None

    def _quotient(self, high: Polynomial, divisor: Polynomial) -> Polynomial:
        return (high + 1) / divisor - 1 if divides(divisor, high + 1, self._values) else applied("//", high, divisor)


def _operands(variable: Variable) -> Iterator[tuple[Polynomial, Guards]]:
    return zip(variable.operands, variable.guards, strict=True)


def _cases(variable: Variable, under_way: set[Variable]) -> Iterator[tuple[Polynomial, Guards]]:
    """A variable that a loop may leave as it is counts itself among its cases, which adds nothing."""
    under_way.add(variable)
    for value, guards in _operands(variable):
        inner = value.variable
        if not inner or inner.kind != "either" or any(inner in guard.variables for guard in guards):
            yield value, guards
        elif inner not in under_way:
            yield from _cases(inner, under_way)
