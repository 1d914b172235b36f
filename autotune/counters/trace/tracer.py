"""Trace every launch of a pipeline, and gather the results into one reading."""

import contextlib
import math
import sys
from collections.abc import Iterator, Sequence
from typing import TypeVar

import pyopencl as cl

from autotune.counters.source import Rig, UnavailableError
from autotune.counters.trace.checking import CheckedTrace, checked_trace
from autotune.counters.trace.counting import LaunchCounter, Tally, counters_of, known_counters
from autotune.counters.trace.coverage import Coverage, CoverageLauncher, coverage_of
from autotune.counters.trace.findings import one_per_line
from autotune.counters.trace.front_end import FrontEnd
from autotune.counters.trace.launcher import Launcher
from autotune.counters.trace.rewrite import Rewritten, rewrite
from autotune.counters.trace.syntax import parse
from autotune.measurement import Finding, LineCounters, Reading

RECURSION_LIMIT = 20_000  # a sum of many terms is a deep tree
_REWRITES_KEPT = 32

Kind = TypeVar("Kind", bound=Launcher)


class Tracer:
    """The source files that it has seen must not change."""

    def __init__(self) -> None:
        self._rewritten: dict[object, list[Rewritten]] = {}

    def read(self, rig: Rig) -> Reading:
        with _tracing():
            return _read(rig, self._launchers(rig, Launcher))

    def coverage(self, rig: Rig, inputs: Sequence[str]) -> Coverage:
        with _tracing():
            return coverage_of(rig, list(self._launchers(rig, CoverageLauncher)), inputs)

    def _launchers(self, rig: Rig, kind: type[Kind]) -> Iterator[Kind]:
        """A winner is traced twice, for its counters and for its coverage, and is parsed once."""
        front_end, kernels = (
            FrontEnd(rig.queue, rig.source_path, rig.include_folders, rig.plan),
            [x.kernel for x in rig.plan.launches],
        )
        if (key := (rig.source_path, *rig.plan.build_options, *kernels)) not in self._rewritten:
            declarations = parse(front_end.expanded())
            recent = dict(list(self._rewritten.items())[-_REWRITES_KEPT:])
            self._rewritten = recent | {key: [rewrite(declarations, kernel) for kernel in kernels]}
        for index, program in enumerate(self._rewritten[key]):
            yield kind(rig, index, program, front_end.flags)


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


def _read(rig: Rig, launchers: Iterator[Launcher]) -> Reading:
    tally, findings, notes = Tally(), list[Finding](), list[str]()
    rig.restore()
    for launcher in launchers:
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
