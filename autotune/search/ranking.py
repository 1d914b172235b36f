"""Trials as the model sees them: by rank, so that no outlier or failure distorts the rest."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from autotune.search.arrays import Floats, Positions, spread_evenly
from autotune.space.candidates import Rows

MOST_FITTED = 250  # trials; it bounds the cost of a proposal however long the study
SLOW_NOISE = 0.5  # how slow a slow configuration is says little about the fast ones, so it is fitted loosely


@dataclass(frozen=True)
class Ranking:
    rows: Rows  # best first
    scores: Floats  # mean 0 and deviation 1; higher is better
    noise: Floats  # the variance to allow each score
    trials: int  # how many the rows were chosen from


def ranked(rows: Rows, costs: Floats) -> Ranking:
    chosen = _worth_fitting(costs)
    ranks = (rankdata(costs[chosen]) - 0.5) / len(chosen)
    normal = -ndtri(ranks)
    scores = (normal - normal.mean()) / max(normal.std(), 1e-6)
    return Ranking(rows[chosen], scores, SLOW_NOISE * (ranks - ranks.min()) ** 2, len(costs))


def _worth_fitting(costs: Floats) -> Positions:
    """The best trials, then an even spread of the rest."""
    best, rest = np.split(np.argsort(costs, kind="stable"), [MOST_FITTED // 2])
    return np.concatenate([best, rest[spread_evenly(len(rest), MOST_FITTED - len(best))]])
