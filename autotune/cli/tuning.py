"""The commands that take a space from a kernel to a winner."""

import importlib
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from click import Context, argument, option
from click.exceptions import Exit

import autotune
from autotune.cli import options as o
from autotune.counters import Coverage
from autotune.search import Strategy


@click.command()
@argument("kernel", type=o.PATH, help="An OpenCL or CUDA source file.")
@option("--output", "-o", type=o.PATH, help="[default: the kernel's name with .toml]")
@option("--kernel", "name", help="Which kernel, if the file has several.")
@option("--force", is_flag=True, help="Replace the space file if it exists.")
@o.JSON
@o.VERBOSE
@o.QUIET
def init(
    kernel: Path, output: Path | None, name: str | None, force: bool, json: bool, verbose: bool, quiet: bool
) -> None:
    """Write a starting space file from a kernel's source."""
    import shlex

    from autotune.api import init_in_full
    from autotune.cli.terminal import say, show_json
    from autotune.log import logger
    from autotune.source.files import language_of

    path, starter = init_in_full(kernel, output, name, force)
    if starter.unread:
        in_parts = "if the file is one part of a program, put the other parts in front of it"
        in_cpp = "init reads the part of CUDA that is C, so take more care over the guesses"
        logger.warning("{}; {}", starter.unread, in_cpp if language_of(kernel) == "cuda" else in_parts)
    if json:
        return show_json({"space": str(path), "kernel": starter.kernel, "kernels": starter.kernels})
    others = "; choose another with --kernel" if len(starter.kernels) > 1 else ""
    say(f"Kernels in {kernel}: {', '.join(starter.kernels)}. The space is for {starter.kernel}{others}.")
    return say(f"Wrote {path}. Review the lines marked `guess`, then run: autotune check {shlex.quote(str(path))}")


@click.command()
@o.SPACE_OR_FOLDER
@o.DEVICE
@o.SIZES
@o.DEFINES
@o.REWRITES
@o.TIMEOUT
@o.COMPILE_TIMEOUT
@o.DB
@o.JSON
@o.VERBOSE
@o.QUIET
@click.pass_context
def check(
    context: Context,
    space: str,
    device: str | None,
    sizes: list[str] | None,
    defines: list[str] | None,
    rewrites: str | None,
    timeout: float | None,
    compile_timeout: float,
    db: Path | None,
    json: bool,
    verbose: bool,
    quiet: bool,
) -> None:
    """Validate and count a space, and verify its default."""
    o.workers_for(context, space)
    from autotune.cli.results import show_check
    from autotune.cli.terminal import set_up_logs

    set_up_logs(verbose, quiet)
    how: dict[str, Any] = {"device": device, "sizes": o.one_size(sizes), "defines": o.assignments(defines, "--define")}
    how |= {"timeout_s": timeout, "compile_timeout_s": compile_timeout, "rewrites": rewrites}
    if _is_folder(space):
        from autotune.cli.folders import check_folder

        return check_folder(Path(space), json, **how)
    return show_check(autotune.check(space, **how), json)


def _is_folder(space: str) -> bool:
    from autotune.space.reader import bundled_spaces

    return Path(space).is_dir() and space not in bundled_spaces()


def _load_sqlite_utils() -> None:
    """Without pandas, which it would spend a third of a second on for the sake of one column type."""
    if "pandas" not in sys.modules:
        sys.modules["pandas"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("sqlite_utils")
        finally:
            del sys.modules["pandas"]


@click.command()
@o.SPACE_OR_FOLDER
@o.TRIALS
@o.TIME
@o.OBJECTIVE
@o.SEARCH_STRATEGY
@o.SEED
@o.STUDY_TO_RUN
@option("--fresh", is_flag=True, help="Start a new study that ignores earlier ones.")
@o.ORIGINS
@option("--no-warm-start", "cold", is_flag=True, help="Take no hints from earlier studies.")
@o.counters(Coverage.SOME)
@o.SOURCES
@o.repeated(
    "--device", "devices", help="An index or part of a name. Repeat it to use several alike. [default: the first GPU]"
)
@option("--cluster", metavar="ADDRESS", help="Run trials on this Dask scheduler's workers.")
@o.SIZES
@o.DEFINES
@o.REWRITES
@o.TIMEOUT
@o.COMPILE_TIMEOUT
@o.DB
@o.JSON
@o.VERBOSE
@o.QUIET
@click.pass_context
def tune(
    context: Context,
    /,
    space: str,
    devices: list[str] | None,
    cluster: str | None,
    sizes: list[str] | None,
    defines: list[str] | None,
    rewrites: str | None,
    json: bool,
    verbose: bool,
    quiet: bool,
    **tuning: Any,
) -> None:
    """Run or resume a study; print the winner and why it wins."""
    dismiss_workers = o.workers_for(context, space)
    from autotune.cli.results import progress_text, show_interruption, show_result
    from autotune.cli.terminal import set_up_logs, status_line
    from autotune.store.records import Interrupted

    set_up_logs(verbose, quiet)
    _load_sqlite_utils()
    how = asdict(o.tune_options(tuning))
    how.update(device=list(devices or []), cluster=cluster, rewrites=rewrites)
    how.update(sizes=o.one_size(sizes), defines=o.assignments(defines, "--define"))
    if _is_folder(space):
        from autotune.cli.folders import tune_folder

        return tune_folder(Path(space), json, quiet, **how)
    try:
        with status_line(quiet) as show:
            result = autotune.tune(space, **how, progress=lambda progress: show(progress_text(progress)))
    except Interrupted as interruption:
        show_interruption(interruption.study, json)
        raise Exit(130) from None
    dismiss_workers()  # a GPU takes a while to let go of them
    return show_result(result, json)


@click.command()
@argument("recordings", type=o.PATH, nargs=-1, required=True, help="Recordings to replay.")
@option("--seeds", default=10, help="Runs on each recording.")
@option("--trials", default=200, help="The budget of each run.")
@o.SEARCH_STRATEGY
@option("--jobs", type=int, help="Processes to use. [default: one for each core]")
@o.DB
@o.JSON
@o.VERBOSE
@o.QUIET
def bench(
    recordings: tuple[Path, ...],
    seeds: int,
    trials: int,
    strategy: Strategy,
    jobs: int | None,
    db: Path | None,
    json: bool,
    verbose: bool,
    quiet: bool,
) -> None:
    """Score a search strategy by replaying it on recordings."""
    from autotune.cli.results import show_scores
    from autotune.cli.terminal import set_up_logs, status_line
    from autotune.study.bench import bench

    set_up_logs(verbose, quiet)
    with status_line(quiet) as show:
        scores = bench(recordings, strategy, seeds, trials, jobs, lambda done, total: show(f"{done} of {total} runs"))
    show_scores(scores, json)
