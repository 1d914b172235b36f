"""Scoring strategies by replay."""

import pytest

from autotune.errors import InputError, NoResultError
from autotune.formats.csv import read_recording
from autotune.search import Strategy
from autotune.search.search import Search
from autotune.study.bench import Score, bench, replay


@pytest.fixture
def ramp(tmp_path):
    """Row 1 fails, and row n takes 161 - n ms: row 56 is the first within 5% of row 61's 100 ms."""
    rows = ["1,launch_error,", *(f"{n},ok,{161 - n}" for n in range(2, 62))]
    (tmp_path / "ramp.csv").write_text("\n".join(["p.N,status,time_ms", *rows]))
    return tmp_path / "ramp.csv"


def test_scores_follow_their_definitions(ramp):
    (score,) = bench([ramp], Strategy.EXHAUSTIVE, seeds=1, trials=100, jobs=1)
    assert score == Score("ramp", Strategy.EXHAUSTIVE, 1, 100 / 136, 100 / 111, 1.0, None, 56)


def test_a_run_that_never_gets_there_counts_as_twice_the_budget(ramp):
    (score,) = bench([ramp], Strategy.EXHAUSTIVE, seeds=2, trials=30, jobs=1)
    assert (score.evals_to_5pct, score.f50) == (60, None)


def test_parallel_runs_give_the_same_scores_and_report_progress(ramp):
    seen = []
    parallel = bench([ramp, ramp], Strategy.RANDOM, 3, 25, jobs=2, progress=lambda *counts: seen.append(counts))
    assert parallel == bench([ramp], Strategy.RANDOM, 3, 25, jobs=1) * 2
    assert seen == [(done, 6) for done in range(1, 7)]


def test_a_replay_tells_amounts_of_work_and_nothing_that_gives_the_time_away(tmp_path):
    columns = "c.dram__sectors_read.sum,c.local_memory_bytes,c.barriers,c.gpu__time_duration.sum,c.occupancy"
    (tmp_path / "k.csv").write_text(f"p.N,status,time_ms,{columns}\n1,ok,2,10,512,7,2e6,0.5\n")
    recording = read_recording(tmp_path / "k.csv")
    (trial,) = replay(recording, Search(recording.candidates, Strategy.COUNTERS, 0, recording.default))
    assert trial.counters == {"dram_read_bytes": 320, "local_mem_bytes": 512, "barriers": 7}


def test_a_recording_without_an_optimum_is_refused(tmp_path):
    (tmp_path / "k.csv").write_text("p.N,status,time_ms\n1,crashed,\n")
    with pytest.raises(NoResultError, match="no row is ok"):
        bench([tmp_path / "k.csv"], Strategy.RANDOM, 1, 1)


@pytest.mark.parametrize(("seeds", "trials", "jobs"), [(0, 1, 1), (1, 0, 1), (1, 1, 0)])
def test_counts_below_one_are_refused(ramp, seeds, trials, jobs):
    with pytest.raises(InputError, match="at least 1"):
        bench([ramp], Strategy.RANDOM, seeds, trials, jobs)


def test_the_model_needs_far_fewer_trials_than_chance_on_a_real_kernel(recordings):
    path = recordings / "convolution-A4000.csv.gz"
    model, chance = (bench([path], name, 7, 60, jobs=1)[0] for name in (Strategy.COUNTERS, Strategy.RANDOM))
    assert model.evals_to_5pct < chance.evals_to_5pct / 2
    assert model.f50 > chance.f50 + 0.1
