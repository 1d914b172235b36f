"""Time each feature through each interface, at a usual size and at ten times that.

    python benchmarks/interfaces.py [--checkout ../older] [--only TEXT]

Ten times means ten times the data for whatever runs a kernel, and ten times the trials for whatever reads a study.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distributed import LocalCluster

from autotune.device.runtimes import register_runtimes

ROOT = Path(__file__).resolve().parents[1]
SIZES = ({"n": 2**20, "side": 1024, "trials": 500}, {"n": 10 * 2**20, "side": 3232, "trials": 5000})
FIRST_USE = """
import sys, numpy as np, pyopencl as cl, pyopencl.array as array
from autotune.backends.opencl.discovery import handles
from autotune.build import load_kernel
from autotune.device.selection import choose_device
context = cl.Context([handles()[choose_device(None).index]])
queue, n = cl.CommandQueue(context), int(sys.argv[1])
x, y = (array.to_device(queue, values) for values in np.random.default_rng(0).random((2, n), np.float32))
load_kernel("saxpy.toml", queue, {"n": n}, db="app.db", tune=True)(x=x, y=y).wait()
"""
COMMANDS = [
    "autotune --help",
    "autotune devices",
    "autotune init heat.cl --force",
    "autotune check saxpy.toml --size n={n}",
    "autotune profile saxpy.toml --size n={n}",
    "autotune tune saxpy.toml --size n={n}",
    "autotune tune saxpy.toml --size n={n} --quiet",  # a finished study
    "autotune explain",
    "autotune explain --against GROUP=16,PER_ITEM=16",
    "autotune tune saxpy.toml --size n={n} --fresh --cluster {cluster}",
    "python tune.py {n}",
    "python first_use.py {n}",
    "python first_use.py {n} again",
    "autotune build saxpy.toml --size n={n} --fresh -o saxpy.h",
    "autotune build saxpy.toml --size n={n} -o saxpy.h",
    "autotune build saxpy.toml --size n={n} --check",
    "python heat.py {side}",
    "autotune capture -- {python} heat.py {side}",
    "autotune tune captured",
    "autotune run -- {python} heat.py {side}",
    "autotune tune recording.csv --strategy random --trials {trials}",
    "autotune list",
    "autotune trials",
    "autotune explain --json",
    *(f"autotune export --format {name} -o exported.{name}" for name in ("json", "csv", "t4", "optuna")),
    "autotune dashboard --output report.html",
]


def prepare(folder):
    for path in (*ROOT.glob("examples/cmake/saxpy.*"), *ROOT.glob("examples/plain/heat.*")):
        shutil.copy(path, folder)
    (folder / "first_use.py").write_text(FIRST_USE)
    call = "autotune.tune('saxpy.toml', sizes={'n': sys.argv[1]}, fresh=True)"
    (folder / "tune.py").write_text(f"import sys, autotune\nprint(autotune.explain_study({call}).summary)")
    rows = (f"{a},{b},ok,{1 + (a - 20) ** 2 + b}" for a in range(100) for b in range(100))
    (folder / "recording.csv").write_text("\n".join(["p.A,p.B,status,time_ms", *rows]))


def seconds(command, folder, checkout):
    program, *words = command.split()
    words = [sys.executable, *[checkout / "cli.py"] * (program == "autotune"), *words]
    environment, started = os.environ | {"PYTHONPATH": str(checkout)}, time.monotonic()
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True)
    return f"{time.monotonic() - started:.2f}" if done.returncode == 0 else "fails"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--checkout", type=Path, default=ROOT)
    parser.add_argument("--only", default="", help="a pattern for the commands")
    given = parser.parse_args()
    register_runtimes()
    os.environ["PYTHONPATH"] = str(checkout := given.checkout.resolve())
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with tempfile.TemporaryDirectory() as scratch, LocalCluster(n_workers=1, **loopback) as cluster:
        os.environ["XDG_STATE_HOME"], folders = scratch, [Path(tempfile.mkdtemp(dir=scratch)) for _ in SIZES]
        for folder in folders:
            prepare(folder)
            seconds("autotune calibrate --quick", folder, checkout)
        names = {"cluster": cluster.scheduler_address, "python": sys.executable}
        for command in (command for command in COMMANDS if re.search(given.only, command)):
            times = (
                seconds(command.format(**names, **size), f, checkout) for size, f in zip(SIZES, folders, strict=True)
            )
            print(f"| `{command}` | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
