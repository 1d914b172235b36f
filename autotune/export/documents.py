"""The JSON that commands print. Its keys are a promise to users' scripts."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from autotune.config import Config
from autotune.counters.derived import figures
from autotune.device import Device
from autotune.explain import EnergyExplanation, ExplainedStep, Explanation
from autotune.explain.energy import explain_energy
from autotune.measure.samples import Ratio, interval_of_few, median_interval
from autotune.measurement import CounterChange, Measurement
from autotune.prior.evidence import evidence_text
from autotune.store import Summary
from autotune.store.records import Contender, Ending, Study, by_time

Document = dict[str, Any]


def trial_document(number: int, config: Config, measurement: Measurement, device: Device) -> Document:
    counted = figures(measurement, device)
    return {
        "number": number,
        "config": config,
        "status": measurement.status,
        "reason": measurement.reason,
        "time_ms": measurement.time_ms,
        **energy_document(measurement),
        "counters": {name: figure.value for name, figure in counted.items()},
        "modelled": [name for name, figure in counted.items() if figure.modelled],
        "notes": {source: reading.note for source, reading in measurement.readings.items() if reading.note},
        "findings": [asdict(finding) for reading in measurement.readings.values() for finding in reading.findings],
        "samples_ms": measurement.samples_ms,
        "timeline": list(map(asdict, measurement.timeline)),
    }


def energy_document(measured: Measurement) -> Document:
    """Empty where none was read."""
    if not (energy := measured.energy):
        return {}
    interval = interval_of_few(energy.samples_mj)
    return {"energy_mj": energy.energy_mj, "energy_interval_mj": interval, "power_w": energy.watts}


def trials_document(study: Study) -> list[Document]:
    return [trial_document(trial.number, trial.config, trial.measurement, study.device) for trial in study.trials]


def result_document(study: Study) -> Document:
    """Before its ending, a study's `best` is its fastest trial so far."""
    head = {
        "study": study.name,
        "device": study.device.name,
        "trials": len(study.trials),
        "new_trials": study.new_trials,
    }
    if study.ending:
        more: Document = {"rewrites": rewrites_document(study), "warnings": study.warnings}
        more |= {"energy": _energy(explain_energy(study, study.ending.energy))} if study.ending.energy else {}
        return head | {"finished": True, "stopped": study.stopped} | _ending(study.ending) | more
    default = [trial for trial in study.trials if trial.config == study.description.default]
    best, default_time = (
        next(({"config": trial.config, "time_ms": trial.measurement.time_ms} for trial in trials), None)
        for trials in (by_time(study.trials), default)
    )
    return head | {"finished": False, "best": best, "default": default_time, "speedup": None}


def study_document(study: Study) -> Document:
    context = {"space": asdict(study.description), "hardware": asdict(study.device), "settings": asdict(study.settings)}
    recipe = {"recipe": asdict(study.ending.recipe)} if study.ending else {}
    return result_document(study) | recipe | context | {"results": trials_document(study)}


def summary_document(summary: Summary) -> Document:
    about = {"study": summary.name, "space": summary.description.space, "sizes": summary.description.sizes}
    result = _ending(summary.ending) if summary.ending else {}
    state = {"device": summary.device.name, "trials": summary.trials, "updated": summary.updated}
    return about | state | {key: result.get(key) for key in ("best", "default", "speedup")}


def explanation_document(explanation: Explanation) -> Document:
    effects = [asdict(effect) | _ratio(effect.slowdown, "slowdown") for effect in explanation.parameters]
    return {
        "best": _contender(explanation.best),
        "against": _contender(explanation.against),
        **_ratio(explanation.speedup, "speedup"),
        "summary": explanation.summary,
        "causes": [{key: value for key, value in asdict(c).items() if value is not None} for c in explanation.causes],
        "unexplained": explanation.unexplained,
        "remarks": explanation.remarks,
        "parameters": effects,
        "limit": explanation.limit and asdict(explanation.limit),
        "next_steps": explanation.next_steps,
        "confidence": asdict(explanation.confidence),
        "steps": list(map(_step, explanation.steps)),
        "warnings": explanation.warnings,
        **({"energy": _energy(explanation.energy)} if explanation.energy else {}),
    }


def _energy(energy: EnergyExplanation) -> Document:
    return {
        **_ratio(energy.saving, "saving"),
        "summary": energy.summary,
        "reasons": energy.reasons,
        "fastest": energy.fastest and _contender(energy.fastest),
        "front": list(map(_contender, energy.front)),
    }


def _ending(ending: Ending) -> Document:
    moves = [
        {
            "name": move.name,
            "also": move.also,
            **_contender(move.contender),
            **_ratio(move.contender.over(ending.best), "slowdown"),
        }
        for move in ending.moves
    ]
    return {
        "best": _contender(ending.best),
        "default": _contender(ending.default),
        **_ratio(ending.speedup, "speedup"),
        "noisy": ending.is_noisy,
        "ties": _configs(ending.ties),
        "parameters": moves,
    }


def _step(step: ExplainedStep) -> Document:
    cause = step.cause
    moved = CounterChange(cause.counter, cause.before, cause.after, cause.file, cause.line) if cause else None
    return {
        "changes": step.changes,
        "time_ms": step.time_ms,
        **_ratio(step.gain, "gain"),
        "saved_ms": step.saved_ms,
        "finding": step.finding,
        "evidence": evidence_document(moved, not cause or cause.modelled),
        "accounted_for": bool(cause),
    }


def rewrites_document(study: Study, explanation: Explanation | None = None) -> Document | None:
    """The explanation, if one is at hand, is against the default."""
    if not (kernel := study.finished.recipe.rewritten):
        return None
    from autotune.explain.explanation import explain  # scipy is slow to load

    return {
        "steps": list(map(_step, (explanation or explain(study)).steps)),
        "changes": list(map(asdict, kernel.changes)),
        "assumptions": kernel.conditions(),
        "reorders_sum": kernel.reorders_sum,
    }


def evidence_document(evidence: CounterChange | None, is_modelled: bool = True) -> Document | None:
    return asdict(evidence) | {"text": evidence_text(evidence), "modelled": is_modelled} if evidence else None


def _contender(contender: Contender) -> Document:
    measured = contender.measurement
    timing = {"time_ms": measured.time_ms, "interval_ms": median_interval(measured.samples_ms) if measured.ok else None}
    return {
        "config": contender.config,
        **timing,
        **energy_document(measured),
        "status": measured.status,
        "reason": measured.reason or contender.barred,
    }


def _ratio(ratio: Ratio | None, key: str) -> Document:
    return {key: ratio and ratio.value, f"{key}_interval": ratio and ratio.interval, "verdict": ratio and ratio.verdict}


def _configs(contenders: Iterable[Contender]) -> list[Config]:
    return [contender.config for contender in contenders]
