"""When a build tunes, what it leaves alone, and what it refuses."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from autotune.build import Job, build_header
from autotune.build.lock import read_lock
from autotune.errors import InputError
from autotune.options import TuneOptions

BUILD = ("build", "scale.toml", "--size", "n=256,4096", "--output", "scale.h")
JOB = Job("scale.toml", {"n": [256, 4096]})
QUICK = {"strategy": "exhaustive", "counters": "none"}


def stamps():
    return {name: (Path(name).stat().st_mtime_ns, Path(name).read_bytes()) for name in ("scale.h", "autotune.lock")}


def winners():
    return read_lock(Path("autotune.lock")).kernels[0].winners


def test_a_moved_checkout_is_reused_untouched_and_with_no_heavy_import(project, cli, device):
    before = stamps()
    command = [sys.executable, "-X", "importtime", cli.command[1], *BUILD, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "click" in imported
    assert not imported & {"numpy", "pyopencl", "optuna", "sklearn", "sqlite_utils", "rich", "loguru"}
    assert stamps() == before
    result = json.loads(done.stdout)
    assert result.keys() >= {"study", "device", "trials", "new_trials", "best", "default", "speedup"}
    assert (result["device"], result["trials"], result["new_trials"], result["written"]) == (device.name, 4, 0, False)
    assert result["speedup"] == pytest.approx(result["default"]["time_ms"] / result["best"]["time_ms"])
    assert [winner["sizes"] for winner in result["winners"]] == [{"n": 256}, {"n": 4096}]


def test_the_lock_file_is_versioned_and_names_no_folder(project, built_once):
    text = Path("autotune.lock").read_text()
    assert tomllib.loads(text)["version"] == 1
    assert list(tomllib.loads(text)["kernels"][0]["files"]) == ["answer.py", "factor.h", "scale.cl", "scale.toml"]
    assert built_once.name not in text


def test_line_endings_and_a_space_files_comments_change_nothing(project, edit):
    edit("scale.toml", "[sizes]", 'bytes = "8 * n"\n\n# a remark\n[sizes]')
    for name in ("scale.toml", "scale.cl", "factor.h", "answer.py", "autotune.lock", "scale.h"):
        Path(name).write_bytes(Path(name).read_bytes().replace(b"\n", b"\r\n"))
    assert not build_header(JOB, "scale.h", locked=True).written


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text(path.read_text()[:200])])
def test_a_lost_header_comes_back_from_the_lock_file_alone(project, damage):
    header = Path("scale.h").read_bytes()
    damage(Path("scale.h"))
    built = build_header(JOB, "scale.h", TuneOptions(db="other.db"))
    assert built.written and not built.studies
    assert Path("scale.h").read_bytes() == header
    assert not Path("other.db").exists()


def test_locked_needs_no_opencl(project):
    Path("scale.h").unlink()
    script = """
import sys
sys.modules.update(pyopencl=None, subprocess=None)  # so that neither this process nor a worker can reach a driver
from autotune.build import Job, build_header
build_header(Job("scale.toml"), "scale.h", locked=True)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "#define SCALE_TUNED_n 256" in Path("scale.h").read_text()


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("scale.cl", "FACTOR * x[i]", "x[i] * FACTOR"),
        ("factor.h", "3", "3.0f"),
        ("answer.py", "3 * x", "x * 3"),
        ("scale.toml", "[8, 16]", "[8, 16, 32]"),
    ],
)
def test_locked_names_the_file_that_changed(project, edit, cli, file, old, new):
    edit(file, old, new)
    before = stamps()
    assert f"stale for scale.toml: {file} changed" in cli(*BUILD, "--locked", status=2).stderr
    assert stamps() == before


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (Job("scale.toml", {"n": [256, 512]}), "no winner on .* at n=512"),
        (Job("scale.toml", device="H100"), "no winner on H100"),
        (Job("scale.toml", defines={"EDGES": 1}), "no such kernel with EDGES=1"),
        (Job("scale.toml", lock="absent.lock"), "does not exist"),
        (Job("scale.toml", {"m": 1}), "no such size"),
        (Job("scale.toml", {"n": "big"}), "unknown name"),
        (Job("transpoze"), "did you mean 'transpose'"),
    ],
)
def test_locked_says_what_is_missing(project, job, message):
    with pytest.raises(InputError, match=message):
        build_header(job, "scale.h", locked=True)


def test_sizes_may_be_spelt_another_way(project):
    assert not build_header(Job("scale.toml", {"n": ["2**8", "256", "4_096"]}), "scale.h", locked=True).written


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "has format 2"),
        ("kernels", "package", "not an autotune lock file"),
        ("[kernels.files]", "<<<<<<< HEAD\n[kernels.files]", "merge conflict"),
        ("trials = 4", 'trials = "four"', "not a sound lock file"),
    ],
)
def test_an_unreadable_lock_file_is_kept(project, edit, old, new, message):
    edit("autotune.lock", old, new)
    before = stamps()
    with pytest.raises(InputError, match=message):
        build_header(JOB, "scale.h")
    assert stamps() == before


def test_a_winner_edited_by_hand_is_not_exported(project, edit):
    edit("autotune.lock", "{GROUP = ", "{GROUP = 1")
    with pytest.raises(InputError, match="was edited"):
        build_header(JOB, "scale.h", locked=True)


@pytest.mark.parametrize("output", ["scale.cl", "factor.h", "autotune.lock", "studies"])
def test_no_input_is_overwritten(project, output):
    with pytest.raises(InputError, match="name a"):
        build_header(JOB, output)


def test_an_edit_retunes_the_sizes_asked_for_and_prune_drops_the_rest(project, edit, device):
    edit("factor.h", "3", "3.0f")
    job = Job("scale.toml", device=device.index)
    assert build_header(job, "scale.h", TuneOptions(2, **QUICK)).document()["new_trials"] == 2
    assert [winner.sizes["n"] for winner in winners()] == [256, 4096]
    with pytest.raises(InputError, match="n=4096 is from other sources"):
        build_header(JOB, "scale.h", locked=True)
    assert build_header(job, "scale.h", TuneOptions(9, **QUICK), prune=True).document()["new_trials"] == 2
    assert [winner.sizes["n"] for winner in winners()] == [256]
    assert not build_header(Job("scale.toml"), "scale.h", TuneOptions(9)).studies  # the space has only four


def test_a_failed_build_keeps_the_header_and_the_lock_file(project, edit, cli):
    edit("factor.h", "3", "4")
    before = stamps()
    assert "wrong_result" in cli(*BUILD, "--counters", "none", status=1).stderr
    assert stamps() == before


def record(path, *times_ms):
    rows = [f"{at},ok,{time_ms}" if time_ms else f"{at},wrong_result," for at, time_ms in enumerate(times_ms)]
    Path(path).write_text("\n".join(["p.A,status,time_ms", *rows]))


@pytest.mark.parametrize(
    ("times_ms", "winner"), [((9, 1, 1), 2), ((9, 1, 2), 1), ((9, 3, None), 1), ((9, 3), 1)], ids=str
)
def test_the_incumbent_stays_unless_it_is_beaten_wrong_or_gone(times_ms, winner):
    record("r.csv", 9, 2, 1)
    assert build_header(Job("r.csv"), "r.h", TuneOptions(**QUICK)).winners[0].formula.config == {"A": 2}
    record("r.csv", *times_ms)
    built = build_header(Job("r.csv"), "r.h", TuneOptions(**QUICK))
    assert (built.winners[0].formula.config, built.written) == ({"A": winner}, winner != 2)


def test_each_device_keeps_its_own_winners(project, all_devices, device, edit):
    others = [other for other in all_devices if other.name != device.name and other.kind != "simulator"]
    if not others:
        pytest.skip("needs two devices")
    other = Job("scale.toml", device=others[0].index)
    assert build_header(other, "scale.h", TuneOptions(1, **QUICK)).winners[0].device == others[0].name
    assert all(f'{{"{name}", {{256.0}}' in Path("scale.h").read_text() for name in (device.name, others[0].name))
    assert build_header(Job("scale.toml", device=device.name), "scale.h").winners[0].device == device.name

    edit("factor.h", "3", "3.0f")
    [warning] = build_header(other, "scale.h", TuneOptions(1, **QUICK)).warnings
    assert f"on {device.name} at n=256 is stale" in warning
    assert f'"{device.name}"' not in Path("scale.h").read_text()
    with pytest.raises(InputError, match="--prune"):
        build_header(Job("scale.toml"), "scale.h", locked=True)


def test_parallel_builds_take_turns_and_lose_no_entry(project, cli):
    options = ["--trials", "1", "--strategy", "random", "--counters", "none", "--json"]
    Path("twin.toml").write_text(Path("scale.toml").read_text().replace("n = 256", "n = 128"))
    commands = [[*cli.command, "build", "twin.toml", "-o", f"{at}.h", *options] for at in range(2)]
    commands += [[*cli.command, "build", "scale.toml", "--size", "n=64", "-o", "2.h", *options]]
    jobs = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    results = [json.loads(job.communicate(timeout=300)[0]) for job in jobs]
    assert sorted(result["new_trials"] for result in results) == [0, 1, 1]
    locked = [(k.space, w.sizes["n"]) for k in read_lock(Path("autotune.lock")).kernels for w in k.winners]
    assert locked == [("scale.toml", 64), ("scale.toml", 256), ("scale.toml", 4096), ("twin.toml", 128)]


def test_many_writers_of_one_lock_file_lose_no_entry(project):
    script = """
import sys, pathlib, msgspec
from autotune.build.lock import editing
for at in range(10):
    with editing(pathlib.Path("autotune.lock")) as lock:
        lock.kernels.append(msgspec.structs.replace(lock.kernels[0], space=f"{sys.argv[1]}{at}", winners=[]))
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, name]) for name in "abc"]
    assert [writer.wait(timeout=300) for writer in writers] == [0, 0, 0]
    spaces = [kernel.space for kernel in read_lock(Path("autotune.lock")).kernels]
    assert spaces == [*(f"{name}{at}" for name in "abc" for at in range(10)), "scale.toml"]
    assert not list(project.glob(".autotune*"))


def test_a_kernel_may_include_its_own_header(project, edit, device):
    build_header(Job("scale.toml"), "scale.h")
    edit("scale.cl", '#include "factor.h"', '#include "factor.h"\n#include "scale.h"')
    [study] = build_header(Job("scale.toml", device=device.index), "scale.h", TuneOptions(**QUICK)).studies
    assert [trial.measurement.status for trial in study.trials] == ["ok"] * 4
    assert "scale.h" not in read_lock(Path("autotune.lock")).kernels[0].files
