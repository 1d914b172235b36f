"""Times `autotune build` when nothing changed, for each bundled space: python benchmarks/build_no_change.py"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from autotune.space.reader import bundled_spaces

RUNS = 20
AUTOTUNE = [sys.executable, "-c", "from autotune.cli import main; main()"]


def report(label: str, command: list[str], folder: str) -> None:
    times_s, before = [], os.times()
    for _ in range(RUNS):
        started = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        times_s.append(time.perf_counter() - started)
    after = os.times()
    cpu_s = (after.children_user + after.children_system - before.children_user - before.children_system) / RUNS
    spread = f"{min(times_s):.3f} to {max(times_s):.3f}"
    print(f"{label:<16} median {statistics.median(times_s):.3f} s ({spread}), processor time {cpu_s:.3f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        builds = {
            name: [*AUTOTUNE, "build", name, "-o", f"{name}.h", "-q"] for name in sys.argv[1:] or bundled_spaces()
        }
        for build in builds.values():  # all share one lock file
            subprocess.run([*build, "--trials", "1", "--counters", "none"], cwd=folder, check=True)
        print(f"{RUNS} runs each, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
        report("Python alone", [sys.executable, "-c", "pass"], folder)
        for name, build in builds.items():
            report(name, build, folder)


if __name__ == "__main__":
    main()
