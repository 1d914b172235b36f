"""The configurations a search may propose, as a table of numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from autotune.config import Config, Value

Rows = NDArray[np.int32]  # one row per configuration; each column is a position in that parameter's values
Mask = NDArray[np.bool_]
Columns = dict[str, NDArray[np.floating]]


def nothing_known(rows: Rows) -> Columns:
    return {}


@dataclass(frozen=True)
class Candidates:
    parameters: Mapping[str, Sequence[Value]]
    rows: Rows  # every valid configuration, or a random sample of them when there are too many
    count: int  # how many are valid; an estimate when `rows` is a sample
    valid: Callable[[Rows], Mask]  # answers for any rows, listed or not
    known: Callable[[Rows], Columns] = nothing_known  # counters known before compiling, such as work_groups

    @property
    def complete(self) -> bool:
        return len(self.rows) == self.count

    def config(self, row: Sequence[int] | Rows) -> Config:
        return {name: values[at] for (name, values), at in zip(self.parameters.items(), row, strict=True)}

    def row(self, config: Mapping[str, Value]) -> Rows | None:
        """None when a parameter is missing or its value is not in the list."""
        if config.keys() != self.parameters.keys():
            return None
        try:
            return np.array([values.index(config[name]) for name, values in self.parameters.items()], np.int32)
        except ValueError:
            return None

    def __contains__(self, config: Mapping[str, Value]) -> bool:
        row = self.row(config)
        return row is not None and bool(self.valid(row[None])[0])
