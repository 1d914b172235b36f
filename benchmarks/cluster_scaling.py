"""How much sooner do eight workers come within 5% of the optimum than one? Replayed trials each take real time.

python benchmarks/cluster_scaling.py RECORDING... [--seeds 5] [--trial-seconds 1]
"""

import argparse
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from distributed import Client, LocalCluster

from autotune.cluster.evaluator import ClusterEvaluator
from autotune.space.recording import read_recording
from autotune.study.evaluator import RecordingEvaluator
from autotune.study.loop import Budget
from autotune.study.store import Store
from autotune.study.subject import RecordingSubject, Target
from autotune.study.tuning import Request, tune_with

MOST_TRIALS = 200


class ReachedError(Exception):
    pass


def slow_subject(path, trial_s):
    recording = read_recording(path)

    class SlowEvaluator(RecordingEvaluator):
        def submit(self, config, best_ms=None):
            time.sleep(trial_s)
            return super().submit(config, best_ms)

    subject = RecordingSubject(Target(path), recording)
    subject.evaluator = lambda: SlowEvaluator(recording)
    return subject, 1.05 * recording.optimum_ms


def seconds_to_reach(client, subject, goal_ms, seed):
    """A run that never does counts with the time that its whole budget took."""
    moments = []

    def report(progress):
        moments.append(time.monotonic())
        if (progress.best_ms and progress.best_ms <= goal_ms) or progress.stage == "checking the finalists":
            raise ReachedError

    with (
        Store(Path(tempfile.mkdtemp()) / "scaling.db", writable=True) as store,
        contextlib.closing(ClusterEvaluator(client, subject, {})) as evaluator,
        contextlib.suppress(ReachedError),
    ):
        tune_with(evaluator, subject, Request(Budget(MOST_TRIALS), seed=seed), store, report)
    return moments[-1] - moments[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--trial-seconds", type=float, default=1)
    arguments = parser.parse_args()
    ratios = []
    for path in arguments.recordings:
        subject, goal_ms = slow_subject(path, arguments.trial_seconds)
        medians = []
        for workers in (1, 8):
            place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
            with LocalCluster(n_workers=workers, threads_per_worker=1, **place) as cluster, Client(cluster) as client:
                runs = [seconds_to_reach(client, subject, goal_ms, seed) for seed in range(arguments.seeds)]
            medians.append(statistics.median(runs))
        ratios.append(medians[0] / medians[1])
        print(f"{path.name}: {medians[0]:.1f} s with one worker, {medians[1]:.1f} s with eight: {ratios[-1]:.1f}x")
    print(f"geometric mean: {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
