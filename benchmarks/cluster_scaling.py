"""How much sooner do eight workers come within 5% of the optimum than one? Replayed trials each take real time.

Each run has a Dask cluster of its own. A trial only sleeps, so several runs share the machine.
"""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from distributed import Client, LocalCluster
from joblib import Parallel, delayed
from search_common import geometric_mean, parser, print_header, print_row

import autotune.search.search  # noqa: F401 (loaded before any clock starts)
from autotune.cluster.evaluator import ClusterEvaluator
from autotune.formats.csv import read_recording
from autotune.options import TuneOptions
from autotune.store import Store
from autotune.study.bench import NEAR_OPTIMUM
from autotune.study.problem import RecordedProblem, RecordingEvaluator, Target
from autotune.study.tuning import tune_with

MOST_TRIALS = 200
WORKERS = 8
LOOPBACK = {
    "protocol": "tcp://",
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


class StopError(Exception):
    pass


def slow_problem(path, recording, trial_s):
    class SlowEvaluator(RecordingEvaluator):
        def submit(self, config, best_ms=None):
            time.sleep(trial_s)
            return super().submit(config, best_ms)

    problem = RecordedProblem(Target(path), recording)
    problem.evaluator = lambda: SlowEvaluator(recording)
    return problem


def seconds_to_reach(path, workers, seed, trial_s):
    """From the start of the search. Infinite for a run that does not get there in MOST_TRIALS."""
    recording, moments = read_recording(path), []
    problem = slow_problem(path, recording, trial_s)

    def report(progress):
        if progress.stage == "searching":
            moments.append(time.monotonic())
        if progress.best_ms and progress.best_ms <= NEAR_OPTIMUM * recording.optimum_ms:
            raise StopError(time.monotonic() - moments[0])
        if progress.stage == "checking the finalists":
            raise StopError(float("inf"))

    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, processes=False, silence_logs=50, **LOOPBACK) as cluster,
        Client(cluster) as client,
        tempfile.TemporaryDirectory() as folder,
        Store(Path(folder) / "scaling.db", writable=True) as store,
        contextlib.closing(ClusterEvaluator(client, problem, {})) as evaluator,
    ):
        try:
            tune_with(evaluator, problem, TuneOptions(MOST_TRIALS, seed=seed), store, report)
        except StopError as stop:
            return stop.args[0]


def median_seconds(paths, workers, jobs, given):
    runs = (
        delayed(seconds_to_reach)(path, workers, seed, given.trial_seconds)
        for path in paths
        for seed in range(given.seeds)
    )
    seconds = Parallel(n_jobs=jobs, batch_size=1)(runs)
    return [statistics.median(seconds[at : at + given.seeds]) for at in range(0, len(seconds), given.seeds)]


def main():
    options = parser(__doc__, seeds=9)
    options.add_argument("--trial-seconds", type=float, default=1)
    options.add_argument("--jobs", type=int, default=16, help="workers at a time, over all runs")
    given = options.parse_args()
    paths = [path for folder in given.folders for path in sorted(folder.glob("*.csv.gz"))]
    medians = [median_seconds(paths, workers, max(1, given.jobs // workers), given) for workers in (1, WORKERS)]
    print_header("Recording", "One worker, s", "Eight workers, s", "Sooner by")
    gains = []
    for path, one, eight in zip(paths, *medians, strict=True):
        gains += [one / eight] * (max(one, eight) < float("inf"))
        gain = f"{one / eight:.1f}x" if max(one, eight) < float("inf") else "not reached"
        print_row(path.name.removesuffix(".csv.gz"), f"{one:.1f}", f"{eight:.1f}", gain)
    print_row("Geometric mean", "", "", f"{geometric_mean(gains):.1f}x")


if __name__ == "__main__":
    main()
