"""Interruptions, other processes and bad databases lose nothing."""

import contextlib
import json
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time

import psutil
import pytest

import autotune
from autotune.dashboard.server import create_app

MANY = "dst[i] = 2 * src[i] + 0 * V;", f"GROUP = [16]\nV = {list(range(500))}"


def start(cli, *arguments, **keys):
    command = [*cli.command, "tune", *map(str, arguments), "--counters", "none"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **keys)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def stored():
    return [trial.config for summary in autotune.list_studies() for trial in autotune.load_study(summary.name).trials]


def query(sql):
    with contextlib.closing(sqlite3.connect("studies/autotune.db")) as db:
        return db.execute(sql).fetchall()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def scratch_folders(tmp_path):
    return [path for path in (tmp_path / "tmp").glob("autotune-*") if path.is_dir()]


def big_recording(tmp_path):
    rows = [f"{a},{b},ok,{1 + (a - 20) ** 2 + b}" for a in range(40) for b in range(10)]
    (tmp_path / "big.csv").write_text("\n".join(["p.A,p.B,status,time_ms", *rows]))
    return tmp_path / "big.csv"


def test_ctrl_c_prints_the_best_so_far_and_the_same_command_resumes(cli, twice):
    tuner = start(cli, twice(*MANY), "--trials", 500)
    wait_for(lambda: len(stored()) >= 2)
    tuner.send_signal(signal.SIGINT)
    printed, logged = tuner.communicate(timeout=60)
    assert (tuner.returncode, "Best so far: GROUP=16,V=" in printed, "Traceback" in logged) == (130, True, False)
    before = stored()
    assert all(trial.measurement.ok for trial in autotune.load_study().trials)
    resumed = cli("tune", "twice.toml", "--trials", len(before) + 1, "--counters", "none", "--json").json
    assert (resumed["new_trials"], stored()[:-1]) == (1, before)


def test_being_killed_loses_and_leaves_nothing(cli, twice, tmp_path):
    moments, before = random.Random(0), []
    for _ in range(2):
        tuner = start(cli, twice(*MANY), "--trials", 500)
        wait_for(lambda known=before: len(stored()) > len(known))
        time.sleep(moments.random())
        seen, workers = stored(), psutil.Process(tuner.pid).children(recursive=True)
        tuner.kill()
        tuner.communicate()
        wait_for(lambda left=workers: all(map(is_gone, left)))
        before = stored()
        assert workers
        assert all(config in before for config in seen)
    assert len({config["V"] for config in before}) == len(before)
    assert query("pragma integrity_check") == [("ok",)]
    assert not scratch_folders(tmp_path)


def test_being_killed_while_starting_leaves_nothing(cli, twice, tmp_path):
    tuner = start(cli, twice())
    wait_for(lambda: scratch_folders(tmp_path))
    tuner.kill()
    tuner.communicate()
    wait_for(lambda: not scratch_folders(tmp_path))
    assert autotune.tune("twice.toml", counters="none").best


def test_a_worker_that_dies_from_outside_costs_at_most_one_trial(cli, twice):
    tuner = start(cli, twice(*MANY), "--trials", 8, "--strategy", "random")
    wait_for(lambda: len(stored()) >= 2)
    [server] = (child for child in psutil.Process(tuner.pid).children() if "autotune.workers.forks" in child.cmdline())
    server.children()[0].kill()
    server.kill()  # so the next worker is started without it
    tuner.communicate(timeout=120)
    statuses = [trial.measurement.status for trial in autotune.load_study().trials]
    assert (tuner.returncode, len(statuses)) == (0, 8)
    assert statuses.count("ok") + min(1, statuses.count("crashed")) == 8


def test_two_tuners_and_a_dashboard_share_a_database(cli, tmp_path):
    path = big_recording(tmp_path)
    tuners = [start(cli, path, "--trials", 150, "--strategy", "random", "--study", name) for name in ("a", "b", "b")]
    dashboard, statuses = create_app(None).test_client(), set()
    while any(tuner.poll() is None for tuner in tuners):
        statuses |= {dashboard.get(page).status_code for page in ("/", "/?studies")}
        time.sleep(0.1)
    assert statuses == {200}
    assert [(tuner.communicate()[1].count("rror"), tuner.returncode) for tuner in tuners] == [(0, 0)] * 3
    assert [len(autotune.load_study(name).trials) for name in "ab"] == [150, 150]


def test_a_full_disk_keeps_what_was_committed(cli, tmp_path):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    tuner = start(cli, big_recording(tmp_path), "--strategy", "exhaustive", preexec_fn=little_room)
    logged = tuner.communicate(timeout=120)[1]
    assert (tuner.returncode, "free some space" in logged, "Traceback" in logged) == (1, True, False)
    kept = len(stored())
    assert 0 < kept < 400
    assert autotune.tune(tmp_path / "big.csv", strategy="exhaustive").new_trials == 400 - kept


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "not a sound autotune database"),
        ("create table accounts (id)", "another program's database"),
        (
            f"pragma application_id = {0x4F434C54}; pragma user_version = 99; create table t (id)",
            "from a newer autotune",
        ),
    ],
)
def test_other_files_are_left_untouched(tmp_path, script, message):
    path = tmp_path / "other.db"
    path.write_text("" if script else "my notes\n" * 100)
    if script:
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.executescript(script)
    before = path.read_bytes()
    for use in (lambda: autotune.tune(big_recording(tmp_path), db=path), lambda: autotune.list_studies(path)):
        with pytest.raises(autotune.InputError, match=message):
            use()
    assert path.read_bytes() == before


def test_a_read_only_folder_can_be_read_and_refuses_a_tuner(cli, tmp_path):
    autotune.tune(big_recording(tmp_path), trials=5, strategy="random")
    database = tmp_path / "studies" / "autotune.db"
    before = database.read_bytes()
    database.chmod(0o444)
    database.parent.chmod(0o555)
    as_anyone = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    if subprocess.run([*as_anyone, "sh", "-c", "test ! -w studies"]).returncode:
        pytest.skip("this user writes whatever the permissions")

    def run(*arguments):
        return subprocess.run([*as_anyone, *cli.command, *arguments], capture_output=True, text=True)

    assert len(json.loads(run("trials", "--json").stdout)) == 5
    assert run("dashboard", "--output", "report.html").returncode == 0
    refused = run("tune", "big.csv")
    assert (refused.returncode, "check its permissions" in refused.stderr) == (2, True)
    assert (database.read_bytes(), list(database.parent.iterdir())) == (before, [database])


def test_a_folder_that_cannot_be_made(tmp_path):
    with pytest.raises(autotune.InputError, match="name another file with --db"):
        autotune.tune(big_recording(tmp_path), db="/proc/self/autotune.db")
    assert autotune.list_studies() == []
    assert not (tmp_path / "studies").exists()


def test_a_busy_processor_is_blamed(cli, twice, device):
    if device.kind != "cpu":
        pytest.skip("only a processor's load can be seen")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])  # so that one program is enough, whatever the machine
    spinner = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        printed = cli("tune", twice(), "--trials", 1, "--counters", "none").stdout
    finally:
        os.sched_setaffinity(0, cores)
        spinner.kill()
        spinner.wait()
    assert autotune.load_study().finished.was_busy
    assert "noise prevents a sure choice" in printed
