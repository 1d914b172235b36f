"""Trace every launch of a pipeline, and gather the results into one reading."""

import contextlib
import functools
import math
import sys
from collections.abc import Iterator

import pyopencl as cl

from autotune.counters.source import Rig, UnavailableError
from autotune.counters.trace.checking import CheckedTrace, checked_trace
from autotune.counters.trace.compiler import compiler_macros, read_options
from autotune.counters.trace.counting import LaunchCounter, Tally, counters_of, known_counters
from autotune.counters.trace.findings import one_per_line
from autotune.counters.trace.launcher import Launcher
from autotune.counters.trace.preprocess import expand
from autotune.counters.trace.rewrite import rewrite
from autotune.counters.trace.sampling import trace_launch
from autotune.counters.trace.syntax import parse
from autotune.measurement import Finding, LineCounters, Reading

RECURSION_LIMIT = 20_000  # a sum of many terms is a deep tree


class Tracer:
    def read(self, rig: Rig) -> Reading:
        with _tracing():
            return _read(rig)

    def sketch(self, rig: Rig) -> Reading:
        """Totals from the sample alone. The plain kernel never runs, so it may be slow or unverified."""
        if len(rig.plan.launches) > 1:
            raise UnavailableError("a pipeline's later launches need the whole output of the earlier ones")
        with _tracing():
            tally, [launcher] = Tally(), _launchers(rig)
            rig.restore()
            LaunchCounter(trace_launch(launcher), launcher.local_size, rig.device).add_to(tally)
            return Reading(_totals(tally, rig))


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    usual_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual_limit, RECURSION_LIMIT))
    try:
        yield
    except cl.Error as error:
        raise UnavailableError(f"the traced kernel did not run: {error}") from error
    finally:
        sys.setrecursionlimit(usual_limit)


def _read(rig: Rig) -> Reading:
    tally, findings, notes = Tally(), list[Finding](), list[str]()
    rig.restore()
    for launcher in _launchers(rig):
        checked = checked_trace(rig, launcher)
        findings = one_per_line([*findings, *checked.findings])
        if checked.verdict.contradicts:
            return _without_counters(findings, checked.verdict.doubt)
        LaunchCounter(checked.trace, launcher.local_size, rig.device).add_to(tally)
        notes += [f"{launcher.plan.kernel}: {note}" for note in _notes(launcher, checked)]
    lines = [LineCounters(*location, counters_of(amounts)) for location, amounts in sorted(tally.lines.items())]
    return Reading(_totals(tally, rig), lines, findings, "; ".join(dict.fromkeys(notes)))


def _totals(tally: Tally, rig: Rig) -> dict[str, float]:
    return counters_of(dict.fromkeys(known_counters(rig.device), 0.0) | tally.totals)


def _launchers(rig: Rig) -> Iterator[Launcher]:
    options = read_options(rig.plan.options)
    folders, macros = [*rig.include_folders, *options.folders], options.macros | rig.plan.macros
    lookup = functools.partial(compiler_macros, rig.queue, options.flags)
    declarations = parse(expand(rig.source_path, folders, macros, lookup))
    for index, launch in enumerate(rig.plan.launches):
        yield Launcher(rig, index, rewrite(declarations, launch.kernel), options.flags)


def _without_counters(findings: list[Finding], contradiction: str) -> Reading:
    """A fault in the kernel is the likely cause, so any findings are worth more than a refusal."""
    if not findings:
        raise UnavailableError(contradiction)
    return Reading(findings=findings, note=f"no counters, since {contradiction}")


def _notes(launcher: Launcher, checked: CheckedTrace) -> Iterator[str]:
    groups, trace, log = math.prod(launcher.grid), checked.trace, checked.trace.log
    if launcher.plan.local_size is None:
        yield f"the runtime chooses the work-group size; traced with {' x '.join(map(str, launcher.local_size))}"
    if trace.counted_groups < groups and not trace.uniform:
        yield f"work-groups differ, and totals are estimated from {trace.counted_groups} of {groups}"
    if trace.counted_groups < groups and log.kernel.reads_atomics:
        yield "work that atomics share out between work-groups may be overcounted"
    if caps := [log.cap(site) for site in range(len(log.kernel.sites)) if log.is_capped(site)]:
        yield f"access patterns, footprints and races come from the first {max(caps)} runs of each access"
    if checked.verdict.doubt:
        yield checked.verdict.doubt
