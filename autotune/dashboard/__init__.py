"""Pages for reviewing studies, live or as one file. Each starts from where its study stands, finished or not."""

from collections import Counter
from dataclasses import dataclass

from autotune.measurement import Status
from autotune.store.records import Contender, Ending, Study, Trial, by_time


@dataclass(frozen=True)
class Failures:
    status: Status
    count: int
    first: Trial


@dataclass(frozen=True)
class Standing:
    best: Contender | Trial | None  # the checked winner, or else the fastest trial so far
    default: Contender | Trial | None
    challenger: Trial | None  # the fastest trial, if it came after the winner was checked
    failures: list[Failures]  # commonest first


def standing(study: Study) -> Standing:
    fastest, ending = next(iter(by_time(study.trials)), None), study.ending
    if ending:
        return Standing(ending.best, ending.default, _unchecked(fastest, ending), _failures(study.trials))
    default = next((trial for trial in study.trials if trial.config == study.description.default), None)
    return Standing(fastest, default, None, _failures(study.trials))


def _unchecked(fastest: Trial | None, ending: Ending) -> Trial | None:
    """The fastest trial need not be a finalist: on a CPU, it may have lost a preliminary round."""
    if not fastest or (ending.last_trial is not None and fastest.number <= ending.last_trial):
        return None
    return None if any(fastest.config == timed.config for timed in (ending.best, *ending.finalists)) else fastest


def _failures(trials: list[Trial]) -> list[Failures]:
    failed = [trial for trial in trials if not trial.measurement.ok]
    first = {trial.measurement.status: trial for trial in reversed(failed)}
    counts = Counter(trial.measurement.status for trial in failed)
    return [Failures(status, count, first[status]) for status, count in counts.most_common()]
