"""The kernel's source, with each line's counters for the default and the winner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import CLexer

from autotune.counters.catalogue import CATALOGUE, label
from autotune.counters.derived import line_counters
from autotune.dashboard import Standing
from autotune.explain import Cause
from autotune.measurement import Finding, Reading
from autotune.store.records import Contender, Study, Trial
from autotune.wording import quantity

# Totals over the launch, since the two configurations may have different numbers of work-items.
_SHOWN = (
    "global_loads", "load_sectors_per_request", "load_lines_per_request", "global_stores", "store_sectors_per_request",
    "store_lines_per_request", "global_atomics", "constant_load_bytes", "local_loads", "local_stores", "local_atomics",
    "bank_conflict_ways", "barriers", "float_ops", "integer_ops", "special_ops", "indexed_private_accesses",
    "divergence",
)  # fmt: skip
_NOTABLE_DIVERGENCE = 0.01

Place = tuple[str, int]
Counted = Mapping[Place, Mapping[str, float]]


@dataclass(frozen=True)
class Cell:
    text: str
    share: float  # of the largest value that this counter has on any line


@dataclass(frozen=True)
class ListedLine:
    number: int
    code: Markup
    counters: dict[str, list[Cell | None]]  # by label: the default's, then the winner's
    causes: list[Cause]
    findings: list[Finding]


def listings(study: Study, standing: Standing, causes: Sequence[Cause]) -> dict[str, list[ListedLine]]:
    """By file, the kernel's own first."""
    about, sides = study.description, [_counted(standing.default), _counted(standing.best)]
    largest = {name: max((at.get(name, 0) for side in sides for at in side.values()), default=0) for name in _SHOWN}
    findings = [finding for reading in _readings(standing.best) for finding in reading.findings]

    def line(place: Place, code: Markup) -> ListedLine:
        blamed = [cause for cause in causes if (cause.file or about.source, cause.line) == place]
        faults = [finding for finding in findings if (finding.file, finding.line) == place]
        return ListedLine(place[1], code, _cells([side.get(place, {}) for side in sides], largest), blamed, faults)

    return {
        file: [line((file, number), code) for number, code in enumerate(_highlighted(about.files[file]), start=1)]
        for file in sorted(about.files, key=lambda file: file != about.source)
    }


def _readings(run: Contender | Trial | None) -> list[Reading]:
    return list(run.measurement.readings.values()) if run else []


def _counted(run: Contender | Trial | None) -> Counted:
    """Lanes that a small work-group leaves idle on every line say nothing about any one line."""
    lines = {(at.file, at.line): line_counters(at.counters) for reading in _readings(run) for at in reading.lines}
    always_idle = min((at.get("divergence", 0) for at in lines.values() if not at.get("barriers")), default=0)
    for counters in lines.values():
        if counters.get("divergence", 1) < always_idle + _NOTABLE_DIVERGENCE:
            counters.pop("divergence", None)
    return lines


def _cells(sides: Sequence[Mapping[str, float]], largest: Mapping[str, float]) -> dict[str, list[Cell | None]]:
    def cell(name: str, value: float) -> Cell:
        return Cell(" ".join(quantity(value, CATALOGUE[name].unit)).strip(), value / largest[name])

    shown = [name for name in _SHOWN if any(side.get(name) for side in sides)]
    return {label(name): [cell(name, side[name]) if name in side else None for side in sides] for name in shown}


def _highlighted(source: str) -> list[Markup]:
    """Pygments escapes the text, and closes its tags at the end of each line."""
    html = highlight(source, CLexer(stripnl=False, tabsize=4), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.removesuffix("\n").split("\n")]
