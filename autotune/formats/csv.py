"""Recordings as CSV: written, and read in the forms that programs and spreadsheets save."""

import csv
import hashlib
import io
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autotune.config import Value
from autotune.errors import InputError, suggestion
from autotune.formats.recording import RecordedTrial, Recording
from autotune.formats.text import read_bytes
from autotune.log import logger
from autotune.measurement import Status

_COLUMNS = "a recording has the columns p.<PARAMETER>, status and time_ms, and may have s.<name> and c.<counter>"
_KNOWN_BEFOREHAND = ("work_items", "work_groups", "group_size", "group_width")
_BOOLEANS = {"true": True, "false": False}
_SEPARATOR = re.compile(r'([,;\t])[ "]*(?:status|time_ms)\b', re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")

_Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: dict[str, Sequence[str]]
    line_numbers: list[int]

    def named(self, prefix: str) -> dict[str, str]:
        """Column headings by their names without the prefix."""
        return {heading.removeprefix(prefix): heading for heading in self.columns if heading.startswith(prefix)}

    def error(self, at: int, heading: str, problem: str) -> InputError:
        return InputError(f"{self.path}: row {self.line_numbers[at]}, column {heading}: {problem}")


def read_recording(path: Path) -> Recording:
    content = read_bytes(path)
    table = _sheet(path, content)
    configs = {name: _parameter(table, heading) for name, heading in table.named("p.").items()}
    _require_distinct(table, configs)
    statuses = [_status(table, at) for at in range(len(table.line_numbers))]
    known, measured = ({name: _numbers(table, at) for name, at in table.named(kind).items()} for kind in ("s.", "c."))
    name, digest = path.name.removesuffix(".gz").removesuffix(".csv"), hashlib.sha256(content).hexdigest()
    return Recording.of_columns(name, digest, configs, statuses, _times_ms(table, statuses), measured, known)


def recording_text(results: Sequence[RecordedTrial]) -> str:
    def row(result: RecordedTrial) -> dict[str, object]:
        measured = dict(result.counters)
        return {
            **{f"p.{name}": value for name, value in result.config.items()},
            **{f"s.{name}": measured.pop(name) for name in _KNOWN_BEFOREHAND if name in measured},
            "status": result.status.value,
            "time_ms": result.time_ms and float(f"{result.time_ms:.6g}"),
            **{f"c.{name}": _five_digits(value) for name, value in measured.items()},
        }

    return csv_text(list(map(row, results)))


def csv_text(rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    columns = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _inert(cell) for name, cell in row.items()} for row in rows)
    return text.getvalue()


def _five_digits(value: float) -> float:
    rounded = float(f"{value:.5g}")
    return int(rounded) if rounded % 1 == 0 else rounded


def _inert(cell: object) -> object:
    """A spreadsheet would take such text for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else cell


def _sheet(path: Path, content: bytes) -> Sheet:
    lines = _lines(path, content)
    titles = next((at for at, (_, cells) in enumerate(lines) if "status" in map(_heading, cells)), 0)
    if len(lines) - titles < 2:
        raise InputError(f"{path}: there are no configurations; write a header, then one row for each")
    header, body = list(map(_heading, lines[titles][1])), lines[titles + 1 :]
    known = _known_headings(path, header)
    for number, cells in body:
        if len(cells) < len(header) - (header[-1] == "") or any(cells[len(header) :]):
            raise InputError(f"{path}: row {number} has {len(cells)} cells; give it {len(header)}, one for each column")
    columns = zip(header, zip(*(cells for _, cells in body), strict=False), strict=False)
    return Sheet(path, {name: column for name, column in columns if name in known}, [number for number, _ in body])


def _lines(path: Path, content: bytes) -> list[_Line]:
    try:
        text = content.decode("utf-8-sig")
        separator = found[1] if (found := _SEPARATOR.search(text)) else ","
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if "".join(cells).strip()]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path}: this is not CSV text in UTF-8 ({error}); save it as such") from error
    if separator == ";":  # which spreadsheets use where the comma is the decimal mark
        return [(n, [c.replace(",", ".") if _DECIMAL_COMMA.fullmatch(c) else c for c in cells]) for n, cells in lines]
    return lines


def _heading(cell: str) -> str:
    """Only a parameter's name keeps its case."""
    return f"p.{cell[2:]}" if cell.lower().startswith("p.") else cell.lower()


def _known_headings(path: Path, header: list[str]) -> list[str]:
    known = [name for name in header if re.fullmatch(r"status|time_ms|[psc]\..+", name)]
    for heading in ("status", "time_ms"):
        if heading not in known:
            raise InputError(f"{path}: the column {heading} is missing; {_COLUMNS}")
    for heading, count in Counter(known).items():
        if count > 1:
            raise InputError(f"{path}: the column {heading} appears {count} times; keep one")
    if not any(heading.startswith("p.") for heading in known):
        raise InputError(f"{path}: there is no parameter column; {_COLUMNS}")
    if ignored := [name for name in header if name and name not in known]:
        logger.warning("{}: ignoring {}; {}", path, ", ".join(ignored), _COLUMNS)
    return known


def _parameter(table: Sheet, heading: str) -> list[Value]:
    cells = table.columns[heading]
    if "" in cells:
        raise table.error(cells.index(""), heading, "the value is empty; every row needs one for each parameter")
    by_text = {text: _value(text.removeprefix("'")) for text in dict.fromkeys(cells)}
    return [by_text[text] for text in cells]


def _require_distinct(table: Sheet, configs: Mapping[str, Sequence[Value]]) -> None:
    lines: dict[tuple[Value, ...], int] = {}
    for line, config in zip(table.line_numbers, zip(*configs.values(), strict=True), strict=True):
        if (first := lines.setdefault(config, line)) != line:
            raise InputError(f"{table.path}: rows {first} and {line} hold the same configuration; keep one")


def _value(text: str) -> Value:
    try:
        number = float(text)
    except ValueError:
        return _BOOLEANS.get(text.lower(), text)
    if not math.isfinite(number):
        return text
    return int(text) if text.lstrip("+-").isdecimal() else number


def _status(table: Sheet, at: int) -> Status:
    text = table.columns["status"][at]
    try:
        return Status(text.lower())
    except ValueError:
        raise table.error(at, "status", f"unknown status {text!r}; {suggestion(text, map(str, Status))}") from None


def _numbers(table: Sheet, heading: str) -> NDArray[np.floating]:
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
