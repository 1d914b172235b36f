"""What a search has tried, and what it has left to try."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from autotune.space.candidates import Candidates, Mask, Rows

Floats = NDArray[np.floating]
Key = tuple[int, ...]  # one row of `Candidates`, as a dictionary key

GAIN = 0.02  # anything smaller is within a timer's noise
LEAN = 3  # how strongly a scattered pick favours neglected values
NEAR = 0.05  # of the best time: closer than this is all much the same
RANDOM_ROWS = 4000
NEAR_ROWS = 2000
SCANNED_ROWS = 20_000  # searched for those nearest the best; a larger space is also searched by mutation
MOST_MOVES = 3


def key(row: Rows) -> Key:
    return tuple(row.tolist())


def spread_evenly(count: int, most: int) -> NDArray[np.intp]:
    """At most `most` of the positions below `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def nearness(costs: Floats) -> Floats:
    """How near each time is to the best, on a scale that tells 2% from 10% as well as 2x from 10x.

    A failure counts as twice the slowest.
    """
    finite = costs[np.isfinite(costs)]
    return np.asarray(-np.log(np.log(np.minimum(costs, 2 * finite.max()) / finite.min()) + NEAR))


def moves_from(rows: Rows, origin: Rows) -> NDArray[np.intp]:
    """How many parameters of each row differ from the origin's."""
    return np.asarray((rows != origin) @ np.ones(len(origin), np.uint16), np.intp)


class History:
    def __init__(self, candidates: Candidates) -> None:
        self._width = len(candidates.parameters)
        self.costs: dict[Key, float] = {}  # lower is better, and a failure is infinite; in the order told
        self.counters: dict[Key, dict[str, float]] = {}
        self.pending: dict[Key, None] = {}  # an ordered set
        self.version = 0  # grows with whatever would change a model

    def record(self, config: Key, cost: float | None) -> None:
        self.pending.pop(config, None)
        self.costs[config] = math.inf if cost is None or math.isnan(cost) else cost
        self.version += 1

    def learn(self, config: Key, counters: Mapping[str, float]) -> None:
        if amounts := {name: amount for name, amount in counters.items() if 0 <= amount < math.inf}:
            self.counters.setdefault(config, {}).update(amounts)
            self.version += 1

    def rows(self, configs: Iterable[Key]) -> Rows:
        listed = list(configs)
        return np.array(listed, np.int32).reshape(len(listed), self._width)

    def all_costs(self) -> Floats:
        return np.fromiter(self.costs.values(), float, len(self.costs))

    def trials_since_gain(self) -> int:
        """How long ago a trial first came within GAIN of today's best."""
        costs = self.all_costs()
        best = costs.min()
        return len(costs) - int(np.argmax(costs <= best + GAIN * abs(best)))


class Untried:
    """The valid configurations that are neither tried nor pending."""

    def __init__(self, candidates: Candidates, rng: np.random.Generator) -> None:
        self._candidates, self._rng = candidates, rng
        self._sizes = np.array([len(values) for values in candidates.parameters.values()], np.int32)
        self._multipliers = np.random.default_rng(0).integers(2**64, size=len(self._sizes), dtype=np.uint64)
        self._taken: set[int] = set()
        self._first_untried = 0

    def __contains__(self, config: Key) -> bool:
        return int(self._hashes(np.array([config], np.int32))[0]) not in self._taken

    def take(self, config: Key) -> None:
        self._taken.add(int(self._hashes(np.array([config], np.int32))[0]))

    def first(self) -> Rows | None:
        """The first in the candidates' own order; None when every listed one is taken."""
        rows = self._candidates.rows
        while self._first_untried < len(rows) and key(rows[self._first_untried]) not in self:
            self._first_untried += 1
        return rows[self._first_untried] if self._first_untried < len(rows) else None

    def sample(self, count: int) -> Rows:
        """At most `count` in random order, and at least one while any listed one is left."""
        drawn = self.among(self._drawn(count))
        return drawn if len(drawn) else self._rng.permutation(self.among(self._candidates.rows))[:count]

    def neglected(self, tried: Rows, rows: Rows) -> Rows:
        """One of the `rows` at random, leaning towards values that the trials have less of than they have."""
        log_odds = self._rng.gumbel(size=len(rows))
        for size, own, theirs in zip(self._sizes, rows.T, tried.T, strict=True):
            due = np.bincount(own, minlength=size) * len(tried) / len(rows)
            log_odds += LEAN * np.log((due + 2) / (np.bincount(theirs, minlength=size) + 2))[own]
        return np.asarray(rows[log_odds.argmax()])

    def pool(self, best: Rows, thinning: int = 1) -> Rows:
        """The few thousand that are worth scoring: some at random, and those nearest to `best`."""
        drawn, scanned = np.split(self._drawn(SCANNED_ROWS), [RANDOM_ROWS // thinning])
        parts = [drawn, scanned[np.argsort(moves_from(scanned, best), kind="stable")[: NEAR_ROWS // thinning]]]
        if len(drawn) + len(scanned) < self._candidates.count:
            parts.append(self.mutants(best[None])[::thinning])
        pool = self.among(np.concatenate(parts))
        return pool if len(pool) else self.sample(RANDOM_ROWS)

    def among(self, rows: Rows) -> Rows:
        """The untried ones, each once, in their order."""
        hashes = self._hashes(rows)
        distinct, firsts = np.unique(hashes, return_index=True)
        keep: Mask = np.zeros(len(rows), bool)
        keep[firsts] = ~np.isin(distinct, np.fromiter(self._taken, np.uint64), assume_unique=True)
        return rows[keep]

    def _drawn(self, count: int) -> Rows:
        rows = self._candidates.rows
        return rows.take(self._rng.choice(len(rows), min(count, len(rows)), replace=False), axis=0)

    def mutants(self, parents: Rows) -> Rows:
        """Valid configurations up to MOST_MOVES moves from one of these."""
        rows = parents[np.arange(NEAR_ROWS) % len(parents)]
        varying = np.flatnonzero(self._sizes > 1)
        for moved in range(MOST_MOVES):
            which = np.arange(NEAR_ROWS * moved // MOST_MOVES, NEAR_ROWS)
            columns = self._rng.choice(varying, len(which))
            rows[which, columns] = self._moved(rows[which, columns], self._sizes[columns])
        return np.asarray(rows[self._candidates.valid(rows)])

    def _moved(self, positions: Rows, sizes: Rows) -> Rows:
        """Half move to an adjacent value, which a long list would seldom give by chance."""
        adjacent = np.clip(positions + self._rng.choice([-1, 1], len(sizes)), 0, sizes - 1)
        return np.where(self._rng.random(len(sizes)) < 0.5, adjacent, self._rng.integers(sizes)).astype(np.int32)

    def _hashes(self, rows: Rows) -> NDArray[np.uint64]:
        """Rows as 64-bit numbers, to compare many at once. Numbering them would overflow in a large space."""
        return np.asarray(rows.astype(np.uint64) @ self._multipliers)
