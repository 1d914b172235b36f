"""Each thing that a space can say, run for real."""

import numpy as np
import pytest

import autotune
from autotune.errors import InputError


def space(code, buffers, arguments=None, parameters=None, items=64, **keys):
    launch = {"kernel": keys.pop("kernel", "k"), "global": items, "arguments": arguments or list(buffers)}
    parameters = parameters or {"V": [0, 1, 2]}
    return autotune.define_space("k", code=code, parameters=parameters, buffers=buffers, launch=launch, **keys)


def vector(type, access, shape=64, **keys):
    return {"type": type, "shape": shape, "access": access, **keys}


def statuses(measured):
    return [measurement.status for measurement in measured]


def test_arrays_and_functions_given_in_code(evaluate):
    code = """kernel void k(global const int *x, global int *y) {
        int i = get_global_id(0); y[i] += x[i] * (V < 2 ? 3 : 4); }"""
    buffers = {"x": np.arange(64, dtype=np.int32), "y": {"fill": np.ones(64, np.int32), "access": "readwrite"}}
    measured = evaluate(space(code, buffers, reference=lambda x, y: {"y": y + 3 * x}), {}, {"V": 1}, {"V": 2})
    assert statuses(measured) == ["ok", "ok", "wrong_result"]  # so `y` is restored before every launch
    assert len(measured[0].samples_ms) >= 3
    assert measured[2].reason.startswith("y[1] is 5; expected 4")


def test_an_unwritten_byte_shows_whatever_its_value(evaluate):
    code = "kernel void k(global uchar *y) { int i = get_global_id(0); if (V == 0 || i != V) y[i] = i; }"
    made = space(code, {"y": vector("uint8", "write", 256)}, parameters={"V": [0, 0x85, 0xA5]}, items=256)
    assert statuses(evaluate(made, {}, {"V": 0x85}, {"V": 0xA5})) == ["ok", "wrong_result", "wrong_result"]


@pytest.mark.parametrize(("type", "error"), [("float4", 1e-2), ("float3", 1e-2), ("double2", 1e-7), ("long", 1)])
def test_vector_and_wide_types(evaluate, type, error):
    code = f"""kernel void k(global const {type} *x, global {type} *y, {type} c) {{
        y[get_global_id(0)] = x[get_global_id(0)] * c + ({type})({type.rstrip("234")})(V * {error}); }}"""
    made = space(
        code,
        {"x": vector(type, "read"), "y": vector(type, "write")},
        ["x", "y", f"{type}(2)"],
        reference=lambda x: {"y": 2 * x},
    )
    assert statuses(evaluate(made, {}, {"V": 1})) == ["ok", "wrong_result"]


def test_halves_are_compared_as_numbers(evaluate):
    code = """kernel void k(global const half *x, global half *y) {
        int i = get_global_id(0); vstore_half(vload_half(i, x) * V, i, y); }"""
    buffers = {"x": vector("float16", "read"), "y": vector("float16", "write")}
    made = space(code, buffers, parameters={"V": ["1.0f", "1.002f", "1.1f"]})
    assert statuses(evaluate(made, {"V": "1.002f"}, {"V": "1.1f"})) == ["ok", "wrong_result"]


def test_tolerance_follows_the_scale_of_the_data(evaluate):
    code = """kernel void k(global const float *x, global float *y) {
        int i = get_global_id(0); y[i] = x[i] * (i ? 1e-9f + V * 1e-11f : 1e20f); }"""
    made = space(code, {"x": vector("float32", "read"), "y": vector("float32", "write")})
    assert statuses(evaluate(made, {"V": 1})) == ["wrong_result"]


def test_generated_inputs_can_tune_the_layout(evaluate):
    def inputs(rng, PAD):
        return {"x": np.pad(rng.random((64, 2)), [(0, 0), (0, PAD)])}

    code = """kernel void k(global const float *x, global float *y) {
        int at = get_global_id(0) * (2 + min(PAD, 1)); y[get_global_id(0)] = x[at] + x[at + 1]; }"""
    buffers = {"x": vector("float32", "read", [64, "2 + PAD"]), "y": vector("float32", "write")}
    for reference in ({}, {"reference": lambda x: {"y": x.sum(axis=1)}}):
        made = space(code, buffers, parameters={"PAD": [0, 1, 2]}, inputs=inputs, **reference)
        assert statuses(evaluate(made, {"PAD": 1}, {"PAD": 2})) == ["ok", "wrong_result"]


def test_a_custom_check_for_output_in_no_fixed_order(evaluate):
    code = """kernel void k(global const int *x, global int *y, global int *count) {
        y[atomic_inc(count)] = x[get_global_id(0)] + V / 2; }"""
    buffers = {
        "x": vector("int32", "read"),
        "y": vector("int32", "write"),
        "count": vector("int32", "scratch", 1, fill=0),
    }
    measured = evaluate(
        space(code, buffers, verify=lambda x, y: sorted(x) == sorted(y) or "not a permutation"), {"V": 1}, {"V": 2}
    )
    assert statuses(measured) == ["ok", "wrong_result"]
    assert measured[1].reason.endswith("not a permutation")


def test_kernel_names_options_includes_and_spaced_macros(evaluate, tmp_path):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers" / "one.h").write_text('#include "../two.h"\n')
    (tmp_path / "two.h").write_text("#define TWO 2\n")
    code = """#include <one.h>
        kernel void k_a(global int *y) { y[get_global_id(0)] = (WORD)TWO; }
        kernel void k_b(global int *y) { y[get_global_id(0)] = 1 + EXTRA; }"""
    made = space(
        code, {"y": vector("int32", "write")}, parameters={"KIND": ["a", "b"], "FLAG": ["-DEXTRA=1", "-DEXTRA=2"]},
        kernel="k_{KIND}", options=["-I", "my headers", "{FLAG}"], defines={"WORD": "unsigned int"},
    )  # fmt: skip
    assert statuses(evaluate(made, {"KIND": "b"}, {"KIND": "b", "FLAG": "-DEXTRA=2"})) == ["ok", "wrong_result"]


def test_fills(evaluate, tmp_path):
    np.save(tmp_path / "z.npy", np.arange(64))

    def verify(x, y, z, out):
        return -5 <= x.min() < 0 < x.max() <= 5 and (y == 7).all() and (out == x + y + np.arange(64)).all()

    code = """kernel void k(global int *x, global int *y, global int *z, global int *out) {
        int i = get_global_id(0); out[i] = x[i] + y[i] + z[i] + V; }"""
    fills = {"x": {"low": -5, "high": 5}, "y": 7, "z": {"file": "z.npy"}}
    buffers = {name: vector("int32", "read", fill=fill) for name, fill in fills.items()} | {
        "out": vector("int32", "write")
    }
    assert statuses(evaluate(space(code, buffers, verify=verify, cache="cold"), {})) == ["ok"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"arguments": ["y"]}, r"arguments: k takes 2 arguments \(y, a\), but 1 are given"),
        ({"arguments": ["y", "int32(1)"]}, r"arguments\[1\].*pass \"float32\(VALUE\)\""),
        ({"arguments": ["y", "y"]}, r"arguments\[1\].*pass a scalar"),
        ({"buffers": {"y": vector("int32", "write")}}, r"arguments\[0\].*y holds int32"),
        ({"kernel": "kk"}, "kernel: the source has no kernel 'kk'; did you mean 'k'"),
        ({"buffers": {"y": vector("float32", "write", 2**45)}}, r"buffers.y: needs 131,072.00 GiB"),
        ({"reference": lambda: {"y": np.ones(3)}}, r"reference: y has the shape \(3,\)"),
        ({"reference": lambda: np.ones(64)}, "reference: it must return a dict"),
        ({"reference": lambda: 1 / 0}, r"reference: ZeroDivisionError.*line \d+"),
    ],
)
def test_mistakes_that_only_running_shows(evaluate, keys, message):
    code = "kernel void k(global float *y, float a) { y[get_global_id(0)] = a + V; }"
    with pytest.raises(InputError, match=message):
        evaluate(
            space(code, **{"buffers": {"y": vector("float32", "write")}, "arguments": ["y", "float32(1)"]} | keys), {}
        )
