"""What every strategy must do."""

import subprocess
import sys
import zlib

import numpy as np
import pytest

from autotune.config import config_key
from autotune.search import Strategy
from autotune.search.search import Search
from autotune.space.candidates import Candidates

pytestmark = pytest.mark.filterwarnings("error")
every_strategy = pytest.mark.parametrize("strategy", list(Strategy))

MIXED = {"TILE": [48, 8, 16], "KIND": ["a", "b", "c"], "FAST": [False, True], "ALPHA": [0.5, -1.5], "FIXED": [7]}
DEFAULT = {"TILE": 16, "KIND": "b", "FAST": True, "ALPHA": 0.5, "FIXED": 7}


@pytest.fixture
def mixed(listed):
    return listed(MIXED, lambda config: config["TILE"] != 48 or config["FAST"])


def arbitrary_ms(config):
    number = zlib.crc32(config_key(config).encode())
    return None if number % 5 == 0 else 1 + number % 97


def run(search, budget, measure=arbitrary_ms, batch=1):
    tried = []
    while configs := search.ask(min(batch, budget - len(tried))):
        tried += configs
        for config in reversed(configs):
            time_ms = measure(config)
            search.tell(config, time_ms, {"loads": time_ms**2, "stores": len(tried) % 3} if time_ms else {})
    return tried


def assert_valid_and_distinct(configs, candidates):
    assert all(config in candidates for config in configs)
    assert len(set(map(config_key, configs))) == len(configs)


@every_strategy
@pytest.mark.parametrize(("budget", "batch"), [(1, 1), (2, 1), (9, 4), (100, 1), (100, 16)])
def test_the_default_comes_first_and_nothing_is_invalid_or_repeated(mixed, strategy, budget, batch):
    search = Search(mixed, strategy, 0, DEFAULT)
    tried = run(search, budget, batch=batch)
    assert tried[0] == DEFAULT
    assert len(tried) == min(budget, mixed.count)
    assert_valid_and_distinct(tried, mixed)
    assert all(type(config[name]) is type(DEFAULT[name]) for config in tried for name in DEFAULT)
    assert search.converged() == (budget > mixed.count)


@every_strategy
@pytest.mark.parametrize("parameters", [{}, {"A": [1]}, {"A": [1, 2], "B": ["x"]}])
def test_a_space_of_one_configuration(listed, strategy, parameters):
    candidates = listed(parameters, lambda config: config.get("A") != 2)
    only = candidates.config(candidates.rows[0])
    assert run(Search(candidates, strategy, 0, only), 5) == [only]


@every_strategy
@pytest.mark.parametrize("time_ms", [None, 0.0, 2.5])
def test_trials_that_all_fail_or_all_tie_still_cover_the_space(mixed, strategy, time_ms):
    tried = run(Search(mixed, strategy, 0, DEFAULT), 100, lambda config: time_ms)
    assert len(tried) == mixed.count
    assert_valid_and_distinct(tried, mixed)


@every_strategy
def test_the_seed_decides_the_run(kernel, strategy):
    first, again, other = (run(Search(kernel.candidates, strategy, seed, kernel.default), 14) for seed in (1, 1, -2))
    assert first == again
    assert (first == other) == (strategy is Strategy.EXHAUSTIVE)


@every_strategy
def test_pending_configurations_are_not_proposed_again(mixed, strategy):
    search = Search(mixed, strategy, 0, DEFAULT)
    asked = run(search, 12) + search.ask(5) + search.ask(5)
    search.tell(asked[-1], 1.0, {})
    asked += search.ask(100)
    assert len(asked) == mixed.count
    assert_valid_and_distinct(asked, mixed)
    assert search.ask() == []


@every_strategy
def test_a_resumed_study_goes_on_from_what_it_is_told(mixed, strategy):
    before = run(Search(mixed, Strategy.RANDOM, 5, DEFAULT), 12)
    search = Search(mixed, strategy, 0, DEFAULT)
    for config in [*reversed(before), before[3], DEFAULT | {"TILE": 999}, {"OTHER": 1}]:
        search.tell(config, arbitrary_ms(config), {"loads": float("nan")})
    after = run(search, 100)
    assert len(before + after) == mixed.count
    assert_valid_and_distinct(before + after, mixed)


@every_strategy
def test_an_invalid_default_is_not_proposed(mixed, strategy):
    assert_valid_and_distinct(run(Search(mixed, strategy, 0, DEFAULT | {"TILE": 48, "FAST": False}), 3), mixed)


def huge_space():
    def valid(rows):
        return rows[:, 0] != rows[:, 1]

    rows = np.random.default_rng(0).integers(10, size=(300, 12), dtype=np.int32)
    parameters = {f"P{at}": [2**power for power in range(10)] for at in range(12)}
    return Candidates(parameters, rows[valid(rows)], 9 * 10**11, valid)


@every_strategy
def test_a_sampled_space(strategy):
    candidates = huge_space()
    default = candidates.config(range(-2, 10))
    tried = run(Search(candidates, strategy, 0, default), 15)
    assert len(tried) == 15
    assert tried[0] == default
    assert_valid_and_distinct(tried, candidates)


def test_the_model_leaves_the_sample_of_a_huge_space_for_better_neighbours():
    candidates = huge_space()

    def time_ms(config):
        return 1.0 + float(np.abs(candidates.row(config) - np.arange(12) % 7 - 1).sum())

    sampled = [candidates.config(row) for row in candidates.rows]
    tried = run(Search(candidates, Strategy.BLIND, 0, sampled[0]), 120, time_ms)
    assert min(map(time_ms, tried)) < 0.7 * min(map(time_ms, sampled))


@pytest.mark.parametrize("strategy", [strategy for strategy in Strategy if strategy is not Strategy.EXHAUSTIVE])
def test_a_search_converges_after_a_lull_and_a_gain_revives_it(kernel, strategy):
    search = Search(kernel.candidates, strategy, 0, kernel.default)
    configs = map(kernel.candidates.config, kernel.candidates.rows)
    told = 0
    while not search.converged():
        search.tell(next(configs), 5.0 - told * 1e-5, {})
        told += 1
    assert 20 < told < kernel.candidates.count / 4
    search.tell(next(configs), 4.0, {})
    assert not search.converged()


@pytest.mark.parametrize(("strategy", "time_ms"), [(Strategy.EXHAUSTIVE, 1.0), (Strategy.COUNTERS, None)])
def test_neither_an_exhaustive_search_nor_one_without_a_result_stops_early(kernel, strategy, time_ms):
    search = Search(kernel.candidates, strategy, 0, kernel.default)
    for row in kernel.candidates.rows[:400]:
        search.tell(kernel.candidates.config(row), time_ms, {})
    assert not search.converged()


def test_the_package_loads_nothing_heavy_and_a_search_prints_nothing():
    script = """
import sys, autotune.search
assert not {"optuna", "sklearn"} & set(sys.modules)
import numpy as np
from autotune.search.search import Search
from autotune.space.candidates import Candidates
space = Candidates({"A": [1, 2]}, np.array([[0], [1]], np.int32), 2, lambda rows: rows[:, 0] >= 0)
search = Search(space, autotune.search.Strategy.COUNTERS, 0, {"A": 1})
for config, time_ms in zip(search.ask(2), [1.0, None]):
    search.tell(config, time_ms, {})
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
