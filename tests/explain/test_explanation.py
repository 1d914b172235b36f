import json
from dataclasses import replace
from pathlib import Path

import pytest

import autotune
from autotune.store.records import Contender
from autotune.wording import percentages

RECORDING = Path(__file__).parents[2] / "studies" / "convolution-H200.csv.gz"
COLUMNS = "s.work_groups,c.wave_instructions,c.local_passes,c.bank_conflicts,c.global_store_sectors"


def made(tmp_path, rows):
    """Each row is A, B, the time, and then the counters above."""
    lines = [f"{a},{b},ok,{','.join(map(str, rest))}" for a, b, *rest in rows]
    (tmp_path / "made.csv").write_text("\n".join([f"p.A,p.B,status,time_ms,{COLUMNS}", *lines]))
    return autotune.explain_study(autotune.tune(tmp_path / "made.csv", strategy="exhaustive"))


def test_a_bank_conflict_is_named_with_its_parameter_and_numbers(tmp_path):
    rows = [
        (a, b, 0.2 if a else 0.9, 1000, 2e7, 4e6 if a else 7e7, 2e5 if a else 6.58e7, 8e6)
        for a in (0, 1)
        for b in (0, 1)
    ]
    explanation = made(tmp_path, rows)
    [cause] = explanation.causes
    assert (cause.resource, cause.parameters) == ("local_memory", ["A"])
    assert cause.text.startswith("A=1 removes bank conflicts (65.8 M to 200 k): ")
    assert cause.share > 0.9
    assert cause.share + explanation.unexplained == pytest.approx(1)


def test_no_story_when_the_counters_do_not_differ_enough(tmp_path):
    explanation = made(tmp_path, [(a, 0, 0.2 if a else 0.9, 1000, 2e7 - a * 1e5, 4e6, 0, 8e6) for a in (0, 1)])
    assert (explanation.causes, explanation.unexplained) == ([], 1)
    assert "do not account for the difference" in explanation.summary
    [unknown] = explanation.unknowns
    assert unknown.text.startswith("A=1 accounts for 0.70 of the 0.70 ms saved, but the reason is unknown")
    assert explanation.parameters[0].slowdown.value == 4.5


def test_a_parameter_that_matters_only_within_the_winner_gets_its_own_reason(tmp_path):
    """A stages the stores in local memory, which the default does not use. B pads that tile."""
    rows = [(0, b, 0.9, 1000, 2e7, 0, 0, 3.2e7) for b in (0, 1)]
    rows += [(1, 0, 0.6, 1000, 2e7, 7e7, 6.6e7, 4e6), (1, 1, 0.2, 1000, 2e7, 4e6, 0, 4e6)]
    explanation = made(tmp_path, rows)
    causes = [(cause.resource, cause.parameters, round(cause.saved_ms, 6)) for cause in explanation.causes]
    assert causes == [("local_memory", ["B"], 0.4), ("global_store", ["A"], 0.3)]
    assert explanation.causes[0].text.startswith("B=1 removes bank conflicts (66.0 M to 0)")
    assert explanation.remarks == [
        "Moving A back costs 4.50x, more than its step gains, since later changes build on it."
    ]


def test_no_story_for_a_tie(tmp_path):
    explanation = made(tmp_path, [(a, 0, 1 - a * 0.004, 1000, 2e7 - a * 1e7, 4e6, 0, 8e6) for a in (0, 1)])
    assert (explanation.causes, "ties with the default" in explanation.summary) == ([], True)


def test_a_claim_that_a_measurement_contradicts_is_dropped(tmp_path):
    """A removes conflicts, which costs nothing to undo. The time follows B, whose counters do not move."""
    rows = [
        (a, b, (0.2 if b else 0.9) - a / 1000, 1000, 2e7, 4e6 if a else 7e7, 0 if a else 6.6e7, 8e6)
        for a in (0, 1)
        for b in (0, 1)
    ]
    assert made(tmp_path, rows).causes == []


def test_a_share_is_no_larger_than_what_undoing_it_costs(tmp_path):
    """Undoing A brings every conflict back, for 0.35 of the 0.7 ms. The rest follows B, whose counters do not move."""
    rows = [
        (a, b, 0.9 - 0.35 * (a + b), 1000, 2e7, 4e6 if a else 7e7, 0 if a else 6.6e7, 8e6)
        for a in (0, 1)
        for b in (0, 1)
    ]
    explanation = made(tmp_path, rows)
    assert [(cause.resource, round(cause.share, 2)) for cause in explanation.causes] == [("local_memory", 0.5)]
    assert [(step.changes, round(step.share, 2)) for step in explanation.unknowns] == [({"B": 1}, 0.5)]


def conflicts_unless(is_cured):
    return [
        (a, b, *((0.022, 1000, 2e6, 1e6, 0) if is_cured(a, b) else (0.9, 1000, 2e6, 7e7, 6.9e7)), 8e5)
        for a in (0, 1)
        for b in (0, 1)
    ]


def test_a_gain_that_needs_two_parameters_is_one_cause_of_both(tmp_path):
    explanation = made(tmp_path, conflicts_unless(lambda a, b: a and b))
    [cause] = explanation.causes
    assert (cause.resource, cause.parameters, cause.share) == ("local_memory", ["A", "B"], pytest.approx(1))
    assert cause.text.startswith("A=1 together with B=1 removes bank conflicts")
    assert explanation.remarks == ["A=1 and B=1 help only together."]


def test_parameters_that_can_stand_in_for_each_other_are_named_so(tmp_path):
    rows = [(a, b, ms - a * b / 2000, *rest) for a, b, ms, *rest in conflicts_unless(lambda a, b: a or b)]
    explanation = made(tmp_path, rows)
    [cause] = explanation.causes
    assert (cause.parameters, cause.text.startswith("A=1, or B=1 in its place, removes")) == (["A", "B"], True)
    assert explanation.remarks == [
        "A=1 is interchangeable with B=1, so moving A back from the winner costs only 1.02x."
    ]


def test_a_handful_of_bank_conflicts_is_no_cause(tmp_path):
    rows = [(a, 0, 0.2 if a else 0.9, 1000, 2e7, 100 if a else 167, 0 if a else 67, 8e6) for a in (0, 1)]
    assert made(tmp_path, rows).causes == []


def test_a_real_recording_after_ten_trials(cli):
    cli("tune", RECORDING, "--trials", 10)
    explained = cli("explain", "--json").json
    shares = [cause["share"] for cause in explained["causes"]]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) + explained["unexplained"] == pytest.approx(1)
    assert explained["unexplained"] < 0.5
    for parameter in explained["parameters"]:
        moved = explained["best"]["config"] | {parameter["name"]: parameter["other_value"]} | parameter["also"]
        [looked_up] = autotune.profile(RECORDING, [moved])
        assert parameter["slowdown"] == pytest.approx(looked_up.measurement.time_ms / explained["best"]["time_ms"])
    flipped = 1 - explained["best"]["config"]["UNROLL"]
    against = cli("explain", "--against", f"UNROLL={flipped}", "--json").json
    assert against["against"]["config"] == explained["best"]["config"] | {"UNROLL": flipped}
    assert against["best"] == explained["best"]
    assert "did you mean 'UNROLL'" in cli("explain", "--against", "UNROL=1", status=2).stderr


def test_a_live_study_explains_from_its_record_and_measures_only_what_is_new(cli, twice, calibrated_db, tmp_path):
    body = "float x = src[i];\nfor (int k = 0; k < A; k++) x = fmin(x, sqrt(x + 2) + fabs(x));\ndst[i] = 2 * x;"
    space = twice(body, "GROUP = [64]\nA = [400, 1, 200]", top='bytes = "8 * n"')
    printed = cli("tune", space, "--size", "n=16384", "--trials", 2, "--strategy", "exhaustive").stdout
    assert "A=1 cuts" in printed
    measured = cli("explain", "--against", "A=200", "--json")
    assert "measuring" in measured.stderr
    space.unlink()
    for explained in (
        measured.json,
        cli("explain", "--against", "A=200", "--json").json,
        cli("explain", "--json").json,
    ):
        assert (explained["causes"][0]["resource"], explained["causes"][0]["line"]) == ("compute", 5)
        assert sum(explained["limit"]["time_shares"].values()) == pytest.approx(1)
    assert len(json.loads(cli("trials", "--json").stdout)) == 2


def test_printed_shares_add_up():
    assert percentages([1 / 3] * 3) == ["34%", "33%", "33%"]


def test_a_sum_that_goes_through_memory_in_each_iteration_is_latency(twice, calibrated_db):
    body = """volatile __global float *kept = dst + i; float x = src[i], sum = *kept = 0;
    for (int k = 0; k < 256; k++) if (KEPT) *kept += k < 2 ? x : 0; else sum += k < 2 ? x : 0;
    if (!KEPT) *kept = sum;"""
    study = autotune.tune(twice(body, "GROUP = [64]\nKEPT = [1, 0]"), sizes={"n": 16384}, counters="all")
    # Other tests run beside this one, so the times are set.
    slow, fast = (
        Contender(trial.config, replace(trial.measurement, time_ms=ms, samples_ms=[ms] * 7))
        for trial, ms in zip(sorted(study.trials, key=lambda trial: -trial.config["KEPT"]), (0.6, 0.2), strict=True)
    )
    ending = replace(study.ending, best=fast, default=slow, moves=[])
    [cause] = autotune.explain_study(replace(study, ending=ending, calibration=None)).causes
    assert (cause.resource, cause.counter, cause.after) == ("latency", "reloads", 0)
