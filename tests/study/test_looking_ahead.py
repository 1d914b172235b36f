"""Slow kernels are traced before they are timed."""

import contextlib

import autotune
from autotune.search.search import Search
from autotune.study import counting
from autotune.study.subject import DeviceSubject, Target

LOOP = "float x = 0; for (int k = 0; k < STEPS; k++) x += src[(i + k) % n] * 0; dst[i] = x + 2 * src[i];"


def test_a_sketch_counts_what_a_trace_does_and_cannot_spoil_a_trial(twice, device):
    space = twice("dst[i] = 2 * src[i]; if (WILD) dst[1L << 44 | i] = 1;", "GROUP = [16, 32]\nWILD = [0, 1]")
    sound = {"GROUP": 32, "WILD": 0}
    with contextlib.closing(DeviceSubject(Target(space, device)).evaluator()) as evaluator:
        assert evaluator.sketch(sound | {"WILD": 1})["trace"].counters["global_stores"] == 512
        sketched, timed = evaluator.sketch(sound), evaluator.submit(sound).result()
        [traced] = evaluator.count([sound], "trace")
    assert timed.ok
    assert {name: reading.counters for name, reading in sketched.items()} == {
        name: reading.counters for name, reading in (timed.readings | {"trace": traced}).items()
    }


def test_a_pipeline_is_not_sketched(device):
    subject = DeviceSubject(Target("reduction", device, {"n": 4096}))
    with contextlib.closing(subject.evaluator()) as evaluator:
        assert evaluator.sketch(subject.default) == {}


def test_new_inputs_are_not_sketched_before_a_trial_has_them(twice, device, tmp_path):
    (tmp_path / "made.py").write_text("def inputs(GROUP):\n    return {'src': [GROUP] * 256}\n")
    space = twice(top='inputs = "made.py:inputs"', reference="2 * src")
    with contextlib.closing(DeviceSubject(Target(space, device)).evaluator()) as evaluator:
        assert evaluator.sketch({"GROUP": 32}) == {}
        assert evaluator.submit({"GROUP": 32}).result().ok
        assert "trace" in evaluator.sketch({"GROUP": 32})


def test_the_search_learns_counters_of_untried_configurations(twice, calibrated_db, monkeypatch):
    known_first, learn = {}, Search.learn

    def spy(search, config, counters):
        known_first.setdefault(config["STEPS"], counters)
        learn(search, config, counters)

    monkeypatch.setattr(Search, "learn", spy)
    monkeypatch.setattr(counting, "_SHARE_OF_SEARCH", 1000)  # as if trials were slow
    study = autotune.tune(twice(LOOP, "GROUP = [16]\nSTEPS = [1, 2, 3, 4, 5, 6]"), trials=4, sources=["trace"])
    untried = set(range(1, 7)) - {trial.config["STEPS"] for trial in study.trials}
    assert len(untried) == 2
    assert all(known_first[steps]["global_load_bytes"] == 4 * 256 * (steps + 1) for steps in untried)
