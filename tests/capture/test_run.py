"""Winners in an unedited program. One capture and one study serve every test."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

import autotune
from autotune.capture.environment import layer_environment
from autotune.capture.library import c_compiler, compile_layer, library_name
from autotune.capture.log import read_log
from autotune.capture.winners import BuiltKernel, hashed, winner_file, winner_path
from autotune.errors import InputError
from autotune.measure.rewriting import binary_of
from autotune.rewritten import Assumptions

# It prints what each scene leaves in `y`. Whole numbers make every sum exact, in any order.
PROGRAM = r"""
import sys, warnings, numpy as np, pyopencl as cl
warnings.simplefilter("ignore")  # a compiler with a cache says less the second time
from concurrent.futures import ThreadPoolExecutor
device = next(d for p in cl.get_platforms() for d in p.get_devices() if d.name.strip() == sys.argv[1])
context = cl.Context([device])
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
program = cl.Program(context, '''#include "factor.h"
__kernel void rows(__global const float *x, __global float *y, int n, int step) {
    int i = get_global_id(0);
    y[i] = step;
    for (int k = 0; k < n; k++) y[i] += x[k * 256 + i] * FACTOR;
}''').build(["-I", ".", *(word for word in sys.argv[2:] if word[0] == "-")])
values = (np.arange(2049 * 256) % 7).astype(np.float32)

def launch(items=256, n=2048, step=1, y=None, local=16, offset=None, wait_for=None, kernel=None):
    x = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    out = y(x) if y else cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values[:256])
    kernel = kernel or cl.Kernel(program, "rows")
    kernel.set_args(part := x[: 2048 * 1024], out, np.int32(n), np.int32(step))
    event = cl.enqueue_nd_range_kernel(queue, kernel, (items,), (local,), offset, wait_for)
    return event, out, part

def show(event, out, part):
    cl.enqueue_copy(queue, result := np.empty(256, np.float32), out)
    assert event.command_type == cl.command_type.NDRANGE_KERNEL and event.profile.end >= event.profile.start
    print(result.sum(dtype=float))

def gated():
    gate = cl.UserEvent(context)
    launched = launch(wait_for=[gate])
    assert launched[0].command_execution_status > cl.command_execution_status.RUNNING
    gate.set_status(cl.command_execution_status.COMPLETE)
    show(*launched)

def refused():
    try:
        launch(items=250)
    except cl.Error as error:
        print(error.code)

def usual():
    kernel = cl.Kernel(program, "rows")
    for step, items in enumerate([256] * 70 + [192] + [256] * 9):  # no copy is taken of the odd one
        launched = launch(items, step=64 + step // 79, kernel=kernel)
    show(*launched)

scenes = {
    "usual": usual, "gated": gated, "refused": refused, "exit": lambda: sys.exit(7),
    "step": lambda: show(*launch(step=-3)), "fewer": lambda: show(*launch(items=64)),
    "apart": lambda: show(*launch(y=lambda x: x[2048 * 1024 :])),
    "threads": lambda: [show(*one) for one in ThreadPoolExecutor(4).map(lambda s: launch(step=s), range(8))],
    "scalar": lambda: show(*launch(n=100)), "overlap": lambda: show(*launch(y=lambda x: x[2047 * 1024 : 2048 * 1024])),
}
for scene in (word for word in sys.argv[2:] if word[0] != "-"):
    scenes[scene]()
print("to standard error", file=sys.stderr)
"""


@pytest.fixture(scope="session")
def tuned_folder(tmp_path_factory, device, favour_rewrites):
    if not c_compiler():
        pytest.skip("needs a C compiler")
    folder = tmp_path_factory.mktemp("tuned")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
        Path("program.py").write_text(PROGRAM)
        Path("factor.h").write_text("#define FACTOR 2\n")
        autotune.capture_program([sys.executable, "program.py", device.name, "usual"])
        favour_rewrites(patch)  # of two trials, the second is the first opening
        [result] = autotune.tune_folder("captured", trials=2, counters="none", db="a.db", rewrites="fold,restrict")
    assert result.study.best == {"fold": 1, "restrict": 1}, result.error
    return folder, result.study


@pytest.fixture
def run(tuned_folder, device, cli):
    """Runs those scenes with and without the winners, requires the same output, and returns the kernel's report."""
    shutil.copytree(tuned_folder[0], ".", dirs_exist_ok=True)

    def both(*scenes, status=0):
        command = [sys.executable, "program.py", device.name, *scenes]
        done = cli("run", "--report", "report.json", "--", *command, status=status)
        plain = cli("run", "captured/rows", "--", *command, status=status)  # a folder without winners
        assert (done.stdout, done.stderr) == (plain.stdout, plain.stderr) and done.stdout
        [kernel] = json.loads(Path("report.json").read_text())
        return kernel["launches"], kernel["replaced"], kernel["reason"]

    return both


def test_what_varies_in_any_launch_is_no_assumption(tuned_folder):
    folder, study = tuned_folder
    assert autotune.load_space(folder / "captured/rows.toml").varies == {"step": 1, "global_x": 64}
    assumed = study.finished.recipe.rewritten.assumptions
    assert {scalar.argument for scalar in assumed.scalars} <= {2} and not any(assumed.global_size)


def test_the_winner_stands_in_and_the_program_sees_no_change(run):
    assert run("usual", "step", "fewer", "apart", "gated", "threads", "exit", status=7) == (92, 92, None)


def test_a_launch_that_breaks_an_assumption_runs_as_written(run):
    launches, replaced, reason = run("overlap", "scalar", "step", "refused")
    assert launches - replaced == 2 and "overlap" in reason and "a scalar differs" in reason


def test_other_options_or_an_edited_include_get_no_winner(run):
    assert run("step", "-DOTHER")[:2] == (1, 0)
    Path("factor.h").write_text("#define FACTOR 3\n")
    assert "includes or build options differ" in run("step")[2]


def test_a_winner_of_another_driver_or_a_damaged_one_is_passed_over(run, device):
    [file] = Path("captured/winners").glob("*.winner")
    whole, driver = file.read_bytes(), device.driver.encode()
    body = whole[32:].replace(driver, b"?" * len(driver), 1)
    file.write_bytes(whole[:24] + hashed(body).to_bytes(8, sys.byteorder) + body)
    assert "another device or driver" in run("step")[2]
    file.write_bytes(whole[:-9])
    assert "has no winner" in run("step")[2]


def test_winners_need_no_python(run, device, tmp_path):
    environment = layer_environment(sys.executable, tmp_path, {"AUTOTUNE_WINNERS": "captured/winners"})
    environment["OPENCL_LAYERS"] = "captured/winners/layer.so"
    command = [sys.executable, "program.py", device.name, "step"]
    logged = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert [kernel.replaced for kernel in read_log(tmp_path, tmp_path)] == [1]
    del environment["AUTOTUNE_LAYER_LOG"]
    assert subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout == logged.stdout


def test_a_demanding_program_gets_its_winners_under_the_sanitizers(app, tmp_path, build_app, device, monkeypatch):
    """Each kernel stands in for itself. The program checks its own results."""
    sanitizers = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    names = ["threaded", "spin", "gated", "called", "linked", "parts"]
    autotune.capture_program([*app, "all"], kernels=names)
    Path("captured/winners").mkdir()
    for path in Path("captured").glob("*.toml"):
        built = msgspec.json.decode((space := autotune.load_space(path)).program.read_bytes(), type=BuiltKernel)
        assumptions = Assumptions(apart=[(0, 1)] * (path.stem == "parts"))
        binary = binary_of(space, space.plan({}, device), device)
        winner_path(path, device).write_bytes(winner_file(built, device, assumptions, (), binary))
    app[0] = build_app(*sanitizers)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0:protect_shadow_gap=0:use_sigaltstack=0")  # for the drivers
    compile_layer(["cc"], tmp_path / "cache/autotune" / library_name(), sanitizers)
    result = autotune.run_with_winners([*app, "all"])
    replaced = {kernel.kernel: kernel.replaced for kernel in result.kernels if kernel.replaced}
    assert (result.status, replaced) == (0, {"threaded": 400, "spin": 43, "gated": 1, "called": 1, "linked": 1})


def test_a_space_whose_launch_was_edited_gets_no_winner(run, cli, favour_rewrites, monkeypatch):
    space = Path("captured/rows.toml")
    text = space.read_text().partition("[[also]]")[0].replace("global_x = 256", "global_x = 128")
    space.write_text(
        text.replace('global = ["global_x"]', 'global = ["global_x", 2]').replace("local = [16]", "local = [16, 1]")
    )
    source = next(Path("captured/rows").glob("rows.cl"))
    source.write_text(source.read_text().replace("get_global_id(0)", "get_global_id(0) + 128 * get_global_id(1)"))
    favour_rewrites(monkeypatch)
    autotune.tune(space, trials=2, counters="none")
    assert "no longer the program's" in cli("tune", space, "--trials", 2, "--counters", "none").stderr
    assert "has no winner" in run("step")[2]


def test_bad_arguments_name_the_fix(cli):
    assert "there is no folder captured" in cli("run", "--", "true", status=2).stderr
    assert "give one folder" in cli("run", ".", ".", "--", "true", status=2).stderr
    Path("mine.json").write_text('{"mine": 1}')
    assert "exists already" in cli("run", ".", "--report", "mine.json", "--", "true", status=2).stderr
    assert cli("run", ".", "--", "echo", "--", "--report").stdout == "-- --report\n"
    with pytest.raises(InputError, match="give the program"):
        autotune.run_with_winners([], ".")
