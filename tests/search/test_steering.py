"""What the model gains from times, counters and earlier studies. Seeds are fixed, so no result is left to chance."""

import math
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from autotune.search import Hint, Strategy
from autotune.search.features import Features, PowerOfTwoPrior
from autotune.search.history import History, key
from autotune.search.search import Search
from autotune.search.warm_start import WarmStart
from autotune.search.work_limits import log_chance_within_limits

SEEDS = range(8)


def mean_trials(kernel, strategy=Strategy.COUNTERS, **options):
    return np.mean([kernel.trials_to_optimum(strategy, seed, **options) for seed in SEEDS])


def first_proposals(kernel, count, strategy=Strategy.COUNTERS, earlier=()):
    search, tried = Search(kernel.candidates, strategy, 0, kernel.default, earlier), []
    for _ in range(count):
        tried += search.ask()
        search.tell(tried[-1], kernel.time_ms(tried[-1]), kernel.counters(tried[-1]))
    return tried


@pytest.fixture(scope="module")
def blind_trials(kernel):
    return mean_trials(kernel, Strategy.BLIND)


@pytest.fixture(scope="module")
def earlier_study(kernel):
    return kernel.scaled(7).every_trial()[::23]


def test_the_model_beats_chance(kernel, blind_trials):
    assert blind_trials < mean_trials(kernel, Strategy.RANDOM) / 3


def test_counters_that_explain_the_time_save_trials(kernel):
    counted, blind = (
        np.mean([kernel.trials_to_optimum(strategy, seed) for seed in range(24)])
        for strategy in (Strategy.COUNTERS, Strategy.BLIND)
    )
    assert counted < 0.85 * blind


def test_meaningless_counters_cost_little(kernel, blind_trials):
    rng = np.random.default_rng(0)
    assert mean_trials(kernel, counters=lambda config: dict(enumerate(rng.lognormal(size=5)))) < 1.3 * blind_trials


def test_counters_that_only_some_trials_have_do_no_harm(kernel, blind_trials):
    rng = np.random.default_rng(0)

    def counters(config):
        return {"registers": 30 + config["A"]} | (kernel.counters(config) if rng.random() < 0.4 else {})

    assert mean_trials(kernel, counters=counters) < 1.2 * blind_trials


def log_chances(kernel, configs):
    history = History(kernel.candidates)
    for trial in kernel.every_trial()[::61]:
        config = key(kernel.candidates.row(trial.config))
        history.record(config, trial.time_ms)
        history.learn(config, kernel.counters(trial.config))
    rows = np.array([kernel.candidates.row(config) for config in configs])
    features = Features(kernel.candidates)
    return log_chance_within_limits(history, history.rows(history.costs), features, features(rows))


def test_more_of_the_limiting_work_means_less_chance(kernel):
    best = min(kernel.every_trial(), key=lambda trial: trial.time_ms).config
    lean, loading, spilling = log_chances(kernel, [best, best | {"A": 1}, best | {"A": 32, "B": 32}])
    assert lean > max(loading, spilling) + 1


def test_counters_learnt_later_count_like_those_told_with_the_time(kernel):
    told, later, never = (Search(kernel.candidates, Strategy.COUNTERS, 0, kernel.default) for _ in range(3))
    for trial in kernel.every_trial()[::151]:
        told.tell(trial.config, trial.time_ms, kernel.counters(trial.config))
        never.tell(trial.config, trial.time_ms, {})
        later.tell(trial.config, trial.time_ms, {})
        later.learn(trial.config, kernel.counters(trial.config))
    assert told.ask(6) == later.ask(6) != never.ask(6)


def test_launch_geometry_steers_counters_but_not_blind(kernel):
    def known(rows):
        return {"work_groups": 2.0 ** (12 - rows[:, 2]), "group_size": np.where(rows[:, 4], np.nan, 128.0)}

    shaped = replace(kernel, candidates=replace(kernel.candidates, known=known))
    assert first_proposals(shaped, 8, Strategy.BLIND) == first_proposals(kernel, 8, Strategy.BLIND)
    starts = Search(shaped.candidates, Strategy.COUNTERS, 0, kernel.default).ask(12)[1:]
    assert np.median([config["C"] for config in starts]) >= 16


def test_a_model_that_has_run_dry_gives_way_to_what_it_neglected(listed):
    """One form is slower on average, and holds all the winners, which nothing predicts."""
    space, found = listed({"A": range(24), "B": range(24), "FORM": [0, 1]}), []
    for seed in SEEDS:
        luck, search = np.random.default_rng(seed).random((24, 24)), Search(space, Strategy.BLIND, seed, {})
        for trial in range(1, 121):  # noqa: B007
            [config] = search.ask()
            if config["FORM"] and luck[config["A"], config["B"]] < 0.03:
                break
            search.tell(config, 1 + math.hypot(config["A"] - 9, config["B"] - 14) / 30 + 4 * config["FORM"], {})
        found.append(trial)
    assert np.median(found) < 100  # random draws need 46, and the model alone never looks there


def test_a_batch_spreads_out_and_still_converges(kernel):
    assert mean_trials(kernel, batch=8) < mean_trials(kernel, Strategy.RANDOM) / 2


def test_a_batch_is_the_same_however_it_is_asked_for(kernel):
    searches = [Search(kernel.candidates, Strategy.BLIND, 0, kernel.default) for _ in range(2)]
    for search in searches:
        for trial in kernel.every_trial()[::151]:
            search.tell(trial.config, trial.time_ms, {})
    assert searches[0].ask(6) == [searches[1].ask()[0] for _ in range(6)]


def test_a_long_study_resumes_near_its_best(kernel):
    slowest_first = sorted(kernel.every_trial(), key=lambda trial: -trial.time_ms)
    *told, optimum = slowest_first[-20::2] + slowest_first[-1:]
    search = Search(kernel.candidates, Strategy.COUNTERS, 0, kernel.default)
    for trial in slowest_first[:-20:2] + told:
        search.tell(trial.config, trial.time_ms, kernel.counters(trial.config))
    assert min(kernel.time_ms(config) for config in search.ask(8)) <= 1.05 * optimum.time_ms


def test_an_earlier_winner_is_tried_straight_after_the_default(kernel, earlier_study):
    winner = min(earlier_study, key=lambda hint: hint.time_ms)
    assert first_proposals(kernel, 2, earlier=[earlier_study]) == [kernel.default, winner.config]


def test_an_earlier_study_saves_trials(kernel, earlier_study, blind_trials):
    assert mean_trials(kernel, Strategy.BLIND, earlier=[earlier_study]) < blind_trials / 2


def test_a_study_with_other_values_and_parameters_still_helps(kernel, earlier_study, blind_trials):
    def edited(config):
        return {name: value for name, value in config.items() if name != "E"} | {"A": config["A"] + 0.25, "GONE": "x"}

    earlier = [Hint(edited(hint.config), hint.time_ms) for hint in earlier_study]
    assert mean_trials(kernel, Strategy.BLIND, earlier=[earlier]) < blind_trials / 1.5


def test_a_study_of_noise_seldom_gives_a_model(kernel, earlier_study):
    def has_model(times_ms):
        study = [Hint(hint.config, time_ms) for hint, time_ms in zip(earlier_study, times_ms, strict=True)]
        space = kernel.candidates
        return WarmStart([study], space, Features(space), PowerOfTwoPrior(space)).has_model

    times_ms, rng = [hint.time_ms for hint in earlier_study], np.random.default_rng(0)
    assert has_model(times_ms)
    assert sum(has_model(rng.permutation(times_ms)) for _ in range(20)) <= 4


def test_a_study_that_says_the_opposite_is_overruled(kernel, earlier_study, blind_trials):
    opposite = [Hint(hint.config, 1 / hint.time_ms) for hint in earlier_study]
    assert mean_trials(kernel, Strategy.BLIND, earlier=[opposite]) < 1.5 * blind_trials


@pytest.mark.parametrize(
    "study",
    [[], [Hint({"OTHER": 1}, 1.0), Hint({"OTHER": 2}, 2.0)], [Hint({"A": 4}, None)], [Hint({"A": "name"}, math.pi)]],
)
def test_a_study_with_nothing_to_say_changes_nothing(kernel, study):
    assert first_proposals(kernel, 6, earlier=[study]) == first_proposals(kernel, 6)


def test_fits_use_one_thread_and_put_the_limit_back(kernel):
    threads_inside = set()

    def known(rows):
        threads_inside.update(pool["num_threads"] for pool in threadpool_info())
        return {}

    before = threadpool_info()
    first_proposals(replace(kernel, candidates=replace(kernel.candidates, known=known)), 5)
    assert threads_inside == {1}
    assert threadpool_info() == before


@pytest.mark.parametrize(("sign", "is_heeded"), [(1, True), (-1, False)])
def test_random_picks_keep_out_of_what_a_prior_rules_out_unless_it_misleads(listed, monkeypatch, sign, is_heeded):
    space = listed({"A": range(24), "B": range(24), "SLOW": [0, 1]})

    def times_ms(rows):
        return (1 + np.hypot(rows[:, 0] - 9, rows[:, 1] - 14) / 30) * 500.0 ** rows[:, 2]

    class Prior:
        knows_every_parameter = True

        def __call__(self, rows):
            return -sign * np.log(np.log(times_ms(rows)) + 0.1)

    def slow_trials():
        search, slow = Search(space, Strategy.BLIND, 0, {"A": 0, "B": 0, "SLOW": 1}, prior=Prior()), 0
        for _ in range(90):
            [config] = search.ask()
            search.tell(config, times_ms(space.row(config)[None])[0], {})
            slow += config["SLOW"]
        return slow

    usual = slow_trials()
    monkeypatch.setattr("autotune.search.planner.TRUSTED", math.inf)
    assert usual < slow_trials() / 2 if is_heeded else usual == slow_trials()
