"""Structs, images, null pointers, offsets, shared buffers, repeats and recorded answers, on real kernels."""

import contextlib

import numpy as np
import pytest

import autotune
from autotune.build.entry import formula
from autotune.errors import InputError, NoResultError
from autotune.measurement import Depth, TrialError
from autotune.source.front_end import FrontEnd
from autotune.space.plan import geometry
from autotune.space.reader import read_space
from autotune.space.writing import StructTables
from autotune.study.problem import DeviceProblem, Target

N = 256
X, Y = ({"type": "float32", "shape": [N], "access": access} for access in ("read", "write"))
PLACE = "typedef struct { char tag; float lat; int id[2]; } Place;"
STRUCTS = {"Place": {"tag": "int8", "lat": "float32", "id": "int32[2]"}}
PLACES = {"type": "Place", "shape": [N]}


def keys(declared, body, buffers, arguments, top="", launch=None, **more):
    code = f"{top}\n__kernel void k({declared}) {{ int i = get_global_id(0); {body} }}"
    launch = {"kernel": "k", "global": [N], "local": [32], "arguments": arguments} | (launch or {})
    return {"code": code, "buffers": buffers, "launch": [launch], **more}


def outputs(instance):
    instance.verify()
    return instance._workload.outputs()


def test_a_null_pointer_and_a_global_offset(make_instance):
    body = "y[i - 7] = bias ? bias[0] : i;"
    space = keys("__global float *y, __global float *bias", body, {"y": Y}, ["y", "null"], launch={"offset": [7]})
    assert outputs(make_instance(space))["y"].tolist() == list(range(7, N + 7))


def test_a_buffer_passed_twice_and_in_part(make_instance):
    parameters = "__global float *all, __global float *half_, __global uint *same"
    data = np.arange(1024, dtype=np.float32)
    buffers = {"x": {"fill": data, "access": "readwrite"}}
    space = keys(parameters, "half_[i] = all[i] + as_float(same[i]);", buffers, ["x", "x[512:768]", "x"])
    assert outputs(make_instance(space))["x"].tolist() == [*range(512), *range(0, 512, 2), *range(768, 1024)]


@pytest.mark.parametrize("where", ["launch", "pipeline"])
def test_time_steps_swap_their_buffers(make_instance, where):
    buffers = {"a": Y | {"access": "readwrite", "fill": 1}, "b": Y}
    steps = {"repeat": 5, "swap": ["a", "b"]}
    more = {"launch": steps} if where == "launch" else steps
    space = keys("__global const float *old, __global float *new", "new[i] = 2 * old[i];", buffers, ["a", "b"], **more)
    result = outputs(make_instance(space))
    assert (result["a"][0], result["b"][0]) == (16, 32)


def test_a_long_pipeline_has_the_shape_of_its_largest_launch():
    counters = geometry([((64,), (8,))] * 500 + [((256,), (16,))] + [((256,), (32,))] * 499, 32)
    assert (counters["launches"], counters["group_size"], counters["group_width"]) == (1000, 16, 16)


def test_the_runtime_chooses_the_local_size_where_the_space_says(device, tmp_path):
    launch = {"local": ["GROUP"], "auto_local": "GROUP == 0"}
    given = keys("__global float *y", "y[i] = i;", {"y": Y}, ["y"], launch=launch, parameters={"GROUP": [0, 48, 64]})
    problem = DeviceProblem(Target(read_space(given, "k", "test", tmp_path), device))
    configs = list(map(problem.candidates.config, problem.candidates.rows))
    assert [problem.recipe(config).launches[0].local_size for config in configs] == [None, [64]]


def test_partial_groups_and_a_local_size_left_to_the_runtime_reach_a_header(device, tmp_path):
    launch = {"local": ["GROUP"], "auto_local": "GROUP == 0", "partial_groups": True, "repeat": 3}
    given = keys("__global float *y", "y[i] = i;", {"y": Y}, ["y"], launch=launch, parameters={"GROUP": [0, 48]})
    problem = DeviceProblem(Target(read_space(given, "k", "test", tmp_path), device))
    assert [formula(problem, {"GROUP": size}).launches[0].local_size for size in (0, 48)] == [[0], [48]]
    assert problem.candidates.known(problem.candidates.rows)["work_groups"][1] == 3 * 6


def test_a_space_needs_no_parameter(device, tmp_path):
    space = read_space(keys("__global float *y", "y[i] = i;", {"y": Y}, ["y"]), "k", "test", tmp_path)
    study = autotune.tune(space, device=device, counters="none")
    assert (study.best, len(study.trials)) == ({}, 1)
    assert autotune.explain_study(study).summary


@pytest.mark.parametrize(
    "declaration",
    [
        "struct { char a; double b; short c[3]; float3 d; }",
        "struct __attribute__((packed)) { char a; float b; }",
        "struct __attribute__((aligned(32))) { float a, b; }",
        "struct { struct { uchar x; int y; } inner[2]; union { int u; float f; }; __global float *p; long last; }",
    ],
)
def test_a_struct_is_laid_out_as_the_device_does(make_instance, tmp_path, declaration):
    top = f"typedef {declaration} S;"
    (tmp_path / "s.cl").write_text(f"{top} __kernel void k(__global S *s) {{}}")
    tables = StructTables()
    element = tables.element(FrontEnd(tmp_path / "s.cl", [], [], {}).parsed.parameter_types("k")[0].target)
    last = element.struct.fields[-1]
    body = f"S s; y[i] = i ? sizeof(S) : (char *)&s.{last.name} - (char *)&s;"
    space = keys("__global float *y", body, {"y": Y}, ["y"], top)
    assert outputs(make_instance(space))["y"][:2].tolist() == [last.offset, element.bytes]


def test_structs_by_value_and_in_arrays_reach_the_reference_by_field(make_instance):
    def reference(places):
        moved = places.copy()
        moved["lat"], moved["id"] = places["lat"] * 2.5, places["id"] + [7, 8]
        return {"moved": moved}

    body = "Place p = places[i]; p.lat *= by.lat; p.id[0] += by.id[0]; p.id[1] += by.id[1]; moved[i] = p;"
    buffers = {"places": PLACES | {"access": "read"}, "moved": PLACES | {"access": "write"}}
    parameters, arguments = "__global Place *places, __global Place *moved, Place by", ["places", "moved"]
    space = keys(parameters, body, buffers, [*arguments, "Place(1, 2.5, 7, 8)"], PLACE, structs=STRUCTS)
    assert make_instance(space | {"reference": reference}).verify() > 0
    space["launch"][0]["arguments"][2] = "Place(1, 2.5, 7, 9)"
    with pytest.raises(TrialError, match=r"moved\[0\]\.id\[1\] is \d+; expected"):
        make_instance(space | {"reference": reference}).verify()


def test_each_field_has_the_tolerance_of_its_type_on_every_input(device, tmp_path):
    body = """Place p = places[i]; moved[i].tag = p.tag; moved[i].id[0] = p.id[0];
        moved[i].id[1] = 1000000 + (MODE == 2);
        if (MODE != 3 || i) moved[i].lat = i ? (MODE == 4 ? fabs(p.lat) : p.lat) * (MODE == 1 ? 1.000001f : 1) : 0;
        if (MODE == 5 && !i) moved[256].tag = 1;"""
    buffers = {"places": PLACES | {"access": "read"}, "moved": PLACES | {"access": "write"}}
    given = keys("__global Place *places, __global Place *moved", body, buffers, ["places", "moved"], PLACE)
    given |= {"structs": STRUCTS, "parameters": {"MODE": list(range(6))}}
    problem = DeviceProblem(Target(read_space(given, "k", "test", tmp_path), device))
    with contextlib.closing(problem.evaluator()) as evaluator:
        reasons = [evaluator.submit({"MODE": mode}).result().reason for mode in range(6)]
        rounded, unsigned = evaluator.cross_check([{"MODE": 1}, {"MODE": 4}], Depth.FINALIST)
    assert reasons[:2] == [None, None] and reasons[4] is None and rounded is None
    assert "moved[0].id[1] is 1000001" in reasons[2] and "moved[0].lat" in reasons[3] and "past its end" in reasons[5]
    assert "values of both signs" in unsigned and ".lat is" in unsigned


def test_images_and_samplers(make_instance):
    parameters = "__read_only image2d_t src, __write_only image2d_t dst, sampler_t sampler"
    body = "int2 at = (int2)(i, get_global_id(1)); write_imagef(dst, at, read_imagef(src, sampler, at + (int2)(1, 0)));"
    pixels = np.random.default_rng(0).integers(256, size=(8, 32, 4), dtype=np.uint8)
    source = {"type": "uchar4", "shape": [8, 32], "fill": pixels, "image": {"channel_type": "UNORM_INT8"}}
    buffers = {"src": source | {"access": "read"}, "dst": {"type": "float4", "shape": [8, 32], "access": "write"}}
    buffers["dst"]["image"] = True
    launch = {"global": [32, 8], "local": [8, 4]}
    space = keys(parameters, body, buffers, ["src", "dst", "sampler(clamp_to_edge)"], launch=launch)
    expected = pixels[:, np.minimum(np.arange(32) + 1, 31)] / 255
    np.testing.assert_allclose(outputs(make_instance(space))["dst"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "shape", "place"),
    [
        ("1d", [64], "i"),
        ("1d_buffer", [64], "i"),
        ("1d_array", [4, 16], "(int2)(i % 16, i / 16)"),
        ("2d_array", [2, 4, 8], "(int4)(i % 8, i / 8 % 4, i / 32, 0)"),
        ("3d", [2, 4, 8], "(int4)(i % 8, i / 8 % 4, i / 32, 0)"),
    ],
)
def test_every_kind_of_image(make_instance, device, kind, shape, place):
    if device.is_nvidia and kind == "1d_array":
        pytest.skip("NVIDIA's driver copies a buffer only to the first image of such an array")
    pixels = np.arange(N, dtype=np.float32).reshape(*shape, 4)
    buffers = {
        "x": {"type": "float4", "shape": shape, "access": "read", "fill": pixels, "image": {"kind": kind}},
        "y": Y,
    }
    declared, body = f"image{kind}_t x, __global float4 *y", f"y[i] = read_imagef(x, {place});"
    space = keys(declared, body, buffers, ["x", "y"], launch={"global": [64]})
    assert outputs(make_instance(space))["y"].tolist() == list(range(N))


def recorded(folder, body, answer, unwritten=0, **more):
    np.save(folder / "x.npy", np.linspace(1, 2, N, dtype=np.float32))
    np.save(folder / "y.npy", answer(np.load(folder / "x.npy")).astype(np.float32))
    buffers = {"x": X | {"fill": {"file": "x.npy"}}, "y": Y | {"answer": {"file": "y.npy", "unwritten": unwritten}}}
    given = keys("__global const float *x, __global float *y, int n", body, buffers, ["x", "y", "int32(n)"], **more)
    return read_space(given | {"sizes": {"n": N}}, "k", "test", folder)


def test_the_default_must_give_the_recorded_answer(make_instance, tmp_path):
    assert make_instance(recorded(tmp_path, "y[i] = 2 * x[i];", lambda x: 2 * x)).verify() > 0
    with pytest.raises(TrialError, match=r"y\[0\] is 2.002, but the recorded answer is 2.0"):
        make_instance(recorded(tmp_path, "y[i] = 2.002f * x[i];", lambda x: 2 * x))
    with pytest.raises(TrialError, match="2 values of y are unwritten; the recorded launch left at most 1"):
        make_instance(recorded(tmp_path, "if (i > 1) y[i] = 2 * x[i];", lambda x: 2 * x, unwritten=1))


def test_a_recorded_answer_may_differ_by_what_rounding_can_do(make_instance, tmp_path):
    """A second difference cancels all but the rounding of its inputs."""

    def elsewhere(x):
        wide = x.astype(np.float64) ** 2
        return np.pad(wide[:-2] + wide[2:] - 2 * wide[1:-1], 1)

    body = "y[i] = i && i < n - 1 ? x[i - 1] * x[i - 1] + x[i + 1] * x[i + 1] - 2 * x[i] * x[i] : 0;"
    instance = make_instance(recorded(tmp_path, body, elsewhere))
    assert not np.allclose(outputs(instance)["y"], np.load(tmp_path / "y.npy"), rtol=1e-3, atol=0)


def test_a_winner_must_be_right_on_the_other_launches(device, tmp_path):
    np.save(tmp_path / "fewer.npy", np.where(np.arange(N) < 100, 2 * np.linspace(1, 2, N, dtype=np.float32), 0))
    also = [{"sizes": {"n": 100}, "buffers": {"y": {"answer": {"file": "fewer.npy"}}}}]
    body = "y[i] = UNGUARDED || i < n ? 2 * x[i] : 0;"
    space = recorded(tmp_path, body, lambda x: 2 * x, also=also, parameters={"UNGUARDED": [0, 1]})
    with contextlib.closing(DeviceProblem(Target(space, device)).evaluator()) as evaluator:
        assert evaluator.submit({"UNGUARDED": 1}).result().ok
        assert "on also[0]: y[100] is" in evaluator.cross_check([{"UNGUARDED": 1}], Depth.FINALIST)[0]
    with pytest.raises(NoResultError, match=r"the default is wrong on also\[0\]"):
        autotune.check(recorded(tmp_path, "y[i] = 2 * x[i];", lambda x: 2 * x, also=also), device=device)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"structs": {"S": {"a": "flaot"}}}, "did you mean 'float"),
        ({"structs": {"S": {"a": "int32", "b": "int32 at 2"}}}, "overlaps the field before it"),
        ({"structs": {"float4": {"a": "int32"}}}, "rename the struct"),
        ({"swap": ["x", "y"]}, "add repeat"),
        ({"repeat": 2, "swap": ["x", "z"]}, "unknown buffer 'z'"),
        ({"repeat": 10**9}, "may have 1000 launches"),
        ({"also": [{"sizes": {"m": 1}}]}, r"also\[0\].sizes.m: unknown key"),
        ({"buffers": {"x": X, "y": Y | {"type": "float64", "image": True}}}, "at most 32 bits"),
        ({"buffers": {"x": X, "y": Y | {"image": {"order": "RGBA"}}}}, 'type = "float32x4"'),
        ({"arguments": ["x[200:300]", "y"]}, "not a part of its 256 elements"),
        ({"arguments": ["x", "sampler(linear, nearest)"]}, "one filter"),
        ({"arguments": ["x", "bytes(123)"]}, "two hexadecimal digits"),
    ],
)
def test_bad_input_names_its_fix(device, tmp_path, change, message):
    given = keys("", "", {"x": X, "y": Y}, change.get("arguments", ["x", "y"]))
    given |= {key: value for key, value in change.items() if key != "arguments"}
    with pytest.raises(InputError, match=message):
        read_space(given, "k", "test", tmp_path).plan({}, device)
