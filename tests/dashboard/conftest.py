"""One database of studies in every state, made once; a server; and a browser that fails a test on any page error."""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import autotune
from autotune.calibration import Calibration
from autotune.device import Device
from autotune.measurement import Event, Measurement, Reading, Status
from autotune.store import Store
from autotune.store.records import Description, Settings, Trial

RECORDING = Path(__file__).parents[2] / "studies" / "convolution-H200.csv.gz"
MARKUP = '</script><b id="leak">&amp;%{x}{{7*7}}<!--'
KERNEL = """// <b id="leak"> is only a comment
__kernel void scale(__global const float *x, __global float *y) {
#if GROUP == 8 && REPEAT == 1
#error eight is <b>not</b> allowed
#endif
    float sum = 0;
    for (int i = 0; i < REPEAT; i++) sum += x[(get_global_id(0) + 64 * i) % get_global_size(0)];
    y[get_global_id(0)] = isnan(sum) ? sum : 2 * x[get_global_id(0)];
}
"""
SPACE = """
source = "scale.cl"
bytes = "8 * n"
flops = "n"
sizes = { n = 4096 }
parameters = { GROUP = [16, 8], REPEAT = [400, 1] }
launch = [{ kernel = "scale", global = ["n"], local = ["GROUP"], arguments = ["x", "y"] }]
[buffers]
x = { type = "float32", shape = ["n"], access = "read" }
y = { type = "float32", shape = ["n"], access = "write" }
"""


def add_study(db, name, measurements, parameters=None, device="Test device", **about):
    """An unfinished study, with a trial for each measurement."""
    parameters = parameters or {"A": [1, 16, 2], "B": [0, 1]}
    configs = [dict(zip(parameters, values, strict=True)) for values in itertools.product(*parameters.values())]
    description = replace(Description(name, parameters, configs[0], len(configs)), **about)
    with Store(db, writable=True) as store:
        store.create(name, name, Device(device, "gpu"), description, Settings("random", 0, (None, 60)))
        for number, measurement in enumerate(measurements):
            store.save_trial(name, Trial(number, configs[number], measurement, elapsed_s=10.0 * (number + 1)))


def timed(time_ms, **counters):
    return Measurement(Status.OK, None, time_ms, [time_ms], {"launch": Reading(counters)})


def add_made_up_studies(db):
    broken = Measurement(Status.COMPILE_ERROR, "missing semicolon", build_log="k.cl:3: expected ';'")
    add_study(db, "empty", [])
    add_study(db, "failed", [broken, broken, Measurement(Status.TIMEOUT, "over 2 s")])
    add_study(db, "bare", [timed(4.0), timed(2.0), broken, timed(1.0), timed(10.0)])
    for n, scale in ((100, 1), (400, 3)):
        times = [
            timed(4.0 * scale, group_size=32),
            timed(5.0 if n == 100 else 2.0, group_size=64),
            timed(30.0, group_size=32),
        ]
        add_study(db, f"sweep-{n}", times, space="sweep", sizes={"n": n})
    odd = [
        replace(timed(2.0), timeline=[Event("launch", MARKUP, 0, 1, 2, 3)], build_log=MARKUP),
        Measurement(Status.CRASHED, MARKUP, build_log=MARKUP),
        timed(1.0),
    ]
    values = {"A": [MARKUP, "<i>x"], "B": ["$x$", 2**63 + 1]}
    add_study(db, MARKUP, odd, values, device=MARKUP, source=MARKUP, files={MARKUP: f"// {MARKUP}\n"}, path=MARKUP)


@pytest.fixture(scope="session")
def made_up():
    return SimpleNamespace(add_study=add_study, timed=timed, markup=MARKUP)


@pytest.fixture(scope="session")
def db(tmp_path_factory, device):
    folder = tmp_path_factory.mktemp("studies")
    (folder / "scale.cl").write_text(KERNEL)
    (folder / "scale.toml").write_text(SPACE)
    add_made_up_studies(folder / "all.db")
    for name, default in (("default-wins", "ok,1"), ("default-fails", "timeout,")):
        (folder / f"{name}.csv").write_text(f"p.A,status,time_ms\n1,{default}\n2,ok,2\n")
        autotune.tune(folder / f"{name}.csv", study=name, strategy="exhaustive", db=folder / "all.db")
    with Store(folder / "all.db", writable=True) as store:  # measuring the peaks is slow, and tested elsewhere
        bandwidths = dict.fromkeys(["read_gb_per_s", "copy_gb_per_s"], 500.0) | dict.fromkeys(
            ["cache_gb_per_s", "local_gb_per_s"], 900.0
        )
        store.save_calibration(device, Calibration(bandwidths | {"float_gflop_per_s": 2000.0}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(folder))  # for a device lock of its own
        options = {"strategy": "exhaustive", "sources": ["trace"], "device": device}
        autotune.tune(folder / "scale.toml", study="cpu", db=folder / "all.db", **options)
    autotune.tune(RECORDING, study="gpu", trials=45, strategy="random", db=folder / "all.db")
    return folder / "all.db"


@pytest.fixture(scope="session")
def report(db, cli):
    path = db.with_name("report.html")
    assert cli("dashboard", "--db", db, "--output", path).stdout == f"{path}\n"
    return path


@pytest.fixture
def serve(cli):
    """Starts the command, and gives its process with the `url` that it printed."""
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            command = [*cli.command, "dashboard", "--port", "0", *map(str, arguments)]
            process = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            process.url = process.stdout.readline().strip()
            assert process.url, process.stderr.read()
            return process

        yield start


@pytest.fixture(scope="module")
def browser():
    """Chromium from PATH, or else the one that `playwright install chromium` fetched."""
    api = pytest.importorskip("playwright.sync_api", reason="needs Playwright: pip install playwright")
    api.expect.set_options(timeout=60_000)
    with api.sync_playwright() as playwright:
        path = shutil.which("chromium") or playwright.chromium.executable_path
        if not Path(path).exists():
            pytest.skip("needs Chromium: install it, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=path, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture(scope="module")
def tab(browser):
    """Tests share it, since loading Plotly takes seconds. It notes errors, warnings and outside requests."""
    with browser.new_page() as tab:
        tab.set_default_timeout(60_000)
        tab.problems = problems = []
        own = ("file:", "data:", "blob:", "http://127.0.0.1:")
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        tab.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        yield tab


@pytest.fixture
def page(tab):
    tab.problems.clear()
    tab.set_viewport_size({"width": 1280, "height": 800})
    yield tab
    assert tab.problems == []
