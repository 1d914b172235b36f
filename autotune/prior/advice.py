"""Which rewrites are worth trying, and which counter each should move."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from autotune.config import Config
from autotune.measurement import CounterChange
from autotune.prior.evidence import evidence
from autotune.prior.model import RewritePrior
from autotune.rewritten import PARAMETERS_OF
from autotune.search.history import spread_evenly
from autotune.space.candidates import Rows

_WORTHWHILE = 1.05
_NEARLY = 0.7  # of the logarithm of a gain
_SIMPLEST_FIRST = ("restrict", "fold", "swap", "group", "pad", "unroll", "split", "coarsen", "stage", "vector")
_MOST_VARIATIONS = 1500
_RESHAPING = ("swap", "split", "stage", "coarsen", "vector")  # each wants a work-group's shape of its own
_ENABLING = ("fold", "restrict")  # without them, those and `unroll` seldom get far


@dataclass(frozen=True)
class Advice:
    rewrite: str
    changes: Config  # its own parameters, and others that go with them
    config: Config  # with all earlier advice taken too
    gain: float  # predicted, over the kernel as written
    evidence: CounterChange | None
    file: str | None = None
    line: int | None = None


def advice(prior: RewritePrior) -> list[Advice]:
    """The one that should gain most, then the one that should add most to that, and so on.

    A rewrite brings others with it. So the credit goes to a simpler one that gains nearly as much.
    """
    found, row, gain, waiting = list[Advice](), prior.default_row, 1.0, list(_SIMPLEST_FIRST)
    while offered := [offer for offer in offers(prior, row, waiting) if offer[2] >= _WORTHWHILE * gain]:
        enough = gain * (max(more for _, _, more in offered) / gain) ** _NEARLY
        name, better, more = next(offer for offer in offered if offer[2] >= enough)
        before, config = map(prior.candidates.config, (row, better))
        changes = {key: value for key, value in config.items() if value != before[key]}
        moved = evidence(prior, before, config)
        found.append(Advice(name, changes, config, more, moved, *((moved.file, moved.line) if moved else ())))
        waiting = [other for other in waiting if other != name and not _moves(other, changes)]
        row, gain = better, more
    return found


def offers(prior: RewritePrior, row: Rows, rewrites: Sequence[str]) -> Iterator[tuple[str, Rows, float]]:
    """The best way to add each rewrite to that configuration, with its predicted gain."""
    for name in rewrites:
        if len(rows := _variations(prior, row, name)):
            gains = prior.gains(rows)
            yield name, rows[gains.argmax()], float(gains.max())


def _moves(rewrite: str, changes: Config) -> bool:
    return not changes.keys().isdisjoint(PARAMETERS_OF[rewrite])


def _variations(prior: RewritePrior, row: Rows, rewrite: str) -> Rows:
    """Those that add this rewrite, and what goes with it."""
    if not (own := _columns(prior, [rewrite])):
        return np.empty((0, len(row)), np.int32)
    row = row.copy()
    for at in _columns(prior, _ENABLING if rewrite in (*_RESHAPING, "unroll") else ()):
        row[at] = len(list(prior.candidates.parameters.values())[at]) - 1
    free = [rewrite, *["group"] * (rewrite in _RESHAPING), *["coarsen"] * (rewrite == "vector")]
    rows = _product(prior, row, _columns(prior, free))
    rows = rows[(rows[:, own] != row[own]).any(axis=1) & prior.candidates.valid(rows)]
    return np.asarray(rows[spread_evenly(len(rows), _MOST_VARIATIONS)])


def _columns(prior: RewritePrior, rewrites: Sequence[str]) -> list[int]:
    names = {name for rewrite in rewrites for name in PARAMETERS_OF[rewrite] if name in prior.names}
    return [at for at, name in enumerate(prior.candidates.parameters) if name in names]


def _product(prior: RewritePrior, row: Rows, columns: list[int]) -> Rows:
    sizes = [len(values) for at, values in enumerate(prior.candidates.parameters.values()) if at in columns]
    places = np.indices(sizes).reshape(len(sizes), -1).T
    rows = np.tile(row, (len(places), 1))
    rows[:, columns] = places
    return rows
