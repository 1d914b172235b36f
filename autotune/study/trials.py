"""A study's trials in memory."""

from collections import Counter
from dataclasses import replace

from autotune.config import Config, config_key, config_text
from autotune.errors import NoResultError
from autotune.log import logger
from autotune.measurement import Measurement, Status
from autotune.store import Store
from autotune.store.records import Trial


class Trials:
    """Each change is committed before it shows here."""

    def __init__(self, store: Store, study: str) -> None:
        self._store, self.study = store, study
        self._by_config = {config_key(trial.config): trial for trial in store.trials(study)}
        self.next_number = store.next_number(study)
        self.added = 0

    def __len__(self) -> int:
        return len(self._by_config)

    @property
    def all(self) -> list[Trial]:
        return list(self._by_config.values())

    def get(self, config: Config) -> Trial | None:
        return self._by_config.get(config_key(config))

    def save(self, trial: Trial) -> None:
        self._store.save_trial(self.study, trial)
        if config_key(trial.config) not in self._by_config:
            self.added, measured = self.added + 1, trial.measurement
            outcome = measured.reason or f"{measured.time_ms:.4g} ms"
            logger.debug("trial {}: {}: {}: {}", trial.number, config_text(trial.config), measured.status, outcome)
        self._by_config[config_key(trial.config)] = trial

    def remeasured(self, config: Config, measurement: Measurement) -> None:
        """Nothing happens unless the configuration is a trial."""
        if (trial := self.get(config)) and trial.measurement != measurement:
            self.save(replace(trial, measurement=measurement))


def nothing_correct(trials: list[Trial]) -> NoResultError:
    failures = [trial.measurement for trial in trials if not trial.measurement.ok]
    if not failures:
        return NoResultError("no configuration passes when it is run again; suspect a race in the kernel")
    status, count = Counter(failure.status for failure in failures).most_common(1)[0]
    example = next(failure.reason for failure in failures if failure.status is status)
    suspect = "the kernel's source" if status is Status.COMPILE_ERROR else "the kernel, its buffers or its launch sizes"
    return NoResultError(
        f"none of the {len(trials)} configurations tried is correct; {count} give {status}, such as: {example}\n"
        f"Suspect {suspect}, rather than any one parameter. `autotune trials` lists each reason."
    )
