"""Counters of kernels whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest

from autotune.counters.catalogue import CATALOGUE
from autotune.space.plan import LocalArgument

TRANSPOSE = """
    #define AT(p, row, column) p[(row) * n + (column)]
    __kernel void k(__global const float *restrict a, __global float *restrict b, int n) {
        __local float tile[32][32 + PAD];
        int x = get_local_id(0), x0 = get_group_id(0) * 32, y0 = get_group_id(1) * 32;
        #pragma unroll
        for (int y = get_local_id(1); y < 32; y += 8)
            tile[y][x] = AT(a, y0 + y, x0 + x);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int y = get_local_id(1); y < 32; y += 8)
            AT(b, x0 + y, y0 + x) = tile[x][y];
    }
"""


def kernel(body):
    return f"__kernel void k(__global float *a, __global float *b) {{ int i = get_global_id(0);\n{body}\n}}"


def floats(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


def only(counters, expected):
    return {name: counters.get(name) for name in expected}


def transposed(bench, pad, n=1024, **more):
    arrays = {"a": floats(n, n), "b": floats(n, n)}
    return bench.trace(TRANSPOSE, (n, n // 4), (32, 8), ("a", "b", n), macros={"PAD": pad}, **arrays, **more)


def test_tiled_transpose(each_bench):
    reading, elements = transposed(each_bench, "0"), 1024**2
    requests = elements / 32
    expected = {"barriers": elements / 4, "local_requests": 2 * requests, "local_passes": 33 * requests}
    expected |= {"bank_conflicts": 31 * requests, "float_ops": 0, "global_atomics": 0, "divergence": 0}
    for way in ("load", "store"):
        expected |= {f"global_{way}s": elements, f"global_{way}_bytes": 4 * elements, f"local_{way}s": elements}
        expected |= {f"global_{way}_requests": requests, f"global_{way}_sectors": 4 * requests}
        expected |= {f"global_{way}_lines": requests, f"{way}_footprint_bytes": 4 * elements}
    assert only(reading.counters, expected) == expected
    assert reading.counters.keys() <= CATALOGUE.keys()
    assert (reading.findings, reading.note) == ([], "")
    conflicts = {(line.file, line.line): line.counters.get("bank_conflicts") for line in reading.lines}
    assert (conflicts["k.cl", 7], conflicts["k.cl", 10]) == (0, 31 * requests)


def test_padding_removes_bank_conflicts(bench):
    assert transposed(bench, "1").counters["bank_conflicts"] == 0


def test_a_cpu_has_its_own_widths_and_no_banks(bench):
    device = replace(bench.device, wave_width=16, limits={"global_mem_cacheline_size": 64})
    source = kernel("int row = get_global_id(1) * 64; b[row + i] = a[row + i];")
    counters = bench.trace(source, (64, 64), (4, 8), device=device).counters
    assert counters["global_load_requests"] == counters["global_load_lines"] == 1024
    assert counters["divergence"] == 0.75
    assert not counters.keys() & {"global_load_sectors", "local_passes", "bank_conflicts"}


def test_without_a_wave_width_requests_are_unknown(bench):
    counters = bench.trace(kernel("b[i] = a[i];"), 4096, 64, device=replace(bench.device, wave_width=None)).counters
    assert counters["global_loads"] == 4096
    assert not counters.keys() & {"global_load_requests", "global_load_lines", "wave_ops", "divergence"}


@pytest.mark.parametrize(
    ("load", "requests", "sectors"),
    [
        ("a[i * 32]", 1, 32),
        ("a[i + 1]", 1, 5),
        ("a[7]", 1, 1),
        ("((__global float4 *)a)[i].y", 1, 16),
        ("length(((__global float4 *)a)[i])", 1, 16),
        ("length(vload4(i, a))", 4, 64),
        ("length((((__global float8 *)a)[i] + 1).lo)", 2, 64),
    ],
)
def test_sectors_of_one_wave(bench, load, requests, sectors):
    counters = bench.trace(kernel(f"b[i] = {load};"), 32, 32).counters
    assert (counters["global_load_requests"], counters["global_load_sectors"]) == (requests, sectors)


def test_lanes_that_take_turns_in_a_loop_make_separate_requests(each_bench):
    source = kernel("float s = 0; for (int j = 0; j < 8; j++) if (i % 8 == j) s += a[64 * j + i / 8 * 4];\nb[i] = s;")
    reading = each_bench.trace(source, 32, 32)
    expected = {"global_loads": 32, "global_load_requests": 8, "global_load_sectors": 16, "float_ops": 32}
    assert only(reading.counters, expected) == expected
    assert reading.counters["divergence"] > 0.5


def test_calls_from_different_branches_make_separate_requests(bench):
    source = "float get(__global float *p) { return *p; }\n" + kernel("b[i] = i < 8 ? get(a + i) : get(a + i + 64);")
    assert bench.trace(source, 32, 32).counters["global_load_requests"] == 2


def test_two_calls_in_a_long_loop_stay_apart(bench):
    body = "float s = 0; for (int j = 0; j < 200; j++) s += get(a + j) + get(a + 256 + i + 8 * j);\nb[i] = s;"
    counters = bench.trace("float get(__global float *p) { return *p; }\n" + kernel(body), 32, 32).counters
    assert (counters["global_load_requests"], counters["global_load_sectors"]) == (400, 200 * 5)


def test_arithmetic(bench):
    body = """
        float4 v = vload4(i, a) * 2.0f + (3.0f * 4.0f);
        float s = sqrt(v.x) / v.y + fma(v.z, v.w, 1.0f) - dot(v, v);
        b[i * 2 + 1] = s;"""
    expected = {"float_ops": 64 * (8 + 2 + 2 + 7), "special_ops": 64 * 2, "integer_ops": 64 * 2, "wave_ops": 2 * 23}
    assert only(bench.trace(kernel(body), 64, 64).counters, expected) == expected


def test_jumps_are_counted(each_bench):
    body = """
        if (i >= 48) return;
        float s = 0;
        for (int j = 0;; j++) { if (j == 2) continue; if (j == 5) break; s += a[j]; }
        switch (i % 3) { case 0: s += a[8]; case 1: s += a[9]; break; default: s += 1; }
        int n = 0;
        do s += a[n]; while (++n < 3);
        again: s += a[n]; if (--n) goto again;
        b[i] = s;"""
    counters = each_bench.trace(kernel(body), 64, 64).counters
    assert (counters["global_loads"], counters["global_stores"]) == (48 * (4 + 1 + 3 + 3), 48)
    assert counters["global_load_requests"] == 2 * (4 + 2 + 3 + 3)


def test_a_guarded_last_group_is_weighed_once(bench):
    n = 1_000_003
    counters = bench.trace(kernel(f"if (i < {n}) b[i] = a[i];"), 1_000_192, 256, a=floats(n), b=floats(n)).counters
    assert counters["global_stores"] == n
    assert counters["global_store_sectors"] == -(-n // 8)


def test_stencil_borders(bench):
    body = """
        int y = get_global_id(1), z = get_global_id(2), at = (z * 96 + y) * 96 + i;
        if (min(i, min(y, z)) >= 2 && max(i, max(y, z)) < 94) b[at] = a[at - 1] + a[at + 96 * 96];"""
    reading = bench.trace(kernel(body), (96, 96, 96), (32, 2, 1), a=floats(96**3), b=floats(96**3))
    assert reading.counters["global_stores"] == 92**3
    assert "estimated" in reading.note


def test_triangular_loop(bench):
    reading = bench.trace(kernel("float s = 0; for (int j = 0; j < i; j++) s += a[j];\nb[i] = s;"), 4096, 32)
    assert reading.counters["global_loads"] == pytest.approx(4096 * 4095 / 2, rel=0.01)


def test_triangular_grid(bench):
    source = kernel("int y = get_global_id(1); if (i <= y) b[y * 1024 + i] = 1;")
    reading = bench.trace(source, (1024, 1024), (8, 8), a=floats(1), b=floats(1024, 1024))
    assert reading.counters["global_stores"] == pytest.approx(1024 * 1025 / 2, rel=0.02)


def test_a_branch_that_one_group_takes_has_its_pattern(bench):
    source = kernel("if (get_group_id(0) == 333) b[i % 32 * 8] = 1;")
    assert bench.trace(source, 32_000, 32).counters["global_store_sectors"] == 32


def test_long_loops_are_capped_but_counted_exactly(bench):
    body = "volatile __global float *v = b; float s = 0; for (int j = 0; j < 8192; j++)\n"
    body += "s += a[j * 128 + i] +\nv[256 + j % 4];\nb[i] = s;"
    reading = bench.trace(kernel(body), 128, 64, a=floats(8192 * 128), b=floats(260))
    expected = {"global_loads": 2 * 8192 * 128, "global_load_sectors": 5 * 8192 * 4}
    expected |= {"load_footprint_bytes": 4 * 8192 * 128 + 2 * 16}
    assert only(reading.counters, expected) == expected
    assert "first" in reading.note


def test_a_pipeline_adds_up_and_passes_real_data_on(each_bench):
    source = """
        __kernel void lengths(__global int *n) { n[get_global_id(0)] = 3; }
        __kernel void sums(__global const int *n, __global int *total, __local int *sum) {
            if (get_local_id(0) == 0) *sum = 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int j = n[get_global_id(0)]; j > 0; j--) atomic_add(sum, j);
            barrier(CLK_LOCAL_MEM_FENCE);
            if (get_local_id(0) == 0) atomic_add(total, *sum);
        }"""
    launches = [("lengths", 65536, 64, ["n"]), ("sums", 65536, 32, ["n", "total", LocalArgument(4)])]
    reading = each_bench.trace_pipeline(source, launches, n=np.zeros(65536, np.int32), total=np.zeros(1, np.int32))
    expected = {"global_stores": 65536, "local_atomics": 3 * 65536, "global_atomics": 2048, "barriers": 2 * 65536}
    assert only(reading.counters, expected) == expected
    assert reading.findings == []


def test_a_missing_local_size_is_chosen_and_noted(bench):
    reading = bench.trace(kernel("b[i] += a[i];"), 4000, None, device=bench.device)
    assert (reading.counters["global_loads"], reading.counters["global_stores"]) == (8000, 4000)
    assert "traced with 250" in reading.note


@pytest.mark.parametrize(
    ("body", "accesses"),
    [
        ("for (int k = 0; k < 4; k++) b[i] += held[k][3 - k];", 0),
        ("b[i] = held[i % 4][1] + held[2][i % 4] + held[i % 2][i % 3];", 3),
        ("int at = 0, far; far = a[i] > 0.5f; at += far; held[at][0] = 2; b[i] = held[0][0];", 1),
        ("for (int k = 0; k < 4; k++) b[i] += pick(k) + a[(int)held[k][0]];", 0),
        ("for (int k = 0; k < 4; k++) b[i] += pick((k + i) % 4);", 4),
        ("b[i] = held[0 ? i % 4 : 1][0] + held[(1) ? i % 4 : 1][0] + held[2 < 1 ? i % 4 : 1][0];", 1),
    ],
    ids=["loop counter", "position", "data", "constant in a call", "position in a call", "chosen by a constant"],
)
def test_private_arrays_at_a_run_time_index(bench, body, accesses):
    helper = "float pick(int at) { float table[4] = {1, 2, 3, 4}; return table[at]; }\n"
    source = helper + kernel("float held[4][4] = {{1}};" + body)
    reading = bench.trace(source, (256,), (64,), ("a", "b"), a=floats(256), b=floats(256))
    assert reading.counters["indexed_private_accesses"] == 256 * accesses
