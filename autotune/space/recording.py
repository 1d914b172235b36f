"""Reads a recording: a table with a measurement of every configuration, which stands in for a device."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autotune.config import Config, Value, config_text
from autotune.errors import InputError, suggestion
from autotune.measurement import Status
from autotune.space.candidates import Candidates, Columns, Mask, Rows
from autotune.space.sheet import Sheet, read_content, read_sheet

_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class Recording:
    name: str
    digest: str  # of the decompressed content
    candidates: Candidates
    _positions: Mapping[bytes, int]
    _statuses: Sequence[Status]
    _times_ms: NDArray[np.float64]  # NaN unless the status is ok
    _counters: Columns  # NaN where unknown

    @property
    def default(self) -> Config:
        return self.candidates.config(self.candidates.rows[0])

    @property
    def optimum_ms(self) -> float | None:
        """None when every configuration failed."""
        return None if np.isnan(self._times_ms).all() else float(np.nanmin(self._times_ms))

    def lookup(self, config: Mapping[str, Value]) -> tuple[Status, float | None, dict[str, float]]:
        """The status, the time in ms, and the `s.` and `c.` columns under their recorded names."""
        row = self.candidates.row(config)
        if row is None or (at := self._positions.get(row.tobytes())) is None:
            raise InputError(f"{self.name} has no row for {config_text(config)}; choose a recorded configuration")
        status = self._statuses[at]
        counters = {name: float(column[at]) for name, column in self._counters.items() if not math.isnan(column[at])}
        return status, float(self._times_ms[at]) if status is Status.OK else None, counters


def read_recording(path: Path) -> Recording:
    content = read_content(path)
    table = read_sheet(path, content)
    parameters, rows = _parameters(table)
    positions = _positions(table, rows)
    statuses = [_status(table, at) for at in range(len(rows))]
    known, measured = ({name: _numbers(table, at) for name, at in table.named(kind).items()} for kind in ("s.", "c."))
    return Recording(
        path.name.removesuffix(".gz").removesuffix(".csv"),
        hashlib.sha256(content).hexdigest(),
        _candidates(parameters, rows, positions, known),
        positions,
        statuses,
        _times_ms(table, statuses),
        measured | known,
    )


def _parameters(table: Sheet) -> tuple[dict[str, list[Value]], Rows]:
    parsed = {name: _parameter(table, heading) for name, heading in table.named("p.").items()}
    rows = np.array([positions for _, positions in parsed.values()], np.int32).T
    return {name: values for name, (values, _) in parsed.items()}, np.ascontiguousarray(rows)


def _parameter(table: Sheet, heading: str) -> tuple[list[Value], list[int]]:
    """The column's values in order, and each row's position among them."""
    cells = table.columns[heading]
    if "" in cells:
        raise table.error(cells.index(""), heading, "the value is empty; every row needs one for each parameter")
    by_text = {text: _value(text.removeprefix("'")) for text in dict.fromkeys(cells)}
    values = sorted(dict.fromkeys(by_text.values()), key=lambda value: (isinstance(value, str), value))
    position = {value: at for at, value in enumerate(values)}
    return values, [position[by_text[text]] for text in cells]


def _value(text: str) -> Value:
    try:
        number = float(text)
    except ValueError:
        return _BOOLEANS.get(text.lower(), text)
    if not math.isfinite(number):
        return text
    return int(text) if text.lstrip("+-").isdecimal() else number


def _positions(table: Sheet, rows: Rows) -> dict[bytes, int]:
    positions: dict[bytes, int] = {}
    for at, row in enumerate(rows):
        if (first := positions.setdefault(row.tobytes(), at)) != at:
            lines = f"{table.line_numbers[first]} and {table.line_numbers[at]}"
            raise InputError(f"{table.path}: rows {lines} hold the same configuration; keep one")
    return positions


def _status(table: Sheet, at: int) -> Status:
    text = table.columns["status"][at]
    try:
        return Status(text.lower())
    except ValueError:
        raise table.error(at, "status", f"unknown status {text!r}; {suggestion(text, map(str, Status))}") from None


def _numbers(table: Sheet, heading: str) -> NDArray[np.float64]:
    return np.array([_number(table, at, heading) for at in range(len(table.line_numbers))])


def _number(table: Sheet, at: int, heading: str) -> float:
    text = table.columns[heading][at]
    try:
        number = float(text or "nan")
    except ValueError:
        number = math.inf
    if math.isinf(number):
        raise table.error(at, heading, f"{text!r} is not a finite number; write one, or leave it empty if unknown")
    return number


def _times_ms(table: Sheet, statuses: Sequence[Status]) -> NDArray[np.float64]:
    times_ms, ok = _numbers(table, "time_ms"), np.array([status is Status.OK for status in statuses])
    if (untimed := ok & ~(times_ms > 0)).any():
        raise table.error(int(untimed.argmax()), "time_ms", "an ok row needs a time above 0; give one, or fail the row")
    return np.where(ok, times_ms, np.nan)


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
