"""The walk from another configuration to the winner: which way it goes, and what its times say of each parameter."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from autotune.config import Config, config_key
from autotune.measure.samples import Ratio, Verdict
from autotune.store.records import Comparison, Contender

_CLEAR = 1.03
_MOST_AT_ONCE = 3  # parameters that may have to move together, for a configuration to be valid
_MOST_PROBES = 4
_SMALL_PART, _HALF = 0.2, 0.5  # of a gain


def route(
    best: Config, other: Config, moved_ms: Mapping[str, float], is_valid: Callable[[Config], bool]
) -> list[Config]:
    """The configurations between the two, from `other` on. The parameter that the winner needs most changes first.

    `moved_ms` has the winner's time with each parameter moved back.
    """
    left = sorted(differences(best, other), key=lambda name: -moved_ms.get(name, math.inf))[::-1]
    config, found = best, list[Config]()
    while left:
        undone = next(
            (names for names in _cheapest_first(left) if is_valid(config | {n: other[n] for n in names})), left
        )
        config, left = config | {name: other[name] for name in undone}, [name for name in left if name not in undone]
        found.append(config)
    return found[::-1][1:]


def _cheapest_first(names: Sequence[str]) -> Iterator[Sequence[str]]:
    """A few that cost little go before one that costs more."""
    for at, name in enumerate(names):
        for count in range(_MOST_AT_ONCE):
            yield from ((*others, name) for others in itertools.combinations(names[:at], count))


def longest_route(best: Contender, other: Contender, known: Sequence[Contender]) -> list[Contender]:
    """For a comparison that has no walk of its own: the one with the most steps, and then the fastest ones."""
    names = differences(best.config, other.config)
    between = {
        frozenset(differences(one.config, other.config)): one
        for one in known
        if all(value in (best.config[name], other.config[name]) for name, value in one.config.items())
    }
    routes: dict[frozenset[str], list[Contender]] = {frozenset(): []}
    for changed in sorted((between.keys() | {frozenset(names)}) - {frozenset()}, key=len):
        ways = (way for earlier, way in routes.items() if earlier < changed)
        way = max(ways, key=lambda way: (len(way), -math.prod(map(_ms, way))))
        routes[changed] = [*way, between.get(changed, best)]
    return routes[frozenset(names)][:-1]


def differences(one: Config, other: Config) -> list[str]:
    return [name for name in one if one[name] != other[name]]


@dataclass(frozen=True)
class Step:
    before: Contender
    after: Contender
    enablers: tuple[str, ...] = ()  # they gained little until the rest of the step was taken
    is_joint: bool = False  # and the rest is measured to gain little without them

    @property
    def changes(self) -> Config:
        return {name: self.after.config[name] for name in differences(self.after.config, self.before.config)}

    @property
    def gain(self) -> Ratio:
        gain = self.before.over(self.after)
        assert gain
        return gain

    @property
    def saved_ms(self) -> float:
        return _ms(self.before) - _ms(self.after)

    @property
    def is_gain(self) -> bool:
        return self.gain.verdict is not Verdict.TIE and self.gain.value >= _CLEAR

    def is_within(self, part: float, whole: "Step") -> bool:
        """Costs may add up or multiply, so it must be that small a part of the other both as a time and as a ratio."""
        is_less = self.saved_ms < _HALF * whole.saved_ms
        return is_less and math.log(self.gain.value) < part * math.log(whole.gain.value)


class Walk:
    """Of a comparison whose two sides both ran."""

    def __init__(self, comparison: Comparison) -> None:
        self._best, self._other = comparison.best, comparison.other
        self._points = [point for point in comparison.between if point.measurement.ok]
        self._known = {config_key(one.config): one for one in comparison.contenders if one.measurement.ok}
        self._moves = [move for move in comparison.moves if move.contender.measurement.ok]
        self._wanted: list[Config] = []
        self.steps = list(self._steps())

    def move_back(self, *names: str) -> Step | None:
        """From the winner without those changes, to the winner."""
        moved = self._measured(self._best.config | {name: self._other.config[name] for name in names})
        return Step(moved, self._best) if moved else None

    def spare(self, step: Step) -> dict[str, Step]:
        """Those of a gain's parameters that the winner surely needs far less than the step did."""
        part = _HALF if len(step.changes) == 1 else _SMALL_PART
        moves = {m.name: Step(m.contender, self._best) for m in self._moves if {m.name, *m.also} <= step.changes.keys()}
        return {name: move for name, move in moves.items() if move.is_within(part, step) and _is_short(move, step)}

    def stand_ins(self, step: Step, name: str) -> list[str]:
        """Later changes that make that spare one needless: with one of them moved back, it matters again."""
        later = differences(self._best.config, step.after.config)
        moves = {other: (self.move_back(name, other), self.move_back(other)) for other in later}
        return [
            other
            for other, (both, alone) in moves.items()
            if both and alone and not Step(both.before, alone.before).is_within(_HALF, step)
        ]

    def probes(self, is_valid: Callable[[Config], bool]) -> list[Config]:
        """Configurations that were not measured, and would show how parameters interact."""
        for step in (step for step in self.steps if step.is_gain):
            for name in self.spare(step):
                self.stand_ins(step, name)
        return list({config_key(config): config for config in self._wanted if is_valid(config)}.values())[:_MOST_PROBES]

    def _measured(self, config: Config) -> Contender | None:
        if not (known := self._known.get(config_key(config))):
            self._wanted.append(config)
        return known

    def _steps(self) -> Iterator[Step]:
        """A change that loses time, or gains only through a later one, is joined to the next."""
        start, last = self._other, self._other
        for point in (*self._points, self._best):
            step = Step(start, point, tuple(differences(last.config, start.config)))
            rest = {name: point.config[name] for name in differences(point.config, last.config)}
            if step.enablers and step.is_gain and (alone := self._measured(start.config | rest)):
                if (own := Step(start, alone)).is_within(_HALF, step):
                    step = replace(step, is_joint=True)
                else:  # the later change did not need the earlier ones
                    yield own
                    step = Step(start := alone, point)
            if point is self._best or not self._waits(step):
                yield step
                start = point
            last = point

    def _waits(self, step: Step) -> bool:
        if Step(step.after, step.before).is_gain:
            return True
        moves = filter(None, map(self.move_back, step.enablers or step.changes))
        return any(move.is_gain and step.is_within(_SMALL_PART, move) for move in moves)


def _is_short(move: Step, step: Step) -> bool:
    """Even at the end of its interval."""
    return (move.gain.interval or [move.gain.value])[-1] < (step.gain.interval or [step.gain.value])[0]


def _ms(contender: Contender) -> float:
    return contender.measurement.time_ms or 0.0
