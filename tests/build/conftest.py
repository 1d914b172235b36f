import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from autotune.build import Job, build_header
from autotune.options import TuneOptions

KERNEL = """#include "factor.h"
__kernel void scale(__global const float *x, __global float *y, int n) {
    for (int step = 0; step < PER_ITEM; step++) {
        const int i = get_global_id(0) * PER_ITEM + step;
        if (!EDGES || i < n) y[i] = FACTOR * x[i];
    }
}
"""
SPACE = """source = "scale.cl"
reference = "answer.py:scale"
constraints = ["n % PER_ITEM == 0", "n < 100000"]

[sizes]
n = 256

[parameters]
GROUP = [8, 16]
PER_ITEM = [1, 2]

[defines]
EDGES = "n % (GROUP * PER_ITEM) != 0"

[buffers]
x = { type = "float32", shape = ["n"], access = "read" }
y = { type = "float32", shape = ["n"], access = "write" }

[[launch]]
kernel = "scale"
global = ["round_up(n // PER_ITEM, GROUP)"]
local = ["GROUP"]
arguments = ["x", "y", "int32(n)"]
"""
FILES = {
    "scale.cl": KERNEL,
    "factor.h": "#define FACTOR 3\n",
    "answer.py": "def scale(x):\n    return {'y': 3 * x}\n",
    "scale.toml": SPACE,
}


@pytest.fixture(scope="session")
def built_once(tmp_path_factory, device):
    folder = tmp_path_factory.mktemp("built")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    job = Job(folder / "scale.toml", {"n": [256, 4096]}, device=device.index, lock=folder / "autotune.lock")
    options = TuneOptions(strategy="exhaustive", counters="none", db=folder / "studies/autotune.db")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("turns")))
        build_header(job, folder / "scale.h", options)
    return folder


@pytest.fixture
def project(built_once, tmp_path):
    """The working folder holds a moved copy of a project that was built at n=256 and n=4096."""
    shutil.copytree(built_once, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def edit():
    def replace(path, old, new):
        text = Path(path).read_text()
        assert old in text
        Path(path).write_text(text.replace(old, new))

    return replace


@pytest.fixture
def run():
    """Runs a tool, or skips the test if it is not installed."""

    def run_tool(tool, *arguments, status=0, **options):
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}")
        done = subprocess.run([tool, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run_tool


@pytest.fixture
def run_c(run):
    """Compiles a program with every warning an error, and returns the lines that it prints."""

    def compile_and_run(source, compiler=("cc", "-std=c99"), libraries=()):
        Path("main.c").write_text(source)
        run(*compiler, "-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror", "main.c", "-o", "main", *libraries)
        return run("./main").splitlines()

    return compile_and_run
