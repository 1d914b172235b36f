"""A study's trials as CSV: for a spreadsheet, or as a recording that stands in for the device."""

import csv
import io
from collections.abc import Mapping, Sequence

from autotune.counters.catalogue import CATALOGUE
from autotune.counters.derived import figures
from autotune.study.record import Study, Trial

_KNOWN_BEFOREHAND = ("work_items", "work_groups", "group_size", "group_width")
_RESULT_COLUMNS = ("number", "status", "reason", "time_ms")


def spreadsheet(study: Study) -> str:
    def row(trial: Trial) -> dict[str, object]:
        taken = {*_RESULT_COLUMNS, *CATALOGUE}
        config = {f"p.{name}" if name in taken else name: value for name, value in trial.config.items()}
        measured = trial.measurement
        result = {"status": measured.status.value, "reason": measured.reason, "time_ms": measured.time_ms}
        return {"number": trial.number, **config, **result, **study.counters(measured)}

    return _csv(list(map(row, study.trials)))


def recording(study: Study) -> str:
    """The default is the first row. Derived counters are left out, since reading works them out again."""

    def row(trial: Trial) -> dict[str, object]:
        counted = figures(trial.measurement, study.device)
        # A recording cannot say which counters are modelled, so it holds only those that are not.
        measured = {name: f.value for name, f in counted.items() if f.source != "derived" and not f.modelled}
        return {
            **{f"p.{name}": value for name, value in trial.config.items()},
            **{f"s.{name}": measured.pop(name) for name in _KNOWN_BEFOREHAND if name in measured},
            "status": trial.measurement.status.value,
            "time_ms": trial.measurement.time_ms and float(f"{trial.measurement.time_ms:.6g}"),
            **{f"c.{name}": _five_digits(value) for name, value in measured.items()},
        }

    return _csv(list(map(row, sorted(study.trials, key=lambda trial: trial.config != study.description.default))))


def _five_digits(value: float) -> float:
    rounded = float(f"{value:.5g}")
    return int(rounded) if rounded % 1 == 0 else rounded


def _csv(rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    columns = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _inert(cell) for name, cell in row.items()} for row in rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet would take such text for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else cell
