"""Which trials deserve a place in the final."""

from dataclasses import dataclass

import numpy as np

from autotune.config import Config
from autotune.study.moves import Arena
from autotune.study.race import HEAT
from autotune.study.record import Contender, by_time
from autotune.study.trials import Trials

_FINALISTS = 5
_FINALISTS_WITHIN = 1.3  # times the leader's time
_ENTRANTS = 24
_ENTRANTS_WITHIN = 2.0


@dataclass(frozen=True)
class Standing:
    config: Config
    cost: float  # in proportion to its time


class Seeding:
    """Where speed drifts, a trial's time says as much about its moment as about it, so a heat ranks the best again."""

    def __init__(self, trials: Trials, arena: Arena, speed_drifts: bool) -> None:
        self._trials, self._arena, self._speed_drifts = trials, arena, speed_drifts
        self._standings: list[Standing] = []

    def finalists(self) -> list[Config]:
        """Empty once every trial has failed."""
        while correct := by_time(self._trials.all):
            self._standings = [standing for standing in self._standings if self._is_correct(standing.config)]
            if self._standings:
                return _leading(self._standings, _FINALISTS, _FINALISTS_WITHIN)
            by_trial = [Standing(trial.config, trial.measurement.time_ms or 0) for trial in correct]
            finalists = _leading(by_trial, _FINALISTS, _FINALISTS_WITHIN)
            entrants = _leading(by_trial, _ENTRANTS, _ENTRANTS_WITHIN)
            if not self._speed_drifts or entrants == finalists:
                return finalists
            heat = [Contender(trial.config, trial.measurement) for trial in correct[: len(entrants)]]
            self._standings = standings(list(self._arena.race(heat, HEAT).values()))
        return []

    def _is_correct(self, config: Config) -> bool:
        return bool((trial := self._trials.get(config)) and trial.measurement.ok)


def standings(raced: list[Contender]) -> list[Standing]:
    """Fastest first. Each sample counts against its own round, so one change of speed upsets one round only."""
    if not (finished := [contender for contender in raced if contender.measurement.ok]):
        return []
    samples = np.array([contender.measurement.samples_ms for contender in finished])
    costs = np.median(samples / np.median(samples, axis=0), axis=1)
    return [Standing(finished[at].config, float(costs[at])) for at in np.argsort(costs, kind="stable")]


def _leading(fastest_first: list[Standing], most: int, within: float) -> list[Config]:
    return [standing.config for standing in fastest_first[:most] if standing.cost <= within * fastest_first[0].cost]
