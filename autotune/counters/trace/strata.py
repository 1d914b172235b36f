"""Choose work-groups that stand for a whole grid: those at its edges, and a spread of the interior."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from autotune.counters.trace.layout import Array

Grid = tuple[int, ...]  # work-groups in each of three dimensions

_DEEPEST_EDGE = 8


@dataclass(frozen=True)
class Sample:
    groups: Array  # [group, dimension]
    weights: Array  # how many groups of the launch each stands for

    def __len__(self) -> int:
        return len(self.groups)


def landmarks(grid: Grid) -> Sample:
    """The first, middle and last group, and two corners off that diagonal, where a triangle differs."""
    last = [count - 1 for count in grid]
    groups = np.unique([(0, 0, 0), [count // 2 for count in grid], last, (last[0], 0, 0), (0, *last[1:])], axis=0)
    return Sample(groups, np.full(len(groups), math.prod(grid) / len(groups)))


def stratified(grid: Grid, most: float) -> Sample:
    """At most that many groups, but never fewer than the first, middle and last along each dimension."""
    axes = [_axis(grid[dimension], share, dimension) for dimension, share in enumerate(_shares(grid, most))]
    cells = np.array(list(itertools.product(*axes)))  # [group, dimension, position or weight]
    return Sample(cells[:, :, 0], cells[:, :, 1].prod(axis=1).astype(float))


def _shares(grid: Grid, most: float) -> list[int]:
    """Short dimensions go first, and leave what they cannot use to the long ones."""
    shares = [1] * len(grid)
    for done, dimension in enumerate(np.argsort(grid)):
        even_share = int((most / math.prod(shares)) ** (1 / (len(grid) - done)) + 1e-9)
        shares[dimension] = min(grid[dimension], max(even_share, 3))
    return shares


def _axis(count: int, share: int, dimension: int) -> list[tuple[int, int]]:
    """Positions along one dimension, each with the number that it stands for."""
    if share >= count:
        return [(position, 1) for position in range(count)]
    edge = min(max(share // 3, 1), _DEEPEST_EDGE)
    edges = [(position, 1) for position in (*range(edge), *range(count - edge, count))]
    strata = itertools.pairwise(np.linspace(edge, count - edge, share - 2 * edge + 1).round().astype(int).tolist())
    return edges + [(_near_centre(low, high, turn), high - low) for turn, (low, high) in enumerate(strata, dimension)]


def _near_centre(low: int, high: int, turn: int) -> int:
    """Rounding down and up by turns keeps a steady trend exact, and mixes odd positions with even ones."""
    return (low + high - 1 + turn % 2) // 2
