"""Trace one launch, and find out from the plain kernel's output how far the trace can be believed."""

import math
from dataclasses import dataclass

from autotune.counters.source import Rig
from autotune.counters.trace.comparison import differences, written_elements
from autotune.counters.trace.findings import doubted, findings_of
from autotune.counters.trace.launcher import Launcher
from autotune.counters.trace.sampling import Trace, trace_launch
from autotune.measurement import Finding

WHOLE_LAUNCH_STEPS = 2e9  # the largest launch that runs in full to settle a doubt; a few seconds on a CPU


@dataclass(frozen=True)
class Verdict:
    """What comparing the outputs showed."""

    doubt: str = ""  # empty if they match
    contradicts: bool = False


@dataclass(frozen=True)
class CheckedTrace:
    trace: Trace
    findings: list[Finding]
    verdict: Verdict


def checked_trace(rig: Rig, launcher: Launcher) -> CheckedTrace:
    """Expects the buffers as the earlier launches leave them, and leaves them as this one does."""
    checked = _attempt(rig, launcher)
    if checked.verdict.contradicts and rig.device.kind == "cpu" and not rig.device.is_pocl:
        launcher.build(vectorised=True)  # the plain kernel may owe its output to SIMD lanes that run in lockstep
        _rewind(rig, launcher.index)
        return _attempt(rig, launcher)
    return checked


def _attempt(rig: Rig, launcher: Launcher) -> CheckedTrace:
    trace = trace_launch(launcher)
    findings = findings_of(trace)
    verdict = _verdict(rig, launcher, trace, thorough=any(finding.certain for finding in findings))
    if verdict.doubt:
        findings = doubted(findings, verdict.doubt)
    if launcher.plan.local_size is None and launcher.kernel.sees_groups:
        findings = doubted(findings, "the runtime may choose another work-group size")
    return CheckedTrace(trace, findings, verdict)


def _verdict(rig: Rig, launcher: Launcher, trace: Trace, *, thorough: bool) -> Verdict:
    """A sample can differ only because the other groups did not run, so the whole launch has the last word."""
    whole = trace.log.groups == math.prod(launcher.grid)
    verdict = _compare(rig, launcher, trace, whole=whole)
    unsettled = verdict.contradicts or (verdict.doubt and thorough)
    if whole or not unsettled or trace.steps > WHOLE_LAUNCH_STEPS:
        return verdict
    _rewind(rig, launcher.index)
    launcher.run_whole()
    return _compare(rig, launcher, trace, whole=True)


def _compare(rig: Rig, launcher: Launcher, trace: Trace, *, whole: bool) -> Verdict:
    rig.launch(launcher.index).wait()
    elements = written_elements(rig, launcher, trace.log, atomics=whole)
    if not elements:
        return Verdict("the traced work-groups left no final output to compare")
    difference = next(differences(rig, launcher, elements), None)
    if difference is None:
        return Verdict()
    if launcher.kernel.reads_atomics:
        return Verdict("the output depends on the order of atomics, and differs when traced")
    return Verdict(f"the traced output contradicts the plain kernel's at {difference}", contradicts=True)


def _rewind(rig: Rig, launch: int) -> None:
    rig.restore()
    for earlier in range(launch):
        rig.launch(earlier)
