"""Trace one launch, put its faults into words, and learn from the plain kernel's output how far to believe them."""

import functools
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from autotune.backends import Buffer, Kernel, KernelArgument, Runtime
from autotune.counters.sources import Launchable
from autotune.measurement import Finding
from autotune.space.elements import Array
from autotune.trace.launcher import Launcher
from autotune.trace.log import OFFSET_BITS, Log, distinct
from autotune.trace.races import Race, find_races
from autotune.trace.sampling import Trace, trace_launch
from autotune.trace.sites import KernelMap, Site

_LONGEST_QUOTE = 60
WHOLE_LAUNCH_STEPS = 2e9  # the largest launch that runs in full to settle a doubt; a few seconds on a CPU
_GATHER_GROUP_SIZE = 32
_GATHER = """
__kernel void gather(__global const uchar *source, __global const long *elements, long size, __global uchar *out) {
    size_t i = get_global_id(0);
    for (long byte = 0; byte < size; ++byte) out[i * size + byte] = source[elements[i] * size + byte];
}
"""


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
    trace: Trace
    findings: list[Finding]
    output: OutputCheck


def checked_trace(instance: Launchable, launcher: Launcher) -> CheckedTrace:
    """Expects the buffers as the earlier launches leave them, and leaves them as this one does."""
    checked = _attempt(instance, launcher)
    if checked.output.contradicts and instance.device.kind == "cpu" and not instance.device.is_pocl:
        launcher.build(vectorised=True)  # the plain kernel may owe its output to SIMD lanes that run in lockstep
        _rewind(instance, launcher.index)
        return _attempt(instance, launcher)
    return checked


def _attempt(instance: Launchable, launcher: Launcher) -> CheckedTrace:
    trace = trace_launch(launcher)
    findings = findings_of(trace)
    output = _check_output(instance, launcher, trace, thorough=any(finding.certain for finding in findings))
    if output.doubt:
        findings = doubted(findings, output.doubt)
    if launcher.plan.local_size is None and launcher.kernel.sees_groups:
        findings = doubted(findings, "the runtime may choose another work-group size")
    return CheckedTrace(trace, findings, output)


def _check_output(instance: Launchable, launcher: Launcher, trace: Trace, *, thorough: bool) -> OutputCheck:
    """A sample can differ only because the other groups did not run, so the whole launch has the last word."""
    whole = trace.log.groups == math.prod(launcher.grid)
    output = _compare(instance, launcher, trace, whole=whole)
    unsettled = output.contradicts or (output.doubt and thorough)
    if whole or not unsettled or trace.steps > WHOLE_LAUNCH_STEPS:
        return output
    _rewind(instance, launcher.index)
    launcher.run_whole()
    return _compare(instance, launcher, trace, whole=True)


def _compare(instance: Launchable, launcher: Launcher, trace: Trace, *, whole: bool) -> OutputCheck:
    instance.launch(launcher.index).wait()
    elements = written_elements(instance, launcher, trace.log, atomics=whole)
    if not elements:
        return OutputCheck("the traced work-groups left no final output to compare")
    difference = next(differences(instance, launcher, elements), None)
    if difference is None:
        return OutputCheck()
    if launcher.kernel.reads_atomics:
        return OutputCheck("the output depends on the order of atomics, and differs when traced")
    return OutputCheck(f"the traced output contradicts the plain kernel's at {difference}", contradicts=True)


def _rewind(instance: Launchable, launch: int) -> None:
    instance.restore()
    for earlier in range(launch):
        instance.launch(earlier)


def written_elements(instance: Launchable, launcher: Launcher, log: Log, *, atomics: bool) -> dict[str, Array]:
    """By buffer, as indices of scalars. What atomics write is final only when every group has run."""
    sites = [(number, site) for number, site in enumerate(log.kernel.sites) if site.space == "global" and site.writes]
    stores = [number for number, site in sites if atomics or site.operation != "atomic"]
    unfinished = [number for number, _ in sites if number not in stores]
    elements = {}
    for name in launcher.copies:
        memory, size = launcher.buffer_names.index(name), instance.plan.buffers[name].element.dtype.itemsize
        final, partial = (_elements(log, numbers, memory, size) for numbers in (stores, unfinished))
        elements[name] = np.setdiff1d(final, partial, assume_unique=True)
    return {name: indices for name, indices in elements.items() if indices.size}


def differences(instance: Launchable, launcher: Launcher, elements: dict[str, Array]) -> Iterator[str]:
    """Call this once the plain launch has run on the instance's own buffers."""
    for name, indices in elements.items():
        dtype = instance.plan.buffers[name].element.dtype
        traced, plain = (
            _gather(instance.runtime, buffers[name], indices, dtype) for buffers in (launcher.copies, instance.buffers)
        )
        if traced.tobytes() == plain.tobytes():
            continue  # and spare the instance the reading of a scratch buffer, to find its tolerance
        rtol, atol = instance.tolerance(name)
        with np.errstate(all="ignore"):
            same = (
                np.isclose(traced, plain, rtol, atol, equal_nan=True)
                if rtol or atol or dtype.kind == "f"
                else traced == plain
            )
        if not same.all():
            first = same.argmin()
            where = f"{launcher.writers(name)[0].location}: {name}[{indices[first]}]"
            yield f"{where} is {traced[first]} when traced, but {plain[first]} otherwise"


def _elements(log: Log, sites: list[int], memory: int, size: int) -> Array:
    found = [np.empty(0, np.int64)]
    for site in sites:
        places, parts = log.accesses(site).place, log.kernel.sites[site].shape.parts
        offsets = places[places >> OFFSET_BITS == memory] - (memory << OFFSET_BITS) - parts[0].offset
        found += [(offsets + part.offset + step) // size for part in parts for step in range(0, part.bytes, size)]
    return distinct(np.concatenate(found))


def _gather(runtime: Runtime, buffer: Buffer, indices: Array, dtype: np.dtype[np.generic]) -> Array:
    """Buffers can be far larger than what the sampled groups wrote, so the device picks the elements out."""
    padded = np.pad(indices, (0, -len(indices) % _GATHER_GROUP_SIZE))
    values = np.zeros(len(padded), dtype)
    out = runtime.upload(values)
    arguments: list[KernelArgument] = [buffer, runtime.upload(padded), np.int64(dtype.itemsize), out]
    runtime.launch(_gather_kernel(cast(Hashable, runtime)), padded.shape, (_GATHER_GROUP_SIZE,), arguments)
    runtime.read(out, values)
    return values[: len(indices)]


@functools.lru_cache(maxsize=4)
def _gather_kernel(runtime: Runtime) -> Kernel:
    return runtime.compile(_GATHER).kernel("gather")
