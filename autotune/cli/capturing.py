"""The commands that run an unedited program: to take spaces from it, and to put their winners in."""

import os
import re
import signal
import sys
from dataclasses import asdict
from json import dumps
from pathlib import Path

import click
from click import argument, option
from click.exceptions import Exit

from autotune.capture import Capture
from autotune.cli import options as o
from autotune.errors import InputError, suggestion
from autotune.files import OutputKind, require_replaceable, starts_like, write_file
from autotune.wording import counted, milliseconds, percentages

_REPORT = OutputKind("a report", starts_like(r'\s*\Z|\[\]|\[\s+\{\s+"kernel": [^\n]*\s+"launches": \d+,\s+"replaced"'))
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


@click.command(context_settings={"allow_interspersed_args": False})
@argument("command", nargs=-1, required=True, metavar="-- COMMAND...", help="The program and its arguments.")
@option("--output", "-o", type=o.PATH, default=Path("captured"), metavar="DIR", help="Where the spaces go.")
@o.repeated("--kernel", "kernels", metavar="NAME", help="Capture only this kernel. May be repeated.")
@option("--max-size", default="2G", metavar="SIZE", help="The most data to keep from this run.")
@option("--json", is_flag=True, help="Print JSON. The program's own output goes to standard error.")
@o.VERBOSE
@o.QUIET
def capture(
    command: tuple[str, ...],
    output: Path,
    kernels: list[str] | None,
    max_size: str,
    json: bool,
    verbose: bool,
    quiet: bool,
) -> None:
    """Run a program, and write a space for each of its kernels.

    It lists the kernels by share of device time, and ends with the program's own exit status.
    """
    from autotune.capture.session import capture_program

    result = capture_program(
        command, output, kernels=kernels or (), max_bytes=_size(max_size), stdout=sys.stderr.fileno() if json else None,
        on_start=lambda: _set_up_logs(verbose, quiet),
    )  # fmt: skip
    _warn(result, kernels or [])
    _show(result, output, json)
    _end_as(result.status)


@click.command()
@argument("words", nargs=-1, required=True, metavar="[DIR] -- COMMAND...", help="DIR is `captured` unless given.")
@option("--report", type=o.PATH, metavar="FILE", help="Write JSON: each kernel's launches, and how many got a winner.")
@o.FORCE
def run(words: tuple[str, ...], report: Path | None, force: bool) -> None:
    """Run a program with the winners in place of its kernels.

    A launch for which a winner's assumptions fail runs as written. Output and exit status pass through.
    """
    from autotune.capture.replacing import run_with_winners

    # The parser drops the two dashes, so the command is as many words as follow them.
    after = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else len(words)
    folders, command = words[: len(words) - after], words[len(words) - after :]
    if len(folders) > 1:
        raise InputError(f"give one folder before --, not {len(folders)}, as in: autotune run captured -- ./app")
    if report:
        require_replaceable(report, _REPORT, force)
    result = run_with_winners(command, *folders, report=bool(report) or sys.stderr.isatty())
    if report:
        write_file(report, (dumps(list(map(asdict, result.kernels)), indent=1) + "\n").encode(), _REPORT, force)
    if sys.stderr.isatty() and result.kernels and not any(kernel.replaced for kernel in result.kernels):
        first = result.kernels[0]
        print(f"autotune: no launch got a winner. For {first.kernel}, {first.reason}.", file=sys.stderr)
    _end_as(result.status)


def _end_as(status: int) -> None:
    if status < 0:  # a shell tells an interrupt from a failure by how the process ended
        _end_by(-status)
    raise Exit(status if status >= 0 else 128 - status)


def _set_up_logs(verbose: bool, quiet: bool) -> None:
    from autotune.cli.terminal import set_up_logs

    set_up_logs(verbose, quiet)


def _size(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?)\s*([kmgt]?)(?:i?b)?", text.strip().lower())):
        raise InputError(f"--max-size {text}: write a size such as 500M or 8G")
    return min(int(float(match[1]) * _UNITS[match[2]]), 2**62)


def _end_by(number: int) -> None:
    import resource

    sys.stdout.flush()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # it must not replace the program's own dump
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


def _warn(result: Capture, wanted: list[str]) -> None:
    from autotune.log import logger

    launched = [kernel.kernel for kernel in result.kernels]
    if result.status:
        how = (
            f"exited with {result.status}"
            if result.status > 0
            else f"was ended by a signal ({signal.strsignal(-result.status)})"
        )
        logger.warning("the program {}{}", how, "; what it launched until then is kept" if launched else "")
    if not launched:
        logger.warning(
            "no kernel launch was seen. If the program makes some, it must reach OpenCL through a shared libOpenCL.so.1"
            " and keep its environment variables"
        )
    for name in (name for name in wanted if launched and name not in launched):
        logger.warning("--kernel {}: the program launched no such kernel; {}", name, suggestion(name, launched))


def _show(result: Capture, output: Path, as_json: bool) -> None:
    import shlex

    from autotune.cli.terminal import say, show_json, show_table

    kernels = result.kernels
    if as_json:
        return show_json(list(map(asdict, kernels)))
    if not kernels:
        return None
    devices = " and ".join(dict.fromkeys(filter(None, (kernel.device for kernel in kernels)))) or "the device"
    busy, run = milliseconds(sum(kernel.time_ms or 0 for kernel in kernels)), milliseconds(result.wall_ms or 0)
    took = f"took {busy} on {devices}, in" if any(k.time_ms is not None for k in kernels) else "did not end in"
    copying = f" Copying added {milliseconds(result.copying_ms)}." if result.copying_ms else ""
    say(f"\n{counted(len(kernels), 'kernel')} {took} a run of {run}.{copying}\n")
    shares = iter(percentages([kernel.share for kernel in kernels if kernel.share is not None]))
    rows = [
        (
            "?" if k.share is None else next(shares),
            "unknown" if k.time_ms is None else "~" * k.estimated + milliseconds(k.time_ms),
            f"{k.launches:,}",
            k.kernel,
            (k.space + (f" ({k.note})" if k.note else "")) if k.space else f"none: {k.reason}",
        )
        for k in kernels
    ]
    show_table([">share", ">time", ">launches", "kernel", "space"], rows)
    if any(kernel.estimated and kernel.time_ms is not None for kernel in kernels):
        say("A time with ~ is scaled up from the launches that were timed.")
    if any(kernel.space for kernel in kernels):
        say(f"\nTo tune them, run: autotune tune {shlex.quote(str(output))}")
    return None
