"""Tests run on the device that AUTOTUNE_DEVICE names, and otherwise on the default one."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import autotune
from autotune.device.selection import choose_device, list_devices
from autotune.measure.evaluator import DeviceEvaluator
from autotune.measure.runner import Runner
from autotune.measure.setup import Setup
from autotune.prior.model import RewritePrior
from autotune.space.enumeration import Enumeration
from autotune.space.model import Space
from autotune.space.reader import load_space, read_space
from autotune.store import Store
from autotune.study.problem import DeviceProblem, Target
from autotune.workers.forks import fork_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def one_fork_server():
    """So that each test's workers need not load their modules."""
    with fork_server():
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own working folder, database and device lock."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    own = tmp_path_factory.getbasetemp()
    whole_run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    monkeypatch.setenv("POCL_CACHE_DIR", str(whole_run / "pocl"))  # shared, to build less
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.delenv("AUTOTUNE_DB", raising=False)


@pytest.fixture(scope="session")
def cli():
    """Runs the command as a user would, and checks its exit status. With --json, `.json` is what it printed."""

    def run(*arguments, status=0):
        command = [*run.command, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        done.json = json.loads(done.stdout) if "--json" in arguments and done.stdout else None
        return done

    run.command = [sys.executable, str(Path(__file__).parents[1] / "cli.py")]
    return run


@pytest.fixture(scope="session")
def favour_rewrites():
    """Kernels still run and are verified, but `fold` and `restrict` each halve a made-up time, so noise picks none.

    The prior expects as much, so the first pick has both.
    """
    measure = DeviceEvaluator._measure

    def timed(self, config, *arguments, **keys):
        measured = measure(self, config, *arguments, **keys)
        time_ms = 4 / 2 ** (config.get("fold", 0) + config.get("restrict", 0))
        samples_ms = [time_ms] * len(measured.samples_ms)
        return replace(measured, time_ms=time_ms, samples_ms=samples_ms) if measured.ok else measured

    def expected(prior, rows):
        moved = dict(zip(prior.default, (rows != prior.default_row).T, strict=True))
        return sum(
            np.where(is_moved, 1.0 if name in ("fold", "restrict") else -1.0, 0) for name, is_moved in moved.items()
        )

    def favour(patch):
        patch.setattr(DeviceEvaluator, "_measure", timed)
        patch.setattr(RewritePrior, "__call__", expected)

    return favour


@pytest.fixture(scope="session")
def all_devices():
    return list_devices()


@pytest.fixture(scope="session")
def device(all_devices):
    return choose_device(os.environ.get("AUTOTUNE_DEVICE"), all_devices)


@pytest.fixture(autouse=True)
def skip_without_gpu(request):
    if request.node.get_closest_marker("gpu") and not request.getfixturevalue("device").is_nvidia:
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def shared():
    """Third-party recordings and sample files, which are not part of the repository."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the folder of third-party data is absent")
    return folder


@pytest.fixture
def make_instance(device, tmp_path_factory):
    """An instance in this process, from a Space, a bundled name or a space file's keys (`code` holds the kernel)."""

    def make(space, config=None, sizes=None):
        folder = tmp_path_factory.mktemp("instance")
        if isinstance(space, dict):
            space = read_space(space, "kernel", "test", folder, sizes)
        elif not isinstance(space, Space):
            space = load_space(space, sizes)
        plan = space.plan(Enumeration(space, device).default | (config or {}), device)
        return Runner(Setup.in_folder(folder, space, device)).instance(plan, timeout_s=60)

    return make


DOUBLE = """
__kernel void twice(__global const float *src, __global float *dst, int n) {
    const int i = get_global_id(0);
    BODY
}
"""
DOUBLE_SPACE = """
source = "twice.cl"
TOP

[sizes]
n = 256

[parameters]
PARAMETERS

[buffers]
src = { type = "float32", shape = ["n"], access = "read" }
dst = { type = "float32", shape = ["n"], access = "write" }

[[launch]]
kernel = "twice"
global = ["n"]
local = ["GROUP"]
arguments = ["src", "dst", "int32(n)"]
"""


@pytest.fixture
def twice(tmp_path):
    """Writes a small kernel that doubles a vector, with its space, and returns the space's path."""

    def write(body="dst[i] = 2 * src[i];", parameters="GROUP = [16, 32, 64]", top="", reference=None):
        (tmp_path / "twice.cl").write_text(DOUBLE.replace("BODY", body))
        if reference:
            (tmp_path / "twice.py").write_text(
                f"import numpy as np\ndef reference(src):\n    return {{'dst': {reference}}}\n"
            )
            top += '\nreference = "twice.py:reference"'
        (tmp_path / "twice.toml").write_text(DOUBLE_SPACE.replace("PARAMETERS", parameters).replace("TOP", top))
        return tmp_path / "twice.toml"

    return write


@pytest.fixture
def evaluate(device):
    """Measures a space's configurations in real workers, in order. Each is given as its changes to the default."""

    def run(space, *changes, **limits):
        problem = DeviceProblem(Target(space, device, **limits))
        with contextlib.closing(problem.evaluator()) as evaluator:
            return [evaluator.submit(problem.default | change).result() for change in changes]

    return run


@pytest.fixture(scope="session")
def calibrated(device, tmp_path_factory):
    path = tmp_path_factory.mktemp("calibrated") / "autotune.db"
    calibration = autotune.calibrate(device, db=path, quick=True)
    with Store(path, writable=True) as store:  # other tests run beside it
        store.save_calibration(device, replace(calibration, was_busy=False))
    return path


@pytest.fixture
def calibrated_db(calibrated, tmp_path):
    """The default database, with the device already calibrated in it."""
    (tmp_path / "studies").mkdir(exist_ok=True)
    return shutil.copy(calibrated, tmp_path / "studies" / "autotune.db")
