"""How long users wait for `autotune tune` with default settings, beside another checkout, and in how much memory.

    python benchmarks/whole_command.py --against ../older transpose:n=8192 matmul:n=2048 other/kernel.toml
    python benchmarks/whole_command.py captured
    python benchmarks/whole_command.py --time 5 --time 9 matmul

Each command starts from a calibrated device and a database with no study. Both get this checkout's bundled spaces, and
so the same references. Afterwards both winners are timed in the same rounds.
Memory is the peak of the proportional set size, summed over the command's processes.
"""

import argparse
import contextlib
import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

import autotune
from autotune.store.records import Contender
from autotune.study.problem import DeviceProblem, Target
from autotune.study.rounds import Rounds, time_interleaved

ROOT = Path(__file__).resolve().parents[1]
JUDGING = Rounds(31, 61, 1.0)


@dataclass
class Run:
    db: Path
    seconds: float = 0.0
    first_trial_s: float = 0.0
    gib: float = 0.0
    said: str = ""


class Checkout:
    def __init__(self, path, folder):
        self._command, self._folder = [sys.executable, str(Path(path, "cli.py"))], Path(tempfile.mkdtemp(dir=folder))
        self._environment = os.environ | {"XDG_STATE_HOME": str(self._folder)}
        self._calibrated, started = self._folder / "calibrated.db", time.monotonic()
        command = [*self._command, "calibrate", "--quick", "--db", self._calibrated]
        subprocess.run(command, env=self._environment, check=True, capture_output=True)
        print(f"{path}: calibrated in {time.monotonic() - started:.1f} s", flush=True)

    def tune(self, *arguments):
        run = Run(shutil.copy(self._calibrated, Path(tempfile.mkdtemp(dir=self._folder), "study.db")))
        command, started = [*self._command, "tune", *map(str, arguments), "--db", run.db], time.monotonic()
        with psutil.Popen(command, env=self._environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as tuner:
            (watcher := threading.Thread(target=watch, args=(tuner, run, started))).start()
            run.said = tuner.communicate()[0].decode()
            run.seconds = time.monotonic() - started
        watcher.join()
        assert tuner.returncode == 0, run.said
        return run


def watch(tuner, run, started):
    with contextlib.closing(sqlite3.connect(run.db)) as db:
        while tuner.returncode is None and not db.execute("select count(*) from trials").fetchone()[0]:
            time.sleep(0.03)
    run.first_trial_s = time.monotonic() - started
    while tuner.returncode is None:
        with contextlib.suppress(psutil.Error):
            family = [tuner, *tuner.children(recursive=True)]
            run.gib = max(run.gib, sum(process.memory_full_info().pss for process in family) / 2**30)
        time.sleep(1)


def winners_ratio(space, sizes, ours, theirs):
    """Our winner's time over theirs."""
    winners = [autotune.load_study(db=run.db).best for run in (ours, theirs)]
    if winners[0] == winners[1]:
        return 1.0
    with contextlib.closing(DeviceProblem(Target(space, sizes=sizes)).evaluator()) as evaluator:
        one, other = time_interleaved(evaluator, [Contender(c, evaluator.retime(c)) for c in winners], JUDGING)
    return one.over(other).value


def described(run):
    trials = sum(study.trials for study in autotune.list_studies(run.db))
    return f"{run.seconds:.1f} s, first trial at {run.first_trial_s:.2f} s, {trials} trials, {run.gib:.1f} GiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("spaces", nargs="+", metavar="SPACE[:NAME=VALUE]")
    parser.add_argument("--against", metavar="CHECKOUT")
    parser.add_argument("--time", type=float, action="append", metavar="SECONDS", help="see whether it keeps to these")
    parser.add_argument("--seeds", type=int, default=1)
    given, gains = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        this, older = Checkout(ROOT, folder), given.against and Checkout(given.against, folder)
        for name, seed in ((name, seed) for name in given.spaces for seed in range(given.seeds)):
            space, _, size = name.partition(":")
            space = str(bundled) if (bundled := ROOT / "search_spaces" / f"{space}.toml").is_file() else space
            arguments = [space, "--seed", seed, *["--size", size] * bool(size)]
            for limit in given.time or ():
                run = this.tune(*arguments, "--time", limit)
                warned = "; it warned" * ("warning:" in run.said)
                print(f"{name}: {run.seconds / limit:.0%} of {limit:g} s: {described(run)}{warned}", flush=True)
            if given.time:
                continue
            print(f"{name}: {described(ours := this.tune(*arguments))}", flush=True)
            if older:
                theirs = older.tune(*arguments)
                slower = winners_ratio(space, dict([size.split("=")] * bool(size)), ours, theirs) - 1
                gains.append(theirs.seconds / ours.seconds)
                print(f"  against {described(theirs)}: {gains[-1]:.2f}x sooner, winner {slower:+.1%}", flush=True)
    if gains:
        print(f"{statistics.geometric_mean(gains):.2f}x sooner, as a geometric mean")


if __name__ == "__main__":
    main()
