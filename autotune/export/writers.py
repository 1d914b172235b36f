"""Write a study in the format asked for."""

import gzip
import json
from collections.abc import Callable
from pathlib import Path

from autotune.counters.catalogue import CATALOGUE
from autotune.counters.derived import figures
from autotune.errors import InputError
from autotune.export import Format
from autotune.export.documents import study_document
from autotune.export.header import HEADER, header
from autotune.export.source import SOURCE, source_text
from autotune.files import OutputKind, starts_like, write_file
from autotune.formats.csv import csv_text, recording_text
from autotune.formats.recording import RecordedTrial
from autotune.formats.t4 import t4_text
from autotune.store.records import Study, Trial


def export(study: Study, format: Format, output: Path | None, name: str | None = None, force: bool = False) -> str:
    if name and format is not Format.HEADER:
        raise InputError("--name is the prefix of a header's names; leave it out for other formats")
    origin = Path(study.description.path or "")
    if output and output.is_file() and origin.is_file() and output.samefile(origin) and not force:
        raise InputError(f"{output} is what study {study.name} was read from; name another file, or use --force")
    if format is Format.OPTUNA:
        from autotune.export.optuna_storage import write_optuna  # Optuna is slow to load

        if not output:
            raise InputError("an Optuna storage is an SQLite file; name it with --output")
        write_optuna(study, output, force)
        return ""
    writer, kind = _WRITERS[format]
    text = header(study, name) if name else writer(study)
    if output:
        content = gzip.compress(text.encode(), mtime=0) if output.suffix == ".gz" else text.encode()
        write_file(output, content, kind, force)
    return text


def _spreadsheet(study: Study) -> str:
    def row(trial: Trial) -> dict[str, object]:
        taken = {"number", "status", "reason", "time_ms", *CATALOGUE}
        config = {f"p.{name}" if name in taken else name: value for name, value in trial.config.items()}
        measured = trial.measurement
        result = {"status": measured.status.value, "reason": measured.reason, "time_ms": measured.time_ms}
        return {"number": trial.number, **config, **result, **study.counters(measured)}

    return csv_text(list(map(row, study.trials)))


def _t4(study: Study) -> str:
    about = {"kernel": study.description.space, "device": study.device.name, "sizes": study.description.sizes}
    return t4_text(_results(study), about)


def _results(study: Study) -> list[RecordedTrial]:
    """The default comes first, so that it is still the default in a replay. That derives its counters again."""

    def result(trial: Trial) -> RecordedTrial:
        measured, counted = trial.measurement, figures(trial.measurement, study.device)
        counters = {name: f.value for name, f in counted.items() if f.source != "derived" and not f.modelled}
        return RecordedTrial(trial.config, measured.status, measured.time_ms, counters, measured.samples_ms)

    return list(map(result, sorted(study.trials, key=lambda trial: trial.config != study.description.default)))


_WRITERS: dict[Format, tuple[Callable[[Study], str], OutputKind]] = {
    Format.HEADER: (header, HEADER),
    Format.SOURCE: (source_text, SOURCE),
    Format.OPTIONS: (lambda study: " ".join(study.finished.recipe.options) + "\n", OutputKind("a line of options")),
    Format.JSON: (
        lambda study: json.dumps(study_document(study), indent=1) + "\n",
        OutputKind(
            "a study in JSON", starts_like(r'\{\s+"study": [^\n]*\s+"device": [^\n]*\s+"trials": \d+,\s+"new_trials"')
        ),
    ),
    Format.CSV: (_spreadsheet, OutputKind("a table of trials")),
    Format.RECORDING: (lambda study: recording_text(_results(study)), OutputKind("a recording")),
    Format.T4: (_t4, OutputKind("a T4 file", starts_like(r'\{\s+"schema_version"[^}]*"autotuner": "autotune"'))),
}
