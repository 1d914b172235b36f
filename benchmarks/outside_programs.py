"""How many kernels of other people's programs are captured into a space that passes `check`, and can be traced.

    python benchmarks/outside_programs.py polybenchGpu/OpenCL gpu-rodinia/opencl

Each folder holds a suite's programs, built, one to a subfolder. A program is the subfolder's `run` script, or else its
one `.exe` file. `--also-on` checks each space again on another device, after its folder has moved.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from autotune.device.selection import choose_device, list_devices
from autotune.errors import AutotuneError
from autotune.study.problem import DeviceProblem, Target

AUTOTUNE = [sys.executable, str(Path(__file__).parents[1] / "cli.py")]


def program_in(folder):
    found = [path for path in (folder / "run", *folder.glob("*.exe")) if path.is_file()]
    return f"./{found[0].name}" if found else None


def faults(space, device, traces):
    """As `check` would, and then as `profile` would trace it."""
    try:
        problem = DeviceProblem(Target(space, device))
        evaluator = problem.evaluator()
    except AutotuneError as error:
        return str(error), "it does not pass"
    try:
        evaluator.require_proof()
        [reading] = evaluator.count([problem.default], "trace") if traces else [None]
        return None, None if not reading or reading.counters else reading.note
    except AutotuneError as error:
        return str(error).partition("\nSuspect")[0], "it does not pass"
    finally:
        evaluator.close()


def outcomes(folder, output, devices, other):
    command = [*AUTOTUNE, "capture", "--json", "--output", output / "first", "--", program_in(folder)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    kernels, moved = json.loads(done.stdout or "[]"), output / folder.name
    if not kernels:
        print(f"{folder.name}: does not run here (exit status {done.returncode})", flush=True)
        return []
    shutil.rmtree(moved, ignore_errors=True)
    (output / "first").rename(moved)
    results = []
    for kernel in kernels:
        space = kernel["space"] and moved / Path(kernel["space"]).name
        device = choose_device(None, devices, preferred=kernel["device"])
        found = dict(
            zip(("check", "trace"), faults(space, device, True) if space else [kernel["reason"]] * 2, strict=True)
        )
        if other:
            found["moved"] = found["check"] or faults(space, other, False)[0]
        for step in (step for step, fault in found.items() if fault and (step == "check" or not found["check"])):
            print(f"{folder.name} {kernel['kernel']}: {step} fails: {found[step]}", flush=True)
        results.append(found)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", type=Path)
    parser.add_argument("--also-on", metavar="DEVICE")
    parser.add_argument("--only", nargs="+", metavar="PROGRAM")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the captured spaces here")
    parser.add_argument("--jobs", type=int, default=1)
    given, devices = parser.parse_args(), list_devices()
    other = choose_device(given.also_on, devices) if given.also_on else None
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(given.jobs) as jobs:

        def one(folder):
            output = Path(scratch, folder.name)
            results = outcomes(folder, output, devices, other)
            if given.keep and results:
                shutil.rmtree(given.keep / folder.name, ignore_errors=True)
                shutil.move(output / folder.name, given.keep / folder.name)
            shutil.rmtree(output, ignore_errors=True)
            return results

        for suite in given.suites:
            folders = [f for f in sorted(suite.iterdir()) if program_in(f) and f.name in (given.only or [f.name])]
            programs = list(filter(None, jobs.map(one, folders)))
            kernels = [kernel for program in programs for kernel in program]
            passed = Counter(step for kernel in kernels for step, fault in kernel.items() if not fault)
            counts = ", ".join(f"{count} pass {step}" for step, count in passed.items())
            print(f"{suite}: {len(programs)} programs, {len(kernels)} kernels: {counts}", flush=True)


if __name__ == "__main__":
    main()
