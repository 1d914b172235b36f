"""A study's trials in T4, the results format that KTT and Kernel Tuner share."""

import json
from typing import Any

from autotune.counters.catalogue import CATALOGUE
from autotune.counters.derived import figures
from autotune.measurement import Status
from autotune.study.record import Study, Trial

_INVALIDITY = {
    Status.OK: "correct",
    Status.COMPILE_ERROR: "compile",
    Status.LAUNCH_ERROR: "runtime",
    Status.CRASHED: "runtime",
    Status.WRONG_RESULT: "correctness",
    Status.TIMEOUT: "timeout",
}


def t4(study: Study) -> str:
    """The default comes first, so that it is still the default when the file is replayed."""
    trials = sorted(study.trials, key=lambda trial: trial.config != study.description.default)
    about = {"kernel": study.description.space, "device": study.device.name, "sizes": study.description.sizes}
    document = {
        "schema_version": "1.0.0",
        "metadata": {"timeunit": "milliseconds", "autotuner": "autotune", **about},
        "results": [_result(trial, study) for trial in trials],
    }
    return json.dumps(document, indent=1) + "\n"


def _result(trial: Trial, study: Study) -> dict[str, Any]:
    measured = trial.measurement
    time = {"name": "time", "value": measured.time_ms if measured.ok else measured.status.value, "unit": "ms"}
    # T4 cannot say that a counter is modelled, so only measured ones go in.
    counters = [
        {"name": name, "value": figure.value, "unit": CATALOGUE[name].unit}
        for name, figure in figures(measured, study.device).items()
        if figure.source != "derived" and not figure.modelled
    ]
    return {
        "configuration": trial.config,
        "times": {"runtimes": measured.samples_ms if measured.ok else []},
        "invalidity": _INVALIDITY[measured.status],
        "correctness": int(measured.ok),
        "measurements": [time, *counters],
        "objectives": ["time"],
    }
