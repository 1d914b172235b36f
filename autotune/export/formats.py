"""Pick a format's writer."""

import gzip
import json
from collections.abc import Callable
from pathlib import Path

from autotune.errors import InputError
from autotune.export import Format
from autotune.export.documents import study_document
from autotune.export.header import HEADER, header
from autotune.export.t4 import t4
from autotune.export.tables import recording, spreadsheet
from autotune.files import Role, starts_like, write_file
from autotune.study.record import Study

_WRITERS: dict[Format, tuple[Callable[[Study], str], Role]] = {
    Format.HEADER: (header, HEADER),
    Format.OPTIONS: (lambda study: " ".join(study.finished.recipe.options) + "\n", Role("a line of options")),
    Format.JSON: (
        lambda study: json.dumps(study_document(study), indent=1) + "\n",
        Role(
            "a study in JSON", starts_like(r'\{\s+"study": [^\n]*\s+"device": [^\n]*\s+"trials": \d+,\s+"new_trials"')
        ),
    ),
    Format.CSV: (spreadsheet, Role("a table of trials")),
    Format.RECORDING: (recording, Role("a recording")),
    Format.T4: (t4, Role("a T4 file", starts_like(r'\{\s+"schema_version"[^}]*"autotuner": "autotune"'))),
}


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
    writer, role = _WRITERS[format]
    text = header(study, name) if name else writer(study)
    if output:
        content = gzip.compress(text.encode(), mtime=0) if output.suffix == ".gz" else text.encode()
        write_file(output, content, role, force)
    return text
