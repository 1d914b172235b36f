"""The sampler in someone's own Optuna study."""

import math
import re
from pathlib import Path

import optuna
import pytest
from optuna.distributions import FloatDistribution, IntDistribution

from autotune.search.sampler import CounterSampler

optuna.logging.set_verbosity(optuna.logging.ERROR)


def distinct(study):
    return len({tuple(trial.params.items()) for trial in study.trials})


def bowl(trial):
    kind = trial.suggest_categorical("kind", ["a", None, "c"])
    count = trial.suggest_int("count", -20, 40, step=2)
    rate = trial.suggest_float("rate", 1e-4, 1, log=True)
    share = trial.suggest_float("share", 0, 1, step=0.1)
    return (kind is not None) + (count / 20 - 0.5) ** 2 + (math.log10(rate) + 2.5) ** 2 + (share - 0.3) ** 2 - 3


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_it_optimises_every_kind_of_parameter_without_candidates(direction, sign):
    study = optuna.create_study(sampler=CounterSampler(seed=0), direction=direction)
    study.optimize(lambda trial: sign * bowl(trial), n_trials=60)
    assert sign * study.best_value < -2.95
    assert distinct(study) == 60


def kernel_objective(kernel, sign=1, with_counters=True):
    def objective(trial):
        config = {name: trial.suggest_categorical(name, list(v)) for name, v in kernel.candidates.parameters.items()}
        if with_counters:
            trial.set_user_attr("counters", kernel.counters(config))
        return kernel.time_ms(config) ** sign

    return objective


def proposals(objective, direction="minimize", **options):
    study = optuna.create_study(sampler=CounterSampler(seed=0, **options), direction=direction)
    study.optimize(objective, n_trials=20)
    return [trial.params for trial in study.trials]


def test_counters_in_a_user_attribute_steer_it_unless_it_is_blind(kernel):
    without = proposals(kernel_objective(kernel, with_counters=False))
    assert proposals(kernel_objective(kernel)) != without
    assert proposals(kernel_objective(kernel), use_counters=False) == without


def test_maximising_speed_is_minimising_time(kernel):
    assert proposals(kernel_objective(kernel, sign=-1), "maximize")[:9] == proposals(kernel_objective(kernel))[:9]


def test_candidates_constrain_any_suggest_method_and_leave_other_parameters_free(listed):
    candidates = listed({"x": [1, 2, 4, 8], "y": [0.5, 1.0, 2.0]}, lambda config: config["x"] * config["y"] <= 4)
    study = optuna.create_study(sampler=CounterSampler(candidates, seed=0))

    def objective(trial):
        return trial.suggest_int("x", 1, 8) + trial.suggest_float("y", 0, 2) + trial.suggest_float("z", 0, 1)

    study.optimize(objective, n_trials=candidates.count + 3)
    tried = [{name: trial.params[name] for name in "xy"} for trial in study.trials]
    assert all(config in candidates for config in tried)
    assert len({tuple(config.values()) for config in tried[: candidates.count]}) == candidates.count
    assert len({trial.params["z"] for trial in study.trials}) == len(tried)


@pytest.mark.parametrize(
    ("distribution", "allowed", "refused"),
    [
        (IntDistribution(2, 8, step=3), 5, [4, 5.5, 11, "5"]),
        (FloatDistribution(0, 1, step=0.1), 0.3, [0.35, -0.1, math.nan]),
        (FloatDistribution(0, 1), 0.35, [1.5, math.inf]),
    ],
)
def test_a_candidates_value_is_used_only_where_the_objective_allows_it(listed, distribution, allowed, refused):
    def suggested(value):
        study = optuna.create_study(sampler=CounterSampler(listed({"x": [value]}), seed=0))
        return study.ask({"x": distribution}).params["x"]

    assert suggested(allowed) == allowed
    for value in refused:
        assert suggested(value) != value
        assert distribution.low <= suggested(value) <= distribution.high


def test_it_learns_to_avoid_trials_that_raise_or_are_pruned():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        if x > 0.5:
            raise optuna.TrialPruned if y > 0.5 else RuntimeError
        return (x - 0.2) ** 2 + (y - 0.6) ** 2

    study = optuna.create_study(sampler=CounterSampler(seed=0))
    study.optimize(objective, n_trials=40, catch=RuntimeError)
    assert sum(trial.value is None for trial in study.trials) < 10
    assert study.best_value < 0.002


def test_conditional_parameters_and_enqueued_trials():
    def objective(trial):
        if trial.suggest_categorical("tiled", [True, False]):
            return trial.suggest_int("tile", 1, 10**9, log=True)
        return 5 + trial.suggest_float("other", 0, 1)

    study = optuna.create_study(sampler=CounterSampler(seed=0))
    study.enqueue_trial({"tiled": True, "tile": 777})
    study.optimize(objective, n_trials=25)
    assert study.best_params == {"tiled": True, "tile": 1}


def test_threads_never_share_a_configuration(kernel):
    study = optuna.create_study(sampler=CounterSampler(kernel.candidates, seed=0))
    study.optimize(kernel_objective(kernel), n_trials=30, n_jobs=3)
    assert distinct(study) == 30


def test_several_objectives_are_refused():
    study = optuna.create_study(sampler=CounterSampler(), directions=["minimize", "minimize"])
    with pytest.raises(ValueError, match="multi-objective"):
        study.optimize(lambda trial: (trial.suggest_int("x", 0, 3), 1), n_trials=1)


def test_the_example_in_the_docs_finds_its_optimum():
    page = (Path(__file__).parents[2] / "docs" / "search.md").read_text()
    names = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    assert names["study"].best_params == {"tile": 32, "unroll": 4}
