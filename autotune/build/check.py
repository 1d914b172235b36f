"""Measure the locked winners again, to catch a driver or machine that makes one wrong or slow."""

import contextlib
from dataclasses import dataclass

from autotune.build.job import Job, StaleError, current_kernel, shortfall, size_sets
from autotune.build.lock import LockedKernel, Winner
from autotune.device import Device
from autotune.device.selection import choose_device, list_devices
from autotune.errors import InputError, NoResultError
from autotune.formats import is_recording
from autotune.measure.samples import Verdict
from autotune.options import TuneOptions
from autotune.store.records import Contender
from autotune.study.problem import Problem, Target, open_problem
from autotune.study.rounds import time_interleaved
from autotune.study.verifier import Verifier
from autotune.wording import factor, milliseconds

_ATTEMPTS = 3  # each in a new process; other load comes and goes, and a real slowdown stays
# A CPU shares its cores and clocks with everything else on the machine.
_TOLERANCE, _CPU_TOLERANCE = 0.1, 0.5


@dataclass(frozen=True)
class Checked:
    winner: Winner
    driver: str  # today's
    time_ms: float | None
    fault: str | None


def check_winners(job: Job, options: TuneOptions | None = None, tolerance: float | None = None) -> list[Checked]:
    """Those on this machine's devices, at the job's sizes or else at all. Nothing is written."""
    if tolerance is not None and not tolerance >= 0:
        raise InputError("--tolerance is a share of the locked time, such as 0.1")
    if is_recording(job.space):
        raise InputError(f"{job.space} is a recording, whose times cannot change; leave out --check")
    options, kernel = options or TuneOptions(), current_kernel(job)
    checked = []
    for device in _devices(job, kernel):
        allowed = tolerance if tolerance is not None else _CPU_TOLERANCE if device.kind == "cpu" else _TOLERANCE
        for winner in _winners(job, kernel, device):
            target = Target(job.space, device, winner.sizes, job.defines, *options.timeouts_s, job.rewrites)
            checked.append(_check(open_problem(target), winner, allowed))
    return checked


def _devices(job: Job, kernel: LockedKernel) -> list[Device]:
    present, locked = list_devices(), dict.fromkeys(winner.device for winner in kernel.winners)
    candidates = present if job.device is None and present else [choose_device(job.device, present)]
    if devices := {device.name: device for device in reversed(candidates) if device.name in locked}:
        return list(devices.values())
    here = ", ".join(device.name for device in candidates)
    raise NoResultError(f"{job.lock} has winners on {', '.join(locked)}, not on {here}; check there, or build here")


def _winners(job: Job, kernel: LockedKernel, device: Device) -> list[Winner]:
    winners = [winner for winner in kernel.winners if winner.device == device.name]
    current = [winner.sizes for winner in winners if kernel.is_current(winner)]
    wanted = size_sets(job, kernel) if job.sizes or not current else current
    for sizes in wanted:
        if reason := shortfall(job, kernel, device.name, sizes):
            raise StaleError(job, reason)
    return [winner for winner in winners if winner.sizes in wanted]


def _check(problem: Problem, winner: Winner, tolerance: float) -> Checked:
    config = problem.config(winner.formula.whole_config, problem.default, "the locked winner")
    for _ in range(_ATTEMPTS):
        with problem.lock(), contextlib.closing(problem.evaluator()) as evaluator:
            try:
                checked = Verifier(evaluator, problem.default).in_full(config)
                entrants = [Contender(config, checked), Contender(problem.default, evaluator.retime(problem.default))]
            except NoResultError as error:  # the default is wrong, and nothing is held to it
                return Checked(winner, problem.device.driver, None, str(error))
            best, default = time_interleaved(evaluator, entrants)
        found = fault(winner, best, default, tolerance)
        if not (found and best.measurement.ok):
            break
    return Checked(winner, problem.device.driver, best.measurement.time_ms, found)


def fault(winner: Winner, best: Contender, default: Contender, tolerance: float) -> str | None:
    """Load only ever adds time, so the fastest sample is the one held against the lock file."""
    measured, ratio = best.measurement, best.over(default)
    if not measured.ok:
        return f"{measured.status}: {measured.reason}"
    if (fastest_ms := min(measured.samples_ms)) > winner.time_ms * (1 + winner.noise + tolerance):
        return f"slower: {milliseconds(fastest_ms)} at best is {factor(fastest_ms / winner.time_ms)} the locked time"
    if ratio and ratio.verdict is Verdict.SLOWER and ratio.value > 1 + tolerance and best.config != default.config:
        return f"slower: it now takes {factor(ratio.value, ratio.interval)} the default's time"
    return None
