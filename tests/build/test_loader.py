"""The one call that a Python application makes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from pyopencl import array

import autotune
from autotune.backends import open_runtime
from autotune.build import Job, build_header, load_kernel
from autotune.build.lock import read_lock
from autotune.errors import InputError, NoResultError

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")


@pytest.fixture
def queue(device):
    runtime = open_runtime(device)
    yield runtime.queue  # the context must outlive the queue


def assert_scales(kernel, queue, n):
    x = np.arange(n, dtype=np.float32)
    y = array.empty(queue, n, np.float32)
    kernel(x=array.to_device(queue, x).data, y=y)
    np.testing.assert_array_equal(y.get(), 3 * x)


@pytest.mark.parametrize(("n", "match", "at"), [(256, "exact", 0), (4096, "exact", 1), (3002, "nearest", 1)])
def test_the_locked_winner_runs_from_any_folder(project, queue, monkeypatch, n, match, at):
    monkeypatch.chdir("tmp")
    kernel = load_kernel(project / "scale.toml", queue, {"n": n})
    locked = read_lock(project / "autotune.lock").kernels[0].winners[at]
    assert (kernel.match, kernel.config) == (match, locked.formula.config)
    assert_scales(kernel, queue, n)


def test_a_winner_is_not_used_where_its_constraints_fail(project, queue):
    kernel = load_kernel("scale.toml", queue, {"n": 255})
    assert kernel.config["PER_ITEM"] == 1
    assert_scales(kernel, queue, 255)


def test_without_a_lock_file_the_database_answers_and_then_the_default(project, queue):
    Path("autotune.lock").unlink()
    assert [load_kernel("scale.toml", queue, {"n": n}).match for n in (4096, 512)] == ["exact", "nearest"]
    assert load_kernel("scale.toml", queue, db="none.db").match == "default"
    with pytest.raises(NoResultError, match="no winner"):
        load_kernel("scale.toml", queue, {"n": 512}, exact=True)


def test_winners_of_other_sources_are_not_used(project, queue, edit):
    edit("factor.h", "3", "3.0f")
    with pytest.warns(UserWarning, match="factor.h changed"):
        assert load_kernel("scale.toml", queue).match == "default"


def test_wrong_buffers_are_refused(project, queue):
    kernel, y = load_kernel("scale.toml", queue), array.empty(queue, 512, np.float32)
    for given, message in (
        ({}, "also needs x"),
        ({"xx": y}, "did you mean 'x'"),
        ({"x": np.zeros(256)}, "pass a pyopencl Buffer"),
        ({"x": array.empty(queue, 256, np.float64)}, "holds float64"),
        ({"x": y[1:]}, "is a view"),
        ({"x": y[::2]}, "is a view"),
        ({"x": y.reshape(16, 32).T}, "is a view"),
        ({"x": cl.Buffer(queue.context, cl.mem_flags.READ_ONLY, 64)}, "need 1024"),
    ):
        with pytest.raises(InputError, match=message):
            kernel(y=y, **given)


def test_it_loads_no_search_library(project):
    script = """
import os, sys
from autotune.build import load_kernel
from autotune.backends import open_runtime
from autotune.device.selection import choose_device
runtime = open_runtime(choose_device(os.environ.get("AUTOTUNE_DEVICE")))
assert load_kernel("scale.toml", runtime.queue, {"n": 512}).match == "nearest"
assert not sys.modules.keys() & {"optuna", "sklearn"}
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_fallback_that_would_stray_is_refused(twice, queue):
    Path("twice.toml").write_text(twice().read_text().replace('global = ["n"]', 'global = ["round_up(n, GROUP)"]'))
    with pytest.raises(NoResultError, match=r"nothing else is correct.*past its end"):
        load_kernel("twice.toml", queue, {"n": 250})


def test_a_size_that_the_build_verified_needs_no_wait(project, queue, device, monkeypatch):
    job = Job("scale.toml", {"n": [256, 4096]}, device=device.name, verify_sizes={"n": 3002})
    with pytest.raises(InputError, match=r"no winner is verified on .* at n=3002"):
        build_header(job, "scale.h", locked=True)
    assert not build_header(job, "scale.h").studies
    assert "{3002.0}, scale_make_1, AUTOTUNE_NEAREST" in Path("scale.h").read_text()
    monkeypatch.delattr(subprocess, "Popen")
    assert load_kernel("scale.toml", queue, {"n": 3002}).match == "nearest"


def test_fills_return_at_each_call_and_the_caller_needs_only_the_queue(device):
    code = """kernel void k(global const float *x, global float *sums, global float *y) {
        int i = get_global_id(0); y[i] += sums[i] += x[i]; }"""
    buffers = {"x": ("read", "random"), "sums": ("scratch", 10), "y": ("write", 0)}
    space = autotune.define_space(
        "k", code=code, parameters={"GROUP": [16]},
        buffers={n: {"type": "float32", "shape": [8, 8], "access": a, "fill": f} for n, (a, f) in buffers.items()},
        launch={"kernel": "k", "global": 64, "local": "GROUP", "arguments": list(buffers)},
    )  # fmt: skip
    queue = (runtime := open_runtime(device)).queue
    kernel = load_kernel(space, queue)
    del runtime  # and with it the context
    x, y = (array.to_device(queue, np.ones((8, 8), np.float32)) for _ in range(2))
    for _ in range(2):
        kernel(x=x, y=y)
        assert (y.get() == 11).all()
    for given, message in ((y, "would wipe"), (array.empty(queue, (8, 16), np.float32), "has the shape")):
        with pytest.raises(InputError, match=message):
            kernel(x=given, y=y)


def test_it_runs_every_step_on_buffers_or_on_the_applications_images(queue):
    code = """__kernel void advance(__read_only image2d_t old, __write_only image2d_t new) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagef(new, at, 2 * read_imagef(old, at));
    }"""
    image = {"type": "float4", "shape": [4, 8], "access": "readwrite", "image": True}
    launch = {"kernel": "advance", "global": [8, 4], "arguments": ["a", "b"], "repeat": 3, "swap": ["a", "b"]}
    kernel = load_kernel(
        autotune.define_space("step", code=code, buffers={"a": image, "b": image}, launch=launch), queue
    )
    ones = np.ones((4, 8, 4), np.float32)
    a, b = array.to_device(queue, ones), array.to_device(queue, ones)
    kernel(a=a, b=b)
    assert (a.get().max(), b.get().min()) == (4, 8)

    def picture(shape):
        form = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
        return cl.create_image(queue.context, cl.mem_flags.COPY_HOST_PTR, form, shape, hostbuf=ones)

    kernel(a=picture((8, 4)), b=b)
    assert b.get().min() == 8
    with pytest.raises(InputError, match=r"RGBA FLOAT image of the shape \(4, 8\)"):
        kernel(a=picture((4, 8)), b=b)
