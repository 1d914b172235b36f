"""A recording: a measurement of every configuration, which stands in for a device. Each format is read into one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from autotune.config import Config, Value, config_text
from autotune.counters.catalogue import CATALOGUE
from autotune.counters.nvidia_metrics import from_nvidia
from autotune.errors import InputError
from autotune.measurement import Status
from autotune.space.candidates import Candidates, Columns, Mask, Rows

_RENAMED = {"local_memory_bytes": "local_mem_bytes", "private_memory_bytes": "private_mem_bytes"}


@dataclass(frozen=True)
class RecordedTrial:
    """One configuration, as a file holds it."""

    config: Config
    status: Status
    time_ms: float | None
    counters: dict[str, float] = field(default_factory=dict)  # no file can say "modelled", so these are measured
    samples_ms: Sequence[float] = ()


@dataclass(frozen=True)
class Recording:
    name: str
    digest: str  # of the decompressed content
    candidates: Candidates
    _positions: Mapping[bytes, int]
    _statuses: Sequence[Status]
    times_ms: NDArray[np.float64]  # NaN unless the status is ok
    _counters: Columns  # NaN where unknown

    @classmethod
    def of_columns(
        cls,
        name: str,
        digest: str,
        configs: Mapping[str, Sequence[Value]],
        statuses: Sequence[Status],
        times_ms: NDArray[np.float64],
        measured: Columns,
        known_beforehand: Columns,
    ) -> "Recording":
        """No two rows may hold the same configuration. The first is the default."""
        parameters = {
            parameter: sorted(dict.fromkeys(column), key=lambda value: (isinstance(value, str), value))
            for parameter, column in configs.items()
        }
        places = [{value: at for at, value in enumerate(values)} for values in parameters.values()]
        columns = [list(map(place.get, column)) for place, column in zip(places, configs.values(), strict=True)]
        rows = np.ascontiguousarray(np.array(columns, np.int32).T)
        positions = {row.tobytes(): at for at, row in enumerate(rows)}
        candidates = _candidates(parameters, rows, positions, known_beforehand)
        return cls(name, digest, candidates, positions, statuses, times_ms, measured | known_beforehand)

    @classmethod
    def of_results(cls, name: str, digest: str, results: Sequence[RecordedTrial]) -> "Recording":
        configs = {parameter: [result.config[parameter] for result in results] for parameter in results[0].config}
        counted = dict.fromkeys(counter for result in results for counter in result.counters)
        measured = {c: np.array([result.counters.get(c) for result in results], float) for c in counted}
        times_ms = np.array([result.time_ms for result in results], float)
        return cls.of_columns(name, digest, configs, [result.status for result in results], times_ms, measured, {})

    @property
    def default(self) -> Config:
        return self.candidates.config(self.candidates.rows[0])

    @property
    def optimum_ms(self) -> float | None:
        """None when every configuration failed."""
        return None if np.isnan(self.times_ms).all() else float(np.nanmin(self.times_ms))

    def lookup(self, config: Mapping[str, Value]) -> tuple[Status, float | None, dict[str, float]]:
        """The status, the time in ms, and the `s.` and `c.` columns under their recorded names."""
        row = self.candidates.row(config)
        if row is None or (at := self._positions.get(row.tobytes())) is None:
            raise InputError(f"{self.name} has no row for {config_text(config)}; choose a recorded configuration")
        status = self._statuses[at]
        counters = {name: float(column[at]) for name, column in self._counters.items() if not math.isnan(column[at])}
        return status, float(self.times_ms[at]) if status is Status.OK else None, counters


def recorded_counters(columns: Mapping[str, float]) -> dict[str, float]:
    """A recording's columns under their catalogue names. Those that have none are left out."""
    renamed = {_RENAMED.get(name, name): value for name, value in columns.items()}
    return from_nvidia(columns) | {name: value for name, value in renamed.items() if name in CATALOGUE}


def _candidates(
    parameters: dict[str, list[Value]], rows: Rows, positions: Mapping[bytes, int], known_columns: Columns
) -> Candidates:
    def find(some: Rows) -> NDArray[np.intp]:
        as_bytes = np.ascontiguousarray(some, np.int32).view(f"V{rows[0].nbytes}").ravel().tolist()
        return np.array([positions.get(row, -1) for row in as_bytes], np.intp)

    def valid(some: Rows) -> Mask:
        return find(some) >= 0

    def known(some: Rows) -> Columns:
        at = find(some if known_columns else some[:0])
        return {name: np.where(at >= 0, column[at], np.nan) for name, column in known_columns.items()}

    return Candidates(parameters, rows, len(rows), valid, known)
