"""The ending's decisions, on recordings and plain numbers."""

import numpy as np
import pytest

import autotune
from autotune.measure.samples import median_interval, ratio
from autotune.measurement import Measurement, Status
from autotune.store.records import Contender
from autotune.study.ending import relative_times


def recording(tmp_path, times):
    rows = [f"{a},{b},{'ok' if time else 'wrong_result'},{time or ''}" for (a, b), time in times.items()]
    (tmp_path / "made.csv").write_text("\n".join(["p.A,p.B,status,time_ms", *rows]))
    return tmp_path / "made.csv"


def test_a_faster_neighbour_wins_without_being_a_trial(tmp_path):
    path = recording(tmp_path, {(0, 0): 9, (1, 1): 5, (1, 0): 3, (0, 1): 8})
    study = autotune.tune(path, trials=2, strategy="exhaustive")
    assert (len(study.trials), study.best, study.speedup) == (2, {"A": 1, "B": 0}, 3)
    assert autotune.tune(path, trials=2).new_trials == 0


def test_a_move_that_is_invalid_alone_takes_the_nearest_valid_one(tmp_path):
    study = autotune.tune(recording(tmp_path, {(0, 0): 8, (1, 1): 2, (1, 0): None}), trials=3)
    effects = {effect.name: effect for effect in autotune.explain_study(study).parameters}
    assert (effects["A"].slowdown.value, effects["A"].also) == (4, {"B": 0})
    assert (effects["B"].slowdown, effects["B"].note) == (None, "wrong_result: as recorded")


def test_a_default_that_fails_gives_no_speedup(tmp_path):
    study = autotune.tune(recording(tmp_path, {(0, 0): None, (1, 0): 2}))
    assert (study.best, study.speedup) == ({"A": 1, "B": 0}, None)


def test_a_preliminary_round_is_ranked_rightly_when_the_speed_halves_in_the_middle_of_a_round():
    samples = {"fast": [1.0, 2.0, 2.0], "middling": [1.2, 1.2, 2.4], "slow": [1.5, 1.5, 3.0]}
    timed = [Contender({"A": name}, Measurement(Status.OK, None, 1, times)) for name, times in samples.items()]
    crashed = Contender({"A": "crashed"}, Measurement(Status.CRASHED, "in the second round"))
    assert [entry.config["A"] for entry in relative_times([crashed, *timed[::-1]])] == list(samples)
    assert relative_times([crashed]) == []


def test_equal_kernels_are_seldom_told_apart_and_unequal_ones_are():
    rng = np.random.default_rng(0)

    def verdicts(factor):
        drifts = 1 + 0.3 * rng.random((200, 15))  # other load, which falls on both
        return [ratio(factor * d * rng.lognormal(0, 0.05, 15), d * rng.lognormal(0, 0.05, 15)).verdict for d in drifts]

    assert verdicts(1).count("tie") >= 185
    assert verdicts(1.25).count("slower") >= 195


@pytest.mark.parametrize(("samples", "verdict"), [([1.005] * 9, "tie"), ([0.9] * 9, "faster"), ([2.0], "unknown")])
def test_verdicts(samples, verdict):
    assert ratio(samples, [1.0] * len(samples)).verdict == verdict


def test_an_interval_holds_the_median_and_ignores_an_outlier():
    low, high = median_interval([1.0, 1.1, 0.9, 1.05, 0.95, 1.0, 1.02, 0.98, 50.0])
    assert 0.9 <= low <= 1 <= high <= 1.1


def test_a_wide_interval_is_called_noisy():
    assert ratio([1, 2, 1, 2, 1.5, 1, 2, 1, 2], [1.0] * 9).is_noisy
    assert not ratio([1, 1.01, 1, 1.02, 1, 9, 1, 1, 1], [1.0] * 9).is_noisy
