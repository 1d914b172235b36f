"""What the scripts read to compare studies."""

from collections.abc import Sequence

from autotune.config import Config, config_text, macro_text
from autotune.dashboard.provenance import source_hash
from autotune.dashboard.standing import standing
from autotune.export.documents import Document
from autotune.measurement import Measurement
from autotune.study.comparison import median_interval
from autotune.study.record import Contender, Study, Trial, by_time


def overview_data(studies: Sequence[Study]) -> Document:
    standings = [standing(study) for study in studies]
    winners = {_key(now.best.config) for now in standings if now.best}
    return {
        "studies": [
            _about(study) | {"best": _run(now.best), "default": _run(now.default), **_times(study, winners)}
            for study, now in zip(studies, standings, strict=True)
        ]
    }


def _about(study: Study) -> Document:
    about, device = study.description, study.device
    return {
        "name": study.name,
        "sizes": list(about.sizes.items()),
        # Times lie on one curve only if all of these agree.
        "setting": {
            "space": about.space,
            "device": device.name,
            "driver": f"{device.platform} {device.driver}".strip(),
            "source": source_hash(study),
            "defines": config_text(about.defines),
        },
    }


def _run(run: Contender | Trial | None) -> Document | None:
    if run is None or not run.measurement.ok:
        return None
    return {
        "key": _key(run.config),
        "config": [(name, macro_text(value)) for name, value in run.config.items()],
        "time_ms": run.measurement.time_ms,
        "interval_ms": median_interval(run.measurement.samples_ms),
    }


def _times(study: Study, winners: set[str]) -> Document:
    """Of every study's winner that this one ran too, and of the fastest run with each work-group size."""
    runs: list[Contender | Trial] = [*by_time(study.trials)]
    if study.ending and all(run.config != study.best for run in runs):  # it won as a finalist's neighbour
        runs.insert(0, study.ending.best)
    by_group = {_group_size(run.measurement): run.measurement.time_ms for run in reversed(runs)}
    return {
        "winners_ms": [(key, run.measurement.time_ms) for run in runs if (key := _key(run.config)) in winners],
        "group_sizes_ms": [(size, time_ms) for size, time_ms in by_group.items() if size],
    }


def _group_size(measured: Measurement) -> float | None:
    return next((r.counters["group_size"] for r in measured.readings.values() if "group_size" in r.counters), None)


def _key(config: Config) -> str:
    return config_text(dict(sorted(config.items())))
