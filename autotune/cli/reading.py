"""The commands that read what is stored."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import autotune
from autotune.cli import options as o
from autotune.config import config_text, macro_text
from autotune.errors import InputError
from autotune.export import Format
from autotune.files import require_not_database
from autotune.wording import digits, factor


def list_studies(db: o.Db = None, json: o.Json = False, verbose: o.Verbose = False, quiet: o.Quiet = False) -> None:
    """List the stored studies, the latest first."""
    from autotune.cli.terminal import say, show_json, show_table
    from autotune.export.documents import summary_document

    studies = list(map(summary_document, autotune.list_studies(db)))
    if json:
        return show_json(studies)
    if not studies:
        return say("There are no studies yet. Start one with: autotune tune transpose")
    rows = [
        (
            s["study"], s["space"], config_text(s["sizes"]), s["device"], s["trials"],
            digits(s["best"]["time_ms"]) if s["best"] else "unfinished", s["speedup"] and factor(s["speedup"]),
            s["updated"][:16].replace("T", " "),
        )
        for s in studies
    ]  # fmt: skip
    return show_table(["study", "space", "sizes", "device", ">trials", ">best ms", ">speed-up", "updated (UTC)"], rows)


def trials(
    study: o.StudyName = None,
    named: o.StudyOption = None,
    db: o.Db = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
) -> None:
    """List a study's trials, in the order proposed."""
    from autotune.cli.terminal import show_json, show_table
    from autotune.export.documents import trials_document

    found = autotune.load_study(study or named, db)
    if json:
        return show_json(trials_document(found))
    rows = [
        (t.number, *map(macro_text, t.config.values()), m.status, m.time_ms and digits(m.time_ms, 4), m.reason)
        for t, m in ((trial, trial.measurement) for trial in found.trials)
    ]
    return show_table([">#", *(f">{name}" for name in found.description.parameters), "status", ">ms", "reason"], rows)


def explain(
    study: o.StudyName = None,
    against: Annotated[
        str, Option(metavar="default|A=1,B=2", help="Parameters left out keep the winner's values.")
    ] = "default",
    named: o.StudyOption = None,
    db: o.Db = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
) -> None:
    """Say why the winner beats the default, or a rival."""
    from autotune.cli.results import show_diff, show_pair, show_reasons, show_rewrites, show_steps
    from autotune.cli.terminal import say, set_up_logs, show_json
    from autotune.export.documents import explanation_document, rewrites_document
    from autotune.export.source import source_diff

    set_up_logs(verbose, quiet)
    found = autotune.load_study(study or named, db)
    other = None if against == "default" else o.assignments([against], "--against")
    explanation = autotune.explain_study(found, other, db=db)
    if json:
        rewrites = {"rewrites": rewrites_document(found.finished), "diff": "\n".join(source_diff(found)) or None}
        return show_json({"study": found.name} | explanation_document(explanation) | rewrites)
    say(f"Study {found.name} on {found.device.name}\n")
    show_pair(found, explanation)
    show_rewrites(found)
    show_steps(found)
    show_reasons(explanation, in_full=True)
    return show_diff(found)


def export(
    study: o.StudyName = None,
    format: Annotated[
        Format, Option("--format", "-f", help="header, source and options hold the winner.")
    ] = Format.HEADER,
    output: Annotated[Path | None, Option("--output", "-o", help="[default: standard output]")] = None,
    name: o.HeaderName = None,
    force: o.Force = False,
    named: o.StudyOption = None,
    db: o.Db = None,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
) -> None:
    """Write the winner, or the whole study, for other programs."""
    found = autotune.load_study(study or named, db)
    output = None if str(output) == "-" else output
    if output:
        require_not_database(output, db)
    text = autotune.export_study(found, format, output, name=name, force=force)
    if not output:
        print(text, end="")
    rewritten = found.ending and found.ending.recipe.rewritten
    if format in (Format.HEADER, Format.OPTIONS) and rewritten and rewritten.source:
        fix = "use --format source, `autotune build` or `autotune run`"
        print(
            f"warning: this is for the kernel as written. The winner is rewritten; for its gain, {fix}", file=sys.stderr
        )


def dashboard(
    study: o.StudyName = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.html", help="Write one file that opens offline.")
    ] = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="0 takes any free one. [default: 8377 if it is free]")
    ] = None,
    force: o.Force = False,
    named: o.StudyOption = None,
    db: o.Db = None,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
) -> None:
    """Serve the live dashboard, or write it as one file."""
    if output is None:
        return _serve(db, study or named, port, quiet)
    if port is not None:
        raise InputError("--output writes a file and --port serves pages; give one")
    from autotune.dashboard.views import write_report

    write_report(output, study or named, db, force)
    return print(output)


def _serve(db: Path | None, study: str | None, port: int | None, quiet: bool) -> None:
    from autotune.dashboard.server import serve

    def ready(url: str) -> None:
        print(url, flush=True)
        if not quiet:
            print("The dashboard follows the database as it changes. Ctrl-C stops it.", file=sys.stderr)

    serve(db, study, port, ready)
    raise Exit(130)  # it returns only on Ctrl-C
