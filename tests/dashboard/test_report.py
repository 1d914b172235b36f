import re
from urllib.parse import parse_qs

import pytest

import autotune
from autotune.dashboard.views import write_report
from autotune.errors import InputError


def studies_in(path):
    return [
        parse_qs(route)["study"][0] for route in re.findall(r'<main data-route="(study=.*?)"', path.read_text("utf-8"))
    ]


def test_with_no_name_it_holds_every_study_and_opens_on_the_latest(db, report):
    assert studies_in(report) == [summary.name for summary in autotune.list_studies(db)]


def test_a_named_study_comes_only_with_those_of_its_space(db, tmp_path):
    write_report(tmp_path / "r.html", "sweep-100", db)
    assert studies_in(tmp_path / "r.html") == ["sweep-100", "sweep-400"]
    assert "is only a comment" not in (tmp_path / "r.html").read_text("utf-8")


def test_it_never_replaces_the_database(db):
    before = db.read_bytes()
    with pytest.raises(InputError, match="is the database itself"):
        write_report(db, db=db)
    assert db.read_bytes() == before


def test_with_no_study_it_says_how_to_make_one(tmp_path):
    with pytest.raises(InputError, match="holds no study; run `autotune tune`"):
        write_report(tmp_path / "r.html")
    assert not (tmp_path / "r.html").exists()
