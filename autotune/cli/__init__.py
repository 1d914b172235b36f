"""The `autotune` command. It only parses and prints, and loads what a command needs when that command runs."""

import gc
import sys
from typing import Any

import click

from autotune.cli import building, capturing, measuring, reading, tuning
from autotune.errors import AutotuneError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # which Click would turn into "Aborted!" and status 1
            raise RuntimeError("interrupted") from None


app = _Commands(
    commands=[
        measuring.devices,
        capturing.capture,
        tuning.init,
        tuning.check,
        tuning.tune,
        capturing.run,
        measuring.profile,
        measuring.calibrate,
        reading.list_studies,
        reading.trials,
        reading.explain,
        reading.export,
        tuning.bench,
        reading.dashboard,
        building.build,
        building.cmake_module,
    ],
    help="Tune OpenCL kernels, and learn why the winner wins.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120, "show_default": True},
)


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
