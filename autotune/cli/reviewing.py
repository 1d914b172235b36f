"""The command that shows studies in a browser."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from autotune.cli import options as o
from autotune.errors import InputError

commands = Typer()


@commands.command()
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
    from autotune.dashboard.report import write_report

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
