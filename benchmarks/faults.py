"""Faults and scale that take too long for the tests.

python benchmarks/faults.py kills [--count 50]
python benchmarks/faults.py soak [--count 2000]
python benchmarks/faults.py busy [--count 5]
python benchmarks/faults.py huge
"""

import argparse
import contextlib
import os
import random
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import autotune

# One value of V in five fails: mostly by a wrong result or a crash, and one in a hundred by never ending.
KERNEL = """
__kernel void faulty(__global const float *src, __global float *dst) {
    const int i = get_global_id(0), fault = FAULTS && V % 5 == 4 ? V / 5 % 20 : -1;
    if (fault == 0) while (((volatile __global const float *)src)[i] >= 0);
    if (fault % 2 == 1) dst[1L << 44 | i] = 1;
    dst[i] = fault > 0 && i == 3 ? 0 : 2 * src[i];
}
"""
SPACE = """
code = '''{kernel}'''
constraints = {constraints}
defines = {{ FAULTS = {faults} }}
[parameters]
{parameters}
[buffers]
src = {{ type = "float32", shape = 256, access = "read" }}
dst = {{ type = "float32", shape = 256, access = "write" }}
[[launch]]
kernel = "faulty"
global = 256
local = 64
arguments = ["src", "dst"]
"""
TUNE = [sys.executable, "-c", "from autotune.cli import main; main()", "tune", "faulty.toml", "--counters", "none"]


def write_space(parameters, faults=0, constraints=()):
    kernel = KERNEL.replace("2 * src[i]", f"2 * src[i] + 0 * ({' + '.join(parameters)})")
    lines = "\n".join(f"{name} = {list(values)}" for name, values in parameters.items())
    Path("faulty.toml").write_text(
        SPACE.format(kernel=kernel, parameters=lines, faults=faults, constraints=list(constraints))
    )


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def kills(count):
    """The log names each trial once it is committed, so it says which must survive."""
    write_space({"V": range(5000)})
    os.environ["TMPDIR"] = str(Path.cwd())
    moments, finished, left_behind = random.Random(0), set(), 0
    for _ in range(count or 50):
        tuner = subprocess.Popen(
            [*TUNE, "--trials", "5000", "--strategy", "random", "-v"], stderr=subprocess.PIPE, text=True
        )
        time.sleep(moments.uniform(0.5, 6))
        workers = psutil.Process(tuner.pid).children(recursive=True)
        tuner.kill()
        finished |= {line.split(": ")[1] for line in tuner.communicate()[1].splitlines() if line.startswith("trial ")}
        time.sleep(1.5)
        left_behind += sum(map(is_alive, workers))
    stored = [f"V={trial.config['V']}" for trial in autotune.load_study().trials]
    with contextlib.closing(sqlite3.connect("studies/autotune.db")) as db:
        [(integrity,)] = db.execute("pragma integrity_check")
    print(
        f"{len(finished)} trials finished, {len(finished - set(stored))} lost, {len(stored) - len(set(stored))} doubled"
    )
    folders = sum(path.is_dir() for path in Path().glob("autotune-*"))
    print(f"{left_behind} processes and {folders} folders left; {len(autotune.list_studies())} study, {integrity}")


def soak(count):
    write_space({"V": range(count or 2000)}, faults=1)
    memory_mib = {}

    def watch(progress):
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        with contextlib.suppress(psutil.Error):
            if progress.stage == "searching":
                memory_mib[progress.trials] = sum(process.memory_info().rss for process in family) / 2**20

    def expected(value):
        fault = value // 5 % 20
        return "ok" if value % 5 != 4 else "timeout" if fault == 0 else "crashed" if fault % 2 else "wrong_result"

    trials = autotune.tune("faulty.toml", strategy="exhaustive", counters="none", progress=watch).trials
    wrong = [trial for trial in trials if trial.measurement.status != expected(trial.config["V"])]
    print(f"{len(trials)} trials, {sum(not t.measurement.ok for t in trials)} failed, {len(wrong)} misclassified")
    quarters = [[mib for at, mib in memory_mib.items() if 4 * at // len(trials) == quarter] for quarter in range(4)]
    print("peak memory in each quarter, with workers:", ", ".join(f"{max(quarter):.0f} MiB" for quarter in quarters))


def busy(count):
    options = {"fresh": True, "counters": "none", "sizes": {"n": 1024}}
    quiet = autotune.tune("transpose", **options)
    load = subprocess.Popen([sys.executable, "-c", "while True: bytearray(10**8)"])
    try:
        studies = [autotune.tune("transpose", seed=seed, **options) for seed in range(count or 5)]
    finally:
        load.kill()
    winners = [quiet.best, *(study.best for study in studies)]
    best_ms, *times_ms = (
        p.measurement.time_ms for p in autotune.profile("transpose", winners, counters="none", sizes={"n": 1024})
    )
    print(f"the quiet study{' blames noise' if quiet.finished.is_noisy else ' is sure'}")
    for study, time_ms in zip(studies, times_ms, strict=True):
        print(f"{time_ms / best_ms:.2f}x the quiet best{'; it blames noise' * study.finished.is_noisy}")


def huge(_):
    constraints = ["(V + K) % 10 == 0", "(A + B + J) % 10 == 3", "C * D == E + 1", "F < G < H"]
    write_space({name: range(10) for name in "VABCDEFGHIJK"}, constraints=constraints)
    started = time.monotonic()
    with subprocess.Popen(
        [*TUNE, "--trials", "3", "-v"], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as tuner:
        first_s = [time.monotonic() - started for line in tuner.stderr if line.startswith("trial ")][0]  # noqa: RUF015
    peak_mib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"10^12 combinations: the first trial ends after {first_s:.1f} s; peak memory {peak_mib:.0f} MiB")


def main():
    measures = {measure.__name__: measure for measure in (kills, soak, busy, huge)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--count", type=int)
    arguments = parser.parse_args()
    os.environ.pop("AUTOTUNE_DB", None)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        measures[arguments.measure](arguments.count)


if __name__ == "__main__":
    main()
