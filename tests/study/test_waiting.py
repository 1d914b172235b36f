"""What a study leaves out to end sooner, and what it never does. Nothing here asserts how long anything takes."""

import contextlib
import time
from dataclasses import replace

import pytest

import autotune
from autotune.calibration.kept import keep_calibration, kept_calibration
from autotune.log import logger
from autotune.measure.evaluator import DeviceEvaluator
from autotune.options import TuneOptions
from autotune.store import Store
from autotune.study.budget import Budget
from autotune.study.loop import patience
from autotune.study.problem import DeviceProblem, Target

PEAKS = {"read_gb_per_s": 200, "copy_gb_per_s": 100, "cache_gb_per_s": 400, "float_gflop_per_s": 1000, "launch_us": 2}
TWO = "GROUP = [16, 32]\nSHORTCUT = [0, 1]"


@pytest.fixture
def logged():
    lines = []
    logger.enable("autotune")
    sink = logger.add(lines.append, format="{message}", level="INFO")
    yield lines
    logger.remove(sink)
    logger.disable("autotune")


@pytest.fixture
def made_up_times(monkeypatch):
    """SHORTCUT halves the time, and so does the wider group."""
    measure = DeviceEvaluator._measure

    def timed(self, config, *arguments, **keys):
        measured, time_ms = measure(self, config, *arguments, **keys), 64 / config["GROUP"] / (1 + config["SHORTCUT"])
        return replace(measured, time_ms=time_ms, samples_ms=[time_ms]) if measured.ok else measured

    monkeypatch.setattr(DeviceEvaluator, "_measure", timed)


def test_a_limit_that_is_too_short_is_said_to_be(twice, device, logged):
    study = autotune.tune(twice(), device=device, time_s=0.01)
    assert (len(study.trials), study.stopped, study.best) == (1, "the time is up", {"GROUP": 16})
    assert any("too short for a search" in line for line in logged)
    assert kept_calibration(device) is None


@pytest.mark.parametrize("fault", ["src[i] < 0 ? 0 : 2 * src[i]", "src[i + 1] == -5e9f ? 0 : 2 * src[i]"])
def test_with_no_time_to_spare_a_winner_is_still_verified_in_full(twice, device, made_up_times, monkeypatch, fault):
    """One fault needs further inputs to show, and the other a trace."""
    space = twice(f"dst[i] = SHORTCUT ? ({fault}) : 2 * src[i];", TWO)
    with monkeypatch.context() as patch:
        patch.setattr(Budget, "spare_s", -1.0)
        patch.setattr(Budget, "search_s", lambda *_: 1000.0)
        patch.setattr("autotune.study.verifier.Verifier.screened", lambda _, config, measured: measured)
        study = autotune.tune(space, device=device, time_s=1000, counters="none")
    assert (study.best, study.speedup) == ({"GROUP": 32, "SHORTCUT": 0}, 2)
    assert study.finished.basis.endswith("in part")


def test_a_later_run_adds_what_the_limit_left_out(twice, device, made_up_times, monkeypatch, calibrated_db):
    space = twice("dst[i] = (2 + 0 * SHORTCUT) * src[i];", TWO)
    with monkeypatch.context() as patch:
        patch.setattr(Budget, "spare_s", -1.0)
        patch.setattr(Budget, "search_s", lambda *_: 1000.0)
        hurried = autotune.tune(space, device=device, time_s=1000)
    assert [effect.note for effect in autotune.explain_study(hurried).parameters] == ["not measured"] * 2
    whole = autotune.tune(space, device=device)
    assert (whole.best, whole.new_trials) == (hurried.best, 0)
    assert [effect.slowdown.value for effect in autotune.explain_study(whole).parameters] == [2, 2]


def test_an_abandoned_trial_frees_the_device(twice, device, monkeypatch):
    space = twice("dst[i] = 2 * src[i]; while (GROUP == 32 && ((volatile __global float *)dst)[i] >= 0);")
    problem = DeviceProblem(Target(space, device, timeout_s=3600))
    with contextlib.closing(problem.evaluator()) as evaluator:
        endless = evaluator.submit({"GROUP": 32})
        while not evaluator._running:
            time.sleep(0.01)
        evaluator.abandon([{"GROUP": 32}])
        assert evaluator.retime({"GROUP": 64}).ok
        assert endless.exception() or not endless.result().ok


def test_the_search_leaves_time_for_the_ending(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 102.0)
    budget = Budget(20, started=100)
    with budget.starting():
        budget.note("trace", 1.0)
        budget.note("check", 0.5)
    assert 2.5 < budget.essential_s < 4
    assert budget.spare_s / 2 < budget.search_s(parameters=8) < budget.spare_s - 1
    assert (budget.affords(1), budget.was_short, budget.affords(17), budget.was_short) == (True, False, False, True)
    assert Budget().affords(1e9)


def test_studies_share_what_is_left_of_a_limit(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 110.0)
    shares = [TuneOptions(time_s=limit, started=100).shared_among(4) for limit in (30, 5, None)]
    assert [(share.time_s, share.started) for share in shares] == [(5, 110), (0.01, 110), (None, 100)]


@pytest.mark.parametrize(("cache", "flops", "time_ms"), [("cold", 1, 0.02), ("warm", 1, 0.005), ("warm", 10**8, 0.1)])
def test_the_roofline_follows_from_the_stated_work(twice, device, cache, flops, time_ms):
    space = twice(top=f'cache = "{cache}"\nbytes = "8 * n"\nflops = {flops}')
    problem = DeviceProblem(Target(space, device, {"n": 250_000}))
    assert problem.roofline_ms(problem.default, PEAKS) == pytest.approx(time_ms)
    assert problem.roofline_ms(problem.default, {}) == 0


@pytest.mark.parametrize(("time_ms", "share"), [(2, 1), (1.07, 1), (1 / 0.97, 0.5), (1, 0.25), (0.9, 1)])
def test_patience_shrinks_near_the_roofline_but_not_beyond_it(time_ms, share):
    assert (patience(time_ms, 1), patience(time_ms, 0)) == (pytest.approx(share), 1)


def test_a_calibration_serves_each_of_the_users_databases_but_no_other_driver(twice, device, calibrated, logged):
    with Store(calibrated) as store:
        keep_calibration(device, calibration := store.calibration(device))
    study = autotune.tune(twice(), device=device, trials=1, db="new.db")
    assert not any("calibrating" in line for line in logged)
    assert study.calibration.sources["trace"] == calibration.sources["trace"]
    assert kept_calibration(replace(device, driver="a later one")) is None


def test_a_cpu_builds_in_batches_and_nothing_while_it_times(twice, device, monkeypatch):
    if device.kind != "cpu":
        pytest.skip("it has no builders that share its cores")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    measure, building = DeviceEvaluator._measure, []

    def watched(self, *arguments, **keys):
        with self._undisturbed():
            building.append((self.capacity, len(self._builders._busy)))
            return measure(self, *arguments, **keys)

    monkeypatch.setattr(DeviceEvaluator, "_measure", watched)
    space = twice("dst[i] = (V == 7 ? 3 : 2) * src[i];", f"GROUP = [16, 32]\nV = {list(range(8))}")
    study = autotune.tune(space, device=device, strategy="exhaustive", counters="none")
    assert sorted(trial.config["V"] for trial in study.trials if not trial.measurement.ok) == [7, 7]
    assert set(building) == {(4, 0)}
