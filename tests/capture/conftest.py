import shutil
import subprocess
from pathlib import Path

import pytest

from autotune.capture.library import c_compiler


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    if not c_compiler():
        pytest.skip("needs a C compiler")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session")
def build_app(tmp_path_factory):
    def build(*options):
        app = tmp_path_factory.mktemp("app") / "app"
        command = ["cc", *options, Path(__file__).with_name("app.c"), "-o", app, "-pthread", "-lOpenCL"]
        if not shutil.which("cc") or subprocess.run(command, capture_output=True).returncode:
            pytest.skip("needs a C compiler, OpenCL's headers and a loader (ocl-icd-opencl-dev)")
        return app

    return build


@pytest.fixture(scope="session")
def built_app(build_app):
    return build_app()


@pytest.fixture
def app(built_app, device):
    """The command that runs `app.c` on the tests' device. Its scenes come after it."""
    Path("headers/deeper").mkdir(parents=True)
    Path("headers/factor.h").write_text('#include "deeper/value.h"\n')
    Path("headers/deeper/value.h").write_text("#define FACTOR 3\n")
    return [built_app, device.name]
