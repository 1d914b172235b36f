"""The commands that read what is stored."""

import sys
from pathlib import Path

import click
from click import IntRange, option
from click.exceptions import Exit

import autotune
from autotune.cli import options as o
from autotune.config import config_text, macro_text
from autotune.errors import InputError
from autotune.export import Format
from autotune.files import require_not_database
from autotune.wording import digits, factor


@click.command("list")
@o.DB
@o.JSON
@o.VERBOSE
@o.QUIET
def list_studies(db: Path | None, json: bool, verbose: bool, quiet: bool) -> None:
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


@click.command()
@o.STUDY_NAME
@o.STUDY_OPTION
@o.DB
@o.JSON
@o.VERBOSE
@o.QUIET
def trials(study: str | None, named: str | None, db: Path | None, json: bool, verbose: bool, quiet: bool) -> None:
    """List a study's trials, in the order proposed."""
    from autotune.cli.terminal import show_json, show_table
    from autotune.export.documents import trials_document

    found = autotune.load_study(study or named, db)
    if json:
        return show_json(trials_document(found))
    amounts = {">ms": "time_ms"} | ({">mJ": "energy_mj"} if any(t.measurement.energy for t in found.trials) else {})
    rows = [
        (
            t.number, *map(macro_text, t.config.values()), m.status,
            *(getattr(m, key) and digits(getattr(m, key), 4) for key in amounts.values()), m.reason,
        )
        for t, m in ((trial, trial.measurement) for trial in found.trials)
    ]  # fmt: skip
    names = (f">{name}" for name in found.description.parameters)
    return show_table([">#", *names, "status", *amounts, "reason"], rows)


@click.command()
@o.STUDY_NAME
@option("--against", default="default", metavar="default|A=1,B=2", help="Parameters left out keep the winner's values.")
@o.STUDY_OPTION
@o.DB
@o.JSON
@o.VERBOSE
@o.QUIET
def explain(
    study: str | None, against: str, named: str | None, db: Path | None, json: bool, verbose: bool, quiet: bool
) -> None:
    """Say why the winner beats the default, or a rival."""
    from autotune.cli.results import show_diff, show_pair, show_reasons, show_rewrites, show_warnings
    from autotune.cli.terminal import say, set_up_logs, show_json
    from autotune.export.documents import explanation_document, rewrites_document
    from autotune.export.source import source_diff

    set_up_logs(verbose, quiet)
    found = autotune.load_study(study or named, db)
    other = None if against == "default" else o.assignments([against], "--against")
    explanation = autotune.explain_study(found, other, db=db)
    if json:
        rewrites = rewrites_document(found, None if other else explanation)
        more = {"rewrites": rewrites, "diff": "\n".join(source_diff(found)) or None}
        return show_json({"study": found.name} | explanation_document(explanation) | more)
    say(f"Study {found.name} on {found.device.name}\n")
    show_pair(found, explanation)
    show_warnings(explanation.warnings)
    show_rewrites(found)
    show_reasons(explanation, in_full=True)
    return show_diff(found)


@click.command()
@o.STUDY_NAME
@o.one_of("--format", "-f", default=Format.HEADER, help="header, source and options hold the winner.")
@option("--output", "-o", type=o.PATH, help="[default: standard output]")
@o.HEADER_NAME
@o.FORCE
@o.STUDY_OPTION
@o.DB
@o.VERBOSE
@o.QUIET
def export(
    study: str | None,
    format: Format,
    output: Path | None,
    name: str | None,
    force: bool,
    named: str | None,
    db: Path | None,
    verbose: bool,
    quiet: bool,
) -> None:
    """Write the winner, or the whole study, for other programs."""
    found = autotune.load_study(study or named, db)
    output = None if str(output) == "-" else output
    if output:
        require_not_database(output, db)
    text = autotune.export_study(found, format, output, name=name, force=force)
    if not output:
        print(text, end="")
    for warning in found.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    rewritten = found.ending and found.ending.recipe.rewritten
    if format in (Format.HEADER, Format.OPTIONS) and rewritten and rewritten.source:
        fix = "use --format source, `autotune build` or `autotune run`"
        print(
            f"warning: this is for the kernel as written. The winner is rewritten; for its gain, {fix}", file=sys.stderr
        )


@click.command()
@o.STUDY_NAME
@option("--output", "-o", type=o.PATH, metavar="FILE.html", help="Write one file that opens offline.")
@option("--port", type=IntRange(0, 65535), metavar="N", help="0 takes any free one. [default: 8377 if it is free]")
@o.FORCE
@o.STUDY_OPTION
@o.DB
@o.VERBOSE
@o.QUIET
def dashboard(
    study: str | None,
    output: Path | None,
    port: int | None,
    force: bool,
    named: str | None,
    db: Path | None,
    verbose: bool,
    quiet: bool,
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
