"""pyopencl programs, whose captured spaces are checked and tuned."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autotune
from autotune.capture.launches import Launch
from autotune.capture.log import LoggedArgument, Snapshot
from autotune.capture.signature import Parameter, Signature
from autotune.measurement import TrialError
from autotune.source.datatypes import DataType
from autotune.space.elements import OPENCL_NAMES, element_named
from autotune.space.writing import StructTables, toml_table

START = """
import sys, numpy as np, pyopencl as cl, pyopencl.array as cla
device = next(d for p in cl.get_platforms() for d in p.get_devices() if d.name.strip() == sys.argv[1])
context = cl.Context([device])
queue = cl.CommandQueue(context)
rng = np.random.default_rng(0)
def floats(n): return cla.to_device(queue, rng.random(n, np.float32))
"""
KINDS = '''
program = cl.Program(context, """
typedef struct { char tag; float gain; int2 at; } Item;
__kernel void structs(__global const Item *in, __global Item *out, Item by, float3 v, float lambda, ulong seed) {
    Item one = in[get_global_id(0)];
    one.gain = fmin(one.gain * by.gain + v.z, lambda), one.at += by.at + (int)(seed >> 62);
    out[get_global_id(0)] = one;
}
__kernel void images(__read_only image2d_t src, __write_only image2d_t dst, sampler_t sampler) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(dst, at, 0.5f * read_imagef(src, sampler, at + 1));
}
__kernel void sums(__global const float3 *x, __global float *sums, __local float *part, __global float *absent) {
    const float start[] = START;
    part[get_local_id(0)] = x[get_global_id(0)].y + (absent ? absent[0] : start[0]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!get_local_id(0)) sums[get_group_id(0)] = part[0] + part[get_local_size(0) - 1];
}""").build(["-DSTART={2}"])
item = np.dtype({"names": ["tag", "gain", "at"], "formats": ["i1", "f4", "2i4"], "offsets": [0, 4, 8]})
items = np.zeros(64, item)
items["gain"], items["at"] = rng.random(64), rng.integers(9, size=(64, 2))
given, out = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=items) for _ in "ab")
by = np.array([(1, 0.1, (2, 3))], item).tobytes()
scalars = np.float32([1, 2, 3, 0]).tobytes(), np.float32("inf"), np.uint64(2**63)
program.structs(queue, (64,), None, given, out, by, *scalars)
form = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNORM_INT8)
pixels = rng.integers(256, size=(8, 16, 4), dtype=np.uint8)
src, dst = (cl.create_image(context, cl.mem_flags.COPY_HOST_PTR, form, (16, 8), hostbuf=pixels) for _ in "ab")
sampler = cl.Sampler(context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
program.images(queue, (16, 8), None, src, dst, sampler)
x, sums = floats(4 * 64), floats(4)
program.sums(queue, (64,), (16,), x.data, sums.data, cl.LocalMemory(64), None)
(2 * x).get()
'''
TWO_COSTS = '''
program = cl.Program(context, """
__kernel void slow(__global float *x) { for (int r = 0; r < 999; r++) x[get_global_id(0)] = sin(x[get_global_id(0)]); }
__kernel void fast(__global float *x) { x[get_global_id(0)] += get_local_id(0); }""").build()
x = floats(1024)
program.fast(queue, (1024,), (64,), x.data)
program.slow(queue, (1024,), (1,), x.data)
queue.finish()
'''


@pytest.fixture
def captured(device):
    def run(code):
        Path("program.py").write_text(START + code)
        capture = autotune.capture_program([sys.executable, "program.py", device.name])
        assert capture.status == 0 and all(kernel.space for kernel in capture.kernels), capture
        return {Path(kernel.space).stem: tomllib.loads(Path(kernel.space).read_text()) for kernel in capture.kernels}

    return run


def test_every_kind_of_argument(captured, make_instance):
    spaces = captured(KINDS)
    structs, images, sums = (spaces[name] for name in ("structs", "images", "sums"))
    assert structs["structs"] == {"Item": {"tag": "int8", "gain": "float32", "at": "int32x2"}}
    assert structs["sizes"]["by_gain"] == 0.1 and structs["launch"][0]["arguments"][-1] == "bytes(0000000000000080)"
    assert np.load(Path("captured", structs["buffers"]["out"]["answer"]["file"]))["at"].min() >= 4
    assert images["buffers"]["src"]["shape"] == [8, 16] and images["buffers"]["dst"]["access"] == "write"
    assert images["launch"][0]["arguments"][2] == "sampler(clamp_to_edge, nearest)"
    assert sums["launch"][0]["arguments"] == ["x", "sums", "local(64)", "null"] and "parameters" not in sums
    assert len(spaces) == 4  # with pyopencl's own, which includes its headers
    for name in spaces:
        assert make_instance(f"captured/{name}.toml").verify() > 0

    source = Path("captured/sums/sums.cl")
    source.write_text(source.read_text().replace("get_local_size(0) - 1", "get_local_size(0) - 2"))
    with pytest.raises(TrialError, match="the recorded answer is"):
        make_instance("captured/sums.toml")


def test_a_folder_is_tuned_by_share_and_says_what_the_program_gains(captured, cli, calibrated_db):
    captured(TWO_COSTS)
    Path("captured/broken.toml").write_text("source = 1")
    options = "--trials", 3, "--counters", "none", "--strategy", "random", "--rewrites", "group"
    slow, fast, broken = cli("tune", "captured", *options, "--json", status=1).json
    assert (slow["kernel"], fast["kernel"], fast["trials"]) == ("slow", "fast", 1) and "broken.toml" in broken["error"]
    time_ms, other_ms = (k["time_ms"] for k in json.loads(Path("captured/capture.json").read_text())["kernels"])
    assert slow["saved_ms"] == pytest.approx(time_ms - time_ms / slow["speedup"])
    gain = (time_ms + other_ms) / (time_ms + other_ms - slow["saved_ms"])
    wanted = f"Modelled gain: {gain:.2f}x in device time" if gain > 1 else "gains nothing"
    assert wanted in cli("tune", "captured", *options, status=1).stdout
    assert "leave out --study" in cli("tune", "captured", "--study", "one", status=2).stderr


def test_the_example(cli, built_app):
    shutil.copytree(Path(__file__).parents[2] / "examples/plain", "example", ignore=shutil.ignore_patterns("heat"))
    subprocess.run(["make", "-C", "example"], check=True)
    done = cli("capture", "--", "sh", "-c", "cd example && ./heat 64 3")
    assert "the middle row's mean is" in done.stdout
    assert {checked["space"] for checked in cli("check", "captured", "--json").json} == {"diffuse", "row_means"}


def test_an_include_is_taken_as_it_was_at_each_build(captured):
    spaces = captured("""
import os
for value in (3, 4, 3):
    open("value.h", "w").write(f"#define VALUE {value}")
    source = '#include "value.h"\\n__kernel void k(__global float *x) { x[get_global_id(0)] = VALUE; }'
    program = cl.Program(context, source).build(["-I", os.getcwd()])
    os.remove("value.h")
    program.k(queue, (8,), None, floats(8).data).wait()
""")
    folders = [Path("captured", spaces[name]["source"]).parent for name in ("k", "k-2")]
    found = {(folder / "value.h").read_text(): np.load(folder / "x.answer.npy")[0] for folder in folders}
    assert found == {"#define VALUE 3": 3, "#define VALUE 4": 4} and len(spaces) == 2


@given(st.sampled_from(["float16", "float32", "float64", "int8", "uint32", "int64", "float32x4"]), st.data())
def test_a_scalar_reads_back_to_the_bit(device, name, data):
    element = element_named(name)
    raw = data.draw(st.binary(min_size=element.bytes, max_size=element.bytes))
    datatype = DataType("float", OPENCL_NAMES[element.base] + "4" * (element.lanes > 1), element.bytes)
    snapshot = Snapshot("", 1, 0, "", "", "", [LoggedArgument(len(raw), raw.hex())], [], [], [], [1], 0)
    launch = Launch(snapshot, Signature(None, [Parameter("in", datatype, frozenset())]), StructTables(), [])
    keys = tomllib.loads(toml_table("sizes", launch.numbers)) | {"code": ""}
    keys["buffers"] = {"y": {"type": "int8", "shape": [1], "access": "write"}}
    space = autotune.define_space("k", **keys, launch={"kernel": "k", "global": [1], "arguments": launch.arguments})
    assert space.plan({}, device).launches[0].arguments[0].data == raw
