"""Trace one launch, put its faults into words, and learn from the plain kernel's output how far to believe them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from autotune.counters.sources import Launchable
from autotune.measurement import Finding
from autotune.space.plan import LaunchPlan
from autotune.trace.launcher import Launcher, Sizes
from autotune.trace.outputs import differences, written_lanes
from autotune.trace.races import Race, find_races
from autotune.trace.sampling import Trace, trace_launch
from autotune.trace.sites import KernelMap, Site

_LONGEST_QUOTE = 60
WHOLE_LAUNCH_STEPS = 2e9  # the largest launch that runs in full to settle a doubt; a few seconds on a CPU


def findings_of(trace: Trace) -> list[Finding]:
    """Certain as far as the log can tell. The caller lowers that if the trace's output is not confirmed."""
    kernel = trace.log.kernel
    races = [_race(kernel, race) for race in find_races(trace.log)]
    return one_per_line([*stray_findings(kernel, trace.strays), *races])


def stray_findings(kernel: KernelMap, offsets: Mapping[int, int]) -> list[Finding]:
    return [_stray(kernel, kernel.sites[site], offset) for site, offset in offsets.items()]


def doubted(findings: Iterable[Finding], doubt: str, likely: bool = True) -> list[Finding]:
    return [
        replace(f, certain=False, likely=likely, text=f"{f.text}; not certain, since {doubt}") if f.certain else f
        for f in findings
    ]


def one_per_line(findings: Iterable[Finding]) -> list[Finding]:
    """The most certain of each kind on each line, with the certain ones first."""
    kept: dict[tuple[str, str, int], Finding] = {}
    for finding in sorted(
        findings, key=lambda finding: (not finding.certain, not finding.likely, finding.file, finding.line)
    ):
        kept.setdefault((finding.kind, finding.file, finding.line), finding)
    return list(kept.values())


def _stray(kernel: KernelMap, site: Site, offset: int) -> Finding:
    names = " and ".join(kernel.objects[index].name for index in site.objects)
    text = f"{_quote(site)} {_verb(site)} outside {names}"
    if len(site.objects) == 1:
        text += f": {site.shape.bytes} bytes at byte {offset + site.shape.parts[0].offset}"
    return Finding("out_of_bounds", *site.location, text, certain=True)


def _race(kernel: KernelMap, race: Race) -> Finding:
    write, rival = kernel.sites[race.write], kernel.sites[race.rival]
    who = "another work-group" if race.between_groups else "another work-item"
    name = kernel.objects[race.memory].name
    text = f"{_quote(write)} writes a part of {name} that {who} {_verb(rival)} at {rival.location}"
    text += "" if race.between_groups else ", with no barrier between them"
    finding = Finding("race", *write.location, text, certain=True)
    return doubted([finding], race.doubt, race.is_likely)[0] if race.doubt else finding


def _verb(site: Site) -> str:
    return {"load": "reads", "store": "writes"}.get(site.operation, "updates")


def _quote(site: Site) -> str:
    return site.code if len(site.code) <= _LONGEST_QUOTE else site.code[: _LONGEST_QUOTE - 3] + "..."


@dataclass(frozen=True)
class OutputCheck:
    """What comparing the outputs showed."""

    doubt: str = ""  # empty if they match
    contradicts: bool = False


@dataclass(frozen=True)
class CheckedTrace:
    """All that is left to do with it is arithmetic on the host, and it holds nothing on the device."""

    trace: Trace
    output: OutputCheck
    launch: LaunchPlan
    local_size: Sizes
    groups: int  # in the whole launch
    pixel_bytes: dict[int, int]

    @property
    def findings(self) -> list[Finding]:
        findings = findings_of(self.trace)
        if self.output.doubt:
            findings = doubted(findings, self.output.doubt)
        if self.launch.local_size is None and self.trace.log.kernel.sees_groups:
            findings = doubted(findings, "the runtime may choose another work-group size")
        return findings


def checked_trace(instance: Launchable, launcher: Launcher) -> CheckedTrace:
    """Expects the buffers as the earlier launches leave them, and leaves them as this one does."""
    checked = _attempt(instance, launcher)
    can_vectorise = instance.device.kind == "cpu" and not instance.device.is_pocl and not launcher.is_vectorised
    if checked.output.contradicts and can_vectorise:
        launcher.build(vectorised=True)  # the plain kernel may owe its output to SIMD lanes that run in lockstep
        _rewind(instance, launcher.index)
        return _attempt(instance, launcher)
    return checked


def _attempt(instance: Launchable, launcher: Launcher) -> CheckedTrace:
    trace = trace_launch(launcher)
    output = _check_output(instance, launcher, trace)
    return CheckedTrace(
        trace, output, launcher.plan, launcher.local_size, math.prod(launcher.grid), launcher.pixel_bytes
    )


def _check_output(instance: Launchable, launcher: Launcher, trace: Trace) -> OutputCheck:
    """A sample can differ only because the other groups did not run, so the whole launch has the last word."""
    whole = trace.log.groups == math.prod(launcher.grid)
    output = _compare(instance, launcher, trace, whole=whole)
    if whole or not output.doubt or trace.steps > WHOLE_LAUNCH_STEPS:
        return output
    if not (output.contradicts or any(finding.certain for finding in findings_of(trace))):
        return output
    _rewind(instance, launcher.index)
    launcher.run_whole()
    return _compare(instance, launcher, trace, whole=True)


def _compare(instance: Launchable, launcher: Launcher, trace: Trace, *, whole: bool) -> OutputCheck:
    lanes = written_lanes(instance, launcher, trace.log, atomics=whole)
    instance.launch(launcher.index).wait()
    if not lanes:
        return OutputCheck("the traced work-groups left no final output to compare")
    difference = next(differences(instance, launcher, lanes), None)
    if difference is None:
        return OutputCheck()
    if launcher.kernel.reads_atomics:
        return OutputCheck("the output depends on the order of atomics, and differs when traced")
    return OutputCheck(f"the traced output contradicts the plain kernel's at {difference}", contradicts=True)


def _rewind(instance: Launchable, launch: int) -> None:
    instance.restore()
    for earlier in range(launch):
        instance.launch(earlier)
