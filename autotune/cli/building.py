"""The commands for an application's build. One with nothing to do prints plainly: rich and loguru are slow to load."""

import contextlib
import sys
from collections.abc import Iterator
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import argument, option
from click.exceptions import Exit

from autotune.cli import options as o
from autotune.config import config_text
from autotune.counters import Coverage
from autotune.errors import InputError
from autotune.wording import factor, milliseconds

if TYPE_CHECKING:
    from autotune.build.check import Checked
    from autotune.build.step import Built
    from autotune.study import Report


@click.command()
@argument("space", help="A .toml file, a bundled name, a T1 file or a recording.")
@option("--output", "-o", type=o.PATH, metavar="FILE.h", help="The header to write.")
@o.repeated("--size", "sizes", metavar="n=1024,4096", help="Tune at each value, and each combination.")
@o.repeated("--verify-size", "verify_sizes", metavar="n=1000,5000", help="Serve these sizes too, without tuning.")
@o.DEFINES
@o.REWRITES
@option("--device", envvar="AUTOTUNE_DEVICE", help="Part of a name, or an index. [default: any locked device]")
@option("--lock", type=o.PATH, default=Path("autotune.lock"), metavar="PATH", help="The lock file.")
@option("--locked", is_flag=True, help="Never tune, and fail if the lock file is stale.")
@option("--check", is_flag=True, help="Measure the locked winners; fail if one is wrong or slow.")
@option("--tolerance", type=float, help="The slowdown that --check allows beyond noise. [default: 0.1; on a CPU 0.5]")
@option("--fresh", is_flag=True, help="Tune again, in a new study. Ties keep the locked winner.")
@option("--prune", is_flag=True, help="Drop this kernel's stale winners, and other sizes'.")
@o.HEADER_NAME
@o.FORCE
@option("--depfile", type=o.PATH, metavar="PATH", help="For Make and Ninja. [default: FILE.h.d]")
@o.TRIALS
@o.TIME
@o.OBJECTIVE
@o.SEARCH_STRATEGY
@o.SEED
@o.STUDY_TO_RUN
@o.ORIGINS
@o.counters(Coverage.SOME)
@o.TIMEOUT
@o.COMPILE_TIMEOUT
@o.DB
@o.JSON
@o.VERBOSE
@o.QUIET
def build(
    space: str,
    output: Path | None,
    sizes: list[str] | None,
    verify_sizes: list[str] | None,
    defines: list[str] | None,
    rewrites: str | None,
    device: str | None,
    lock: Path,
    locked: bool,
    check: bool,
    tolerance: float | None,
    fresh: bool,
    prune: bool,
    name: str | None,
    force: bool,
    depfile: Path | None,
    json: bool,
    verbose: bool,
    quiet: bool,
    **tuning: Any,
) -> None:
    """Write a header of tuned kernels, as a build step.

    It tunes if something changed, with a study for each size, and otherwise reuses the lock file.
    """
    import autotune.build as building

    job = building.Job(
        space,
        o.size_lists(sizes),
        o.assignments(defines, "--define"),
        device,
        lock,
        o.size_lists(verify_sizes),
        rewrites,
        tuning["objective"].value,
    )
    options = o.tune_options(tuning | {"fresh": fresh})
    if check:
        if fresh or prune:
            raise InputError("--check never changes the lock file; leave out --fresh and --prune")
        with _watching(verbose, quiet):
            checked = building.check_winners(job, options, tolerance)
        return _show_checked(checked, json)
    if output is None:
        raise InputError("name the header to write, as in --output kernel_tuned.h")
    built = building.build_header(
        job, output, options, locked=locked, prune=prune, name=name, depfile=depfile, force=force,
        watch=lambda: _watching(verbose, quiet),
    )  # fmt: skip
    return _show_built(built, output, json, quiet)


@click.command()
@o.JSON
def cmake_module(json: bool) -> None:
    """Print the path of the CMake module.

    It defines autotune_add_kernel.
    """
    path = (Path(__file__).parents[1] / "build" / "Autotune.cmake").as_posix()
    print(dumps({"module": path}) if json else path)


@contextlib.contextmanager
def _watching(verbose: bool, quiet: bool) -> Iterator["Report"]:
    from autotune.cli.results import progress_text
    from autotune.cli.terminal import set_up_logs, status_line

    set_up_logs(verbose, quiet)
    try:
        with status_line(quiet) as show:
            yield lambda progress: show(progress_text(progress))
    except KeyboardInterrupt:
        print("Interrupted. The header is as it was, and the same command resumes.", file=sys.stderr)
        raise Exit(130) from None


def _show_built(built: "Built", output: Path, as_json: bool, quiet: bool) -> None:
    from autotune.build.job import place

    for warning in built.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if as_json:
        print(dumps(built.document(), indent=2))
    elif not quiet:
        for winner in built.winners if built.studies or built.written else ():
            gain = f", {factor(winner.default_ms / winner.time_ms)} the default's speed" if winner.default_ms else ""
            result = f"{config_text(winner.formula.whole_config)}, {milliseconds(winner.time_ms)}{gain}"
            print(f"Winner {place(winner.device, winner.sizes)}: {result}")
        print(f"Wrote {output}." if built.written else f"{output} is up to date.")


def _show_checked(checked: list["Checked"], as_json: bool) -> None:
    documents = [
        {
            "device": one.winner.device, "sizes": one.winner.sizes, "config": one.winner.formula.whole_config,
            "locked_ms": one.winner.time_ms, "time_ms": one.time_ms, "locked_driver": one.winner.driver,
            "driver": one.driver, "fault": one.fault,
        }
        for one in checked
    ]  # fmt: skip
    print(dumps(documents, indent=2) if as_json else "\n".join(map(_check_line, checked)))
    if any(one.fault for one in checked):
        print("error: a locked winner fails its check; if the machine is idle, build with --fresh", file=sys.stderr)
        raise Exit(1)


def _check_line(one: "Checked") -> str:
    from autotune.build.job import place

    winner = one.winner
    outcome = one.fault or f"correct, {milliseconds(one.time_ms or 0)} (locked: {milliseconds(winner.time_ms)})"
    driver = f"\n  The driver is now {one.driver}, not {winner.driver}; --fresh tunes for it."
    return f"Winner {place(winner.device, winner.sizes)}: {outcome}{driver if one.driver != winner.driver else ''}"
