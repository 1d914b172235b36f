"""`check` and `tune` on a folder of spaces. One that fails does not stop the others."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from click.exceptions import Exit

import autotune
from autotune.capture.folder import folder_spaces, read_profile
from autotune.cli.results import brief, check_document, progress_text, show_check, show_interruption, show_study
from autotune.cli.terminal import heading, say, show_json, show_table, status_line
from autotune.errors import AutotuneError
from autotune.export.documents import Document, result_document
from autotune.log import logger
from autotune.store.records import Interrupted
from autotune.study.folders import FolderStudy, program_gain
from autotune.wording import factor, milliseconds


def check_folder(folder: Path, as_json: bool, **options: Any) -> None:
    documents = []
    for space in folder_spaces(folder):
        try:
            documents.append(check_document(checked := autotune.check(space.path, **options)))
        except AutotuneError as error:
            logger.warning("{} fails: {}", space.path, error)
            documents.append({"space": space.path.stem, "error": str(error)})
            continue
        if not as_json:
            show_check(checked, as_json)
    if as_json:
        show_json(documents)
    raise Exit(any("error" in document for document in documents))


def tune_folder(folder: Path, as_json: bool, quiet: bool, **options: Any) -> None:
    done: list[FolderStudy] = []
    try:
        with status_line(quiet) as show:
            for result in autotune.tune_folder(folder, progress=lambda now: show(progress_text(now)), **options):
                done.append(result)
                _show_one(result, as_json)
    except Interrupted as interruption:
        if as_json:
            show_json([*map(_document, done), result_document(replace(interruption.study, ending=None))])
        else:
            show_interruption(interruption.study, as_json)
        raise Exit(130) from None
    if as_json:
        show_json(list(map(_document, done)))
    else:
        _show_summary(done, folder)
    raise Exit(any(result.error for result in done))


def _document(result: FolderStudy) -> Document:
    kernel = result.kernel
    about = {"space": str(result.space), "kernel": kernel and kernel.kernel, "share": kernel and kernel.share}
    outcome = result_document(result.study) if result.study else {"finished": False, "error": result.error}
    return outcome | about | {"saved_ms": result.saved_ms}


def _show_one(result: FolderStudy, as_json: bool) -> None:
    if not result.study:
        logger.warning("{} is not tuned: {}", result.space, result.error)
    elif not as_json:
        heading(f"== {result.space}")
        show_study(result.study)


def _show_summary(results: Sequence[FolderStudy], folder: Path) -> None:
    profile = read_profile(folder)
    heading("== The whole program" if profile else "== All spaces")
    tuned = [result.kernel for result in results]
    rows = [_row(result) for result in results]
    rows += [
        (_share(k.share), k.kernel, "", "no space") for k in (profile.kernels if profile else ()) if k not in tuned
    ]
    show_table([">share", "study", ">speed-up", "winner"], rows)
    if not (gain := program_gain(results, profile)):
        return
    if gain.saved_ms <= 0:
        say("\nThe program gains nothing from these winners.", "bold")
        return
    change = f"{milliseconds(gain.device_ms)} to {milliseconds(gain.device_ms - gain.saved_ms)}"
    say(f"\nModelled gain: {factor(gain.device_speedup)} in device time, from {change}.", "bold")
    if gain.wall_speedup:
        say(f"That is {factor(gain.wall_speedup)} on the whole captured run of {milliseconds(gain.wall_ms)}.")
    say("It takes every launch of a kernel to gain as much as the captured one.")
    if any(r.study and r.kernel and r.study.device.name != r.kernel.device for r in results):
        say("The shares come from another device than these studies. Capture here for this one's.")
    say(f"\nTo use the winners, run: autotune run {shlex.quote(str(folder))} -- YOUR_PROGRAM")


def _row(result: FolderStudy) -> tuple[str, str, str, str]:
    share, study = _share(result.kernel.share if result.kernel else None), result.study
    if not study:
        return share, result.space.stem, "", "not tuned"
    winner = "as written" if study.best == study.description.default else brief(study.best, study.description)
    winner += "" if study.best else "; its space has no parameters"
    return share, study.name, factor(study.speedup) if study.speedup else "", winner


def _share(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"
