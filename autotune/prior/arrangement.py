"""How configurations lay a kernel's work-items out over work-groups and waves. Each value is a column of them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autotune.prior.baseline import Baseline
from autotune.search.history import Floats
from autotune.space.candidates import Columns

IDLE = {
    "fold": 0, "restrict": 0, "swap": 0, "split": 1, "stage": 0, "vector": 1, "pad": 0, "unroll": 0,
    "coarsen_x": 1, "coarsen_y": 1, "coarsen_z": 1, "group_x": 0, "group_y": 0, "group_z": 0,
}  # fmt: skip


@dataclass(frozen=True)
class Arrangement:
    baseline: Baseline
    settings: Columns  # every rewrite's parameters

    @classmethod
    def of(cls, baseline: Baseline, count: int, given: Columns) -> "Arrangement":
        """A parameter that is not given leaves the kernel as it is."""
        settings = {name: np.maximum(given.get(name, np.zeros(count)), idle) for name, idle in IDLE.items()}
        for axis, own in zip("xyz", baseline.local_size, strict=True):
            settings[f"group_{axis}"] = np.where(settings[f"group_{axis}"] > 0, settings[f"group_{axis}"], own)
        return cls(baseline, settings)

    def __len__(self) -> int:
        return len(self["swap"])

    def __getitem__(self, name: str) -> Floats:
        return self.settings[name]

    def swapped(self, values: tuple[float, float, float]) -> list[Floats]:
        x, y, z = values
        return [np.where(self["swap"], y, x), np.where(self["swap"], x, y), np.full(len(self), z)]

    @cached_property
    def group(self) -> list[Floats]:
        return [self[f"group_{axis}"] for axis in "xyz"]

    @cached_property
    def copies(self) -> list[Floats]:
        return [self[f"coarsen_{axis}"] for axis in "xyz"]

    @cached_property
    def lanes(self) -> Floats:
        return np.minimum(self["vector"], self["coarsen_x"])

    @cached_property
    def neighbours(self) -> list[Floats]:
        """The copies that lie side by side. Those in x lie a work-group apart, but for a vector's."""
        return [self.lanes, *self.copies[1:]]

    @cached_property
    def tile(self) -> list[Floats]:
        """The work-items as written that one work-group does."""
        sizes = self.swapped(self.baseline.global_size)
        return [np.minimum(g * c, n) for g, c, n in zip(self.group, self.copies, sizes, strict=True)]

    @cached_property
    def groups(self) -> Floats:
        sizes = self.swapped(self.baseline.global_size)
        return np.asarray(math.prod(np.ceil(n / tile) for n, tile in zip(sizes, self.tile, strict=True)))

    @cached_property
    def groups_per_unit(self) -> Floats:
        """On the busiest compute unit."""
        return np.asarray(np.ceil(self.groups / self.baseline.machine.compute_units))

    @cached_property
    def crowding(self) -> Floats:
        """Above 1 where compute units idle, so that the peaks are out of reach."""
        return np.asarray(self.groups_per_unit * self.baseline.machine.compute_units / self.groups)

    @cached_property
    def instruction_ms(self) -> Floats:
        """The device's time for one instruction of one wave, going by its peak of multiply-adds."""
        machine = self.baseline.machine
        return np.asarray(self.crowding * 2 * machine.wave_width / machine.float_gflop_per_s / 1e6)

    @cached_property
    def group_size(self) -> Floats:
        return np.asarray(math.prod(self.group) * self["split"])

    @cached_property
    def wave_width(self) -> Floats:
        """A CPU's compiler packs only the work-items of one row, and only if they fill a vector."""
        machine = self.baseline.machine
        return np.where(machine.is_gpu | (self.group[0] * self["split"] >= machine.wave_width), machine.wave_width, 1)

    @cached_property
    def waves_per_group(self) -> Floats:
        return np.asarray(np.ceil(self.group_size / self.wave_width))

    @cached_property
    def waves(self) -> Floats:
        return np.asarray(self.groups * self.baseline.launches * self.waves_per_group)

    @cached_property
    def work_items(self) -> Floats:
        return np.asarray(self.groups * self.baseline.launches * self.group_size)

    @cached_property
    def wave_shape(self) -> list[Floats]:
        """How many work-items in x, y and z, and how many of each one's workers, a wave holds.

        `split` makes neighbours of whichever of x and the workers touch neighbouring elements.
        """
        walking = [one for one, _ in self.baseline.patterns if one.is_in_loop and one.steps[0]]
        x_is_first = sum((one.steps[0] == one.bytes) - (one.loop_step == one.bytes) for one in walking) > 0
        extents, room, shape = [*self.group, self["split"]], self.wave_width, [self.wave_width] * 4
        for axis in (0, 3, 1, 2) if x_is_first else (3, 0, 1, 2):
            shape[axis] = np.minimum(extents[axis], room)
            room = np.maximum(room / shape[axis], 1)
        return shape

    @cached_property
    def workers(self) -> Floats:
        """That share a work-item's loops. `split` shares none that stores, unless the buffers are apart."""
        return np.where(self.reorders, self["split"], 1)

    @cached_property
    def reorders(self) -> Floats:
        """1 where a compiler may move loads out of a loop or together. It moves none across a store that may alias."""
        only_loads = all(one.operation == "load" for one, _ in self.baseline.patterns if one.is_in_loop)
        return np.maximum(self["restrict"], only_loads)
