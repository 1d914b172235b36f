"""Put a trace's stray accesses and races into words."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from autotune.counters.trace.races import Race, find_races
from autotune.counters.trace.sampling import Trace
from autotune.counters.trace.sites import KernelMap, Site
from autotune.measurement import Finding

_LONGEST_QUOTE = 60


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
