"""Run a program with a folder's winners in place of its kernels, and say which launches got one."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from pathlib import Path

from autotune.capture.environment import layer_environment, log_folder, program_words
from autotune.capture.process import held_signals, run_program
from autotune.capture.winners import FOLDER
from autotune.errors import InputError


class Refusal(IntFlag):
    """As in `layer/layer.h`."""

    NO_WINNER = 1
    OTHER_SOURCE = 2
    OTHER_DEVICE = 4
    WINS_AS_WRITTEN = 8
    OTHER_SIZES = 16
    OTHER_SCALAR = 32
    OVERLAPS = 64
    UNKNOWN_ARGUMENT = 128
    DOES_NOT_LOAD = 256


_REASONS = {
    Refusal.NO_WINNER: "it has no winner; capture and tune it",
    Refusal.OTHER_SOURCE: "its source, includes or build options differ from those captured; capture and tune again",
    Refusal.OTHER_DEVICE: "its winner is for another device or driver; tune it here",
    Refusal.WINS_AS_WRITTEN: "nothing tried is measurably faster than the kernel as written",
    Refusal.OTHER_SIZES: "the launch's sizes are not ones that the winner assumes",
    Refusal.OTHER_SCALAR: "a scalar differs from the value that the winner assumes",
    Refusal.OVERLAPS: "buffers overlap that the winner assumes to be apart",
    Refusal.UNKNOWN_ARGUMENT: "an argument is shared virtual memory or another API's object, which may overlap",
    Refusal.DOES_NOT_LOAD: "the driver refuses the winner; tune it again",
}


@dataclass(frozen=True)
class ReplacedKernel:
    kernel: str
    launches: int
    replaced: int
    reason: str | None  # for the launches that were left as they were


@dataclass(frozen=True)
class ProgramRun:
    status: int  # the program's; minus a signal's number if one ended it
    kernels: list[ReplacedKernel]  # the most launched first; empty unless a report was asked for


def run_with_winners(
    command: Sequence[str | Path], folder: str | Path = "captured", *, report: bool = True
) -> ProgramRun:
    """Each launch that a winner's assumptions do not hold for runs as the program wrote it."""
    words, winners = program_words(command, "run"), Path(folder, FOLDER).absolute()
    if not Path(folder).is_dir():
        raise InputError(f"there is no folder {folder}; make one with: autotune capture -- {words[0]}")
    with log_folder() as log, held_signals() as signals:
        variables = {"AUTOTUNE_WINNERS": str(winners), "AUTOTUNE_LAYER_DATA": ""}
        status, _ = run_program(words, layer_environment(words[0], Path(log), variables), None, signals, lambda: None)
        return ProgramRun(status, _kernels(Path(log)) if report else [])


def _kernels(log: Path) -> list[ReplacedKernel]:
    from autotune.capture.log import read_log  # numpy is slow to load

    found = [
        ReplacedKernel(k.name, k.launches, k.replaced, "; ".join(_REASONS[one] for one in Refusal(k.refusals)) or None)
        for k in read_log(log, log)
    ]
    return sorted(found, key=lambda kernel: -kernel.launches)
