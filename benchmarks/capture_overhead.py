"""What `autotune capture` adds to a program that makes many short launches: the example `heat`, on a tiny plate.

python benchmarks/capture_overhead.py [--launches 100000] [--size 16] [--rounds 7]
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]


def seconds(command, folder):
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--launches", default="100000")
    parser.add_argument("--size", default="16")
    parser.add_argument("--rounds", type=int, default=7)
    given = parser.parse_args()
    program = ["./heat", given.size, given.launches]
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(ROOT / "examples/plain", Path(scratch, "plain"))
        subprocess.run(["make", "-s", "-B"], cwd=folder, check=True)
        rounds = []
        for _ in range(given.rounds + 1):  # the first fills the compilers' caches
            alone = seconds(program, folder)
            whole = seconds([sys.executable, ROOT / "cli.py", "capture", "--", *program], folder)
            profile = json.loads((folder / "captured/capture.json").read_text())
            shutil.rmtree(folder / "captured")
            rounds.append((alone, (profile["wall_ms"] + profile["copying_ms"]) / 1000, whole, profile["copying_ms"]))
    alone, inside, whole, copying_ms = map(statistics.median, zip(*rounds[1:], strict=True))
    print(f"{profile['kernels'][0]['device']}, {given.launches} launches, medians of {given.rounds}:")
    print(f"alone {alone:.3f} s; under the layer {inside:.3f} s ({inside / alone:.2f}x);", end=" ")
    print(f"the whole command {whole:.3f} s ({whole / alone:.2f}x); copying {copying_ms:.0f} ms of both")


if __name__ == "__main__":
    main()
