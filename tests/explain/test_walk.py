"""Measured shares, on made-up recordings and stored endings."""

import itertools
import json
import math
from dataclasses import replace

import numpy as np
import pytest

import autotune
from autotune.measure.samples import Ratio
from autotune.measurement import CounterChange, Finding, Reading
from autotune.store import Store
from autotune.store.records import StoredStep

NAMES = "ABCD"


def tuned(tmp_path, time_ms, values=(0, 1), names=NAMES):
    """A time of None leaves that configuration out of the space."""
    times = {row: time_ms(*row) for row in itertools.product(values, repeat=len(names))}
    lines = [f"{','.join(map(str, row))},ok,{ms}" for row, ms in times.items() if ms]
    (tmp_path / "made.csv").write_text("\n".join([",".join(f"p.{name}" for name in names) + ",status,time_ms", *lines]))
    return autotune.tune(tmp_path / "made.csv", strategy="exhaustive", trials=len(lines))


@pytest.mark.parametrize("seed", range(12))
def test_no_credit_exceeds_or_contradicts_a_measurement(tmp_path, seed):
    rng = np.random.default_rng(seed)
    effects, pairs = rng.normal(-0.4, 0.6, 4), np.triu(rng.normal(0, 0.7, (4, 4)), 1)
    invalid = {tuple(row) for row in rng.integers(2, size=(3, 4)).tolist()} - {(0, 0, 0, 0)}

    def time_ms(*row):
        return None if row in invalid else math.exp(effects @ row + row @ pairs @ row - 0.2 * any(row))

    explanation = autotune.explain_study(study := tuned(tmp_path, time_ms))
    config, told = study.description.default, " ".join(explanation.remarks)
    costs = {effect.name: effect.slowdown.value for effect in explanation.parameters if not effect.also}
    for step in explanation.steps:
        before, config = time_ms(*config.values()), config | step.changes
        assert step.time_ms == pytest.approx(time_ms(*config.values()))
        assert 0 <= step.saved_ms <= max(0, before - step.time_ms) + 1e-9
        for name in step.changes.keys() & costs if step.share and len(step.changes) == 1 else ():
            is_less = (costs[name] - 1) * study.time_ms < 0.6 * step.saved_ms
            assert not is_less or f"{name} " in told
    assert config == study.best
    assert sum(step.share for step in explanation.steps) + explanation.unattributed == pytest.approx(1)


def test_costs_that_add_up_are_each_credited_exactly(tmp_path):
    explanation = autotune.explain_study(tuned(tmp_path, lambda a, b, c, d: 20 - a - 8 * b - 4 * c - 2 * d))
    assert [(*step.changes, step.saved_ms) for step in explanation.steps] == [("B", 8), ("C", 4), ("D", 2), ("A", 1)]
    assert explanation.remarks == []


def test_the_one_that_stands_in_is_found_among_several(tmp_path):
    study = tuned(tmp_path, lambda a, b, c, d: (1 if a or c else 9) * (1 - (a + b + c + d) / 60))
    explanation = autotune.explain_study(study)
    assert [step.text.split(" accounts")[0] for step in explanation.unknowns] == ["A=1, or C=1 in its place,"]


def test_a_parameter_that_gains_alone_is_kept_out_of_a_joint_step(tmp_path):
    study = tuned(
        tmp_path,
        lambda a, b, c: 60 * (1.5 if a and not c else 1) / (1 + 2 * b) / (1 + a * c) * (1 + 3 * (c > a)),
        names="ABC",
    )
    steps = [list(step.changes) for step in autotune.explain_study(study).steps]
    assert steps == [["B"], ["A", "C"]]


def test_an_ending_without_a_walk_is_explained_from_the_trials(tmp_path):
    study = tuned(tmp_path, lambda a, b, c, d: 20 - a - 8 * b - 4 * c - 2 * d)
    older = replace(study, ending=replace(study.ending, between=[]))
    assert autotune.explain_study(older).steps == autotune.explain_study(study).steps
    steps = autotune.explain_study(replace(older, trials=[])).steps
    assert [(list(step.changes), step.saved_ms) for step in steps] == [(["B", "C", "D"], 14), (["A"], 1)]


def test_stored_steps_of_rewrites_keep_their_times_and_forecasts(tmp_path):
    study = tuned(tmp_path, lambda a, b: 8 / (1 + a) / (1 + 3 * b), names="AB")
    moved = CounterChange("round_trips", 512, 4, "k.cl", 5)
    stored = [StoredStep({"A": 1}, 4, Ratio(2, None), moved, True), StoredStep({"B": 1}, 1, Ratio(4, None))]
    explanation = autotune.explain_study(replace(study, ending=replace(study.ending, between=[], steps=stored)))
    assert [(step.changes, step.time_ms) for step in explanation.steps] == [({"A": 1}, 4), ({"B": 1}, 1)]
    assert [(cause.resource, cause.line, cause.modelled) for cause in explanation.causes] == [("latency", 5, True)]


@pytest.mark.parametrize(("name", "is_advised"), [("VEC", False), ("ROWS", True)])
def test_no_vector_wider_than_sixteen_is_advised(tmp_path, name, is_advised):
    study = tuned(tmp_path, lambda width: 16 / width, values=(1, 2, 4, 8, 16), names=[name])
    assert bool(autotune.explain_study(study).next_steps) == is_advised


def test_warnings_travel_with_the_result(cli, twice):
    study = autotune.tune(twice(parameters="GROUP = [16]"), counters="none")
    assert cli("explain", "--json").json["warnings"] == study.warnings
    finding = Finding("race", "twice.cl", 3, "a race */ here", certain=False)
    best = study.ending.best
    best = replace(best, measurement=replace(best.measurement, readings={"trace": Reading(findings=[finding])}))
    with Store(None, writable=True) as store:
        store.save_ending(study.name, replace(study.ending, best=best, was_busy=True))
    noise, fault = cli("explain", "--json").json["warnings"]
    assert noise.startswith("Timing noise") and fault == "Possible fault in the winner, twice.cl line 3: a race */ here"
    assert all(warning in cli("explain").stdout for warning in (noise, fault))
    assert json.loads(cli("export", "--format", "json").stdout)["warnings"] == [noise, fault]
    for format in ("header", "source", "options"):
        exported = cli("export", "--format", format)
        assert all(warning in exported.stderr for warning in (noise, fault))
        assert ("twice.cl line 3" in exported.stdout) == (format != "options")
        assert "*/ here" not in exported.stdout


def test_two_that_must_move_together_and_gain_little_come_last(tmp_path):
    study = tuned(tmp_path, lambda a, b, c: a == b and 20 - 9 * c - a, names="ABC")
    assert [(list(step.changes), step.saved_ms) for step in autotune.explain_study(study).steps] == [
        (["C"], 9),
        (["A", "B"], 1),
    ]
