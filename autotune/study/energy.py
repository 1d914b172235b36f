"""How a study ends when it is to find the least energy. Time is quick to measure, so the search has gone by that."""

import itertools
import math
import random
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autotune.config import Config, config_key, config_text
from autotune.counters.derived import counters
from autotune.device.sensors import require_sensor
from autotune.errors import InputError
from autotune.log import logger
from autotune.measure import Evaluator
from autotune.measure.energy import reading_s
from autotune.measure.samples import SMALLEST_DIFFERENCE
from autotune.measurement import Energy
from autotune.search.energy import next_to_read
from autotune.search.history import spread_evenly
from autotune.store.records import Contender, Ending, EnergyResult, by_time
from autotune.study.budget import Budget
from autotune.study.counting import Counting
from autotune.study.ending import WinnerSelection

ENERGY_ROUNDS = 3
_SLOWER_AT_MOST = 1.6  # times the fastest; to make up for more, its power would have to be near an idle device's
_FASTEST, _OTHERS = 12, 12  # in the pool at first
_MOST_READINGS, _MOST_MOVES = 16, 3
_FINALISTS, _FINALISTS_WITHIN = 2, 1.03


def require_energy_sensor(evaluator: Evaluator) -> None:
    if not evaluator.repeats:
        raise InputError("a recording holds no energy, and has no device to read it on; leave out --objective")
    evaluator.beside_device(require_sensor)


def read_in_rounds(
    evaluator: Evaluator, contenders: Sequence[Contender], rounds: int, budget: Budget | None = None
) -> list[Contender]:
    """In turn, so that a device that warms up affects all alike. One that fails on the way has that failure."""
    results = [replace(one, measurement=replace(one.measurement, energy=None)) for one in contenders]
    shuffle, started = random.Random(0), time.monotonic()
    for done in range(rounds):
        if done and budget and not budget.affords((time.monotonic() - started) / done):
            break
        for at in shuffle.sample(range(len(results)), len(results)):
            results[at] = _read_again(evaluator, results[at])
    return results


def _read_again(evaluator: Evaluator, contender: Contender) -> Contender:
    if not (known := contender.measurement).ok:
        return contender
    read = evaluator.read_energy(contender.config)
    energy = read.energy and (known.energy or Energy([], [])).with_more(read.energy)
    return replace(contender, measurement=replace(known, energy=energy) if energy else read)


class EnergySelection(WinnerSelection):
    def run(self, basis: str, incumbent: Config | None) -> Ending:
        self._read: dict[str, Contender] = {}
        self._pool: dict[str, Contender] = {}
        while True:  # each round that ends without a winner has failed one more configuration
            fastest = self._time_finalists(incumbent)[0]
            if not self._pool:
                self._explore()
            if not (frugal := self._frugal(fastest)) or not self._is_verified(frugal.config):
                continue
            self._tell("moving each parameter back")
            timed = self._comparator.compare(frugal.config, self._problem.default, self._rounds)
            self._tell("reading the counters")
            if (won := self._comparator.counted(timed, [fastest.config])).best.may_win:
                break
        read = [one for one in map(self._comparator.updated, self._read.values()) if one.measurement.ok]
        for one in read:
            if trial := self._trials.get(one.config):
                self._trials.remeasured(one.config, replace(trial.measurement, energy=one.measurement.energy))
        won = replace(won, best=self._with_energy(won.best), other=self._with_energy(won.other))
        return replace(self._ending(basis, won, []), energy=EnergyResult(read, fastest.config))

    def _with_energy(self, timed: Contender) -> Contender:
        read = self._read.get(config_key(timed.config))
        return replace(timed, measurement=replace(timed.measurement, energy=read.measurement.energy if read else None))

    def _explore(self) -> None:
        """Among the faster trials, and then among the neighbours of each that takes the lead."""
        correct = by_time(self._trials.all)
        self._limit_ms = _SLOWER_AT_MOST * min((trial.measurement.time_ms or 0 for trial in correct), default=0)
        near = [trial.config for trial in correct[_FASTEST:] if (trial.measurement.time_ms or 0) <= self._limit_ms]
        configs = [trial.config for trial in correct[:_FASTEST]] + [
            near[at] for at in spread_evenly(len(near), _OTHERS)
        ]
        led: list[Config] = []
        while self._add_to_pool(configs):
            self._read_the_promising()
            if len(led) >= _MOST_MOVES or len(self._read) >= _MOST_READINGS or not self._has_time(_MOST_MOVES):
                break
            if not (leaders := self._by_energy()) or leaders[0].config in led:
                break
            led.append(leaders[0].config)
            configs = self._one_step_from(led[-1])

    def _one_step_from(self, config: Config) -> list[Config]:
        candidates, moved = self._problem.candidates, []
        for (name, values), step in itertools.product(candidates.parameters.items(), (-1, 1)):
            at = list(values).index(config[name]) + step
            moved += [config | {name: values[at]}] if 0 <= at < len(values) else []
        return [one for one in moved if one in candidates]

    def _add_to_pool(self, configs: Sequence[Config]) -> bool:
        self._tell("choosing whose energy to read")
        timed = self._comparator.uncounted([config for config in configs if config_key(config) not in self._pool])
        new = [one.config for one in timed if one.may_win and (one.measurement.time_ms or 0) <= self._limit_ms]
        self._pool |= {config_key(one.config): one for one in self._comparator.contenders(new, Counting.in_one_batch)}
        return bool(new)

    def _read_the_promising(self) -> None:
        pool, candidates = list(self._pool.values()), self._problem.candidates
        times_ms = [one.measurement.time_ms or 0 for one in pool]
        counted = [counters(one.measurement, self._problem.device) for one in pool]
        lengths = np.array([len(values) for values in candidates.parameters.values()])
        places = np.array([candidates.row(one.config) for one in pool]) / lengths
        while len(self._read) < _MOST_READINGS and (not self._read or self._has_time(1)):
            known = (self._read.get(key) for key in self._pool)
            read_mj = {at: one.measurement.energy_mj or 0 for at, one in enumerate(known) if one}
            if not all(read_mj.values()):  # one has failed, and leaves the pool
                self._pool = {k: one for k, one in self._pool.items() if self._read.get(k, one).measurement.ok}
                return self._read_the_promising() if self._pool else None
            if (at := next_to_read(times_ms, counted, places, read_mj)) is None:
                break
            self._read_energy([pool[at]], rounds=1)
        return None

    def _has_time(self, readings: int) -> bool:
        """Beside those of the last rounds."""
        return self._budget.affords((readings + 2 * ENERGY_ROUNDS) * reading_s(self._limit_ms))

    def _read_energy(self, contenders: Sequence[Contender], rounds: int) -> list[Contender]:
        self._tell("reading energy")
        for one in (read := read_in_rounds(self._evaluator, contenders, rounds, self._budget)):
            self._read[config_key(one.config)] = one
            if one.measurement.ok:
                logger.debug("energy of {}: {:.4g} mJ", config_text(one.config), one.measurement.energy_mj)
            else:
                self._comparator.fail(one.config, one.measurement)
        return read

    def _by_energy(self) -> list[Contender]:
        hopeful = (one for one in map(self._comparator.updated, self._read.values()) if one.may_win)
        return sorted(hopeful, key=_energy_mj)

    def _frugal(self, fastest: Contender) -> Contender | None:
        """Readings that chose a finalist would flatter it, so all are read anew. Within 1%, the fastest wins."""
        leaders = self._by_energy()[: _FINALISTS if self._has_time(_FINALISTS * ENERGY_ROUNDS) else 1]
        close = [one.config for one in leaders if _energy_mj(one) <= _FINALISTS_WITHIN * _energy_mj(leaders[0])]
        entrants = [*self._comparator.eligible(close), *self._comparator.uncounted([self._problem.default]), fastest]
        distinct = list({config_key(one.config): one for one in entrants if one.measurement.ok}.values())
        self._comparator.prebuild(distinct[0].config, self._problem.default)  # while the readings keep the device busy
        read = [one for one in self._read_energy(distinct, ENERGY_ROUNDS) if one.may_win]
        least, quick = min(read, key=_energy_mj, default=None), self._read[config_key(fastest.config)]
        return quick if least and _energy_mj(quick) < (1 + SMALLEST_DIFFERENCE) * _energy_mj(least) else least


def _energy_mj(contender: Contender) -> float:
    return contender.measurement.energy_mj or math.inf
