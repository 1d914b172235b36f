"""The examples and the depfile, run by the real tools."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from autotune.build import Job, build_header
from autotune.build.step import depfile_text
from autotune.device.runtimes import register_runtimes
from autotune.options import TuneOptions

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def command_on_path(monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


@pytest.fixture(scope="module")
def opencl_for_c():
    probe = b"#include <CL/cl.h>\nint main(void) { return clGetPlatformIDs(0, 0, 0); }"
    command = ["cc", "-x", "c", "-", "-o", os.devnull, "-lOpenCL"]
    if not shutil.which("cc") or subprocess.run(command, input=probe, capture_output=True).returncode:
        pytest.skip("needs a C compiler, OpenCL's headers and a loader (ocl-icd-opencl-dev)")
    register_runtimes()


def age(folder):
    """As if the last build were a while ago, so that no test waits for the clock."""
    for path in Path(folder).rglob("*"):
        os.utime(path, ns=(0, path.stat().st_mtime_ns - 10**10))


def test_the_make_and_cmake_examples(run, edit, opencl_for_c):
    run("ninja", "--version")
    shutil.copytree(
        EXAMPLES, "an example", ignore=shutil.ignore_patterns("autotune.lock", "build", "saxpy", "*_tuned.h*")
    )
    flags = "--trials 1 --strategy random --lock ../cmake/autotune.lock"
    made = run("make", "-C", "an example/make", "run", f"AUTOTUNE_FLAGS={flags}")
    assert "n=65536: correct" in made
    for folder, generator in (("by-make", "Unix Makefiles"), ("by-ninja", "Ninja")):
        run("cmake", "-S", "an example/cmake", "-B", folder, "-G", generator, "-DAUTOTUNE_LOCKED=ON")
        assert "Wrote" in run("cmake", "--build", folder)
        assert "100% tests passed" in run("ctest", "--test-dir", folder)

    Path("an example/cmake/saxpy.cl").touch()
    for folder in ("by-make", "by-ninja"):
        rebuilt = run("cmake", "--build", folder)
        assert "saxpy_tuned.h is up to date" in rebuilt and "main.c" not in rebuilt
    assert "no work to do" in run("cmake", "--build", "by-ninja")

    edit("an example/cmake/saxpy.cl", "a * x[i]", "x[i] * a")
    stale = subprocess.run(["cmake", "--build", "by-ninja"], capture_output=True, text=True)
    assert stale.returncode and "saxpy.cl changed" in stale.stdout + stale.stderr


def test_the_python_example(run, device):
    job = Job("reduction", {"n": 4096}, device=device.index)
    build_header(job, "reduction.h", TuneOptions(1, strategy="random", counters="none"))
    assert 'space = "reduction"' in Path("autotune.lock").read_text()
    lines = run(sys.executable, EXAMPLES / "python/app.py", 4096).splitlines()
    assert any(line.startswith(f"{device.name}, n=4096: correct") and line.endswith("(exact)") for line in lines)


@pytest.mark.parametrize("name", ["plain.cl", "a b.cl", "a#b.cl", "$(error x)$a.cl", "a:b.cl", "a;b=c%.cl", "a\nb.cl"])
@pytest.mark.parametrize("tool", ["make", "ninja"])
def test_make_and_ninja_follow_the_depfile(run, tool, name):
    Path("in").mkdir()
    source = Path("in", name)
    source.touch()
    Path("out.d").write_text(depfile_text(Path("out"), [source]))
    Path("Makefile").write_text("out:\n\ttouch out; echo RAN\n-include out.d\n")
    Path("build.ninja").write_text("rule r\n  command = touch out; echo RAN\n  depfile = out.d\nbuild out: r\n")
    age("in")
    assert "RAN" in run(tool)
    always_runs = ";" in name or "\n" in name
    assert ("RAN" in run(tool)) == always_runs
    os.utime(source, ns=(0, Path("out").stat().st_mtime_ns + 10**9))
    assert "RAN" in run(tool)
    source.unlink()
    assert "RAN" in run(tool)
