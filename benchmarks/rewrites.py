"""How much the rewrites gain on other people's programs: each kernel over its best work-group shape, and each program.

    python benchmarks/rewrites.py polybenchGpu/OpenCL gpu-rodinia/opencl

Each folder holds a suite's programs, built, one to a subfolder, as for outside_programs.py. A subfolder may also have a
`check` script, which runs the program and fails if its output is wrong. Every third program of a suite is held out.
`--jobs` tunes several programs at once, which adds noise to their searches. The figures are taken afterwards, in turn.
"""

import argparse
import contextlib
import json
import os
import queue
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from multiprocessing import get_context
from pathlib import Path

from filelock import FileLock
from outside_programs import AUTOTUNE, program_in

from autotune.device.selection import choose_device
from autotune.errors import AutotuneError
from autotune.measure.runner import Runner
from autotune.measure.setup import Setup
from autotune.measurement import TrialError
from autotune.study.problem import DeviceProblem, Target

ROUNDS, SLOW_MS, SLOWER = 7, 50, 0.97


def autotune(*arguments, folder, cores=None, **variables):
    pinned = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
    command, environment = [*pinned, *AUTOTUNE, *map(str, arguments)], os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")


def kept(file, work, *arguments):
    """What an earlier run left in the file, or else the work's result."""
    if not file.exists():
        result = work(*arguments)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(result))
    return json.loads(file.read_text())


def tuned(folder, output, cores):
    """Capture, tune and run, as a user would. A temporary folder of its own gives it its own lock on the device."""
    started = time.monotonic()
    if not (output / "capture.json").exists():
        autotune("capture", "--output", output, "--", program_in(folder), folder=folder)
    with tempfile.TemporaryDirectory() as own:
        done = autotune("tune", output, "--json", "--db", output / "db", folder=folder, cores=cores, TMPDIR=own)
    result = {"program": folder.name, "studies": json.loads(done.stdout or "[]"), "tune_s": time.monotonic() - started}
    print(f"{folder.name}: {len(result['studies'])} kernels tuned in {result['tune_s']:.0f} s", flush=True)
    return result


def checked(folder, output):
    if not (folder / "check").is_file():
        return "none"
    if not autotune("run", output, "--", "./check", folder=folder).returncode:
        return "passes"
    return (
        "FAILS" if not subprocess.run("./check", cwd=folder, capture_output=True).returncode else "fails as written too"
    )


def times_ms(space, winner, device, turn):
    """As written, at the best of every work-group shape, and the winner's. Each sample is verified."""
    shapes, whole = (DeviceProblem(Target(space, device, rewrites=names)) for names in (["group"], None))
    default, won = shapes.space.plan(shapes.default, device), whole.space.plan(winner, device)
    others = [shapes.space.plan(shapes.candidates.config(row), device) for row in shapes.candidates.rows]
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(Setup.in_folder(Path(folder), shapes.space, device))

        def once(plan):
            return runner.instance(plan, 600).time(None, 1)[0]

        with turn:
            ranked, written_ms = [], runner.instance(default, 600).verify()
            for number, plan in enumerate(others):
                with contextlib.suppress(TrialError):  # more than this kernel's registers allow
                    ranked.append((runner.instance(plan, 600).verify() if written_ms > 1 else once(plan), number))
            best = [others[number] for _, number in sorted(ranked)[: 1 if written_ms > SLOW_MS else 3]]
            rounds = [list(map(once, [default, won, *best])) for _ in range(1 if written_ms > SLOW_MS else ROUNDS)]
    written, won_ms, *rest = map(statistics.median, zip(*rounds, strict=True))
    return {
        "written": written,
        "shape": min([written, *rest]),
        "winner": written if winner == whole.default else won_ms,
    }


def device_ms(folder, **variables):
    with tempfile.TemporaryDirectory() as output:
        done = autotune(
            "capture", "--json", "-o", output, "--kernel", "-", "--", program_in(folder), folder=folder, **variables
        )
    return sum(kernel["time_ms"] or 0 for kernel in json.loads(done.stdout or "[]"))


def measured(folder, output, result, device):
    kernels, turn = [], FileLock(output.parent / "turn")
    for study in result["studies"]:
        name = f"{folder.name} {Path(study['space']).stem}"
        if not study["finished"]:
            print(f"{name}: has no winner, and counts as 1x: {study['error'][:200]}", flush=True)
            kernels.append({"kernel": name, "written": 1, "shape": 1, "winner": 1})
            continue
        try:
            kernels.append({"kernel": name, **times_ms(study["space"], study["best"]["config"], device, turn)})
        except (TrialError, AutotuneError) as error:
            print(f"{name}: FAILS when it is timed again, and counts as 1x: {error}", flush=True)
            kernels.append({"kernel": name, "written": 1, "shape": 1, "winner": 1})
            continue
        changed = ",".join(f"{k}={v}" for k, v in study["best"]["config"].items() if v != study["default"]["config"][k])
        written, shape, winner = (kernels[-1][key] for key in ("written", "shape", "winner"))
        kernels[-1]["changed"] = changed
        times = f"{written:.4g} {shape:.4g} {winner:.4g} ms"
        print(f"{name}: {times}, {shape / winner:.2f}x, {study['trials']} trials: {changed}", flush=True)
    with turn:
        before, after = device_ms(folder), device_ms(folder, AUTOTUNE_WINNERS=str(output / "winners"))
    print(f"{folder.name}: device time {before:.4g} to {after:.4g} ms; its check: {result['check']}", flush=True)
    return {
        "program": folder.name,
        "kernels": kernels,
        "before_ms": before,
        "after_ms": after,
        "check": result["check"],
    }


def summary(label, programs):
    if not (kernels := [kernel for program in programs for kernel in program["kernels"]]):
        return
    over_shape, over_written = (
        statistics.geometric_mean(k[key] / k["winner"] for k in kernels) for key in ("shape", "written")
    )
    whole = statistics.geometric_mean(p["before_ms"] / p["after_ms"] for p in programs if p["after_ms"])
    slower = [kernel["kernel"] for kernel in kernels if kernel["written"] / kernel["winner"] < SLOWER]
    gains = f"{over_shape:.2f}x over the best shape, {over_written:.2f}x over as written"
    print(f"{label}: {len(kernels)} kernels, {gains}; slower: {slower or 'none'}")
    print(f"{label}: {len(programs)} programs, {whole:.2f}x in device time")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", metavar="PROGRAM")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the spaces here, and go on from what is there")
    parser.add_argument("--jobs", type=int, default=1)
    given, device = parser.parse_args(), choose_device(None)
    by_suite = [[f for f in sorted(suite.absolute().iterdir()) if program_in(f)] for suite in given.suites]
    held_out = {folder.name for folders in by_suite for folder in folders[2::3]}
    folders = [f for folders in by_suite for f in folders if f.name in (given.only or [f.name])]
    every_core, free = sorted(os.sched_getaffinity(0)), queue.SimpleQueue()
    for job in range(given.jobs):  # so that each starts only a few compilers
        free.put((every_core * 2)[job * len(every_core) // given.jobs :][:5] if given.jobs > 1 else None)

    with (
        tempfile.TemporaryDirectory() as scratch,
        ThreadPoolExecutor(given.jobs) as jobs,
        ThreadPoolExecutor(given.jobs) as checks,
    ):
        home = (given.keep or Path(scratch)).absolute()

        def one(folder):
            output, cores = home / folder.name, free.get()
            try:
                result = kept(output / "tuned.json", tuned, folder, output, cores)
            finally:
                free.put(cores)
            check = checks.submit(kept, output / "checked.json", checked, folder, output)
            wait([check] if given.jobs == 1 else [])
            return result, check

        def figures(folder, result):
            output = home / folder.name
            with ProcessPoolExecutor(1, get_context("spawn")) as own:  # a shape may crash the driver
                return own.submit(kept, output / "measured.json", measured, folder, output, result, device).result()

        results = [result | {"check": check.result()} for result, check in list(jobs.map(one, folders))]
        with ThreadPoolExecutor(min(given.jobs, 3)) as starting:  # they set up side by side, and time in turn
            pending = [starting.submit(figures, f, r) for f, r in zip(folders, results, strict=True) if r["studies"]]
        programs = [future.result() for future in pending]
    summary("Developed on", [program for program in programs if program["program"] not in held_out])
    summary("Held out", [program for program in programs if program["program"] in held_out])
    summary("All", programs)


if __name__ == "__main__":
    sys.exit(main())
