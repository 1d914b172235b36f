"""Counters on any device, from a rewritten kernel that logs a few work-groups. See docs/tracing.md."""

import contextlib
import hashlib
import math
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.backends import DeviceError, Runtime
from autotune.counters.sources import Launchable, UnavailableError
from autotune.device import Device
from autotune.measurement import AccessPattern, Finding, LineCounters, Reading
from autotune.source import SourceError
from autotune.source.front_end import FrontEnd
from autotune.source.syntax import Node, Parsed, deep_trees, reachable
from autotune.space.plan import Plan
from autotune.trace.checking import CheckedTrace, checked_trace, one_per_line
from autotune.trace.counting import LaunchCounter, Tally
from autotune.trace.coverage import AccessMarks, CoverageLauncher, coverage_of
from autotune.trace.launcher import Launcher, TracedKernels
from autotune.trace.patterns import access_patterns
from autotune.trace.rewrite import rewrite
from autotune.trace.sampling import sampled_launches
from autotune.workers.scratch import write_shared


@dataclass(frozen=True)
class Traceable:
    """What it takes to build a traced kernel, which needs no buffers."""

    runtime: Runtime
    plan: Plan
    source_path: Path
    include_folders: list[Path]


class Tracer:
    """It leaves what it makes of a source beside that source, whose includes must then not change."""

    def prebuild(self, given: Traceable, coverage: bool) -> None:
        """For another worker. A work-group size that the runtime chooses is known only there."""
        with contextlib.suppress(UnavailableError), _tracing():
            kernels, head = self._kernels(given), (CoverageLauncher if coverage else Launcher).head
            for launch in (launch for launch in given.plan.distinct_launches if launch.local_size):
                kernels.built(
                    launch.kernel, head, launch.local_size, kernels.programs[launch.kernel].map.sees_sub_groups
                )

    def read(self, instance: Launchable) -> Reading:
        with _tracing():
            return _read(instance, self._kernels(instance))

    def coverage(self, instance: Launchable, inputs: Sequence[str]) -> AccessMarks:
        with _tracing():
            kernels, launches = self._kernels(instance), range(len(instance.plan.launches))
            return coverage_of(instance, [CoverageLauncher(instance, index, kernels) for index in launches], inputs)

    def _kernels(self, instance: Launchable | Traceable) -> TracedKernels:
        """A winner is traced twice, for its counters and for its coverage, and is parsed once."""
        plan, path, predefined = instance.plan, instance.source_path, instance.runtime.predefined_macros
        front_end = FrontEnd(
            path, instance.include_folders, plan.options, plan.macros, predefined, origins=plan.origins
        )
        names = dict.fromkeys(launch.kernel for launch in plan.launches)
        key = hashlib.sha256(
            repr((path.read_bytes(), path.name, plan.build_options, plan.origins, names)).encode()
        ).hexdigest()
        if (saved := path.with_name(f"traced-{key}")).exists():
            return TracedKernels(instance.runtime, pickle.loads(saved.read_bytes()), front_end.flags)
        declarations = _without_errors(front_end.parsed, names)
        programs = {name: rewrite(declarations, name) for name in names}
        write_shared(saved, pickle.dumps(programs))
        return TracedKernels(instance.runtime, programs, front_end.flags)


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


def _without_errors(parsed: Parsed, kernels: Iterable[str]) -> list[Node]:
    """A function that none of the kernels calls is dropped, and so need not parse."""
    for location, message in parsed.source.errors:
        raise SourceError(f"{location}: {message}")
    errors = parsed.errors
    with contextlib.suppress(SourceError):  # an error may have hidden a kernel
        used = {function for kernel in kernels for function in reachable(parsed.declarations, kernel)}
        unused = [node.body for node in parsed.declarations if node.body and node not in used]
        errors = [error for error in errors if not any(error in parsed.errors_in(body) for body in unused)]
    for error in errors:
        raise SourceError(f"{parsed.source.location(error.offset)}: the tracer cannot read this: {error.message}")
    return parsed.declarations


def _read(instance: Launchable, kernels: TracedKernels) -> Reading:
    tally, findings, notes = Tally(), list[Finding](), list[str]()
    weights, totals = sampled_launches(instance.plan.launches), dict[int, dict[str, float]]()
    patterns, largest = list[AccessPattern](), instance.plan.launches[instance.plan.largest_launch].table
    instance.restore()
    for index in range(len(instance.plan.launches)):
        if index not in weights:
            instance.launch(index)
            continue
        checked = checked_trace(instance, launcher := Launcher(instance, index, kernels))
        findings = one_per_line([*findings, *checked.findings])
        if checked.output.contradicts:
            return _without_counters(findings, checked.output.doubt)
        own = LaunchCounter(checked.trace, launcher.local_size, instance.device, launcher.pixel_bytes).tally()
        tally.include(own, weights[index])
        totals[index] = own.totals
        if launcher.plan.table == largest and not patterns:
            repeats = sum(launch.table == largest for launch in instance.plan.launches)
            patterns = list(access_patterns(checked.trace, launcher, repeats))
        notes += [f"{launcher.plan.kernel}: {note}" for note in _notes(launcher, checked, own)]
    lines = [LineCounters(*location, tally.counters_of_line(location)) for location in sorted(tally.lines)]
    notes += _notes_on_repeats(instance.plan, totals)
    return Reading(tally.counters(instance.device), lines, findings, "; ".join(dict.fromkeys(notes)), patterns)


def _notes_on_repeats(plan: Plan, totals: dict[int, dict[str, float]]) -> Iterator[str]:
    for first in plan.distinct_launches:
        repeats = [index for index, launch in enumerate(plan.launches) if launch.table == first.table]
        traced = [totals[index] for index in repeats if index in totals]
        if len(traced) < len(repeats) and any(amounts != traced[0] for amounts in traced):
            yield f"{first.kernel}: repeats differ, and totals are estimated from {len(traced)} of {len(repeats)}"


def _without_counters(findings: list[Finding], contradiction: str) -> Reading:
    """A fault in the kernel is the likely cause, so any findings are worth more than a refusal."""
    if not findings:
        raise UnavailableError(contradiction)
    return Reading(findings=findings, note=f"no counters, since {contradiction}")


def _notes(launcher: Launcher, checked: CheckedTrace, tally: Tally) -> Iterator[str]:
    groups, trace, log = math.prod(launcher.grid), checked.trace, checked.trace.log
    if launcher.plan.local_size is None:
        yield f"the runtime chooses the work-group size; traced with {' x '.join(map(str, launcher.local_size))}"
    if trace.counted_groups < groups and not trace.uniform:
        yield f"work-groups differ, and totals are estimated from {trace.counted_groups} of {groups}"
    if trace.counted_groups < groups and log.kernel.reads_atomics:
        yield "work that atomics share out between work-groups may be overcounted"
    if caps := [log.cap(site) for site in range(len(log.kernel.sites)) if log.is_capped(site)]:
        yield f"access patterns, footprints and races come from the first {max(caps)} runs of each access"
    yield from sorted({kind.value for _, kind in tally.blind})
    if checked.output.doubt:
        yield checked.output.doubt
