"""Configurations that pass a trial and are wrong all the same, and correct ones that only look suspicious.

In each kernel V=0 is the default. A verdict is None for a configuration that may win, and otherwise the reason.
"""

import contextlib
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autotune
from autotune.errors import NoResultError
from autotune.measure.further_inputs.sets import Distribution, Range, has_structure
from autotune.study.problem import DeviceProblem, Target
from autotune.study.verifier import Verifier

N = 4096


def buffer(access, type="float32", shape=N, **keys):
    return {"type": type, "shape": shape, "access": access, **keys}


XY = {"x": buffer("read"), "y": buffer("write")}
RELU = {"y": buffer("readwrite")}, {"reference": lambda y: {"y": y.clip(0)}}
C_TYPES = {"float32": "float", "int32": "int", "float16": "half", "float64": "double", "uint8": "uchar"}
C_TYPES |= {"uint32": "uint", "int64": "long"}


@pytest.fixture
def verdicts(device):
    def run(body, buffers, variants, items=N, local=64, **keys):
        types = {name: C_TYPES[b["type"] if isinstance(b, dict) else b.dtype.name] for name, b in buffers.items()}
        signature = ", ".join(f"global {type} *{name}" for name, type in types.items())
        space = autotune.define_space(
            "k", code=f"kernel void k({signature}) {{ int i = get_global_id(0); const int n = {N};\n{body}\n}}",
            parameters={"V": list(range(variants + 1))}, buffers=buffers,
            launch={"kernel": "k", "global": items, "local": local, "arguments": list(buffers)}, **keys,
        )  # fmt: skip
        problem = DeviceProblem(Target(space, device))
        with contextlib.closing(problem.evaluator()) as evaluator:
            verifier = Verifier(evaluator, problem.default)
            return [verifier.in_full({"V": variant}).reason for variant in range(1, variants + 1)]

    return run


def assert_match(reasons, *patterns):
    for reason, pattern in zip(reasons, patterns, strict=True):
        assert reason is None if pattern is None else re.search(pattern, reason or "it passed"), reasons


@pytest.mark.parametrize("keys", [{}, {"reference": lambda x: {"y": 2 * np.abs(x)}}], ids=["default", "reference"])
def test_shortcuts_that_hold_only_from_0_to_1(verdicts, keys):
    body = "float v = fabs(x[i]); y[i] = 2 * (V == 1 ? x[i] : V == 2 ? fmin(v, 50) : V == 3 ? (v + 0.1f) - 0.1f : v);"
    assert_match(verdicts(body, XY, 4, **keys), "both signs", "large values", "small values", None)


@pytest.mark.parametrize(
    ("type", "shortcut"),
    [("int32", "(int)(float)x[i]"), ("uint32", "x[i] & 0x7FFFFFFF"), ("int64", "(int)x[i]")],
)
def test_shortcuts_that_lose_high_bits(verdicts, type, shortcut):
    buffers = {"x": buffer("read", type), "y": buffer("write", type)}
    body = f"y[i] = V == 0 ? x[i] / 2 : V == 1 ? ({shortcut}) / 2 : (x[i] - x[i] % 2) >> 1;"
    assert_match(verdicts(body, buffers, 2), "wide range", None)


def test_whole_numbers_may_be_summed_in_narrower_parts(verdicts):
    body = """long sum = 0;
        for (int j = 0; j < n; j += 16) {
            uint part = 0;
            for (int k = j; k < j + 16; k++) if (V) part += x[k]; else sum += x[k];
            sum += part;
        }
        y[i] = sum + i;"""
    assert verdicts(body, {"x": buffer("read", "uint32"), "y": buffer("write", "int64", 64)}, 1, items=64) == [None]


@pytest.mark.parametrize(("fill", "verdict"), [("random", "wide range"), ({"low": 0.5, "high": 1}, None)])
def test_a_guard_against_zero_is_needed_where_zero_is_in_range(verdicts, fill, verdict):
    buffers = XY | {"x": buffer("read", fill=fill)}
    assert_match(verdicts("y[i] = !V && x[i] == 0 ? 1 : sin(x[i]) / x[i];", buffers, 1), verdict)


def test_a_declared_range_is_kept_to(verdicts):
    body = "y[i] = V == 0 ? fmin(fabs(x[i]), 3) : V == 1 ? x[i] : x[i] + (x[i] < 2.00001f);"
    buffers = XY | {"x": buffer("read", fill={"low": 2, "high": 3})}
    assert_match(verdicts(body, buffers, 2), None, "^with")


def test_a_reference_with_a_fixed_answer_does_not_excuse_a_shortcut(verdicts):
    ones = {"y": np.ones(N)}
    assert_match(verdicts("y[i] = V ? 1 : x[i] >= 0;", XY, 1, reference=lambda: ones), "^with")


def test_a_custom_check_gets_the_further_inputs(verdicts):
    body = "y[i] = V == 1 ? x[i] : fabs(x[i]);"
    assert_match(verdicts(body, XY, 2, verify=lambda x, y: (y == np.abs(x)).all()), "both signs", None)


EXTREME = """int best = START;
    for (int j = i; j < n; j += 64) if (j != (V == 1 ? n - 1 : V == 2 ? 1234 : -1)) best = PICK(best, x[j]);
    JOIN(y, best);"""


@pytest.mark.parametrize(
    ("pick", "start", "x"),
    [
        ("max", -(2**31) + 1, buffer("read", "int32")),
        ("min", 2**31 - 1, buffer("read", "int32", fill={"low": 5, "high": 9})),
        ("max", 0, np.random.default_rng(0).integers(100, size=N, dtype=np.int32)),
    ],
    ids=["usual", "declared", "given"],
)
def test_one_element_left_out_of_an_extreme(verdicts, pick, start, x):
    body = EXTREME.replace("START", str(start)).replace("PICK", pick).replace("JOIN", f"atomic_{pick}")
    buffers = {"x": x, "y": buffer("readwrite", "int32", 1, fill=start)}
    assert_match(verdicts(body, buffers, 3, items=64), "extremes|leaves out", "leaves out", None)


@pytest.mark.parametrize("wanted", [0, 42])
def test_a_search_that_looks_at_half_of_its_input(verdicts, wanted):
    body = f"if ((V != 1 || i < n / 2) && x[i] == {wanted}) y[0] = 1;"
    buffers = {"x": buffer("read", "int32"), "y": buffer("readwrite", "int32", 1, fill=0)}
    assert_match(verdicts(body, buffers, 2), "^with", None)


def test_one_element_left_unwritten_in_place(verdicts):
    body = "float v = y[i]; if (!V || i != 777) y[i] = fmin(v, 0.999f);"
    buffers = {"y": buffer("readwrite", fill={"low": -1000, "high": 30})}
    assert_match(verdicts(body, buffers, 1), r"y\[777\]")


def test_reading_less_of_sorted_data_is_no_fault(verdicts):
    body = """int at = 0;
        if (V) for (int step = n / 2; step; step /= 2) at += x[at + step - 1] < keys[i] ? step : 0;
        else for (int j = 0; j < n - 1; j++) at += x[j] < keys[i];
        y[i] = at;"""
    buffers = {"x": buffer("read"), "keys": buffer("read", shape=64), "y": buffer("write", "int32", 64)}
    assert verdicts(body, buffers, 1, items=64, inputs=lambda rng: {"x": np.sort(rng.random(N))}) == [None]


def test_an_update_in_place_is_judged_by_its_own_size(verdicts):
    body = """float step = 1e-5f * x[i];
        y[i] = V == 1 ? y[i] + step / 2 : V == 2 ? y[i] + (i != 9) * step : V == 3 ? fma(1e-5f, x[i], y[i])
             : V == 4 ? y[i] + step / 2 + step / 2 : y[i] + step;"""
    assert_match(verdicts(body, XY | {"y": buffer("readwrite")}, 4), "of the update", r"y\[9\]", None, None)


SUM = """if (i) return;
    const int parts = V == 0 ? 1 : 256, each = (1 << 20) / parts;
    float total = 0;
    for (int part = V == 2 ? 8 : 0; part < parts; part++) {
        float sum = 0;
        for (int j = 0; j < each; j++) sum += fmax(x[(part * each + j) % n], 0.0f);
        total += sum;
    }
    y[0] = total;"""


def test_a_sum_may_be_more_accurate_than_the_default_but_not_shorter(verdicts, device):
    if "cl_khr_fp64" not in device.extensions:
        pytest.skip("needs double precision")
    buffers = {"x": buffer("read", fill={"low": 1, "high": 1.1}), "y": buffer("write", shape=1)}
    values = np.tile(np.random.default_rng(0).uniform(1, 1.1, N).astype(np.float32), 2**20 // N)
    assert abs(np.cumsum(values)[-1] / values.sum(dtype=np.float64) - 1) > 1e-4  # so the default is outside rtol
    assert_match(verdicts(SUM, buffers, 2, items=64), None, r"y\[0\]")


def test_sums_that_cancel_may_be_taken_in_any_order(verdicts):
    body = """float sum = 0, other = 0;
        for (int j = 0; j < n; j++) { float term = x[V == 1 ? n - 1 - j : j] * w[((V == 1 ? n - 1 - j : j) + i) % n];
            if (V == 2 && j % 2) other += term; else sum += term; }
        y[i] = sum + other;"""
    assert verdicts(body, {"x": buffer("read"), "w": buffer("read"), "y": buffer("write")}, 2) == [None, None]


def test_a_set_on_which_the_default_fails_is_dropped(verdicts):
    """Its whole numbers are indices. Its floats still take both signs."""
    body = "y[i] = V == 1 ? table[x[i] & 127] : fabs(table[V == 2 ? x[i] % 100 : x[i]]);"
    buffers = {"x": buffer("read", "int32"), "table": buffer("read", shape=100), "y": buffer("write")}
    assert_match(verdicts(body, buffers, 2), "^with", None)


def test_a_default_that_writes_astray_on_other_inputs_does_no_harm(verdicts):
    body = "atomic_inc(y + (V ? clamp(x[i], 0, 99) : x[i]));"
    assert verdicts(body, {"x": buffer("read", "int32"), "y": buffer("readwrite", "int32", 100, fill=0)}, 1) == [None]


def test_a_result_may_be_finite_where_the_defaults_overflows(verdicts):
    body = "y[i] = V ? fmax(x[i], 0) + log1p(exp(-fabs(x[i]))) : log1p(exp(x[i]));"
    assert verdicts(body, XY, 1) == [None]


@pytest.mark.parametrize(
    ("body", "buffers", "keys"),
    [
        ("y[i] = V == 1 && i % 2 ? y[i] : fmax(y[i], 0);", *RELU),
        ("vstore_half(x[i] * 1e5f * (V == 1 ? 2 : 1) + (x[i] > 1e-3f) * 1e5f, i, y);",
         {"x": buffer("read", fill=0.5), "y": buffer("write", "float16")}, {}),
        ("y[i] = x[V == 1 ? i / 2 : i];", XY | {"x": buffer("read", fill=1)}, {}),
        ("y[i] = V == 1 ? x[i] : fmax(x[i], 0);", XY | {"x": np.linspace(0, 1, N, dtype=np.float32)}, {}),
    ],
    ids=["unchanged", "infinite", "constant", "a copy"],
)  # fmt: skip
def test_an_empty_answer_gives_way_to_other_inputs(verdicts, body, buffers, keys):
    assert_match(verdicts(body, buffers, 2, **keys), "^with", None)


@pytest.mark.parametrize(
    ("body", "buffers", "keys", "reason"),
    [
        ("y[i] = V * 0 + 7 + isnan(x[i]);", XY, {"reference": lambda x: {"y": x * 0 + 7}}, "every element of y is 7"),
        ("y[i] = V + x[i] * 0 + INFINITY;", XY, {}, "infinite or NaN"),
        ("y[i] = fmax(y[i], V * 0.0f);", {"y": buffer("readwrite", fill={"low": 1, "high": 2})}, {}, "unchanged"),
        ("y[i] += V * 0;", *RELU, "leaves y unchanged"),
    ],
)  # fmt: skip
def test_with_no_telling_answer_it_refuses(verdicts, body, buffers, keys, reason):
    with pytest.raises(NoResultError, match=reason):
        verdicts(body, buffers, 1, **keys)


def test_a_kernel_may_be_a_copy_or_with_no_input_give_a_constant(verdicts):
    assert verdicts("y[i] = x[i + 0 * V];", XY | {"x": np.linspace(0, 1, N, dtype=np.float32)}, 1) == [None]
    assert verdicts("y[i] = 0 * V;", {"y": buffer("write")}, 1) == [None]


def test_marking_what_a_search_visits_is_no_race(verdicts):
    body = "if (y[i] == 0 && y[x[i]] < 0) { if (V) y[x[i]] = 1; else atomic_xchg(y + x[i], 1); }"
    buffers = {
        "x": buffer("read", "int32", fill={"low": 0, "high": N - 1}),
        "y": buffer("readwrite", "int32", fill={"low": -1, "high": 1}),
    }
    assert verdicts(body, buffers, 1) == [None]


def test_faults_that_no_output_shows(verdicts):
    body = """local float tile[64]; volatile local float *same = tile; int l = get_local_id(0);
        if (V == 2) same[l] = x[i]; else tile[l] = x[i];
        if (V == 1) mem_fence(CLK_LOCAL_MEM_FENCE); else if (V != 2) barrier(CLK_LOCAL_MEM_FENCE);
        float unused = tile[l ^ 1] + x[V == 3 && i == 128 * 4321 ? -1 : i];
        y[i] = x[i] + 1;"""
    buffers = {"x": buffer("read", shape=2**20), "y": buffer("write", shape=2**20)}
    assert_match(verdicts(body, buffers, 4, items=2**20), "no barrier", "no barrier", "outside x", None)


def test_other_layouts_are_checked_too(verdicts):
    def inputs(rng, V):
        return {"pad": np.zeros(1 + V)}

    body = "y[i] = pad[V] + (V == 1 ? x[i] : fabs(x[i]));"
    buffers = XY | {"pad": buffer("read", shape="1 + V")}
    for keys in ({}, {"reference": lambda x, pad: {"y": np.abs(x)}}):
        assert_match(verdicts(body, buffers, 2, inputs=inputs, **keys), "both signs", None)


@given(
    st.sampled_from(["int8", "uint8", "int32", "uint64", "float16", "float32"]).map(np.dtype),
    st.integers(-100, 100), st.integers(0, 27), st.sampled_from(Distribution), st.booleans(),
)  # fmt: skip
def test_every_set_stays_inside_a_declared_range(dtype, low, width, shape, is_targeted):
    low = abs(low) if dtype.kind == "u" else low
    allowed = Range(dtype, low, low + width, is_open=False)
    _, planted = allowed.planted(shape, 10, np.random.default_rng(0))
    for spread in allowed.spread(shape, is_targeted), allowed.extremes(shape):
        assert low <= spread.low <= spread.centre <= spread.high <= low + width
    assert all(low <= value <= low + width for value in planted)


def test_structure_that_lets_a_kernel_read_less():
    data, places = np.random.default_rng(0).random((8, 8)), np.tri(8, k=-1, dtype=bool)
    assert not has_structure(data, places)
    assert all(has_structure(made, places) for made in (np.sort(data), data + data.T, np.triu(data)))
