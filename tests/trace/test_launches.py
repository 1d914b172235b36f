"""Offsets, null pointers, parts of buffers, images, structs and repeats, on the instance that studies use."""

import numpy as np
import pytest

from autotune.counters.sources import UnavailableError
from autotune.trace import Tracer

N = 4096
X, Y = ({"type": "float32", "shape": [N], "access": access} for access in ("read", "write"))
DIFFERS_WHEN_TRACED = "#ifdef as_float\n#define VALUE 1\n#else\n#define VALUE 2\n#endif"


def keys(declared, body, buffers, arguments, top="", launch=None, **more):
    code = f"{top}\n__kernel void k({declared}) {{ int i = get_global_id(0); {body} }}"
    launch = {"kernel": "k", "global": [N], "local": [32], "arguments": arguments} | (launch or {})
    return {"code": code, "buffers": buffers, "launch": [launch], **more}


def sound(instance):
    """The counters of a kernel in which nothing is found, and whose output is confirmed."""
    reading = Tracer().read(instance)
    assert (reading.findings, reading.note) == ([], "")
    return reading.counters


def touched(instance, name, writes=False):
    """The lanes that the whole pipeline reads or writes."""
    found, plan = Tracer().coverage(instance, [name]), instance.plan.buffers[name]
    assert (found.strays, instance.fault()) == ([], None)
    marks = np.zeros(plan.bytes // plan.element.dtype.itemsize, np.uint8)
    instance.runtime.read(found.marks, marks, found.starts[name, writes])
    return np.flatnonzero(marks).tolist()


def test_a_global_offset_and_a_null_pointer(make_instance):
    body = "y[i - get_global_offset(0)] = bias ? bias[i] : i < 100 ? x[i] : i;"
    declared = "__global float *x, __global float *y, __global float *bias"
    instance = make_instance(keys(declared, body, {"x": X, "y": Y}, ["x", "y", "null"], launch={"offset": [7]}))
    assert sound(instance)["global_loads"] == 93
    assert touched(instance, "x") == list(range(7, 100))


def test_parts_of_one_buffer(make_instance):
    def instance(*parts):
        buffers, launch = {"x": X | {"access": "readwrite"}}, {"global": [1024]}
        body = "float unused = from[i]; to[i] = 2;"
        return make_instance(
            keys("__global float *from, __global float *to", body, buffers, list(parts), launch=launch)
        )

    apart = instance("x[1024:2048]", "x[3072:]")
    assert sound(apart)["store_footprint_bytes"] == 4096
    assert touched(apart, "x", writes=True) == list(range(3072, 4096))
    [race] = Tracer().read(instance("x", "x[512:]")).findings
    [stray] = Tracer().read(instance("x[1024:2047]", "x[2048:]")).findings
    assert (race.kind, race.certain, stray.certain) == ("race", True, True)
    assert stray.text.endswith("reads outside from: 4 bytes at byte 4092")


def test_a_stray_load_reads_what_the_plain_kernel_does(make_instance):
    body = "y[i] = x[i + 1] == 0 ? 1 : 2;"
    reading = Tracer().read(
        make_instance(keys("__global float *x, __global float *y", body, {"x": X, "y": Y}, ["x", "y"]))
    )
    assert [(finding.kind, finding.certain) for finding in reading.findings] == [("out_of_bounds", True)]
    assert reading.counters["global_loads"] == N


def images(factor="2"):
    top = f"""{DIFFERS_WHEN_TRACED}
        __constant sampler_t edge = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
        float4 get(image2d_t, sampler_t, int2);
        float4 get(read_only image2d_t image, sampler_t how, int2 at) {{ return read_imagef(image, how, at); }}"""
    declared = "__read_only image2d_t small, image2d_t wide, __write_only image2d_t out, sampler_t given"
    body = f"""int2 at = (int2)(i, get_global_id(1));
        float4 sum = get(wide, given, at);
        for (int j = -1; j < 2; j++) sum += get(small, edge, at + j);
        if (i < get_image_width(out) - 1) write_imagef(out, at, {factor} * sum);"""
    wide = {"type": "float4", "shape": [64, 64], "access": "read", "image": True}
    small = wide | {"type": "uchar4", "image": {"channel_type": "UNORM_INT8"}}
    buffers = {"small": small, "wide": wide, "out": wide | {"access": "write"}}
    return keys(declared, body, buffers, [*buffers, "sampler(clamp)"], top, {"global": [64, 64], "local": [16, 4]})


def test_images_count_their_pixels_and_have_no_known_layout(make_instance):
    instance = make_instance(images())
    reading = Tracer().read(instance)
    counters = reading.counters
    assert (counters["global_loads"], counters["global_load_bytes"]) == (4 * N, (16 + 3 * 4) * N)
    assert (counters["global_stores"], counters["global_store_bytes"]) == (63 * 64, 63 * 64 * 16)
    assert not {"global_load_lines", "global_store_lines", "load_footprint_bytes"} & set(counters)
    assert reading.findings == [] and "are unknown" in reading.note and "output" not in reading.note
    assert len(touched(instance, "wide")) == 4 * N


@pytest.fixture
def differs_when_traced(device):
    if device.is_nvidia:
        pytest.skip("as_float is no macro there")


def test_a_written_image_is_compared(make_instance, differs_when_traced):
    with pytest.raises(UnavailableError, match=r"contradicts.* out\[0\]"):
        Tracer().read(make_instance(images("VALUE")))


def test_structs_are_compared_by_field(make_instance, differs_when_traced):
    def instance(change):
        top = f"{DIFFERS_WHEN_TRACED}\ntypedef struct {{ char tag; float lat; int id[2]; }} record;"
        body = f"record r = x[i]; r.lat = (r.lat + 1) * by.lat; r.id[1] = by.id[1]; {change}; y[i] = r;"
        buffers = {"x": X | {"type": "record"}, "y": Y | {"type": "record"}}
        declared, arguments = "__global record *x, __global record *y, record by", ["x", "y", "record(1, 2.5, 7, 8)"]
        structs = {"record": {"tag": "int8", "lat": "float32", "id": "int32[2]"}}
        return make_instance(keys(declared, body, buffers, arguments, top, structs=structs))

    assert sound(instance("r.lat *= 1 + VALUE * 1e-6f"))["global_store_bytes"] == 16 * N
    with pytest.raises(UnavailableError, match=r"y\[0\]\.id is 10 when traced, but 9"):
        Tracer().read(instance("r.id[1] += VALUE"))


def test_repeats_are_built_once_and_sampled(make_instance, monkeypatch):
    buffers = {"a": Y | {"access": "readwrite", "fill": 0}, "b": Y}
    body = "float step = old[i]; new[i] = step + 1; if (step < 500) new[i] = step + 1;"
    steps = {"repeat": 1000, "swap": ["a", "b"]}
    instance = make_instance(keys("__global float *old, __global float *new", body, buffers, ["a", "b"], launch=steps))
    sources, compile_ = [], instance.runtime.compile
    monkeypatch.setattr(instance.runtime, "compile", lambda s, *a, **k: sources.append(s) or compile_(s, *a, **k))
    reading = Tracer().read(instance)
    assert (reading.counters["global_loads"], reading.counters["global_stores"]) == (1000 * N, 1500 * N)
    assert reading.note == "k: repeats differ, and totals are estimated from 6 of 1000"
    assert instance.fault() is None
    assert len(touched(instance, "a", writes=True)) == N
    assert sum("_tr_state" in source for source in sources) == 2


def test_a_kernel_that_sees_the_runtimes_own_group_size(make_instance):
    space = keys("__global float *y", "y[i] = get_local_size(0);", {"y": Y}, ["y"])
    del space["launch"][0]["local"]
    reading = Tracer().read(make_instance(space))
    assert reading.counters["global_stores"] == N and "output" not in reading.note
