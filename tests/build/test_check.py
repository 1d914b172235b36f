"""Check mode, and the rules that judge its samples."""

import re
from pathlib import Path

import pytest

from autotune.build import Job, build_header, check_winners
from autotune.build.check import fault
from autotune.build.lock import Formula, Winner
from autotune.build.tuning import keeps_incumbent
from autotune.errors import NoResultError
from autotune.measurement import Measurement, Status
from autotune.options import TuneOptions
from autotune.store.records import Contender

CHECK = ("build", "scale.toml", "--size", "n=256", "--check")
NOISE = [1.0, 1.04, 0.97, 1.02, 0.99, 1.05, 0.96, 1.01, 0.98]
WRONG = Contender({"A": 9}, Measurement(Status.WRONG_RESULT, "y[0] differs"))


def timed(time_ms, noise=NOISE, barred=None):
    return Contender({"A": time_ms}, Measurement(Status.OK, None, time_ms, [time_ms * n for n in noise]), barred)


def set_in_lock(key, value):
    lock = Path("autotune.lock")
    lock.write_text(re.sub(rf"(?m)^{key} = .*", f"{key} = {value}", lock.read_text()))


def test_a_new_driver_is_reported_and_nothing_is_written(project, cli, device):
    set_in_lock("driver", '"0.1"')
    before = Path("autotune.lock").read_bytes()
    assert f"driver is now {device.driver}, not 0.1" in cli(*CHECK, "--tolerance", "1e6").stdout
    assert Path("autotune.lock").read_bytes() == before


def test_a_slowdown_fails(project, cli):
    set_in_lock("time_ms", "1e-12")
    [checked] = cli(*CHECK, "--json", status=1).json
    assert checked["fault"].startswith("slower") and checked["time_ms"] > checked["locked_ms"]


def test_a_wrong_result_fails_although_no_file_changed(project, edit, device, monkeypatch):
    monkeypatch.setenv("FACTOR", "3")
    edit("answer.py", "3 * x", "int(__import__('os').environ['FACTOR']) * x")
    job = Job("scale.toml", device=device.index)
    build_header(job, "scale.h", TuneOptions(1, counters="none"))
    monkeypatch.setenv("FACTOR", "4")
    [checked] = check_winners(job)
    assert "wrong_result" in checked.fault


def test_checking_nothing_is_no_pass(project):
    set_in_lock("device", '"Elsewhere"')
    with pytest.raises(NoResultError, match="has winners on Elsewhere"):
        check_winners(Job("scale.toml"))


@pytest.mark.parametrize(
    ("best", "default", "expected"),
    [
        (timed(1.1), timed(2), None),
        (timed(1.5, [*NOISE, 0.7]), timed(2), None),  # load adds time to most samples, and not to all
        (timed(1.3), timed(2), "locked time"),
        (timed(1), timed(0.5), "default's time"),
        (timed(1), WRONG, None),
        (WRONG, timed(2), "y[0] differs"),
    ],
)
def test_a_fault_is_a_wrong_result_or_a_slowdown_beyond_noise(best, default, expected):
    about = {"device": "d", "kind": "gpu", "platform": "", "driver": "", "sizes": {}, "formula": Formula({})}
    found = fault(Winner(**about, time_ms=1, noise=0.05, trials=1), best, default, tolerance=0.1)
    assert expected in found if expected else found is None


@pytest.mark.parametrize(
    ("holder", "challenger", "keeps"),
    [
        (timed(1), timed(0.98, NOISE[::-1]), True),
        (timed(1), timed(0.8, NOISE[::-1]), False),
        (timed(1, barred="a race"), timed(2), False),
        (timed(1), WRONG, True),
        (WRONG, timed(2), False),
    ],
)
def test_only_a_measurably_faster_challenger_takes_a_sound_winners_place(holder, challenger, keeps):
    assert keeps_incumbent(holder, challenger) is keeps
