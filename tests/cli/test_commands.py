import csv
import io
import re
import subprocess
import sys
from pathlib import Path

import pytest

import autotune
from autotune.cli import app, terminal
from autotune.counters.catalogue import CATALOGUE

ROOT = Path(__file__).parents[2]
COMMANDS = app.commands


def test_no_summary_is_cut_short_at_80_columns(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "..." not in cli("--help").stdout.partition("Commands:")[2]


def test_help_loads_nothing_heavy():
    loaded = subprocess.run(
        [sys.executable, "-X", "importtime", ROOT / "cli.py", "tune", "--help"], capture_output=True, text=True
    )
    assert "--trials" in loaded.stdout
    assert not re.search(r"\| +(numpy|pyopencl|optuna|sklearn|sqlite_utils)$", loaded.stderr, re.MULTILINE)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert f"`{name}" in (ROOT / "docs" / "commands.md").read_text()
    assert COMMANDS[name].help
    for option in (parameter for parameter in COMMANDS[name].params if parameter.opts[0].startswith("-")):
        assert option.help
        assert max(option.opts, key=len) in manual


def test_every_counter_is_documented():
    page = (ROOT / "docs" / "counter-catalogue.md").read_text()
    assert re.findall(r"^\| `(\w+)` \| ([^|]+) \| ([^|]+) \|", page, re.MULTILINE) == [
        (counter.name, counter.unit, counter.meaning) for counter in CATALOGUE.values()
    ]


def test_devices_says_which_sources_work(cli, device):
    listed = cli("devices", "--json").json[device.index]
    assert (listed["name"], listed["sources"]["trace"]["works"]) == (device.name, True)
    assert all(source["detail"] for source in listed["sources"].values())


def test_from_a_space_to_a_header(cli, twice, tmp_path, evaluate):
    space = twice("dst[i] = (GROUP == 64 ? 3 : 2) * src[i];", 'GROUP = [16, 32, 64]\nNOTE = ["=1+1"]')
    assert "3 valid configurations" in cli("check", space).stdout
    result = cli("tune", space, "--trials", 3, "--counters", "none", "--study", "it's [b]mine", "--json").json
    assert result.keys() >= {"study", "device", "trials", "new_trials", "best", "default", "speedup"}
    assert result["speedup"] == pytest.approx(result["default"]["time_ms"] / result["best"]["time_ms"])
    assert "it's [b]mine" in cli("list").stdout
    printed = cli("trials").stdout
    assert re.search(r"64 +=1\+1 +wrong_result +dst\[0\] is", printed)
    assert "\x1b" not in printed
    rows = list(csv.DictReader(io.StringIO(cli("export", "--format", "csv").stdout)))
    assert [(row["number"], row["NOTE"]) for row in rows] == [(str(number), "'=1+1") for number in range(3)]
    assert cli("export", "--format", "options").stdout == f"-DGROUP={result['best']['config']['GROUP']} -DNOTE==1+1\n"
    cli("export", "--output", "winner.h")
    using = twice(
        '\n#include "winner.h"\ndst[i] = 2 * src[i] * GROUP / TWICE_LAUNCH0_LOCAL_X;', "G = [16]", reference="2 * src"
    )
    using.write_text(using.read_text().replace('["GROUP"]', '["G"]'))
    assert evaluate(using, {})[0].ok
    assert "is the database itself" in cli("export", "--output", "studies/autotune.db", status=2).stderr


def test_an_exported_recording_replays_the_study(twice, device, tmp_path):
    space = twice("const int a = 1; dst[i] = FLAG * src[i];", 'GROUP = [32, 16]\nFLAG = ["-1", "-a"]')
    study = autotune.tune(space, device=device, trials=4, counters="none")
    autotune.export_study(study, "recording", tmp_path / "twice.csv.gz")
    replayed = autotune.tune(tmp_path / "twice.csv.gz", trials=4)
    assert replayed.description.default == {"GROUP": 32, "FLAG": -1}
    assert {trial.config["FLAG"] for trial in replayed.trials} == {-1, "-a"}
    times = [sorted(trial.measurement.time_ms for trial in found.trials) for found in (study, replayed)]
    assert times[1] == pytest.approx(times[0], rel=1e-5)


def test_profile_annotates_the_source_or_tabulates_sizes(cli, twice, calibrated_db):
    space = twice(top='bytes = "8 * n"')
    printed = cli("profile", space, "--config", "GROUP=32").stdout
    assert re.search(r"global_load_bytes +1,024 +B +trace, modelled", printed)
    assert re.search(r"gb_per_s .*GB/s +\d+%", printed)
    assert re.search(r"^ +1 .* 4 +dst\[i\] = 2 \* src\[i\];$", printed, re.MULTILINE)
    table = cli("profile", space, "--size", "n=128,256", "--config", "GROUP=32", "--config", "GROUP=64").stdout
    assert re.search(r"n=128 +n=256\nGROUP=32 +[\d.]+ +[\d.]+\nGROUP=64", table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tune", "transpos"], "did you mean 'transpose'"),
        (["check", "transpose", "--size", "m=4"], "--size m: .* has no such name"),
        (["check", "transpose", "--size", "4096"], "write it as NAME=VALUE"),
        (["tune", "transpose", "--time", "soon"], "write a duration"),
        (["profile", "transpose", "--config", "PAD=1"], "LOCAL or PAD == 0"),
        (["trials"], "holds no study"),
    ],
)
def test_bad_input_exits_with_2(cli, arguments, message):
    done = cli(*arguments, status=2)
    assert (done.stdout, bool(re.search(message, done.stderr))) == ("", True)


def test_a_kernel_that_does_not_compile_exits_with_1(cli, twice):
    assert re.search(r"(?s)twice.cl:4:.*Suspect the kernel's source", cli("tune", twice("oops;"), status=1).stderr)


def test_the_python_example_runs_and_resumes(calibrated_db, monkeypatch, device):
    monkeypatch.setenv("AUTOTUNE_DEVICE", str(device.index))
    command = [sys.executable, ROOT / "examples" / "from_python.py"]
    first, again = (subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(2))
    assert first.startswith("{'GROUP': ")
    assert first == again
    assert autotune.load_study().device == device


@pytest.mark.parametrize("reason", ["{0} [bold]plain", "two\nlines", "幅"])
def test_a_long_table_is_laid_out_as_a_short_one_is(capsys, monkeypatch, reason):
    rows, shown = [(number, "ok", None, reason * (number % 2)) for number in range(120)], []
    for longest in (100, 200):
        monkeypatch.setattr(terminal, "_LONG_TABLE", longest)
        terminal.show_table([">#", "status", ">ms", "reason"], rows, indent=2)
        shown.append(capsys.readouterr().out)
    assert shown[0] == shown[1] and shown[0].startswith("    #  status  ms  reason\n    0  ok\n")
