import html
import re
import shlex
import signal
import socket
import sqlite3
import urllib.request
from dataclasses import replace

import pytest
from click.testing import CliRunner

import autotune
from autotune.cli import app
from autotune.dashboard.server import create_app
from autotune.errors import InputError
from autotune.store import Store
from autotune.store.records import Trial


@pytest.fixture(scope="module")
def client(db):
    return create_app(db).test_client()


def test_it_opens_on_the_latest_study_or_the_one_named(db, client):
    assert "<h1>gpu</h1>" in client.get("/").text
    assert "<h1>bare</h1>" in create_app(db, "bare").test_client().get("/").text
    assert "<h1>Studies</h1>" in client.get("/?studies").text


@pytest.mark.parametrize("path", ["/", "/view", "/plotly.js", "/static/main.js"])
def test_only_its_own_host_names_are_answered(client, path):
    hosts = {"127.0.0.1:8377": 200, "localhost": 200, "other.example": 400, "localhost.other.example": 400}
    assert {host: client.head(path, headers={"Host": host}).status_code for host in hosts} == hosts


def test_it_only_reads(db, client):
    before = db.read_bytes()
    assert {client.open("/view", method=method).status_code for method in ("POST", "PUT", "DELETE")} == {405}
    assert {client.get(path).status_code for path in ("/", "/?studies", "/?study=cpu")} == {200}
    assert db.read_bytes() == before


def test_an_unknown_study_is_named_with_the_nearest(client):
    response = client.get("/?study=bear")
    assert response.status_code == 404
    assert "did you mean 'bare'?" in html.unescape(response.text)


def test_a_missing_database_shows_how_to_start_and_is_not_made(tmp_path):
    assert "There are no studies yet" in create_app(tmp_path / "none.db").test_client().get("/").text
    assert not (tmp_path / "none.db").exists()


def test_a_view_is_sent_again_only_when_its_study_changes(made_up, tmp_path):
    made_up.add_study("a.db", "live", [made_up.timed(3.0)])
    client = create_app(tmp_path / "a.db").test_client()
    seen = {"If-None-Match": client.get("/view?study=live").headers["ETag"]}
    made_up.add_study("a.db", "other", [made_up.timed(1.0)])
    assert client.get("/view?study=live", headers=seen).status_code == 304
    with Store("a.db", writable=True) as store:
        store.save_trial("live", Trial(1, {"A": 2, "B": 1}, made_up.timed(1.25)))
    assert "1.25 ms" in client.get("/view?study=live", headers=seen).text


def test_it_reads_beside_a_writing_tuner_and_leaves_no_lock(made_up, tmp_path):
    made_up.add_study("a.db", "live", [made_up.timed(3.0)])
    tuner = sqlite3.connect("a.db", timeout=0, isolation_level=None)
    tuner.executescript("begin immediate; update studies set space = 'other'")
    assert "3.00 ms" in create_app(tmp_path / "a.db").test_client().get("/").text
    tuner.execute("commit")  # any reader left open would block this
    tuner.close()


def test_a_winner_that_newer_trials_have_passed_is_said_to_be_old(tmp_path):
    (tmp_path / "r.csv").write_text("p.A,status,time_ms\n1,ok,4\n2,ok,3\n3,ok,1\n")
    study = autotune.tune("r.csv", trials=1, db="a.db")
    client = create_app(tmp_path / "a.db").test_client()
    assert "The search has gone on" not in client.get("/").text
    with Store("a.db", writable=True) as store:
        store.save_trial(study.name, Trial(1, {"A": 3}, autotune.profile("r.csv", [{"A": 3}])[0].measurement))
    assert "The search has gone on" in client.get("/").text


def test_a_fastest_trial_that_lost_before_the_final_does_not_make_the_winner_old(tmp_path):
    (tmp_path / "r.csv").write_text("p.A,status,time_ms\n1,ok,4\n2,ok,3\n3,ok,1\n")
    study = autotune.tune("r.csv", db="a.db")
    with Store("a.db", writable=True) as store:
        store.save_ending(study.name, replace(study.finished, best=study.finished.default, finalists=[]))
    assert "The search has gone on" not in create_app(tmp_path / "a.db").test_client().get("/").text


def test_the_command_shown_repeats_the_study(db, client):
    for name, more in (("gpu", []), ("cpu", ["--trials", "1"])):
        command = html.unescape(re.search(r'id="command">(.*?)</pre>', client.get(f"/?study={name}").text)[1])
        assert CliRunner().invoke(app, [*shlex.split(command)[1:], *more]).exit_code == 0
        first, again = autotune.load_study(name, db), autotune.load_study()
        assert (again.identity, again.settings) == (first.identity, first.settings)
        assert [t.config for t in again.trials] == [t.config for t in first.trials[: 1 if more else None]]


def test_the_command_serves_on_the_loopback_address_until_interrupted(db, serve):
    server = serve("cpu", "--db", db)
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/", server.url)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(server.url) as response:
        assert b"<h1>cpu</h1>" in response.read()
    server.send_signal(signal.SIGINT)
    assert server.wait() == 130
    assert "Traceback" not in server.stderr.read()


def test_bad_input_stops_the_command_with_its_cause(db):
    def refusal(*arguments):
        error = CliRunner().invoke(app, ["dashboard", "--db", str(db), *map(str, arguments)]).exception
        assert isinstance(error, InputError)
        return str(error)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "0 for any free one" in refusal("--port", taken.getsockname()[1])
    assert "did you mean 'bare'" in refusal("bear")
    assert "give one" in refusal("--port", 0, "--output", "r.html")
