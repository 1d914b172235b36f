"""The commands that look at a device or at single configurations."""

import itertools
from typing import Annotated

from typer import Context, Exit, Option

import autotune
from autotune.cli import options as o
from autotune.counters import Coverage
from autotune.options import COMPILE_TIMEOUT_S


def devices(db: o.Db = None, json: o.Json = False, verbose: o.Verbose = False, quiet: o.Quiet = False) -> None:
    """List the OpenCL devices and their counter sources.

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


def profile(
    context: Context,
    space: o.Space,
    configs: Annotated[
        list[str] | None,
        Option("--config", metavar="A=1,B=2", help="A configuration; the rest take their defaults. May be repeated."),
    ] = None,
    sizes: Annotated[
        list[str] | None, Option("--size", metavar="n=1024,4096", help="Override a size, with one value or several.")
    ] = None,
    counters: o.Counters = Coverage.ALL,
    sources: o.Sources = None,
    device: o.Device = None,
    defines: o.Defines = None,
    rewrites: o.Rewrites = None,
    timeout: o.Timeout = None,
    compile_timeout: o.CompileTimeout = COMPILE_TIMEOUT_S,
    db: o.Db = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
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
                compile_timeout_s=compile_timeout, rewrites=rewrites,
            )  # fmt: skip
            by_size.append(profiles)
    show_profiles(by_size, list(lists), json)
    if not any(profile.measurement.ok for profiles in by_size for profile in profiles):
        raise Exit(1)


def calibrate(
    context: Context,
    device: o.Device = None,
    quick: Annotated[bool, Option("--quick", help="Try fewer variants of each peak.")] = False,
    db: o.Db = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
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
