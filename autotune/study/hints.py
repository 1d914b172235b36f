"""Earlier studies, as hints for a new one. Their times steer the search and are never results."""

from collections.abc import Sequence
from pathlib import Path

from autotune.formats import is_recording, read_any_recording
from autotune.search import Hint
from autotune.store import Store
from autotune.store.records import Description
from autotune.study.problem import Problem

_MOST_STUDIES = 3


def related_studies(store: Store, problem: Problem, own_name: str | None) -> list[str]:
    """Those of the same kernel: on the same device first, and then the latest first."""
    related = [
        summary
        for summary in store.summaries()
        if summary.name != own_name and summary.trials > 1 and _same_kernel(summary.description, problem.description)
    ]
    related.sort(key=lambda summary: summary.device.name != problem.device.name)
    return [summary.name for summary in related[:_MOST_STUDIES]]


def hints(store: Store, origins: Sequence[str]) -> list[list[Hint]]:
    """Each origin is a study's name or a recording's path."""
    return [_recorded(Path(origin)) if is_recording(origin) else _stored(store, origin) for origin in origins]


def _same_kernel(one: Description, other: Description) -> bool:
    if one.parameters.keys() == other.parameters.keys() and None in (one.source, other.source):
        return True  # a recording names no source
    is_namesake = one.space == other.space or (one.source is not None and one.source == other.source)
    return is_namesake and bool(one.parameters.keys() & other.parameters.keys())


def _stored(store: Store, name: str) -> list[Hint]:
    return [Hint(trial.config, trial.measurement.time_ms) for trial in store.study(name).trials]


def _recorded(path: Path) -> list[Hint]:
    recording = read_any_recording(path)
    configs = map(recording.candidates.config, recording.candidates.rows)
    return [Hint(config, recording.lookup(config)[1]) for config in configs]
