"""Pick a format's writer."""

import gzip
import json
from collections.abc import Callable
from pathlib import Path

from autotune.errors import InputError
from autotune.export import Format
from autotune.export.documents import study_document
from autotune.export.header import header
from autotune.export.t4 import t4
from autotune.export.tables import recording, spreadsheet
from autotune.files import write_file
from autotune.study.record import Study

_WRITERS: dict[Format, Callable[[Study], str]] = {
    Format.HEADER: header,
    Format.OPTIONS: lambda study: " ".join(study.finished.recipe.options) + "\n",
    Format.JSON: lambda study: json.dumps(study_document(study), indent=1) + "\n",
    Format.CSV: spreadsheet,
    Format.RECORDING: recording,
    Format.T4: t4,
}


def export(study: Study, format: Format, output: Path | None) -> str:
    if format is Format.OPTUNA:
        from autotune.export.optuna_storage import write_optuna  # Optuna is slow to load

        if not output:
            raise InputError("an Optuna storage is an SQLite file; name it with --output")
        write_optuna(study, output)
        return ""
    text = _WRITERS[format](study)
    if output:
        write_file(output, gzip.compress(text.encode(), mtime=0) if output.suffix == ".gz" else text.encode())
    return text
