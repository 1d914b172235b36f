"""What `autotune run` adds at the start, and to each launch: the example `heat`, on a tiny plate.

    python benchmarks/run_overhead.py [--launches 100000] [--rounds 7]

So that only the layer's cost shows, the kernel stands in for itself, under every kind of assumption.
"""

import argparse
import json
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
from capture_overhead import ROOT, seconds

import autotune
from autotune.capture.winners import BuiltKernel, winner_file, winner_path
from autotune.device.selection import choose_device
from autotune.measure.rewriting import binary_of
from autotune.rewritten import Assumptions, FixedScalar, MappedAxis

AUTOTUNE = [sys.executable, ROOT / "cli.py"]


def install(path):
    space = autotune.load_space(path)
    device = choose_device(space.captured_on)
    built = msgspec.json.decode(space.program.read_bytes(), type=BuiltKernel)
    assumptions = Assumptions([FixedScalar(2, "16", struct.pack("i", 16).hex())], [(1, 0)], [16, 16], no_offset=True)
    axes, binary = [MappedAxis(0, 16, 16), MappedAxis(1, 16, 16)], binary_of(space, space.plan({}, device), device)
    (file := winner_path(path, device)).parent.mkdir()
    file.write_bytes(winner_file(built, device, assumptions, axes, binary))
    return device


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--launches", type=int, default=100000)
    parser.add_argument("--rounds", type=int, default=7)
    given = parser.parse_args()
    few, many = ["./heat", "16", "1"], ["./heat", "16", str(given.launches)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(
            ROOT / "examples/plain", Path(scratch, "plain"), ignore=shutil.ignore_patterns("captured")
        )
        if not (folder / "heat").exists():
            subprocess.run(["make", "-s"], cwd=folder, check=True)
        seconds([*AUTOTUNE, "capture", "--", *few], folder)
        device = install(folder / "captured/diffuse.toml")
        seconds([*AUTOTUNE, "run", "--report", "report.json", "--", *many], folder)  # and fills the compilers' caches
        replaced = json.loads((folder / "report.json").read_text())[0]["replaced"]
        commands = [few, many, [*AUTOTUNE, "run", "--", *few], [*AUTOTUNE, "run", "--", *many]]
        rounds = [[seconds(command, folder) for command in commands] for _ in range(given.rounds)]
    short, long, short_run, long_run = map(statistics.median, zip(*rounds, strict=True))
    each_us = 1e6 * ((long_run - short_run) - (long - short)) / given.launches
    print(f"{device.name}, medians of {given.rounds}; {replaced} of {given.launches} launches replaced:")
    print(f"one launch {short:.3f} s alone and {short_run:.3f} s under run, so {short_run - short:.3f} s at the start")
    print(f"all launches {long:.3f} s alone and {long_run:.3f} s under run, so {each_us:.2f} us for each")


if __name__ == "__main__":
    main()
