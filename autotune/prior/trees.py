"""scikit-learn's boosted trees as plain arrays, which load with no pickle and under any version of it."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.search.history import Floats

SHIPPED = Path(__file__).with_name("trees.npz")
_CHUNK = 256  # rows at a time, to stay in the processor's cache


@dataclass(frozen=True)
class Trees:
    """Each tree is a row, filled out to full depth: the children of node n are 2n + 1 and 2n + 2."""

    names: NDArray[np.str_]  # of the features
    feature: NDArray[np.uint8]
    threshold: NDArray[np.float32]
    leaf: NDArray[np.float32]

    @classmethod
    def of(cls, regressor: Any, names: list[str]) -> "Trees":
        """From a fitted GradientBoostingRegressor."""
        features, thresholds, leaves = [], [], []
        for tree in (estimator.tree_ for estimator in regressor.estimators_[:, 0]):
            levels = [np.zeros(1, int)]
            for _ in range(regressor.max_depth):
                children = np.column_stack([tree.children_left[levels[-1]], tree.children_right[levels[-1]]])
                levels.append(np.where(children < 0, levels[-1][:, None], children).ravel())
            inner = np.concatenate(levels[:-1])
            features.append(np.maximum(tree.feature[inner], 0))
            thresholds.append(tree.threshold[inner])
            leaves.append(regressor.learning_rate * tree.value[levels[-1], 0, 0])
        leaves[0] = leaves[0] + regressor.init_.constant_.item()
        arrays = np.array(features, np.uint8), np.array(thresholds, np.float32), np.array(leaves, np.float32)
        return cls(np.array(names), *arrays)

    def __call__(self, table: Floats) -> Floats:
        return np.concatenate([self._predict(chunk) for chunk in np.split(table, range(_CHUNK, len(table), _CHUNK))])

    def _predict(self, table: Floats) -> Floats:
        """Making every test takes less time than following each row down, which reads memory at random."""
        goes_right = np.ascontiguousarray(table.T)[self.feature] > self.threshold[..., None]  # [tree, node, row]
        width = self.leaf.shape[1]
        reached = np.arange(width, dtype=np.min_scalar_type(width))[None, :, None]  # the leaf below each node
        while width := width // 2:
            left, right = reached[:, ::2], reached[:, 1::2]
            reached = left + goes_right[:, width - 1 : 2 * width - 1] * (right - left)
        return np.asarray(np.take_along_axis(self.leaf, reached[:, 0], axis=1).sum(axis=0))


Models = Mapping[str, Trees]  # as "gpu.counters": a kind of device, then what it predicts


def save(models: Models, path: Path) -> None:
    arrays = {f"{name}.{part}": array for name, trees in models.items() for part, array in vars(trees).items()}
    np.savez_compressed(path, **arrays)


@functools.cache
def load(path: Path = SHIPPED) -> Models:
    with np.load(path) as arrays:
        names = {key.rpartition(".")[0] for key in arrays}
        return {name: Trees(*(arrays[f"{name}.{part.name}"] for part in fields(Trees))) for name in names}
