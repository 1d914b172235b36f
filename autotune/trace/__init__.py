"""Counters on any device, from a rewritten kernel that logs a few work-groups. See docs/tracing.md."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

from autotune.backends import DeviceError
from autotune.counters.sources import Launchable, UnavailableError
from autotune.device import Device
from autotune.measurement import Finding, LineCounters, Reading
from autotune.source import SourceError
from autotune.source.front_end import FrontEnd
from autotune.source.syntax import Node, Parsed, deep_trees
from autotune.trace.checking import CheckedTrace, checked_trace, one_per_line
from autotune.trace.counting import LaunchCounter, Tally, counters_of, known_counters
from autotune.trace.coverage import AccessMarks, CoverageLauncher, coverage_of
from autotune.trace.launcher import Launcher
from autotune.trace.rewrite import Rewritten, rewrite

_REWRITES_KEPT = 32

Kind = TypeVar("Kind", bound=Launcher)


class Tracer:
    """The source files that it has seen must not change."""

    def __init__(self) -> None:
        self._rewritten: dict[object, list[Rewritten]] = {}

    def read(self, instance: Launchable) -> Reading:
        with _tracing():
            return _read(instance, self._launchers(instance, Launcher))

    def coverage(self, instance: Launchable, inputs: Sequence[str]) -> AccessMarks:
        with _tracing():
            return coverage_of(instance, list(self._launchers(instance, CoverageLauncher)), inputs)

    def _launchers(self, instance: Launchable, kind: type[Kind]) -> Iterator[Kind]:
        """A winner is traced twice, for its counters and for its coverage, and is parsed once."""
        plan, path, predefined = instance.plan, instance.source_path, instance.runtime.predefined_macros
        front_end = FrontEnd(path, instance.include_folders, plan.options, plan.macros, predefined)
        kernels = [launch.kernel for launch in plan.launches]
        if (key := (path, *plan.build_options, *kernels)) not in self._rewritten:
            declarations = _without_errors(front_end.parsed)
            recent = dict(list(self._rewritten.items())[-_REWRITES_KEPT:])
            self._rewritten = recent | {key: [rewrite(declarations, kernel) for kernel in kernels]}
        for index, program in enumerate(self._rewritten[key]):
            yield kind(instance, index, program, front_end.flags)


def open_source(device: Device) -> Tracer:
    return Tracer()


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    try:
        with deep_trees():
            yield
    except SourceError as error:
        raise UnavailableError(str(error)) from None
    except DeviceError as error:
        raise UnavailableError(f"the traced kernel did not run: {error}") from error


def _without_errors(parsed: Parsed) -> list[Node]:
    for location, message in parsed.source.errors:
        raise SourceError(f"{location}: {message}")
    for error in parsed.errors:
        raise SourceError(
            f"{parsed.source.location(error.offset)}: the tracer reads only OpenCL C 1.2: {error.message}"
        )
    return parsed.declarations


def _read(instance: Launchable, launchers: Iterator[Launcher]) -> Reading:
    tally, findings, notes = Tally(), list[Finding](), list[str]()
    instance.restore()
    for launcher in launchers:
        checked = checked_trace(instance, launcher)
        findings = one_per_line([*findings, *checked.findings])
        if checked.output.contradicts:
            return _without_counters(findings, checked.output.doubt)
        LaunchCounter(checked.trace, launcher.local_size, instance.device).add_to(tally)
        notes += [f"{launcher.plan.kernel}: {note}" for note in _notes(launcher, checked)]
    lines = [LineCounters(*location, counters_of(amounts)) for location, amounts in sorted(tally.lines.items())]
    return Reading(_totals(tally, instance), lines, findings, "; ".join(dict.fromkeys(notes)))


def _totals(tally: Tally, instance: Launchable) -> dict[str, float]:
    return counters_of(dict.fromkeys(known_counters(instance.device), 0.0) | tally.totals)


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
    if checked.output.doubt:
        yield checked.output.doubt
