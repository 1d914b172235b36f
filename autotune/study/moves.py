"""Move a winner's parameters towards another configuration, and time the results in one race."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from autotune.config import Config, config_key
from autotune.measurement import Measurement
from autotune.space.candidates import Candidates
from autotune.study.counting import Counting, bar, judged
from autotune.study.evaluator import Evaluator
from autotune.study.race import FINAL, Length, race
from autotune.study.record import Comparison, Contender, Move
from autotune.study.trials import Trials

_PAIRED = 3  # the costliest parameters, which are also moved two at a time
_COSTLY = 1.05


class Arena:
    """Where configurations are checked in full and raced. A trial that fails here is marked so."""

    def __init__(self, candidates: Candidates, evaluator: Evaluator, counting: Counting, trials: Trials) -> None:
        self._candidates, self._evaluator, self._counting, self._trials = candidates, evaluator, counting, trials
        self._checked: dict[str, Contender] = {}

    def compare(self, best: Config, other: Config) -> Comparison:
        moved = {name: moved_back(best, name, other, self._candidates) for name in best if best[name] != other[name]}
        entrants = self.contenders([best, other, *moved.values()])
        pairs = self._pairs(best, dict(zip(moved, entrants[2:], strict=True)), entrants[0])
        raced = self.race([*entrants, *self.contenders(list(pairs.values()))])
        return Comparison(
            best=raced[config_key(best)],
            other=raced[config_key(other)],
            moves=[Move(name, raced[config_key(c)], _others_changed(name, c, best)) for name, c in moved.items()],
            pairs=[Move(one, raced[config_key(config)], [two]) for (one, two), config in pairs.items()],
        )

    def contenders(self, configs: Sequence[Config]) -> list[Contender]:
        """Verified, counted by every source, and checked for bounds and races."""
        unchecked = {config_key(config): config for config in configs if config_key(config) not in self._checked}
        untried = {key: self._evaluator.submit(c) for key, c in unchecked.items() if not self._usable_trial(c)}
        uncounted = [(config, self._usable_trial(config) or untried[key].result()) for key, config in unchecked.items()]
        for (key, config), measurement in zip(unchecked.items(), self._counting.in_full(uncounted), strict=True):
            if key not in untried:
                self._trials.remeasured(config, judged(measurement))
            self._checked[key] = Contender(config, measurement, bar(measurement))
        return [self._checked[config_key(config)] for config in configs]

    def race(self, contenders: Iterable[Contender], length: Length = FINAL) -> dict[str, Contender]:
        entrants = {config_key(contender.config): contender for contender in contenders}
        raced = dict(zip(entrants, race(self._evaluator, list(entrants.values()), length), strict=True))
        for key, contender in raced.items():
            if entrants[key].measurement.ok and not contender.measurement.ok:
                self._checked[key] = contender
                self._trials.remeasured(contender.config, contender.measurement)
        return raced

    def _usable_trial(self, config: Config) -> Measurement | None:
        """A barred trial has lost its time, which a comparison still needs."""
        trial = self._trials.get(config)
        return trial.measurement if trial and not bar(trial.measurement) else None

    def _pairs(self, best: Config, moved: dict[str, Contender], leader: Contender) -> dict[tuple[str, str], Config]:
        times_ms = {
            name: c.measurement.time_ms or 0 for name, c in moved.items() if not _others_changed(name, c.config, best)
        }
        costly = [name for name, time_ms in times_ms.items() if time_ms > _COSTLY * (leader.measurement.time_ms or 0)]
        names = sorted(costly, key=lambda name: -times_ms[name])[:_PAIRED]
        both = {
            pair: best | {name: moved[name].config[name] for name in pair} for pair in itertools.combinations(names, 2)
        }
        return {pair: config for pair, config in both.items() if config in self._candidates}


def moved_back(config: Config, name: str, towards: Config, candidates: Candidates) -> Config:
    """With that parameter as in `towards`. If that is not valid, the nearest that is: the fewest other changes."""
    moved = config | {name: towards[name]}
    if moved in candidates:
        return moved
    row, goal, column = candidates.row(moved), candidates.row(towards), list(candidates.parameters).index(name)
    assert row is not None and goal is not None
    rows = np.vstack([candidates.rows[candidates.rows[:, column] == goal[column]], goal])
    changed = rows != row
    steps, off_course = np.abs(rows - row).sum(axis=1), (changed & (rows != goal)).sum(axis=1)
    return candidates.config(rows[np.lexsort((steps, off_course, changed.sum(axis=1)))[0]])


def _others_changed(name: str, moved: Config, best: Config) -> list[str]:
    return [other for other in best if other != name and moved[other] != best[other]]
