"""No command replaces a file that it did not write in that role."""

import os
import resource
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import autotune
from autotune.build import Job, build_header
from autotune.dashboard.views import write_report
from autotune.errors import InputError
from autotune.export import Format

USERS = {
    "k.cl": "kernel void k() {}\n", "mine.h": "int by_hand(void);\n", "notes.py": "# only a comment\n", "one": "x",
    "flags": "-DA=1\n", "mine.csv": "p.A,status,time_ms\n1,ok,3\n", "main.d": "main.o: main.c \\\n a.h\na.h:\n",
    "page.html": "<!doctype html><title>Mine</title>", "data.json": '{"study": 1}',
}  # fmt: skip


@pytest.fixture
def writers():
    """Each way to write a file, as a function of its path and of `force`."""
    Path("r.csv").write_text("p.A,status,time_ms\n1,ok,2\n2,ok,1\n")
    study = autotune.tune("r.csv", strategy="exhaustive")

    def export(format):
        return lambda path, force=False: autotune.export_study(study, format, path, force=force)

    return {format.value: export(format) for format in Format if format is not Format.SOURCE} | {
        "report": lambda path, force=False: write_report(Path(path), force=force),
        "build": lambda path, force=False: build_header(Job("r.csv"), path, depfile="build.d", force=force),
        "depfile": lambda path, force=False: build_header(Job("r.csv"), "built.h", depfile=path, force=force),
    }


def test_a_users_file_is_kept_also_through_a_link(writers):
    writers |= {
        "lock": lambda path: build_header(Job("r.csv", lock=path), "built.h"),
        "database": lambda path: autotune.tune("r.csv", db=path),
    }
    del writers["optuna"]  # which is slow, and has tests of its own
    for name, text in USERS.items():
        Path(name).write_text(text)
        Path(f"to-{name}").symlink_to(name)
        for write, path in ((write, path) for write in writers.values() for path in (name, f"to-{name}")):
            with pytest.raises(InputError):
                write(path)
        assert Path(name).read_text() == text


def test_each_replaces_its_own_output_and_no_other_kind(writers):
    for name, write in writers.items():
        write(f"{name}.out")
    autotune.tune("r.csv", strategy="exhaustive")
    for name, write in writers.items():
        write(f"{name}.out")
        for other in ["autotune.lock", "studies/autotune.db", "r.csv", "json.out" if name != "json" else "t4.out"]:
            before = Path(other).read_bytes()
            with pytest.raises(InputError):
                write(other)
            assert Path(other).read_bytes() == before


def test_an_edited_export_is_kept_until_forced_and_keeps_its_permissions(writers):
    writers["recording"]("out.csv")
    Path("out.csv").write_text(Path("out.csv").read_text() + "3,ok,7\n")
    Path("out.csv").chmod(0o600)
    with pytest.raises(InputError, match="--force"):
        writers["recording"]("out.csv")
    writers["recording"]("out.csv", force=True)
    assert ("3,ok" in Path("out.csv").read_text(), Path("out.csv").stat().st_mode & 0o777) == (False, 0o600)


def test_a_loop_of_links_is_named(writers):
    Path("loop").symlink_to("loop")
    uses = [autotune.list_studies, lambda path: autotune.tune("r.csv", db=path), writers["json"], writers["build"]]
    for use in [*uses, lambda path: build_header(Job("r.csv", lock=path), "built.h")]:
        for path in ("loop", "loop/inside"):
            with pytest.raises(InputError, match="loop of links"):
                use(path)


def test_a_report_leaves_out_a_namesake(twice, device):
    options = {"device": device, "trials": 1, "strategy": "random", "counters": "none"}
    Path("private").mkdir()
    for name in twice("dst[i] = 3 * src[i]; // NOT_FOR_OTHERS").name, "twice.cl":
        Path(name).rename(f"private/{name}")
    autotune.tune("private/twice.toml", **options)
    write_report(Path("report.html"), autotune.tune(twice(), **options).name)
    assert "NOT_FOR_OTHERS" not in Path("report.html").read_text()


def test_the_database_needs_no_shared_memory(writers):
    def journal(pragma="pragma journal_mode"):
        db = sqlite3.connect("studies/autotune.db")
        [(mode,)] = db.execute(pragma)
        db.close()
        return mode

    assert (journal(), journal("pragma journal_mode = wal")) == ("delete", "wal")
    assert autotune.tune("r.csv", strategy="exhaustive").new_trials == 0
    assert journal() == "delete"


def test_a_full_temporary_folder_gets_one_line(cli, twice):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))

    command = [*cli.command, "check", twice(), "--size", f"n={2**20}"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=little_room)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "the temporary folder" in done.stderr and "TMPDIR" in done.stderr


@pytest.mark.parametrize("module", ["click", "numpy"])
def test_ctrl_c_during_start_up_gets_one_line(cli, twice, module):
    script = f"""import os, runpy, sys
def interrupt(event, about):
    if event == "import" and about[0] == {module!r}:
        os.kill(os.getpid(), {signal.SIGINT:d})
sys.addaudithook(interrupt)
runpy.run_path({os.fspath(cli.command[1])!r}, run_name="__main__")"""
    done = subprocess.run([sys.executable, "-c", script, "tune", twice()], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), done.stderr[:12]) == (130, 1, "Interrupted.")
