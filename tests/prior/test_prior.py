"""The trees, and the search that they steer. Times are made up, so nothing is left to a timer."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pytest
from sklearn.ensemble import GradientBoostingRegressor

from autotune.formats.csv import read_recording
from autotune.prior import trees
from autotune.prior.model import RewritePrior
from autotune.prior.recorded import recorded_prior
from autotune.prior.training import TARGETS, train
from autotune.search import Strategy
from autotune.search.sampler import CounterSampler
from autotune.search.search import Search
from autotune.search.shortlist import Shortlist
from autotune.space.candidates import Candidates
from autotune.study.bench import bench

RECORDINGS = Path(__file__).parents[2] / "studies" / "rewrites"


def trials_to_optimum(candidates, default, times_ms, prior, seed=0, most=80):
    search, goal_ms = Search(candidates, Strategy.COUNTERS, seed, default, (), prior), times_ms(candidates.rows).min()
    for trial in range(1, most):
        [config] = search.ask()
        if (time_ms := times_ms(candidates.row(config)[None]).item()) <= 1.05 * goal_ms:
            return trial
        search.tell(config, time_ms, {})
    return most


def test_the_arrays_predict_as_scikit_learn_does_and_hold_no_pickle(tmp_path):
    rng = np.random.default_rng(0)
    table = rng.integers(8, size=(700, 5)).astype(np.float32)
    regressor = GradientBoostingRegressor(n_estimators=20, max_depth=5, min_samples_leaf=40)
    regressor.fit(table, table[:, 0] * table[:, 3] + rng.normal(size=700))
    trees.save({"gpu.gain": trees.Trees.of(regressor, list("abcde"))}, tmp_path / "trees.npz")
    assert trees.load(tmp_path / "trees.npz")["gpu.gain"](table) == pytest.approx(regressor.predict(table), abs=1e-4)


@pytest.mark.parametrize(("kind", "label"), [("gpu", "H100"), ("cpu", "CPU")])
def test_the_shipped_trees_read_todays_features_and_fit_the_stored_recordings(kind, label):
    """If this fails after a change to the forecast, run `make prior`."""
    paths = sorted(RECORDINGS.glob(f"*-{label}.csv.gz"))
    assert len(paths) >= 60
    for recording in map(
        read_recording, [RECORDINGS / f"{name}-{label}.csv.gz" for name in ("matmul.gemm", "filter.fir")]
    ):
        rows = recording.candidates.rows
        for target in TARGETS:
            features = recorded_prior(recording, target != "blind").features(rows[:1])
            assert list(trees.load()[f"{kind}.{target}"].names) == list(features)
        errors = np.log(recorded_prior(recording).gains(rows) * recording.times_ms / recording.times_ms[0])
        assert np.nanmedian(np.abs(errors)) < {"gpu": 0.25, "cpu": 0.5}[kind]


def test_a_prior_trained_on_one_family_leads_to_the_winner_of_another():
    models = train(map(read_recording, RECORDINGS.glob("column_sums.[ab]*-H100.csv.gz")), targets=["counters"])
    recording = read_recording(RECORDINGS / "row_sums.atax1-H100.csv.gz")
    expected = recorded_prior(recording, models=models)(recording.candidates.rows)
    assert recording.times_ms[expected.argmax()] < recording.times_ms[0] / 8


def test_counters_tell_apart_kernels_that_look_alike_without_them(kernels):
    by_columns, by_rows = kernels["by_columns"](), kernels["by_columns"]()
    turned = [replace(one, steps=(one.steps[1], one.steps[0], 0)) for one in by_rows.baseline.traced_patterns]
    by_rows.baseline = replace(by_rows.baseline, traced_patterns=turned)
    rows = np.array([by_rows.candidates.row(by_rows.default | {"swap": swap}) for swap in (0, 1)])
    assert (by_columns(rows).argmax(), by_rows(rows).argmax()) == (1, 0)
    by_rows.uses_counters = by_columns.uses_counters = False
    assert list(by_columns(rows)) == list(by_rows(rows))


class Misleading(RewritePrior):
    def __call__(self, rows):
        return -super().__call__(rows)


def test_a_prior_saves_trials_and_a_misleading_one_costs_few():
    counts = []
    for name in (
        "row_sums.bicg1",
        "column_sums.mean",
        "elementwise.bias",
        "records.grey",
        "filter.fir",
        "pairs.attract",
    ):
        recording = read_recording(RECORDINGS / f"{name}-H100.csv.gz")
        good, space = recorded_prior(recording), recording.candidates

        def times_ms(rows, recording=recording):
            return np.array([recording.lookup(recording.candidates.config(row))[1] for row in rows])

        priors = good, Misleading(good.baseline, space, good.default, good.names), None
        counts += [[trials_to_optimum(space, good.default, times_ms, p, seed) for p in priors] for seed in range(2)]
    helped, misled, alone = np.exp(np.log(counts).mean(axis=0))
    assert helped < alone / 2
    assert misled < 1.2 * alone


def test_a_leaders_counters_steer_towards_what_relieves_its_bottleneck(kernels):
    prior = kernels["product"]()
    leader = prior.default | {"restrict": 1, "coarsen_y": 2}
    row, others = prior.candidates.row(leader), [leader | {"fold": 1}, leader | {"group_x": 64, "group_y": 16}]
    rows = np.array([prior.candidates.row(config) for config in others])
    assert not prior.relief(row, {"registers": 32}, rows).any()
    fewer_instructions, less_traffic = prior.relief(row, {"wave_instructions": 1e12}, rows)
    assert fewer_instructions > 0 == less_traffic
    fewer_instructions, less_traffic = prior.relief(row, {"l2_read_bytes": 1e12}, rows)
    assert less_traffic > 0 == fewer_instructions


def test_the_users_studies_correct_the_prior(kernels):
    """On their device, `unroll` is what counts."""
    studies, prior = [], kernels["sums"]()
    for seed in range(8):
        rows = np.random.default_rng(seed).permutation(prior.candidates.rows)[:60]
        tried = RewritePrior(prior.baseline, replace(prior.candidates, rows=rows), prior.default, prior.names)
        studies.append((tried, np.where(rows[:, -1] == 1, 1.0, 3.0)))
    rows = np.array([prior.candidates.row(prior.default | {"restrict": 1, "unroll": n}) for n in (4, 16)])
    before = prior(rows)
    prior.learn_from(studies)
    assert before.argmax() == 1
    assert prior(rows).argmax() == 0


def test_the_first_pick_leaves_the_spaces_own_parameters_alone(kernels):
    prior = kernels["sums"](own={"MODE": ["a", "b", "c"]})
    first, second = Search(prior.candidates, Strategy.COUNTERS, 0, prior.default, (), prior).ask(2)
    assert (first, second["MODE"], second["restrict"]) == (prior.default, "a", 1)
    assert second["split"] > 1


def test_a_vast_space_is_not_listed():
    asked, rng, sizes = [], np.random.default_rng(0), [10] * 8

    def prior(rows):
        asked.append(len(rows))
        return -np.abs(rows - 7.0).sum(axis=1)

    sample = rng.integers(sizes, size=(20_000, 8)).astype(np.int32)
    space = Candidates(dict.fromkeys("abcdefgh", range(10)), sample, 10**8, lambda rows: np.ones(len(rows), bool))
    best = Shortlist(prior, space, rng).rows[0]
    assert sum(asked) <= 10_000
    assert prior(best[None]) > prior(sample).max()


def test_it_is_an_ordinary_optuna_sampler(kernels):
    prior = kernels["sums"]()

    def objective(trial):
        config = {name: trial.suggest_categorical(name, values) for name, values in prior.candidates.parameters.items()}
        return prior.outlook(prior.candidates.row(config)[None]).total_ms.item()

    study = optuna.create_study(sampler=CounterSampler(prior.candidates, 0, prior=prior))
    study.optimize(objective, n_trials=4)
    assert study.best_value < 1.2 * prior.outlook(prior.candidates.rows).total_ms.min()


def test_an_objective_that_is_no_time_is_searched_too(kernels):
    prior = kernels["sums"]()
    study = optuna.create_study(sampler=CounterSampler(prior.candidates, 0, prior=prior), direction="maximize")
    study.optimize(lambda t: t.suggest_categorical("split", [1, 8, 32, 128]) - 8, n_trials=6)
    assert study.best_value > 0


@pytest.mark.parametrize(
    "text",
    [
        "p.unroll,p.TILE,status,time_ms\n0,1,ok,2\n4,1,ok,1\n",  # a name that any space might use
        "p.restrict,status,time_ms\n1,ok,2\n0,ok,1\n",  # the first row is not the kernel as written
        "p.restrict,status,time_ms\n0,compile_error,\n1,ok,1\n",
        "p.fold,status,time_ms\nleft,ok,2\nright,ok,1\n",
    ],
)
def test_a_recording_of_something_else_has_no_prior(tmp_path, text):
    (tmp_path / "r.csv").write_text(text)
    assert recorded_prior(read_recording(tmp_path / "r.csv")) is None


@pytest.mark.parametrize("value", ["0", "1", "1e30", "-5", ""])
def test_a_recording_with_odd_counters_is_still_searched(tmp_path, value):
    names = "s.work_items s.group_size s.group_width c.global_loads c.global_stores c.float_ops c.integer_ops"
    names += " c.global_load_bytes c.store_footprint_bytes c.launches c.device.compute_units c.access0.bytes"
    rows = [f"{r},{g},ok,{3 - r - g / 64}" + f",{value}" * len(names.split()) for r in (0, 1) for g in (8, 16, 32)]
    (tmp_path / "r.csv").write_text(
        "\n".join([",".join(["p.restrict,p.group_x,status,time_ms", *names.split()]), *rows])
    )
    assert bench([tmp_path / "r.csv"], Strategy.COUNTERS, 1, 6, jobs=1)[0].evals_to_5pct <= 6


def test_recordings_of_another_rewriter_take_few_trials(shared):
    paths = sorted((shared / "rewrites").glob("*.csv.gz"))[::3]
    trials = [score.evals_to_5pct for score in bench(paths, Strategy.COUNTERS, 1, 25, jobs=1)]
    assert np.exp(np.log(trials).mean()) <= 6
