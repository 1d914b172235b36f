"""The commands that look at a device or at single configurations."""

import itertools
from pathlib import Path

import click
from click import Context, option
from click.exceptions import Exit

import autotune
from autotune.cli import options as o
from autotune.counters import Coverage
from autotune.options import Objective


@click.command()
@o.DB
@o.JSON
@o.VERBOSE
@o.QUIET
def devices(db: Path | None, json: bool, verbose: bool, quiet: bool) -> None:
    """List the devices and their counter sources.

    It says how to get each source that is missing.
    """
    from autotune.cli.hardware import show_devices
    from autotune.cli.terminal import set_up_logs
    from autotune.counters.sources import source_faults
    from autotune.device.selection import choose_device, list_devices
    from autotune.store import Store

    set_up_logs(verbose, quiet)
    found = list_devices()
    if not found:
        choose_device(None, found)  # raises, with the command that installs a runtime
    with Store(db) as store:
        calibrations = list(map(store.calibration, found))
    show_devices(found, source_faults(found), calibrations, json)


@click.command()
@o.SPACE
@o.repeated(
    "--config", "configs", metavar="A=1,B=2", help="A configuration; the rest take their defaults. May be repeated."
)
@o.repeated("--size", "sizes", metavar="n=1024,4096", help="Override a size, with one value or several.")
@o.one_of("--objective", default=Objective.TIME, help="With energy, that is measured too.")
@o.counters(Coverage.ALL)
@o.SOURCES
@o.DEVICE
@o.DEFINES
@o.REWRITES
@o.TIMEOUT
@o.COMPILE_TIMEOUT
@o.DB
@o.JSON
@o.VERBOSE
@o.QUIET
@click.pass_context
def profile(
    context: Context,
    space: str,
    configs: list[str] | None,
    sizes: list[str] | None,
    objective: Objective,
    counters: Coverage,
    sources: list[str] | None,
    device: str | None,
    defines: list[str] | None,
    rewrites: str | None,
    timeout: float | None,
    compile_timeout: float,
    db: Path | None,
    json: bool,
    verbose: bool,
    quiet: bool,
) -> None:
    """Time one configuration and show its counters.

    Given several configurations or sizes, it tabulates time against size.
    """
    o.workers_for(context, space)
    from autotune.cli.profiles import show_profiles
    from autotune.cli.terminal import set_up_logs, status_line
    from autotune.config import config_text

    set_up_logs(verbose, quiet)
    lists = o.size_lists(sizes)
    size_sets = [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]
    given = [o.assignments([] if config == "default" else [config], "--config") for config in configs or ["default"]]
    is_table = len(size_sets) * len(given) > 1 and not json  # which shows no counters
    by_size = []
    with status_line(quiet) as show:
        for size_set in size_sets:
            show(f"profiling {config_text(size_set)}")
            profiles = autotune.profile(
                space, given, counters=Coverage.NONE if is_table else counters, sources=sources, db=db, device=device,
                sizes=size_set, defines=o.assignments(defines, "--define"), timeout_s=timeout,
                compile_timeout_s=compile_timeout, rewrites=rewrites, objective=objective,
            )  # fmt: skip
            by_size.append(profiles)
    show_profiles(by_size, list(lists), json)
    if not any(profile.measurement.ok for profiles in by_size for profile in profiles):
        raise Exit(1)


@click.command()
@o.DEVICE
@option("--quick", is_flag=True, help="Try fewer variants of each peak.")
@o.DB
@o.JSON
@o.VERBOSE
@o.QUIET
@click.pass_context
def calibrate(
    context: Context, device: str | None, quick: bool, db: Path | None, json: bool, verbose: bool, quiet: bool
) -> None:
    """Measure the device's peaks and check its counters.

    Every counter source runs kernels with known answers.
    """
    o.workers_for(context)
    from autotune.cli.hardware import show_calibration
    from autotune.cli.terminal import set_up_logs, status_line
    from autotune.device.selection import choose_device

    set_up_logs(verbose, quiet)
    with status_line(quiet) as show:
        chosen = choose_device(device)
        show(f"calibrating {chosen.name}")
        calibration = autotune.calibrate(chosen, db=db, quick=quick)
    show_calibration(chosen, calibration, json)
