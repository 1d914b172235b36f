"""The slow half of a build: tune what the lock file lacks, and put the winners in it."""

import contextlib
import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from autotune.build.entry import formula, new_entry
from autotune.build.job import Job, current_kernel, place, shortfall, size_sets, unverified
from autotune.build.lock import LockedKernel, Winner, distance, editing, read_lock
from autotune.config import Config, config_text
from autotune.errors import NoResultError
from autotune.log import logger
from autotune.measure.samples import Verdict, median_interval
from autotune.measurement import Depth
from autotune.options import Objective, TuneOptions, choice
from autotune.store import Store
from autotune.store.records import Contender, Study
from autotune.study import Report
from autotune.study.comparator import comparator_for
from autotune.study.problem import Problem, Target, open_problem
from autotune.study.tuning import tune
from autotune.study.verifier import first_correct, verifying
from autotune.workers.pool import worker_pool


@dataclass(frozen=True)
class Tuned:
    device: str
    studies: list[Study]


@worker_pool()
def tune_missing(job: Job, options: TuneOptions, output: Path, report: Report) -> Tuned:
    options = dataclasses.replace(options, objective=choice(Objective, job.objective)).begun()
    device = job.device
    # All are read first, so that a bad size is refused before any tuning, and a later edit cannot mix in.
    problems = [
        open_problem(Target(job.space, device, sizes, job.defines, *options.timeouts_s, job.rewrites))
        for sizes in job.size_overrides
    ]
    entry = new_entry(job, problems[0])
    job.require_apart(output, entry)
    distinct = {config_text(problem.description.sizes): problem for problem in problems}
    studies = [
        _tune_one(job, options.shared_among(len(distinct) - done), problem, entry, report)
        for done, problem in enumerate(distinct.values())
    ]
    kernel = current_kernel(job)
    for sizes in unverified(job, kernel, problems[0].device.name):
        target = Target(job.space, device, sizes, job.defines, *options.timeouts_s, rewrites=False)
        _verify_at(job, kernel, open_problem(target))  # a rewritten kernel serves only its own sizes
    return Tuned(problems[0].device.name, list(filter(None, studies)))


def _tune_one(job: Job, options: TuneOptions, problem: Problem, entry: LockedKernel, report: Report) -> Study | None:
    device, sizes = problem.device.name, problem.description.sizes
    with problem.lock():  # a job that held the lock before may have done this very work
        locked = read_lock(Path(job.lock)).kernel(*job.key)
        is_done = locked and _is_of(locked, entry, job) and not shortfall(job, locked, device, sizes, options.trials)
        if is_done and not options.fresh:
            return None
        logger.info("tuning {} {}", job.name, place(device, sizes))
        incumbent = locked.winner(device, sizes) if locked else None
        with Store(options.db, writable=True) as store:
            study = tune(problem, options, store, report)
            best, default = study.finished.best, study.finished.default
            if (
                incumbent
                and incumbent.objective == job.objective == Objective.TIME
                and incumbent.formula.whole_config != best.config
                and incumbent.formula.whole_config in problem.candidates
            ):
                best, default = _against_incumbent(problem, options, store, study, incumbent.formula.whole_config)
        _save(job, entry, _winner(job, problem, options, study, best, default), study.description.files_read)
    return study


def _is_of(locked: LockedKernel, entry: LockedKernel, job: Job) -> bool:
    """Whether the lock file's entry is of the same files. It may also list those that a study turned out to read."""
    others = locked.files.keys() - entry.files.keys()
    return locked.files == entry.files | job.hashes(others) and "missing" not in locked.files.values()


def _verify_at(job: Job, kernel: LockedKernel, problem: Problem) -> None:
    """Note in the lock file the nearest winner that is correct at the problem's sizes."""
    device, sizes = problem.device.name, problem.description.sizes
    winners = [winner for tuned in size_sets(job, kernel) if (winner := kernel.winner(device, tuned))]
    winners.sort(key=lambda winner: distance(winner.sizes, sizes))
    logger.info("verifying {} {}", job.name, place(device, sizes))
    with verifying(problem) as verifier:
        try:
            config = first_correct(problem, verifier, [winner.formula.config for winner in winners])
        except NoResultError as error:
            fix = "mend the kernel, or tune at that size with --size"
            raise NoResultError(f"no winner is correct {place(device, sizes)}; {fix}: {error}") from None
        default_is_correct = False
        with contextlib.suppress(NoResultError):  # it serves other devices
            default_is_correct = problem.default == kernel.default.config and verifier.in_full(problem.default).ok
    chosen = next(winner for winner in winners if winner.formula.config == config)
    with editing(Path(job.lock)) as lock:
        kernel = current_kernel(job, lock)
        for winner in filter(kernel.is_current, kernel.winners):
            if (winner.device, winner.formula) == (device, chosen.formula) and winner.sizes == chosen.sizes:
                winner.also_verified = [*winner.also_verified, sizes]
                winner.default_verified = winner.default_verified + [sizes] * default_is_correct
                winner.checksum = kernel.checksum(winner)


def _against_incumbent(
    problem: Problem, options: TuneOptions, store: Store, study: Study, locked: Config
) -> tuple[Contender, Contender]:
    """The one to lock, and the default, all verified again and timed in interleaved rounds."""
    configs = [{name: locked[name] for name in study.best}, study.best, problem.default]
    with contextlib.closing(problem.evaluator()) as evaluator:
        comparator = comparator_for(problem, evaluator, store, study.name, options.counters)
        comparator.eligible(configs[:1], Depth.WINNER)  # it won on other sources, or before some check existed
        timed = comparator.time_interleaved(comparator.contenders(configs)).values()
    incumbent, challenger, default = (next(entrant for entrant in timed if entrant.config == c) for c in configs)
    if keeps_incumbent(incumbent, challenger):
        logger.info("keeping {}: {} is not measurably faster", config_text(incumbent.config), config_text(study.best))
        return incumbent, default
    if not challenger.may_win:
        reason = challenger.measurement.reason or challenger.barred
        raise NoResultError(f"the winner of study {study.name} now fails ({reason}); build again with --fresh")
    return challenger, default


def keeps_incumbent(incumbent: Contender, challenger: Contender) -> bool:
    ratio = challenger.over(incumbent)
    if not (incumbent.may_win and challenger.may_win and ratio):
        return incumbent.may_win
    is_faster = ratio.value < 1 if ratio.verdict is Verdict.UNKNOWN else ratio.verdict is Verdict.FASTER
    return not is_faster


def _winner(
    job: Job, problem: Problem, options: TuneOptions, study: Study, best: Contender, default: Contender
) -> Winner:
    device, time_ms, default_ms = problem.device, best.measurement.time_ms, default.measurement.time_ms
    assert time_ms
    _, slowest_ms = median_interval(best.measurement.samples_ms) or (time_ms, time_ms)
    return Winner(
        device=device.name,
        kind=device.kind,
        platform=device.platform,
        driver=device.driver,
        sizes=problem.description.sizes,
        time_ms=float(f"{time_ms:.6g}"),
        noise=round(slowest_ms / time_ms - 1, 3),
        default_ms=float(f"{default_ms:.6g}") if default_ms and default.may_win else None,
        trials=len(study.trials),
        budget=options.trials if options.trials and options.trials > len(study.trials) else 0,
        rewrites_option=job.rewrites_option,
        objective=job.objective,
        formula=formula(problem, best.config),
    )


def _save(job: Job, entry: LockedKernel, winner: Winner, files_read: Collection[str]) -> None:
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
