"""The `autotune` command. It only parses and prints, and loads what a command needs when that command runs."""

import gc
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from autotune.cli import building, capturing, measuring, reading, tuning
from autotune.errors import AutotuneError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # which Typer would swallow without a word
            raise RuntimeError("interrupted") from None


app = typer.Typer(
    cls=_Commands,
    help="Tune OpenCL kernels, and learn why the winner wins.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.command()(measuring.devices)
app.command(context_settings={"allow_interspersed_args": False})(capturing.capture)
app.command()(tuning.init)
app.command()(tuning.check)
app.command()(tuning.tune)
app.command()(capturing.run)
app.command()(measuring.profile)
app.command()(measuring.calibrate)
app.command("list")(reading.list_studies)
app.command()(reading.trials)
app.command()(reading.explain)
app.command()(reading.export)
app.command()(tuning.bench)
app.command()(reading.dashboard)
app.command()(building.build)
app.command()(building.cmake_module)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]  # a terminal may lack µ or a name's letters
    gc.set_threshold(100_000)  # the libraries make millions of objects as they load, and none is garbage
    sys.setswitchinterval(0.0005)  # or a thread that is rewriting a kernel holds up each answer from the device
    try:
        app(prog_name="autotune")
    except AutotuneError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"error: {error}; check the path, its permissions and the free space there", file=sys.stderr)
        sys.exit(2 if isinstance(error, PermissionError) else 1)
