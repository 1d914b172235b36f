"""Where a study's numbers come from, and how to get them again."""

import hashlib
import json
import shlex
from collections import Counter
from dataclasses import dataclass

from autotune.calibration import PEAKS, SourceTrust
from autotune.config import macro_text
from autotune.counters import Coverage
from autotune.counters.sources import SOURCES
from autotune.options import COMPILE_TIMEOUT_S, Objective
from autotune.rewritten import REWRITES
from autotune.store.records import Study

_FREE_SOURCES = {
    "launch": "launch sizes, and the work that the space states",
    "build": "registers and memory, as the compiler reports them",
    "recording": "the counters in the recording's file",
}


@dataclass(frozen=True)
class CounterSource:
    name: str
    gives: str
    modelled: bool
    trials: int  # how many it counted
    trust: SourceTrust | None  # None if it was never checked against known answers


@dataclass(frozen=True)
class Provenance:
    source_hash: str | None
    sources: list[CounterSource]
    peaks: list[tuple[str, str, float]]  # what, unit, value
    command: str


def provenance(study: Study) -> Provenance:
    peaks = study.calibration.peaks if study.calibration else {}
    measured = [(*PEAKS[name], peaks[name]) for name in PEAKS if name in peaks]
    return Provenance(source_hash(study), _sources(study), measured, _command(study))


def source_hash(study: Study) -> str | None:
    """Of the text of the kernel and its includes, wherever they lie. A recording has no source."""
    texts = sorted(study.description.files.values())
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12] if texts else None


def _sources(study: Study) -> list[CounterSource]:
    readings = (item for trial in study.trials for item in trial.measurement.readings.items())
    counts = Counter(name for name, reading in readings if reading.counters)
    trust = study.calibration.sources if study.calibration else {}
    gives = _FREE_SOURCES | {name: entry.gives for name, entry in SOURCES.items()}
    return [
        CounterSource(
            name, gives.get(name, ""), name in SOURCES and SOURCES[name].modelled, counts[name], trust.get(name)
        )
        for name in dict.fromkeys([*counts, *trust])
    ]


def _command(study: Study) -> str:
    """With --fresh, since the same options alone would find this study and add nothing to it."""
    about, settings, (launch_s, build_s) = study.description, study.settings, study.settings.timeouts_s
    options = [
        *(("--size", f"{name}={value}") for name, value in about.sizes.items()),
        *(("--define", f"{name}={macro_text(value)}") for name, value in about.defines.items()),
        ("--rewrites", "all" if tuple(about.rewrites) == REWRITES else ",".join(about.rewrites) or None),
        ("--device", None if study.device.kind == "recording" else study.device.name),
        ("--trials", len(study.trials) or None),
        ("--strategy", settings.strategy),
        ("--objective", None if settings.objective == Objective.TIME else settings.objective),
        ("--seed", settings.seed),
        ("--timeout", launch_s),
        ("--compile-timeout", None if build_s == COMPILE_TIMEOUT_S else build_s),
        *([("--counters", settings.counters)] if settings.counters != Coverage.SOME else []),
        *(("--source", source) for source in settings.sources),
        *(("--from", origin) for origin in settings.warm_started_from),
    ]
    words = [str(word) for option in options if option[1] is not None for word in option]
    return shlex.join(["autotune", "tune", about.path or "SPACE.toml", *words, "--fresh"])
