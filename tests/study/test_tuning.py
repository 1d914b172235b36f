import functools
from dataclasses import replace

import psutil
import pytest

import autotune
from autotune.measure.evaluator import DeviceEvaluator
from autotune.search.search import Search

SLOWED = "float x = src[i]; for (int k = 0; k < ROUNDS; k++) x = fmin(x, sqrt(x + 2) + fabs(x)); dst[i] = 2 * x;"
ROUNDS = "GROUP = [16, 32]\nROUNDS = [20000, 5000, 1]"


@pytest.fixture
def tune(device):
    return functools.partial(autotune.tune, device=device, counters="none")


def configs(study):
    return [trial.config for trial in study.trials]


def test_it_finds_the_winner_and_the_parameter_that_matters(twice, tune):
    study = tune(twice(SLOWED, ROUNDS), trials=100)
    assert len(study.trials) == 6
    assert configs(study)[0] == study.description.default == {"GROUP": 16, "ROUNDS": 20000}
    assert study.best["ROUNDS"] == 1
    low, high = study.finished.speedup.interval
    assert 1 < low <= study.speedup <= high
    assert autotune.explain_study(study).parameters[0].name == "ROUNDS"


def test_resuming_widening_and_narrowing_keep_the_trials(twice, tune):
    first = tune(twice(), trials=2)
    again = tune(twice(), trials=2)
    assert (first.new_trials, again.new_trials, again.name, again.ending) == (2, 0, first.name, first.ending)
    wider = tune(twice(parameters="GROUP = [16, 32, 64, 128]"), trials=4)
    assert (wider.new_trials, configs(wider)[:2]) == (2, configs(first))
    narrower = tune(twice(parameters="GROUP = [128]", top='bytes = "8 * n"'), trials=4)
    assert (narrower.name, narrower.new_trials, configs(narrower)) == (first.name, 0, [{"GROUP": 128}])
    assert narrower.best == {"GROUP": 128}
    assert narrower.counters(narrower.trials[0].measurement)["problem_bytes"] == 2048
    assert tune(twice(parameters="GROUP = [16, 32, 64, 128]"), trials=4).new_trials == 0


def test_an_edit_starts_a_new_study_with_the_old_as_hints(twice, tune):
    first = tune(twice(), trials=2, study="mine")
    edited = tune(twice("dst[i] = 3 * src[i];"), trials=2, study="mine")
    assert (edited.name, edited.new_trials) == ("mine", 2)
    assert configs(autotune.load_study("mine.1")) == configs(first)
    resized = tune(twice(), trials=1, sizes={"n": 512})
    assert (resized.new_trials, resized.settings.warm_started_from) == (1, ["mine", "mine.1"])
    fresh = tune(twice(), trials=1, sizes={"n": 512}, fresh=True)
    assert (fresh.name, fresh.new_trials, fresh.settings.warm_started_from) == ("twice-2", 1, [])


def test_a_new_default_with_a_new_answer_starts_a_new_study(twice, tune):
    body = "dst[i] = (GROUP == 16 ? 3 : 2) * src[i];"
    assert tune(twice(body), trials=3).best == {"GROUP": 16}
    mended = tune(twice(body, top="default = { GROUP = 32 }"), trials=3)
    assert {trial.config["GROUP"]: trial.measurement.ok for trial in mended.trials} == {16: False, 32: True, 64: True}


def test_a_fast_wrong_configuration_never_wins(twice, tune):
    study = tune(twice(SLOWED + " if (ROUNDS == 1 && i == 9) dst[i] = 0;", ROUNDS), strategy="exhaustive")
    assert study.best["ROUNDS"] == 5000


def test_on_a_cpu_the_fastest_wins_although_its_trial_met_a_slow_spell(twice, tune, device, monkeypatch):
    if device.kind != "cpu":
        pytest.skip("only a CPU has a preliminary round")
    measure = DeviceEvaluator._trial

    def misleading(evaluator, config, *others):
        return replace(measure(evaluator, config, *others), time_ms=1.9e-6 if config["ROUNDS"] == 1 else 1e-6)

    monkeypatch.setattr(DeviceEvaluator, "_trial", misleading)
    study = tune(twice(SLOWED, "GROUP = [16]\nROUNDS = [5000, 5001, 5002, 1]"), strategy="exhaustive")
    assert study.best["ROUNDS"] == 1


def test_when_everything_fails_it_says_what_to_suspect(twice, tune):
    with pytest.raises(autotune.NoResultError, match=r"(?s)none of the 3 .*compile_error.*Suspect the kernel's source"):
        tune(twice("nonsense;", reference="src"))
    assert len(autotune.load_study().trials) == 3


def test_a_stray_read_bars_the_fastest_from_winning(twice, device, calibrated_db):
    stray = " if (ROUNDS == 1 && src[i + 1] == -5) dst[i] = 0;"
    study = autotune.tune(twice(SLOWED + stray, "GROUP = [16]\nROUNDS = [20000, 5000, 1]"), device=device, trials=3)
    assert study.best["ROUNDS"] == 5000
    [barred] = [trial.measurement for trial in study.trials if not trial.measurement.ok]
    assert barred.status == "wrong_result"
    assert barred.reason.startswith("twice.cl line 4: ")
    for contender in (study.finished.best, study.finished.default):
        assert study.counters(contender.measurement)["global_store_bytes"] == 1024


def test_a_kernel_that_cannot_be_traced_still_tunes(twice, device, calibrated_db):
    body = "dst[i] = ({ if (i >= n) return; 2 * src[i]; });"
    study = autotune.tune(twice(body), device=device, trials=2, counters="all", sources=["trace"])
    assert all("jump out of an expression" in trial.measurement.readings["trace"].note for trial in study.trials)
    assert "global_load_bytes" not in study.counters(study.finished.best.measurement)


def test_configurations_compile_ahead_of_timing_as_on_a_gpu(twice, device, calibrated_db):
    body = "dst[i] = 2 * src[i];\n#if GROUP == 64\n#error too wide\n#endif"
    space = twice(body, "GROUP = [16, 32, 64, 128]", top='cache = "warm"')
    study = autotune.tune(space, device=replace(device, kind="gpu"))
    assert study.counters(study.finished.best.measurement)["global_store_bytes"] == 1024
    statuses = {trial.config["GROUP"]: trial.measurement.status for trial in study.trials}
    assert statuses == {16: "ok", 32: "ok", 64: "compile_error", 128: "ok"}
    [server] = (child for child in psutil.Process().children() if "autotune.workers.forks" in child.cmdline())
    assert server.children() == []


def test_when_the_leaders_fall_the_search_goes_on_to_a_true_winner(twice, tune):
    body = SLOWED.replace("k < ROUNDS", "k < (CHEAT ? 0 : ROUNDS)") + " if (CHEAT) dst[i] = fabs(dst[i]);"
    study = tune(twice(body, "GROUP = [16]\nCHEAT = [0, 1]\nROUNDS = [20000, 2000]"))
    assert study.best == {"GROUP": 16, "CHEAT": 0, "ROUNDS": 2000}
    assert all(trial.measurement.ok != trial.config["CHEAT"] for trial in study.trials)


def test_a_fallen_leader_is_repaired_when_the_budget_is_spent(twice, tune, monkeypatch):
    proposals = iter([{"GROUP": 16, "ROUNDS": 2000, "CHEAT": 0}, {"GROUP": 16, "ROUNDS": 1, "CHEAT": 1}])
    monkeypatch.setattr(Search, "ask", lambda *_: [next(proposals)])
    body = SLOWED + " if (CHEAT && src[i + 1] == -5.5f) dst[i] = 0;"  # a stray read, which only a trace shows
    study = tune(twice(body, "GROUP = [16]\nROUNDS = [2000, 1]\nCHEAT = [0, 1]"), trials=2)
    assert (study.best, len(study.trials)) == ({"GROUP": 16, "ROUNDS": 1, "CHEAT": 0}, 2)


def test_when_the_spaces_inputs_prove_nothing_every_trial_gets_others(twice, tune):
    body = SLOWED.replace("dst[i] = 2 * x;", "dst[i] = ROUNDS == 1 ? x < 0 : x < -2;")  # the slower ones are wrong
    study = tune(twice(body, "GROUP = [16]\nROUNDS = [1, 500, 2000]"), strategy="exhaustive")
    assert [trial.measurement.status for trial in study.trials] == ["ok", "wrong_result", "wrong_result"]
