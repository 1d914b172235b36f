"""Turn the traces of a plan's launches into one reading. Nothing here touches a device."""

from collections.abc import Iterator, Mapping

from autotune.counters.sources import UnavailableError
from autotune.device import Device
from autotune.measurement import AccessPattern, Finding, LineCounters, Reading
from autotune.space.plan import Plan, geometry
from autotune.trace.checking import CheckedTrace, one_per_line
from autotune.trace.counting import LaunchCounter, Tally
from autotune.trace.patterns import access_patterns
from autotune.trace.sampling import sampled_launches


def reading_of(traces: Mapping[int, CheckedTrace], plan: Plan, device: Device) -> Reading:
    """The `traces` are by the launch's index, in order."""
    tally, findings, notes = Tally(), list[Finding](), list[str]()
    weights, totals = sampled_launches(plan.launches), dict[int, dict[str, float]]()
    patterns, largest = list[AccessPattern](), plan.launches[plan.largest_launch].table
    for index, checked in traces.items():
        findings = one_per_line([*findings, *checked.findings])
        if checked.output.contradicts:
            return _without_counters(findings, checked.output.doubt)
        own = LaunchCounter(checked.trace, checked.local_size, device, checked.pixel_bytes).tally()
        tally.include(own, weights[index])
        totals[index] = own.totals
        if checked.launch.table == largest and not patterns:
            repeats = sum(launch.table == largest for launch in plan.launches)
            patterns = list(access_patterns(checked.trace, checked.local_size, repeats))
        notes += [f"{checked.launch.kernel}: {note}" for note in _notes(checked, own)]
    lines = [LineCounters(*location, tally.counters_of_line(location)) for location in sorted(tally.lines)]
    notes += _notes_on_repeats(plan, totals)
    counters = _chosen_groups(traces, plan, device) | tally.counters(device)
    return Reading(counters, lines, findings, "; ".join(dict.fromkeys(notes)), patterns)


def _chosen_groups(traces: Mapping[int, CheckedTrace], plan: Plan, device: Device) -> dict[str, float]:
    """Where a GPU's runtime chooses the work-group size, only the trace has found it out."""
    if device.kind != "gpu" or all(launch.local_size for launch in plan.launches):
        return {}
    sizes = {checked.launch.table: checked.local_size for checked in traces.values()}
    found = geometry([(launch.global_size, sizes[launch.table]) for launch in plan.launches], device.wave_width)
    return {name: float(value) for name, value in found.items() if name not in ("launches", "work_items")}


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


def _notes(checked: CheckedTrace, tally: Tally) -> Iterator[str]:
    groups, trace, log = checked.groups, checked.trace, checked.trace.log
    if checked.launch.local_size is None:
        yield f"the runtime chooses the work-group size; traced with {' x '.join(map(str, checked.local_size))}"
    if trace.counted_groups < groups and not trace.uniform:
        yield f"work-groups differ, and totals are estimated from {trace.counted_groups} of {groups}"
    if trace.counted_groups < groups and log.kernel.reads_atomics:
        yield "work that atomics share out between work-groups may be overcounted"
    if caps := [log.cap(site) for site in range(len(log.kernel.sites)) if log.is_capped(site)]:
        yield f"access patterns, footprints and races come from the first {max(caps)} runs of each access"
    yield from sorted({kind.value for _, kind in tally.blind})
    if checked.output.doubt:
        yield checked.output.doubt
