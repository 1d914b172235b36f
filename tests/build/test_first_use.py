import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import autotune
from autotune.backends.opencl.discovery import handles
from autotune.build import load_kernel
from autotune.options import TuneOptions

QUICKLY = TuneOptions(counters="none")
BUFFERS = {"y": {"type": "float32", "shape": 256, "access": "readwrite"}}


@pytest.fixture
def queue(device):
    context = cl.Context([handles()[device.index]])
    yield cl.CommandQueue(context)


def space(body, **keys):
    code = f"__kernel void k(__global float *y) {{ const int i = get_global_id(0); {body} }}"
    launch = {"kernel": "k", "global": 256, "local": 16, "arguments": ["y"]}
    keys = {"parameters": {"WAY": [0, 1, 2]}, "buffers": BUFFERS} | keys
    return autotune.define_space("k", code=code, launch=launch, **keys)


def statuses():
    return {trial.config["WAY"]: trial.measurement.status for trial in autotune.load_study().trials}


def test_the_first_call_tunes_on_its_arrays_runs_once_and_is_remembered(queue):
    # The second way is wrong only for a value that the application has.
    adding = space("y[i] += WAY == 1 && y[i] == 123456 ? 0 : 1000;", reference=lambda y: {"y": y + 1000})
    values = np.arange(256, dtype=np.float32) + 123400
    kernel, y = load_kernel(adding, queue, tune=QUICKLY), cla.to_device(queue, values)
    assert (kernel.match, autotune.list_studies()) == ("default", [])
    kernel(y=y)
    assert np.array_equal(y.get(), values + 1000)
    assert (kernel.match, statuses()) == ("exact", {0: "ok", 1: "wrong_result", 2: "ok"})
    updated, later = autotune.load_study().updated, load_kernel(adding, queue, tune=True)
    for either in (kernel, later):
        either(y=y.data).wait()
    assert np.array_equal(y.get(), values + 3000)
    assert (later.match, later.config, autotune.load_study().updated) == ("exact", kernel.config, updated)


def test_a_winner_must_be_right_on_the_spaces_own_inputs_too(queue):
    """Its reference has a fixed answer, which says nothing of the application's arrays."""
    fixed = {"y": BUFFERS["y"] | {"fill": np.arange(256, dtype=np.float32)}}
    body = "float x = y[i]; for (int n = 0; n < (WAY ? 0 : 9999); ++n) x = fabs(-x) + (x < -1);"
    body += "y[i] = WAY && x < 9 ? x : 2 * x;"
    doubling = space(body, buffers=fixed, reference=lambda: {"y": 2 * np.arange(256)}, parameters={"WAY": [0, 1]})
    kernel, y = load_kernel(doubling, queue, tune=QUICKLY), cla.to_device(queue, np.arange(256, dtype=np.float32) + 9)
    kernel(y=y)
    assert (kernel.config, y.get()[0]) == ({"WAY": 0}, 18)


def test_arrays_whose_shape_is_tuned_are_refused_at_once(queue):
    padded = space("y[i] += 1;", buffers={"y": BUFFERS["y"] | {"shape": "256 + WAY"}}, reference=lambda y: {"y": y})
    with pytest.raises(autotune.InputError, match=r"depend on WAY.*autotune tune"):
        load_kernel(padded, queue, tune=True)
