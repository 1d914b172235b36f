"""How long a large study takes to open in headless Chromium, from the request until every plot is drawn.

    python benchmarks/dashboard_open.py [--trials 5000] [--repeats 5]

The study replays a generated recording: the GPU recording's rows, repeated under one more parameter.
Each trial is then given samples, a timeline and a build log, as a device's would have.
"""

import argparse
import contextlib
import csv
import gzip
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

import autotune
from autotune.measurement import Event
from autotune.store import Store

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, str(ROOT / "cli.py"), "dashboard", "--quiet"]
TIMELINE = [Event("launch", "convolution", *range(4000 * at, 4000 * at + 4000, 1000)) for at in range(6)]


def write_recording(path: Path, trials: int) -> None:
    with gzip.open(ROOT / "studies/convolution-H200.csv.gz", "rt") as recorded, path.open("w") as output:
        headings, *rows = csv.reader(recorded)
        copies = [[copy, *row] for copy in range(math.ceil(trials / len(rows))) for row in rows]
        csv.writer(output).writerows([["p.COPY", *headings], *copies[:trials]])


def make_study(folder: Path, trials: int) -> Path:
    write_recording(folder / "large.csv", trials)
    study = autotune.tune(folder / "large.csv", trials=trials, strategy="exhaustive", db=folder / "large.db")
    with Store(folder / "large.db", writable=True) as store:
        for trial in study.trials:
            samples_ms = [
                time_ms * (1 + step / 997) for time_ms in trial.measurement.samples_ms for step in range(-7, 8)
            ]
            fuller = replace(trial.measurement, samples_ms=samples_ms, timeline=TIMELINE, build_log="ptxas info\n" * 30)
            store.save_trial(study.name, replace(trial, measurement=fuller))
    return folder / "large.db"


@contextlib.contextmanager
def server(db: Path) -> Iterator[str]:
    with subprocess.Popen([*COMMAND, "--db", db, "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def seconds_to_open(browser: Browser, url: str, name: str) -> dict[str, float]:
    """In a new profile, so that nothing is in the browser's cache. Other work on the machine adds little CPU time."""
    with browser.new_page(viewport={"width": 1280, "height": 900}) as page:
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        started = time.perf_counter()
        page.goto(url, wait_until="commit")
        page.wait_for_selector("main[aria-busy=false]", timeout=120_000)
        drawn_s = time.perf_counter() - started
        metrics = {metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]}
        painted_ms = page.evaluate("performance.getEntriesByName('first-contentful-paint')[0].startTime")
    times = {"first screen": painted_ms / 1000, "every plot": drawn_s, "page's CPU time": metrics["TaskDuration"]}
    return {f"{name}: {what}": seconds for what, seconds in times.items()}


def one_round(browser: Browser, db: Path, report: Path) -> dict[str, float]:
    started = time.perf_counter()
    with server(db) as url:
        times = {"server start": time.perf_counter() - started} | seconds_to_open(browser, url, "served")
        with Store(db, writable=True) as store:  # so that the server must build the view again
            store.save_ending(store.summaries()[0].name, store.summaries()[0].ending)
        times |= seconds_to_open(browser, url, "served after a change")
    return times | seconds_to_open(browser, report.as_uri(), "report")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        db, report = make_study(Path(folder), options.trials), Path(folder, "report.html")
        subprocess.run([*COMMAND, "--db", db, "--output", report], check=True, stdout=subprocess.DEVNULL)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        rounds = [one_round(browser, db, report) for _ in range(options.repeats)]
        print(f"{options.trials} trials; report {report.stat().st_size / 1e6:.1f} MB; load {os.getloadavg()[0]:.1f}")
    for name in rounds[0]:
        times = [each[name] for each in rounds]
        print(f"{name:40} median {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")


if __name__ == "__main__":
    main()
