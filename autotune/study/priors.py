"""Profile first: read the kernel as written, and make of that and of the user's other studies a prior."""

from collections.abc import Iterator, Mapping

import numpy as np

from autotune.counters.derived import counters
from autotune.device import Device
from autotune.measurement import Measurement
from autotune.prior.baseline import Baseline
from autotune.prior.machine import Machine
from autotune.prior.model import RewritePrior
from autotune.rewritten import rewrite_of
from autotune.search.history import Floats
from autotune.space.candidates import Candidates
from autotune.store import Store
from autotune.store.records import Description, Study, by_time

_MOST_STUDIES, _MOST_TRIALS, _FEWEST_TRIALS = 30, 100, 8
_USUAL_GROUP = 256  # where the runtime chooses


def rewrite_prior(
    about: Description,
    candidates: Candidates,
    device: Device,
    peaks: Mapping[str, float],
    as_written: Measurement,
    use_counters: bool = True,
) -> RewritePrior | None:
    """None for a space without rewrites, and for a default that does not run."""
    names = [name for name in candidates.parameters if rewrite_of(name, about.rewrites)]
    if not (names and about.launch and as_written.time_ms):
        return None
    x, y, z = (*about.launch.global_size, 1, 1)[:3]
    width, height, depth = (*(about.launch.local_size or [min(x, _USUAL_GROUP)]), 1, 1)[:3]
    # A trace counts alike on every device, so the prior learns from that alone.
    readings = {source: read for source, read in as_written.readings.items() if source in ("launch", "build", "trace")}
    known = counters(Measurement(as_written.status, readings=readings), device)
    patterns = [pattern for reading in readings.values() for pattern in reading.patterns]
    machine, is_cold = Machine.of(device, peaks), about.cache == "cold"
    baseline = Baseline(machine, as_written.time_ms, (x, y, z), (width, height, depth), is_cold, known, patterns)
    return RewritePrior(baseline, candidates, about.default, names, use_counters)


def lessons(store: Store, device: Device, own_name: str, use_counters: bool) -> Iterator[tuple[RewritePrior, Floats]]:
    """The latest studies of rewrites on this device, each as its trials' prior and times."""
    others = [
        summary
        for summary in store.summaries()
        if summary.name != own_name and summary.description.launch and summary.trials >= _FEWEST_TRIALS
        and summary.device.name == device.name
    ]  # fmt: skip
    return filter(None, (_lesson(store.study(other.name), use_counters) for other in others[:_MOST_STUDIES]))


def _lesson(study: Study, use_counters: bool) -> tuple[RewritePrior, Floats] | None:
    about, trials = study.description, by_time(study.trials)[:_MOST_TRIALS]
    if not (as_written := next((trial.measurement for trial in study.trials if trial.config == about.default), None)):
        return None
    rows = np.array(
        [[values.index(t.config[name]) for name, values in about.parameters.items()] for t in trials], np.int32
    )
    tried = Candidates(about.parameters, rows, len(rows), lambda some: np.ones(len(some), bool))
    peaks = study.calibration.peaks if study.calibration else {}
    prior = rewrite_prior(about, tried, study.device, peaks, as_written, use_counters)
    return (prior, np.array([trial.measurement.time_ms for trial in trials])) if prior and trials else None
