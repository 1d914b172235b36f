"""Trace every launch of a pipeline, and check each against the plain kernel."""

import functools
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyopencl as cl

from autotune.counters.source import Rig, UnavailableError
from autotune.counters.trace.comparison import differences, written_elements
from autotune.counters.trace.compiler import compiler_macros, read_options
from autotune.counters.trace.counting import LaunchCounter, Tally, counters_of, known_counters
from autotune.counters.trace.findings import doubted, findings_of, one_per_line
from autotune.counters.trace.launcher import Launcher
from autotune.counters.trace.preprocess import expand
from autotune.counters.trace.rewrite import rewrite
from autotune.counters.trace.sampling import Trace, trace_launch
from autotune.counters.trace.syntax import parse
from autotune.measurement import Finding, LineCounters, Reading
from autotune.space.plan import LaunchPlan

WHOLE_LAUNCH_STEPS = 3e9  # the largest launch that is traced in full to settle a doubt; a few seconds on a CPU
PLAUSIBLE_GROUP_SIZE = 256
RECURSION_LIMIT = 20_000  # a sum of many terms is a deep tree
NVIDIA_REGISTERS_PER_GROUP, NVIDIA_REGISTERS_PER_ITEM = 65536, 255


class Tracer:
    def read(self, rig: Rig) -> Reading:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
        try:
            return _Pipeline(rig).read()
        except cl.Error as error:
            raise UnavailableError(f"the traced kernel did not run: {error}") from error


@dataclass(frozen=True)
class _Verdict:
    """What comparing the outputs showed. With neither field set, they match."""

    doubt: str = ""
    contradiction: str = ""


@dataclass
class _Pipeline:
    rig: Rig
    tally: Tally = field(default_factory=Tally)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def read(self) -> Reading:
        self.rig.restore()
        for index, launcher in enumerate(self._launchers()):
            if contradiction := self._trace(index, launcher):
                return self._without_counters(contradiction)
        totals = dict.fromkeys(known_counters(self.rig.device), 0.0) | self.tally.totals
        lines = [
            LineCounters(*location, counters_of(amounts)) for location, amounts in sorted(self.tally.lines.items())
        ]
        return Reading(counters_of(totals), lines, one_per_line(self.findings), "; ".join(dict.fromkeys(self.notes)))

    def _launchers(self) -> Iterator[Launcher]:
        rig, options = self.rig, read_options(self.rig.plan.options)
        lookup = functools.partial(compiler_macros, rig.queue, options.flags)
        source = expand(
            rig.source_path, [*rig.include_folders, *options.folders], options.macros | rig.plan.macros, lookup
        )
        declarations = parse(source)
        for index, launch in enumerate(rig.plan.launches):
            local_size = _local_size(rig, launch)
            flags = (*options.flags, *_register_limit(rig, local_size))
            yield Launcher(rig, index, rewrite(declarations, launch.kernel), local_size, flags)

    def _trace(self, index: int, launcher: Launcher) -> str:
        """Leaves the buffers as the plain launch does. Returns how the two outputs differ, if they do."""
        launch, trace = self.rig.plan.launches[index], trace_launch(launcher)
        findings = findings_of(trace)
        verdict = self._verdict(index, launcher, trace, thorough=any(finding.certain for finding in findings))
        doubt = verdict.contradiction or verdict.doubt
        if not doubt and launch.local_size is None and launcher.kernel.sees_groups:
            findings = doubted(findings, "the runtime may choose another work-group size")
        self.findings += doubted(findings, doubt) if doubt else findings
        self.notes += [f"{launch.kernel}: {note}" for note in (*_notes(launch, launcher, trace), verdict.doubt) if note]
        LaunchCounter(trace, launcher.local_size, self.rig.device).add_to(self.tally)
        return verdict.contradiction

    def _verdict(self, index: int, launcher: Launcher, trace: Trace, *, thorough: bool) -> _Verdict:
        """A sample can differ only because the other groups did not run, so a whole launch gets the last word."""
        verdict = self._compare(index, launcher, trace, whole=trace.log.groups == math.prod(launcher.grid))
        unsettled = verdict.contradiction or (verdict.doubt and thorough)
        if not unsettled or trace.steps > WHOLE_LAUNCH_STEPS:
            return verdict
        self.rig.restore()
        for earlier in range(index):
            self.rig.launch(earlier)
        launcher.run_whole()
        return self._compare(index, launcher, trace, whole=True)

    def _compare(self, index: int, launcher: Launcher, trace: Trace, *, whole: bool) -> _Verdict:
        self.rig.launch(index).wait()
        elements = written_elements(self.rig, launcher, trace.log, atomics=whole)
        if not elements:
            return _Verdict(doubt="the traced work-groups left no final output to compare")
        difference = next(differences(self.rig, launcher, elements), "")
        if difference and launcher.kernel.reads_atomics:
            return _Verdict(doubt="its output depends on the order of atomics, and differs when traced")
        return _Verdict(contradiction=difference and f"{self._first_store(trace)}: {difference}")

    def _first_store(self, trace: Trace) -> str:
        return next(str(site.location) for site in trace.log.kernel.sites if site.writes and site.space == "global")

    def _without_counters(self, contradiction: str) -> Reading:
        """A fault in the kernel is the likely cause, so any findings are worth more than a refusal."""
        reason = f"the traced output contradicts the plain kernel's at {contradiction}"
        if not self.findings:
            raise UnavailableError(reason)
        return Reading(findings=one_per_line(self.findings), note=f"no counters, since {reason}")


def _local_size(rig: Rig, launch: LaunchPlan) -> tuple[int, ...]:
    if launch.local_size is None:
        return _plausible_local_size(
            launch.global_size, rig.device.limits.get("max_work_group_size", PLAUSIBLE_GROUP_SIZE)
        )
    if any(size % local for size, local in zip(launch.global_size, launch.local_size, strict=True)):
        raise UnavailableError(f"the tracer needs whole work-groups, and {launch.kernel} is launched with partial ones")
    return launch.local_size


def _plausible_local_size(global_size: tuple[int, ...], limit: int) -> tuple[int, ...]:
    """Runtimes fill the first dimension first."""
    sizes: list[int] = []
    for size in global_size:
        room = min(limit, PLAUSIBLE_GROUP_SIZE) // math.prod(sizes)
        sizes.append(max(divisor for divisor in range(1, room + 1) if size % divisor == 0))
    return tuple(sizes)


def _register_limit(rig: Rig, local_size: tuple[int, ...]) -> list[str]:
    """Registers are handed out in eights, to four warps at a time."""
    if not rig.device.is_nvidia or "NVIDIA" not in rig.queue.device.platform.name:
        return []
    share = NVIDIA_REGISTERS_PER_GROUP // (math.ceil(math.prod(local_size) / 128) * 128) // 8 * 8
    return [f"-cl-nv-maxrregcount={min(share, NVIDIA_REGISTERS_PER_ITEM)}"]


def _notes(launch: LaunchPlan, launcher: Launcher, trace: Trace) -> Iterator[str]:
    groups, log = math.prod(launcher.grid), trace.log
    if launch.local_size is None:
        yield f"the runtime chooses the work-group size; traced with {' x '.join(map(str, launcher.local_size))}"
    if trace.counted_groups < groups and not trace.uniform:
        yield f"work-groups differ, and totals are estimated from {trace.counted_groups} of {groups}"
    if trace.counted_groups < groups and log.kernel.reads_atomics:
        yield "work that atomics share out between work-groups may be overcounted"
    if caps := [log.cap(site) for site in range(len(log.kernel.sites)) if log.is_capped(site)]:
        yield f"access patterns, footprints and races come from the first {max(caps)} runs of each access"
