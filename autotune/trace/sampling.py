"""Decide which work-groups to run and how much of them to log, so that the cost does not follow the grid.

A pilot of a few groups measures the work in one. A census then counts, without logging, as many groups as
that allows. Last, fewer groups are logged.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.space.elements import Array
from autotune.space.plan import LaunchPlan
from autotune.trace.launcher import Launcher
from autotune.trace.log import Log
from autotune.trace.sites import KernelMap

Grid = tuple[int, ...]  # work-groups in each of three dimensions

_DEEPEST_EDGE = 8
CENSUS_STEPS = 30_000_000  # runs of regions and sites
CENSUS_COUNTS = 1_500_000  # one for each work-item and region
CENSUS_GROUPS = 1024
CENSUS_WIDTH = 65_000  # work-items in dimension 0; PoCL compiles a kernel again for a wider grid
LOG_RECORDS = 600_000
EXTRA_RECORDS = 120_000  # light groups are logged in greater numbers, up to this
LOG_GROUPS = 64
LEAST_CAP = 4
TRACED_REPEATS = 6


@dataclass(frozen=True)
class GroupSample:
    groups: Array  # [group, dimension]
    weights: Array  # how many groups of the launch each stands for

    def __len__(self) -> int:
        return len(self.groups)


def landmarks(grid: Grid) -> GroupSample:
    """The first, middle and last group, and two corners off that diagonal, where a triangle differs."""
    last = [count - 1 for count in grid]
    groups = np.unique([(0, 0, 0), [count // 2 for count in grid], last, (last[0], 0, 0), (0, *last[1:])], axis=0)
    return GroupSample(groups, np.full(len(groups), math.prod(grid) / len(groups)))


def stratified(grid: Grid, most: float) -> GroupSample:
    """At most that many groups, but never fewer than the first, middle and last along each dimension."""
    axes = [_axis(grid[dimension], share, dimension) for dimension, share in enumerate(_shares(grid, most))]
    cells = np.array(list(itertools.product(*axes)))  # [group, dimension, position or weight]
    return GroupSample(cells[:, :, 0], cells[:, :, 1].prod(axis=1).astype(float))


def sampled_launches(launches: Sequence[LaunchPlan]) -> dict[int, float]:
    """Those to trace, each with the number that it stands for. Repeats differ only in their buffers."""
    weights: dict[int, float] = {}
    for table in {launch.table for launch in launches}:
        repeats = [index for index, launch in enumerate(launches) if launch.table == table]
        weights |= {repeats[at]: float(weight) for at, weight in _axis(len(repeats), TRACED_REPEATS, 0)}
    return weights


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
    spans = itertools.pairwise(np.linspace(edge, count - edge, share - 2 * edge + 1).round().astype(int).tolist())
    return edges + [(_near_centre(low, high, turn), high - low) for turn, (low, high) in enumerate(spans, dimension)]


def _near_centre(low: int, high: int, turn: int) -> int:
    """Rounding down and up by turns keeps a steady trend exact, and mixes odd positions with even ones."""
    return (low + high - 1 + turn % 2) // 2


@dataclass(frozen=True)
class Trace:
    log: Log
    groups: Array  # the logged ones, as [group, dimension]
    weights: Array  # how many groups of the launch each logged group stands for
    runs: Array  # of each region, in the whole launch
    strays: dict[int, int]
    counted_groups: int
    uniform: bool  # every counted group did the same work

    @property
    def neighbours(self) -> tuple[int, int] | None:
        """Two logged groups of which one runs after the other, from as near the middle as there are any."""
        numbers = {tuple(group): at for at, group in enumerate(self.groups.tolist())}
        pairs = [(at, numbers[x + 1, y, z]) for (x, y, z), at in numbers.items() if (x + 1, y, z) in numbers]
        return pairs[len(pairs) // 2] if pairs else None

    @property
    def steps(self) -> float:
        """Runs of regions and sites in the whole launch."""
        return float((_sites_by_region(self.log.kernel) + 1) @ self.runs)


def trace_launch(launcher: Launcher) -> Trace:
    counted, census, logged = _survey(launcher)
    logged = _with_a_neighbour(logged)
    log = _logged_run(launcher, logged, census)
    if (missed := _groups_with_missed_regions(census, log)).size:
        logged = _extended(logged, counted, missed)
        log = _logged_run(launcher, logged, census)
    runs, strays = census.runs_by_group @ counted.weights, census.strays | log.strays
    return Trace(log, logged.groups, logged.weights, runs, strays, len(counted), _is_uniform(census))


def _survey(launcher: Launcher) -> tuple[GroupSample, Log, GroupSample]:
    """The groups that were counted, their counts, and the groups to log."""
    sample = landmarks(launcher.grid)
    pilot = launcher.run(sample.groups)
    sites = _sites_by_region(launcher.kernel)
    steps, records = ((weights @ pilot.runs_by_group).max() for weights in (sites + 1, sites))
    if _is_uniform(pilot) and len(stratified(launcher.grid, 1)) * steps > CENSUS_STEPS:
        return sample, pilot, sample
    counted = stratified(launcher.grid, _census_groups(launcher, steps))
    logged = stratified(launcher.grid, min(EXTRA_RECORDS / max(records, 1), LOG_GROUPS, len(counted)))
    return counted, launcher.run(counted.groups), logged


def _with_a_neighbour(sample: GroupSample) -> GroupSample:
    """It stands for no group, and shows what a group shares with the next."""
    groups, middle = set(map(tuple, sample.groups.tolist())), sample.groups[len(sample) // 2] + (1, 0, 0)
    if middle[0] > sample.groups[:, 0].max() or any((x + 1, y, z) in groups for x, y, z in groups):
        return sample
    return GroupSample(np.vstack([sample.groups, middle]), np.append(sample.weights, 0))


def _sites_by_region(kernel: KernelMap) -> Array:
    return np.array([len(region.sites) for region in kernel.regions])


def _is_uniform(census: Log) -> bool:
    runs = census.runs_by_group
    return bool((runs == runs[:, :1]).all())


def _census_groups(launcher: Launcher, steps: int) -> float:
    counts = math.prod(launcher.local_size) * len(launcher.kernel.regions)
    return min(
        CENSUS_STEPS / max(steps, 1), CENSUS_COUNTS / counts, CENSUS_WIDTH / launcher.local_size[0], CENSUS_GROUPS
    )


def _logged_run(launcher: Launcher, sample: GroupSample, census: Log) -> Log:
    longest = np.maximum(census.runs.max(axis=1), 1)
    return launcher.run(sample.groups, _caps(launcher, longest, len(sample) * census.group_size))


def _caps(launcher: Launcher, longest: Array, items: int) -> Array:
    """One cap for all regions, so that short ones are logged in full. A power of two fits most loops' periods."""
    records = np.array([len(region.sites) + region.keyed / 4 for region in launcher.kernel.regions]) * items
    cap = 1 << int(longest.max()).bit_length()
    while cap > LEAST_CAP and records @ np.minimum(longest, cap) > LOG_RECORDS:
        cap //= 2
    return np.asarray(np.minimum(longest, cap))


def _groups_with_missed_regions(census: Log, log: Log) -> Array:
    """For each region that no logged group ran, a counted group that did."""
    missed = census.runs.any(axis=1) & ~log.runs.any(axis=1)
    return np.unique(census.runs_by_group[missed].argmax(axis=1))


def _extended(sample: GroupSample, other: GroupSample, chosen: Array) -> GroupSample:
    return GroupSample(
        np.vstack([sample.groups, other.groups[chosen]]), np.append(sample.weights, other.weights[chosen])
    )
