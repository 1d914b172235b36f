"""The slow half of a build: tune what the lock file lacks, and put the winners in it."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from autotune.build.effort import Effort
from autotune.build.formula import distance
from autotune.build.inputs import formula, new_entry
from autotune.build.job import Job, current_kernel, place, shortfall, size_sets, unverified
from autotune.build.lock import Kernel, Winner, editing, read_lock
from autotune.config import Config, config_text
from autotune.device.selection import choose_device
from autotune.errors import NoResultError
from autotune.log import logger
from autotune.measurement import Depth
from autotune.space.formats import is_recording
from autotune.study.comparison import Verdict, median_interval
from autotune.study.counting import Counting
from autotune.study.loop import Budget
from autotune.study.moves import Arena
from autotune.study.progress import Report
from autotune.study.record import Contender, Study
from autotune.study.store import Store
from autotune.study.subject import Subject, Target, open_subject
from autotune.study.trials import Trials
from autotune.study.tuning import Request, tune
from autotune.study.verifier import Verifier, first_correct, verifying


@dataclass(frozen=True)
class Tuned:
    device: str
    studies: list[Study]


def tune_missing(job: Job, effort: Effort, output: Path, report: Report) -> Tuned:
    device = None if is_recording(job.space) else choose_device(job.device)
    timeouts_s = effort.timeout_s, effort.compile_timeout_s
    # All are read first, so that a bad size is refused before any tuning, and a later edit cannot mix in.
    subjects = [
        open_subject(Target(job.space, device, sizes, job.defines, *timeouts_s)) for sizes in job.size_overrides
    ]
    entry = new_entry(job, subjects[0])
    job.require_apart(output, entry)
    distinct = {config_text(subject.description.sizes): subject for subject in subjects}
    studies = [_tune_one(job, effort, subject, entry, report) for subject in distinct.values()]
    kernel = current_kernel(job)
    for sizes in unverified(job, kernel, subjects[0].device.name):
        _verify_at(job, kernel, open_subject(Target(job.space, device, sizes, job.defines, *timeouts_s)))
    return Tuned(subjects[0].device.name, list(filter(None, studies)))


def _tune_one(job: Job, effort: Effort, subject: Subject, entry: Kernel, report: Report) -> Study | None:
    device, sizes = subject.device.name, subject.description.sizes
    with subject.turn():  # a job that had its turn before may have done this very work
        locked = read_lock(Path(job.lock)).kernel(*job.key)
        is_done = locked and _is_of(locked, entry, job) and not shortfall(locked, device, sizes, effort.trials)
        if is_done and not effort.fresh:
            return None
        logger.info("tuning {} {}", job.name, place(device, sizes))
        incumbent = locked.winner(device, sizes) if locked else None
        with Store(effort.db, writable=True) as store:
            study = _study(subject, effort, store, report)
            best, default = study.finished.best, study.finished.default
            if incumbent and incumbent.formula.config != best.config and incumbent.formula.config in subject.candidates:
                best, default = _title_match(subject, effort, store, study, incumbent.formula.config)
        _save(job, entry, _winner(subject, effort, study, best, default), study.description.files_read)
    return study


def _is_of(locked: Kernel, entry: Kernel, job: Job) -> bool:
    """Whether the lock file's entry is of the same files. It may also list those that a study turned out to read."""
    others = locked.files.keys() - entry.files.keys()
    return locked.files == entry.files | job.hashes(others) and "missing" not in locked.files.values()


def _verify_at(job: Job, kernel: Kernel, subject: Subject) -> None:
    """Note in the lock file the nearest winner that is correct at the subject's sizes."""
    device, sizes = subject.device.name, subject.description.sizes
    winners = [winner for tuned in size_sets(job, kernel) if (winner := kernel.winner(device, tuned))]
    winners.sort(key=lambda winner: distance(winner.sizes, sizes))
    logger.info("verifying {} {}", job.name, place(device, sizes))
    with verifying(subject) as verifier:
        try:
            config = first_correct(subject, verifier, [winner.formula.config for winner in winners])
        except NoResultError as error:
            fix = "mend the kernel, or tune at that size with --size"
            raise NoResultError(f"no winner is correct {place(device, sizes)}; {fix}: {error}") from None
        default_is_correct = False
        with contextlib.suppress(NoResultError):  # it serves other devices
            default_is_correct = subject.default == kernel.default.config and verifier.in_full(subject.default).ok
    chosen = next(winner for winner in winners if winner.formula.config == config)
    with editing(Path(job.lock)) as lock:
        kernel = current_kernel(job, lock)
        for winner in filter(kernel.is_current, kernel.winners):
            if (winner.device, winner.formula) == (device, chosen.formula) and winner.sizes == chosen.sizes:
                winner.also_verified = [*winner.also_verified, sizes]
                winner.default_verified = winner.default_verified + [sizes] * default_is_correct
                winner.checksum = kernel.checksum(winner)


def _study(subject: Subject, effort: Effort, store: Store, report: Report) -> Study:
    budget, origins = Budget(effort.trials, effort.time_s), effort.warm_start
    request = Request(budget, effort.strategy, effort.seed, effort.study, effort.fresh, origins, effort.counters)
    return tune(subject, request, store, report)


def _title_match(
    subject: Subject, effort: Effort, store: Store, study: Study, incumbent: Config
) -> tuple[Contender, Contender]:
    """The one to lock, and the default, all verified again and timed in one race."""
    configs = [{name: incumbent[name] for name in study.best}, study.best, subject.default]
    with contextlib.closing(subject.evaluator()) as evaluator:
        counting = Counting(evaluator, subject.device, store, effort.counters, None)
        verifier = Verifier(evaluator, subject.default)
        arena = Arena(subject.candidates, evaluator, counting, Trials(store, study.name), verifier)
        arena.sound(configs[:1], Depth.WINNER)  # it won on other sources, or before some check existed
        raced = arena.race(arena.contenders(configs)).values()
    holder, challenger, default = (next(entrant for entrant in raced if entrant.config == c) for c in configs)
    if keeps_title(holder, challenger):
        logger.info("keeping {}: {} is not measurably faster", config_text(holder.config), config_text(study.best))
        return holder, default
    if not challenger.may_win:
        reason = challenger.measurement.reason or challenger.barred
        raise NoResultError(f"the winner of study {study.name} now fails ({reason}); build again with --fresh")
    return challenger, default


def keeps_title(holder: Contender, challenger: Contender) -> bool:
    ratio = challenger.over(holder)
    if not (holder.may_win and challenger.may_win and ratio):
        return holder.may_win
    is_faster = ratio.value < 1 if ratio.verdict is Verdict.UNKNOWN else ratio.verdict is Verdict.FASTER
    return not is_faster


def _winner(subject: Subject, effort: Effort, study: Study, best: Contender, default: Contender) -> Winner:
    device, time_ms, default_ms = subject.device, best.measurement.time_ms, default.measurement.time_ms
    assert time_ms
    _, slowest_ms = median_interval(best.measurement.samples_ms) or (time_ms, time_ms)
    return Winner(
        device=device.name,
        kind=device.kind,
        platform=device.platform,
        driver=device.driver,
        sizes=subject.description.sizes,
        time_ms=float(f"{time_ms:.6g}"),
        noise=round(slowest_ms / time_ms - 1, 3),
        default_ms=float(f"{default_ms:.6g}") if default_ms and default.may_win else None,
        trials=len(study.trials),
        budget=effort.trials if effort.trials and effort.trials > len(study.trials) else 0,
        formula=formula(subject, best.config),
    )


def _save(job: Job, entry: Kernel, winner: Winner, files_read: Collection[str]) -> None:
    """Other devices' and sizes' winners stay even if they are now stale, since each is an incumbent."""
    with editing(Path(job.lock)) as lock:
        if not (kernel := lock.kernel(*job.key)):
            lock.kernels.append(kernel := replace(entry))
        if not _is_of(kernel, entry, job):
            kernel.files, kernel.sizes, kernel.default = entry.files, entry.sizes, entry.default
        kernel.add_files(job.hashes(files_read))
        winner.checksum = kernel.checksum(winner)
        replaced = kernel.winner(winner.device, winner.sizes)
        kernel.winners = [*(other for other in kernel.winners if other is not replaced), winner]
