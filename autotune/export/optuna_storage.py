"""A study as an SQLite storage that Optuna and optuna-dashboard open."""

import contextlib
import json
import math
import sqlite3
import warnings
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import optuna
from optuna.distributions import CategoricalDistribution, distribution_to_json
from optuna.storages._rdb.models import TrialModel, TrialValueModel
from optuna.trial import TrialState
from sqlalchemy.orm import Session
from sqlalchemy.pool import StaticPool

from autotune.export.documents import Document, result_document, trial_document
from autotune.files import OutputKind, require_replaceable, write_file
from autotune.store.records import Study, Trial

_APPLICATION_ID = 0x4F434C4F  # "OCLO"; it marks a file as our export
_IS_UNTOUCHED = f"""
    select application_id = {_APPLICATION_ID} and user_version = (select count(*) from trials)
        and (select count(*) from studies) = 1
        and not exists (select * from study_system_attributes where key like 'dashboard:%')
    from pragma_application_id, pragma_user_version"""
_ADD_ATTRIBUTE = "insert into trial_user_attributes (key, value_json, trial_id) values (?, ?, ?)"
_ADD_PARAMETER = "insert into trial_params (param_name, param_value, distribution_json, trial_id) values (?, ?, ?, ?)"


def write_optuna(study: Study, path: Path, force: bool = False) -> None:
    """It replaces an earlier export, unless that has gained studies, trials or notes."""
    kind = OutputKind("an unchanged Optuna export", _is_own_output)
    require_replaceable(path, kind, force)  # before the slow part
    # In memory, since Optuna commits each trial, and so that the file appears whole or not at all.
    with contextlib.closing(sqlite3.connect(":memory:")) as memory:
        _fill(memory, study)
        memory.executescript(f"pragma application_id = {_APPLICATION_ID}; pragma user_version = {len(study.trials)}")
        write_file(path, memory.serialize(), kind, force)


def _is_own_output(path: Path) -> bool:
    try:
        with contextlib.closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as existing:
            return bool(existing.execute(_IS_UNTOUCHED).fetchone()[0])
    except sqlite3.Error:
        return False


def _fill(memory: sqlite3.Connection, study: Study) -> None:
    storage = optuna.storages.RDBStorage("sqlite://", {"creator": lambda: memory, "poolclass": StaticPool})
    exported = _new_study(storage, study.name)
    for key, value in (result_document(study) | {"sizes": study.description.sizes}).items():
        exported.set_user_attr(key, value)
    # `add_trials` runs statements for each trial, parameter and attribute: 50 ms for a trial with a GPU's counters.
    with Session(storage.engine) as session, session.begin():
        session.add_all(_trials(study, storage.get_study_id_from_name(study.name)))
    ids = [trial_id for (trial_id,) in memory.execute("select trial_id from trials order by number")]
    rows = (
        (key, json.dumps(value), trial_id)
        for trial_id, trial in zip(ids, study.trials, strict=True)
        for key, value in _attributes(study, trial).items()
    )
    with memory:
        memory.executemany(_ADD_ATTRIBUTE, rows)
        for name, values in study.description.parameters.items():
            choices = CategoricalDistribution(values)
            listed, places = (
                distribution_to_json(choices),
                (choices.to_internal_repr(t.config[name]) for t in study.trials),
            )
            memory.executemany(_ADD_PARAMETER, ((name, at, listed, i) for at, i in zip(places, ids, strict=True)))


def _new_study(storage: optuna.storages.RDBStorage, name: str) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # or it announces the new study
    exported = optuna.create_study(study_name=name, storage=storage, direction="minimize")
    optuna.logging.set_verbosity(verbosity)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        exported.set_metric_names(["time_ms"])
    return exported


def _trials(study: Study, study_id: int) -> Iterator[TrialModel | TrialValueModel]:
    """Only each trial's place in the search's time is stored, so the search is taken to end at the last update."""
    ends = [timedelta(seconds=trial.elapsed_s) for trial in study.trials]
    updated = datetime.fromisoformat(study.updated).astimezone().replace(tzinfo=None)  # Optuna's times are local
    began = updated - max(ends, default=timedelta())
    for number, (trial, start, end) in enumerate(zip(study.trials, [timedelta(), *ends], ends, strict=False)):
        # Its own models, since the time zone that it stores differs between its versions.
        model = TrialModel(
            study_id=study_id,
            number=number,
            state=TrialState.COMPLETE if trial.measurement.ok else TrialState.FAIL,
            datetime_start=began + min(start, end),
            datetime_complete=began + end,
        )
        yield model
        if trial.measurement.time_ms is not None:
            value, kind = TrialValueModel.value_to_stored_repr(trial.measurement.time_ms)
            yield TrialValueModel(trial=model, objective=0, value=value, value_type=kind)


def _attributes(study: Study, trial: Trial) -> Document:
    document = trial_document(trial.number, trial.config, trial.measurement, study.device)
    outcome = {key: document[key] for key in ("number", "status", "reason", "modelled") if document[key] is not None}
    return outcome | {name: value for name, value in document["counters"].items() if math.isfinite(value)}
