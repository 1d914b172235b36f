"""What the scripts read to draw a study. Parameter values go as text, since JavaScript rounds large integers."""

from autotune.config import macro_text
from autotune.counters.catalogue import CATALOGUE
from autotune.counters.derived import figures
from autotune.dashboard.standing import Standing
from autotune.explain import Explanation, ParameterEffect
from autotune.export.documents import Document
from autotune.measurement import Measurement
from autotune.study.record import Contender, Study, Trial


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
