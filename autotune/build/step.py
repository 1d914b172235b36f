"""The build step. With nothing to tune, it loads neither numpy nor OpenCL, and leaves its outputs untouched."""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autotune.build.job import Job, StaleError, answering, current_kernel, place, size_sets
from autotune.build.lock import LockedKernel, Winner, editing
from autotune.build.lookup import lookup_header
from autotune.errors import InputError
from autotune.export.header import HEADER
from autotune.files import (
    OutputKind,
    real_path,
    require_not_database,
    require_replaceable,
    starts_like,
    write_file,
)
from autotune.options import TuneOptions

if TYPE_CHECKING:
    from autotune.store.records import Study
    from autotune.study import Report

Watch = Callable[[], contextlib.AbstractContextManager["Report"]]  # entered only if there is tuning to do
_NO_COMMON_ESCAPE = re.compile(r"[\x00-\x1f\\;=|%]|^~|\)$")
_ALWAYS = "autotune-always-runs"  # no such file, so the step runs every time and its hashes decide
# A compiler's depfile has a source on its first line.
DEPFILE = OutputKind(
    "a depfile",
    starts_like(r"[^\n]+: \\\r?\n(  [^\n]+\n)+([^\n]+:\r?\n)+\Z"),
    "name another file with --depfile, or replace it with --force",
)


@dataclass(frozen=True)
class Built:
    kernel: LockedKernel
    winners: list[Winner]  # those of the device asked for, one for each size
    studies: list["Study"]  # those that ran
    written: bool  # False if the header was already right
    warnings: list[str]

    def document(self) -> dict[str, Any]:
        """The first size's keys, as `tune` prints them, and every size under `winners`."""
        winners = [self._document(winner) for winner in self.winners]
        new_trials = sum(study.new_trials for study in self.studies)
        return winners[0] | {"new_trials": new_trials, "written": self.written, "winners": winners}

    def _document(self, winner: Winner) -> dict[str, Any]:
        study = next((study for study in self.studies if study.description.sizes == winner.sizes), None)
        return {
            "study": study and study.name,
            "device": winner.device,
            "sizes": winner.sizes,
            "trials": winner.trials,
            "new_trials": study.new_trials if study else 0,
            "best": {"config": winner.formula.whole_config, "time_ms": winner.time_ms},
            "default": {"config": self.kernel.default.whole_config, "time_ms": winner.default_ms},
            "speedup": winner.default_ms and winner.default_ms / winner.time_ms,
        }


def build_header(
    job: Job,
    output: str | Path,
    options: TuneOptions | None = None,
    *,
    locked: bool = False,
    prune: bool = False,
    name: str | None = None,
    depfile: str | Path | None = None,
    force: bool = False,
    watch: Watch = lambda: contextlib.nullcontext(lambda _: None),
) -> Built:
    """Tune what the lock file lacks, unless `locked`, and write the header and its depfile from the lock file.

    Of the options, only `fresh`, or more `trials` than a locked winner had, calls for tuning again.
    """
    options, output = options or TuneOptions(), Path(output)
    if locked and (options.fresh or prune):
        raise InputError("--locked never changes the lock file; leave out --fresh and --prune")
    rules = _depfile_path(output, depfile)
    for path, kind in [(output, HEADER), (rules, DEPFILE)] if rules else [(output, HEADER)]:  # before any tuning
        require_not_database(path, options.db)
        require_replaceable(path, kind, force)
    job, studies = (_by_name(job), []) if locked else _brought_up_to_date(job, options, output, watch)
    if prune:
        _prune(job)
    kernel = current_kernel(job)
    winners, (exported, warnings) = answering(job, kernel), _exported(job, kernel, locked)
    job.require_apart(output, kernel)
    if rules:
        job.require_apart(rules, kernel)
        _write_if_changed(
            rules, depfile_text(output, [*job.watched_folders(), *job.dependencies(kernel)]), DEPFILE, force
        )
    written = _write_if_changed(output, lookup_header(name or job.name, exported, kernel.default), HEADER, force)
    return Built(kernel, winners, studies, written, warnings)


def _is_index(device: str | int | None) -> bool:
    return str(device).isdecimal() and len(str(device)) == 1


def _by_name(job: Job) -> Job:
    """An index means nothing to a lock file. `--locked` has no OpenCL to ask, so it answers for every device."""
    return replace(job, device=None) if _is_index(job.device) else job


def _brought_up_to_date(job: Job, options: TuneOptions, output: Path, watch: Watch) -> tuple[Job, list["Study"]]:
    """The job, narrowed to the device that was tuned if one was."""
    with contextlib.suppress(StaleError):
        kernel = current_kernel(job)
        if not (options.fresh or _is_index(job.device)) and answering(job, kernel, options.trials):
            return job, []
    from autotune.build.tuning import tune_missing

    with watch() as report:
        tuned = tune_missing(job, options, output, report)
    return replace(job, device=tuned.device), tuned.studies


def _exported(job: Job, kernel: LockedKernel, locked: bool) -> tuple[list[Winner], list[str]]:
    """Every device's current winners at the job's sizes, and a warning for each stale one."""
    wanted = size_sets(job, kernel)
    winners = [winner for winner in kernel.winners if winner.sizes in wanted]
    stale = [place(winner.device, winner.sizes) for winner in winners if not kernel.is_current(winner)]
    fix = "build with --device where that device is, or drop the winner with --prune"
    if stale and locked and job.device is None:
        raise StaleError(job, f"the winner {stale[0]} is from other sources", fix)
    current = sorted(filter(kernel.is_current, winners), key=lambda winner: (winner.device, wanted.index(winner.sizes)))
    return current, [f"the winner {where} is stale, so the header leaves it out; {fix}" for where in stale]


def _prune(job: Job) -> None:
    with editing(Path(job.lock)) as lock:
        kernel = current_kernel(job, lock)
        wanted = size_sets(job, kernel)
        kernel.winners = [winner for winner in kernel.winners if kernel.is_current(winner) and winner.sizes in wanted]


def _depfile_path(output: Path, given: str | Path | None) -> Path | None:
    if given and real_path(Path(given)) == real_path(output):
        raise InputError(f"--depfile {given} is the header itself; name another file")
    if not given and output.parent == Path("/dev"):  # such as /dev/stdout
        return None
    return Path(given) if given else output.with_name(f"{output.name}.d")


def _write_if_changed(path: Path, text: str, kind: OutputKind, force: bool) -> bool:
    content = text.encode(errors="surrogateescape")
    if path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == content:
        return False
    write_file(path, content, kind, force)
    return True


def depfile_text(target: Path, dependencies: Sequence[Path]) -> str:
    """Each dependency is also a target, so that Make goes on when one is deleted."""
    names = list(dict.fromkeys(_escaped(path) or _ALWAYS for path in dependencies))
    rule = " \\\n  ".join([f"{_escaped(target) or 'autotune-unnamed-header'}:", *names])
    return "\n".join([rule, *(f"{name}:" for name in names)]) + "\n"


def _escaped(path: Path) -> str | None:
    drive, text = path.drive, path.as_posix()[len(path.drive) :]
    return None if _NO_COMMON_ESCAPE.search(text) else drive + re.sub(r"([ #:])", r"\\\1", text).replace("$", "$$")
