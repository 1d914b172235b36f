"""What the scripts read to draw studies. Parameter values go as text, since JavaScript rounds large integers."""

from collections.abc import Sequence

from autotune.config import Config, config_text, macro_text
from autotune.counters.catalogue import CATALOGUE
from autotune.counters.derived import figures
from autotune.dashboard import Standing, standing
from autotune.dashboard.provenance import source_hash
from autotune.explain import Explanation, ParameterEffect
from autotune.export.documents import Document, energy_document
from autotune.measure.samples import median_interval
from autotune.measurement import Measurement
from autotune.store.records import Contender, Study, Trial, by_time


def plot_data(study: Study, standing: Standing, explanation: Explanation | None) -> Document:
    runs = _Runs(study)
    marked = {"best": standing.best, "default": standing.default}
    return {
        "parameters": [
            {"name": name, "values": list(map(macro_text, values))}
            for name, values in study.description.parameters.items()
        ],
        "trials": list(map(runs.document, study.trials)),
        **{role: run and runs.document(run) for role, run in marked.items()},
        "energy": _energy(study, runs),
        "layouts": list(runs.layouts),
        "logs": list(runs.logs),
        "catalogue": CATALOGUE,
        "peaks": study.calibration.sure_peaks if study.calibration else {},
        "is_recording": study.device.kind == "recording",
        "explanation": explanation and _explanation(explanation),
    }


class _Runs:
    """Many runs have the same counters' names and the same build log, so each of those is sent once."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self.layouts: dict[tuple[tuple[str, bool], ...], int] = {}  # each counter's name, and whether it is modelled
        self.logs: dict[str, int] = {}

    def document(self, run: Trial | Contender) -> Document:
        counted = figures(run.measurement, self._study.device)
        layout = tuple((name, figure.modelled) for name, figure in counted.items())
        place = {"number": run.number, "elapsed_s": run.elapsed_s} if isinstance(run, Trial) else {}
        return place | {
            "config": [macro_text(run.config[name]) for name in self._study.description.parameters],
            "layout": self.layouts.setdefault(layout, len(self.layouts)),
            "values": [figure.value for figure in counted.values()],
            "log": self.logs.setdefault(run.measurement.build_log, len(self.logs)),
            **_outcome(run.measurement),
        }


def _energy(study: Study, runs: _Runs) -> list[Document] | None:
    if not (result := study.ending and study.ending.energy):
        return None
    read = sorted(result.read, key=lambda run: run.measurement.time_ms or 0)
    front = result.front(study.finished.best)
    return [runs.document(run) | energy_document(run.measurement) | {"on_front": run in front} for run in read]


def _outcome(measured: Measurement) -> Document:
    readings = measured.readings
    return {
        "status": measured.status,
        "reason": measured.reason,
        "time_ms": measured.time_ms,
        "samples_ms": measured.samples_ms,
        "timeline": [[e.kind, e.name, e.queued_ns, e.submit_ns, e.start_ns, e.end_ns] for e in measured.timeline],
        "notes": [f"{source}: {reading.note}" for source, reading in readings.items() if reading.note],
        "findings": [finding for reading in readings.values() for finding in reading.findings],
    }


def _explanation(explanation: Explanation) -> Document:
    return {
        "causes": [{"resource": c.resource, "saved_ms": c.saved_ms, "counter": c.counter} for c in explanation.causes],
        "effects": [_effect(effect) for effect in explanation.parameters if effect.slowdown],
    }


def _effect(effect: ParameterEffect) -> Document:
    return {
        "name": effect.name,
        "label": f"{effect.name} {macro_text(effect.value)} → {macro_text(effect.other_value)}",
        "is_forced": bool(effect.also),
        "slowdown": effect.slowdown,
        "verdict": effect.slowdown and effect.slowdown.verdict,
    }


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
