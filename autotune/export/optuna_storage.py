"""A study as an SQLite storage that Optuna and optuna-dashboard open."""

import contextlib
import math
import sqlite3
import warnings
from datetime import datetime, timedelta
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.pool import StaticPool

from autotune.counters.derived import figures
from autotune.errors import InputError
from autotune.export.documents import result_document
from autotune.files import write_file
from autotune.study.record import Study, Trial

_APPLICATION_ID = 0x4F434C4F  # "OCLO"; it marks a file as our export
_IS_UNTOUCHED = f"""
    select application_id = {_APPLICATION_ID} and user_version = (select count(*) from trials)
        and (select count(*) from studies) = 1
        and not exists (select * from study_system_attributes where key like 'dashboard:%')
    from pragma_application_id, pragma_user_version"""


def write_optuna(study: Study, path: Path) -> None:
    """It replaces an earlier export, but no other file, nor an export that has gained studies, trials or notes."""
    if path.is_file() and path.stat().st_size and not _is_own_output(path):
        raise InputError(
            f"{path} exists, and is not an unchanged Optuna export; remove it, or name another file with --output"
        )
    # In memory, since Optuna commits each trial, and so that the file appears whole or not at all.
    with contextlib.closing(sqlite3.connect(":memory:")) as memory:
        _fill(memory, study)
        memory.executescript(f"pragma application_id = {_APPLICATION_ID}; pragma user_version = {len(study.trials)}")
        write_file(path, memory.serialize())


def _is_own_output(path: Path) -> bool:
    try:
        with contextlib.closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as existing:
            return bool(existing.execute(_IS_UNTOUCHED).fetchone()[0])
    except sqlite3.Error:
        return False


def _fill(memory: sqlite3.Connection, study: Study) -> None:
    storage = optuna.storages.RDBStorage("sqlite://", {"creator": lambda: memory, "poolclass": StaticPool})
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # or it announces the new study
    exported = optuna.create_study(study_name=study.name, storage=storage, direction="minimize")
    optuna.logging.set_verbosity(verbosity)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        exported.set_metric_names(["time_ms"])
    for key, value in (result_document(study) | {"sizes": study.description.sizes}).items():
        exported.set_user_attr(key, value)
    exported.add_trials(_trials(study))


def _trials(study: Study) -> list[FrozenTrial]:
    """Only each trial's place in the search's time is stored, so the search is taken to end at the last update."""
    choices: dict[str, BaseDistribution] = {
        name: CategoricalDistribution(values) for name, values in study.description.parameters.items()
    }
    ends_s = [trial.elapsed_s for trial in study.trials]
    began = datetime.fromisoformat(study.updated).astimezone().replace(tzinfo=None) - timedelta(
        seconds=max(ends_s, default=0)
    )
    trials = [_trial(study, trial, choices) for trial in study.trials]
    for trial, start_s, end_s in zip(trials, [0.0, *ends_s], ends_s, strict=False):
        trial.datetime_start = began + timedelta(seconds=min(start_s, end_s))
        trial.datetime_complete = began + timedelta(seconds=end_s)
    return trials


def _trial(study: Study, trial: Trial, choices: dict[str, BaseDistribution]) -> FrozenTrial:
    measured = trial.measurement
    counted = figures(measured, study.device)
    counters = {name: figure.value for name, figure in counted.items() if math.isfinite(figure.value)}
    modelled = [name for name, figure in counted.items() if figure.modelled]
    outcome = {"number": trial.number, "status": measured.status.value} | (
        {"reason": measured.reason} if measured.reason else {}
    )
    return optuna.trial.create_trial(
        state=TrialState.COMPLETE if measured.ok else TrialState.FAIL,
        value=measured.time_ms,
        params=trial.config,
        distributions=choices,
        user_attrs=outcome | counters | {"modelled": modelled},
    )
