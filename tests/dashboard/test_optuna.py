import shutil
from pathlib import Path

import optuna
import pytest
from werkzeug.test import Client

import autotune
from autotune.errors import InputError
from autotune.export.optuna_storage import write_optuna

STORAGE = "sqlite:///out.db"


@pytest.fixture
def exported(db):
    def export(name):
        study = autotune.load_study(name, db)
        write_optuna(study, Path("out.db"))
        return study, optuna.load_study(study_name=None, storage=STORAGE)

    return export


def test_optuna_dashboard_shows_every_trial_with_its_counters(exported):
    dashboard = pytest.importorskip("optuna_dashboard", reason="needs optuna-dashboard")
    study, _ = exported("gpu")
    client = Client(dashboard.wsgi(STORAGE))
    [listed] = client.get("/api/studies").json["study_summaries"]
    shown = client.get(f"/api/studies/{listed['study_id']}").json
    assert (shown["name"], shown["objective_names"]) == ("gpu", ["time_ms"])
    for trial, theirs in zip(study.trials, shown["trials"], strict=True):
        attributes = {attribute["key"]: attribute["value"] for attribute in theirs["user_attrs"]}
        assert theirs["values"] == [trial.measurement.time_ms]
        counters = study.counters(trial.measurement)
        assert {name: float(attributes[name]) for name in counters} == counters
    assert "dram_read_bytes" in {attribute["key"] for attribute in shown["union_user_attrs"]}
    assert exported("bare")[1].study_name == "bare"  # looking at an export does not make it the user's


def test_failures_keep_their_reason_and_have_no_time(exported):
    study, theirs = exported("bare")
    assert [trial.params for trial in theirs.trials] == [trial.config for trial in study.trials]
    assert theirs.best_value == 1.0
    [failed] = theirs.get_trials(states=[optuna.trial.TrialState.FAIL])
    assert (failed.value, failed.user_attrs["reason"], failed.duration.seconds) == (None, "missing semicolon", 10)


def test_it_replaces_its_own_output(exported, made_up):
    for name, trials in (("empty", 0), ("failed", 3), (made_up.markup, 3)):
        _, theirs = exported(name)
        assert (theirs.study_name, len(theirs.trials)) == (name, trials)


@pytest.mark.parametrize(
    "kind", ["text", "our database", "another's storage", "with a new study", "with a new trial", "with a note"]
)
def test_it_leaves_any_other_file_alone(db, exported, kind):
    changes = {
        "text": lambda: Path("out.db").write_text("notes"),
        "our database": lambda: shutil.copy(db, "out.db"),
        "another's storage": lambda: optuna.create_study(storage=STORAGE),
        "with a new study": lambda: (exported("bare"), optuna.create_study(storage=STORAGE)),
        "with a new trial": lambda: exported("bare")[1].ask(),
        "with a note": lambda: pytest.importorskip("optuna_dashboard").save_note(exported("bare")[1], "keep this"),
    }
    changes[kind]()
    before = Path("out.db").read_bytes()
    with pytest.raises(InputError, match="name another file with --output"):
        exported("bare")
    assert Path("out.db").read_bytes() == before
