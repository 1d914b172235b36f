"""`format1` holds a database and a lock file that commit d6fc053 wrote. They are never written again."""

import shutil
from pathlib import Path

import pytest

import autotune
from autotune.build import Job, build_header
from autotune.build.lock import read_lock
from autotune.export import Format
from autotune.store import Store

DB = "autotune.db"
SIZES = {"n": [4096, 262144]}


@pytest.fixture(autouse=True)
def stored(tmp_path):
    shutil.copytree(Path(__file__).with_name("format1"), tmp_path, dirs_exist_ok=True)


def test_every_study_opens_whole():
    studies = {summary.name: autotune.load_study(summary.name, DB) for summary in autotune.list_studies(DB)}
    shapes = {name: (len(study.trials), bool(study.ending)) for name, study in studies.items()}
    assert shapes == {"finished": (6, True), "interrupted": (3, False), "recorded": (4, True)}
    finished = studies["finished"]
    assert finished.description.files["factor.h"] == "#define FACTOR 3\n"
    assert all(trial.measurement.samples_ms and trial.measurement.timeline for trial in finished.trials)
    assert finished.counters(finished.ending.best.measurement)["global_store_bytes"] == 4 * 262144
    assert (studies["recorded"].best, studies["recorded"].speedup) == ({"A": 1, "B": 1}, 4)


def test_the_calibration_and_the_comparison_open_whole():
    study, other = autotune.load_study("finished", DB), {"GROUP": 8, "PER_ITEM": 2}
    assert len(study.calibration.peaks) == 8
    assert study.calibration.sources["trace"].checks
    with Store(DB) as store:
        compared = store.comparison("finished", study.best, other)
    assert autotune.explain_study(study, other, db=DB).against == compared.other


@pytest.mark.parametrize("format", list(Format))
def test_it_exports(format):
    autotune.export_study(autotune.load_study("finished", DB), format, "exported")
    assert Path("exported").stat().st_size


def test_it_makes_a_report(cli):
    cli("dashboard", "--db", DB, "--output", "report.html")
    assert all(name in Path("report.html").read_text() for name in ("finished", "interrupted", "recorded"))


def test_its_spaces_still_find_their_studies():
    for name in ("finished", "interrupted"):
        study = autotune.load_study(name, DB)
        assert autotune.load_space("scale.toml", study.description.sizes).identity(study.device) == study.identity


def test_a_resumed_study_keeps_every_row():
    before = [autotune.load_study(name, DB) for name in ("finished", "interrupted")]
    resumed = autotune.tune("recorded.csv", db=DB, strategy="exhaustive")
    assert (resumed.name, resumed.new_trials) == ("recorded", 2)
    assert [autotune.load_study(study.name, DB) for study in before] == before


def test_the_lock_file_answers_a_locked_build():
    before = Path("autotune.lock").read_bytes()
    built = build_header(Job("scale.toml", SIZES), "scale.h", locked=True)
    assert [tuple(winner.formula.config.values()) for winner in built.winners] == [(64, 4), (8, 4)]
    assert built.winners == read_lock(Path("autotune.lock")).kernels[0].winners
    assert "#define SCALE_GROUP 64" in Path("scale.h").read_text()
    assert Path("autotune.lock").read_bytes() == before
