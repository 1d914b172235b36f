"""The build step. With nothing to tune, it loads neither numpy nor OpenCL, and leaves its outputs untouched."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autotune.build.depfile import DEPFILE, depfile_text
from autotune.build.effort import Effort
from autotune.build.job import Job, StaleError, answering, current_kernel, place, size_sets
from autotune.build.lock import Kernel, Winner, editing
from autotune.build.lookup import lookup_header
from autotune.errors import InputError
from autotune.export.header import HEADER
from autotune.files import Role, database_path, real_path, require_replaceable, write_file

if TYPE_CHECKING:
    from autotune.study.progress import Report
    from autotune.study.record import Study

Watch = Callable[[], contextlib.AbstractContextManager["Report"]]  # entered only if there is tuning to do


@dataclass(frozen=True)
class Built:
    kernel: Kernel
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
            "best": {"config": winner.formula.config, "time_ms": winner.time_ms},
            "default": {"config": self.kernel.default.config, "time_ms": winner.default_ms},
            "speedup": winner.default_ms and winner.default_ms / winner.time_ms,
        }


def build_header(
    job: Job,
    output: str | Path,
    effort: Effort | None = None,
    *,
    locked: bool = False,
    prune: bool = False,
    name: str | None = None,
    depfile: str | Path | None = None,
    force: bool = False,
    watch: Watch = lambda: contextlib.nullcontext(lambda _: None),
) -> Built:
    """Tune what the lock file lacks, unless `locked`, and write the header and its depfile from the lock file."""
    effort, output = effort or Effort(), Path(output)
    if locked and (effort.fresh or prune):
        raise InputError("--locked never changes the lock file; leave out --fresh and --prune")
    rules = _depfile_path(output, depfile)
    for path, role in [(output, HEADER), (rules, DEPFILE)] if rules else [(output, HEADER)]:  # before any tuning
        if real_path(path) == real_path(database_path(effort.db)):
            raise InputError(f"{path} is the database itself; name another file")
        require_replaceable(path, role, force)
    job, studies = (_by_name(job), []) if locked else _brought_up_to_date(job, effort, output, watch)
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


def _brought_up_to_date(job: Job, effort: Effort, output: Path, watch: Watch) -> tuple[Job, list["Study"]]:
    """The job, narrowed to the device that was tuned if one was."""
    with contextlib.suppress(StaleError):
        kernel = current_kernel(job)
        if not (effort.fresh or _is_index(job.device)) and answering(job, kernel, effort.trials):
            return job, []
    from autotune.build.tuning import tune_missing

    with watch() as report:
        tuned = tune_missing(job, effort, output, report)
    return replace(job, device=tuned.device), tuned.studies


def _exported(job: Job, kernel: Kernel, locked: bool) -> tuple[list[Winner], list[str]]:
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


def _write_if_changed(path: Path, text: str, role: Role, force: bool) -> bool:
    content = text.encode(errors="surrogateescape")
    if path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == content:
        return False
    write_file(path, content, role, force)
    return True
