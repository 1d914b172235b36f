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


def diagonal(grid: Grid) -> Sample:
    """The first, middle and last group."""
    groups = np.unique([(0, 0, 0), [count // 2 for count in grid], [count - 1 for count in grid]], axis=0)
    return Sample(groups, np.full(len(groups), math.prod(grid) / len(groups)))


def stratified(grid: Grid, most: float) -> Sample:
    """At most that many groups, but never fewer than the first, middle and last along each dimension."""
    axes = [_axis(count, share) for count, share in zip(grid, _shares(grid, most), strict=True)]
    cells = np.array(list(itertools.product(*axes)))  # [group, dimension, position or weight]
    return Sample(cells[:, :, 0], cells[:, :, 1].prod(axis=1).astype(float))


def _shares(grid: Grid, most: float) -> list[int]:
    """Short dimensions go first, and leave what they cannot use to the long ones."""
    shares = [1] * len(grid)
    for done, dimension in enumerate(np.argsort(grid)):
        even_share = int((most / math.prod(shares)) ** (1 / (len(grid) - done)) + 1e-9)
        shares[dimension] = min(grid[dimension], max(even_share, 3))
    return shares


def _axis(count: int, share: int) -> list[tuple[int, int]]:
    """Positions along one dimension, each with the number that it stands for."""
    if share >= count:
        return [(position, 1) for position in range(count)]
    edge = min(max(share // 3, 1), _DEEPEST_EDGE)
    bounds = np.linspace(edge, count - edge, share - 2 * edge + 1).round().astype(int).tolist()
    # Rounding centres down and up by turns keeps a steady trend exact, and mixes odd positions with even ones.
    interior = [
        ((low + high - 1 + turn % 2) // 2, high - low) for turn, (low, high) in enumerate(itertools.pairwise(bounds))
    ]
    return [
        *((position, 1) for position in range(edge)),
        *interior,
        *((count - edge + step, 1) for step in range(edge)),
    ]
