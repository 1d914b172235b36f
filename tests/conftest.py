"""Tests run on the device that AUTOTUNE_DEVICE names, and otherwise on the default one."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from autotune.device.selection import choose_device, list_devices
from autotune.device.session import Session
from autotune.device.setup import Setup
from autotune.space.enumeration import Enumeration
from autotune.space.model import Space
from autotune.space.reader import load_space, read_space

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test has its own working folder, database and device lock."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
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
def make_rig(device, tmp_path_factory):
    """A rig in this process, from a Space, a bundled name or a space file's keys (`code` holds the kernel)."""

    def make(space, config=None, sizes=None):
        folder = tmp_path_factory.mktemp("rig")
        if isinstance(space, dict):
            space = read_space(space, "kernel", "test", folder, sizes)
        elif not isinstance(space, Space):
            space = load_space(space, sizes)
        plan = space.plan(Enumeration(space, device).default | (config or {}), device)
        return Session(Setup.in_folder(folder, space, device)).rig(plan, timeout_s=60)

    return make
