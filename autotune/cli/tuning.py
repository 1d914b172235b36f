"""The commands that take a space from a kernel to a winner."""

import importlib
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

import autotune
from autotune.cli import options as o
from autotune.counters import Coverage
from autotune.options import COMPILE_TIMEOUT_S
from autotune.search import Strategy


def init(
    kernel: Annotated[Path, Argument(help="An OpenCL source file.")],
    output: Annotated[Path | None, Option("--output", "-o", help="[default: the kernel's name with .toml]")] = None,
    name: Annotated[str | None, Option("--kernel", help="Which kernel, if the file has several.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the space file if it exists.")] = False,
    json: o.Json = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
) -> None:
    """Write a starting space file from a kernel's source."""
    import shlex

    from autotune.api import init_in_full
    from autotune.cli.terminal import say, show_json
    from autotune.log import logger

    path, starter = init_in_full(kernel, output, name, force)
    if starter.unread:
        logger.warning("{}; if the file is one part of a program, put the other parts in front of it", starter.unread)
    if json:
        return show_json({"space": str(path), "kernel": starter.kernel, "kernels": starter.kernels})
    others = "; choose another with --kernel" if len(starter.kernels) > 1 else ""
    say(f"Kernels in {kernel}: {', '.join(starter.kernels)}. The space is for {starter.kernel}{others}.")
    return say(f"Wrote {path}. Review the lines marked `guess`, then run: autotune check {shlex.quote(str(path))}")


def check(
    context: Context,
    space: o.SpaceOrFolder,
    device: o.Device = None,
    sizes: o.Sizes = None,
    defines: o.Defines = None,
    rewrites: o.Rewrites = None,
    timeout: o.Timeout = None,
    compile_timeout: o.CompileTimeout = COMPILE_TIMEOUT_S,
    db: o.Db = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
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


def tune(
    context: Context,
    space: o.SpaceOrFolder,
    trials: o.Trials = None,
    time: o.Time = None,
    strategy: o.SearchStrategy = Strategy.COUNTERS,
    seed: o.Seed = 0,
    study: o.StudyToRun = None,
    fresh: Annotated[bool, Option("--fresh", help="Start a new study that ignores earlier ones.")] = False,
    origins: o.Origins = None,
    cold: Annotated[bool, Option("--no-warm-start", help="Take no hints from earlier studies.")] = False,
    counters: o.Counters = Coverage.SOME,
    sources: o.Sources = None,
    devices: Annotated[
        list[str] | None,
        Option("--device", help="An index or part of a name. Repeat it to use several alike. [default: the first GPU]"),
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run trials on this Dask scheduler's workers.")
    ] = None,
    sizes: o.Sizes = None,
    defines: o.Defines = None,
    rewrites: o.Rewrites = None,
    timeout: o.Timeout = None,
    compile_timeout: o.CompileTimeout = COMPILE_TIMEOUT_S,
    db: o.Db = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
) -> None:
    """Run or resume a study; print the winner and why it wins."""
    dismiss_workers = o.workers_for(context, space)
    from autotune.cli.results import progress_text, show_interruption, show_result
    from autotune.cli.terminal import set_up_logs, status_line
    from autotune.store.records import Interrupted

    set_up_logs(verbose, quiet)
    _load_sqlite_utils()
    how = asdict(o.tune_options(context.params))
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


def bench(
    recordings: Annotated[list[Path], Argument(help="Recordings to replay.")],
    seeds: Annotated[int, Option(help="Runs on each recording.")] = 10,
    trials: Annotated[int, Option(help="The budget of each run.")] = 200,
    strategy: o.SearchStrategy = Strategy.COUNTERS,
    jobs: Annotated[int | None, Option(help="Processes to use. [default: one for each core]")] = None,
    db: o.Db = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
) -> None:
    """Score a search strategy by replaying it on recordings."""
    from autotune.cli.results import show_scores
    from autotune.cli.terminal import set_up_logs, status_line
    from autotune.study.bench import bench

    set_up_logs(verbose, quiet)
    with status_line(quiet) as show:
        scores = bench(recordings, strategy, seeds, trials, jobs, lambda done, total: show(f"{done} of {total} runs"))
    show_scores(scores, json)
