import tomllib

import pytest

import autotune

SAXPY = """
/* __kernel void commented_out(int BOGUS) {} */
#ifndef UNROLL
#define UNROLL 2
#endif
__kernel void saxpy(__global const REAL *restrict x, __global REAL *y, const float a, unsigned int count) {
    const uint i = get_global_id(0);
    for (int repeat = 0; repeat < UNROLL; repeat++)
        if (repeat == 0 && i < count) y[i] += a * x[i] * M_PI_F;
}
"""
TILED = """
kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void flip(global float *in, global float *out, local float *spare, int n) {
    local float tile[TILE][TILE + PAD];
    const int x = get_local_id(0), y = get_local_id(1), X0 = get_group_id(0) * TILE, Y0 = get_group_id(1) * TILE;
    tile[y][x] = in[(Y0 + y) * n + X0 + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(X0 + y) * n + Y0 + x] = tile[x][y];
}
"""
ROWS = """
kernel void scale_rows(global const float *in, global float *out, int rows, int columns) {
    const int first = get_group_id(0) * columns;
    for (int at = get_local_id(0); at < columns; at += GROUP) out[first + at] = 2 * in[first + at];
}
"""


@pytest.mark.parametrize(
    ("source", "parameters", "access"),
    [
        (SAXPY, {"UNROLL", "GROUP_X"}, ["read", "readwrite"]),
        (TILED, {"TILE", "PAD"}, ["read", "write"]),
        (ROWS, {"GROUP"}, ["read", "write"]),
    ],
    ids=["saxpy", "tiled", "rows"],
)
def test_the_starting_space_runs_as_it_is(tmp_path, device, source, parameters, access):
    (tmp_path / "mine.cl").write_text(source)
    path = autotune.init(tmp_path / "mine.cl")
    keys = tomllib.loads(path.read_text())
    assert keys["parameters"].keys() == parameters
    assert [buffer["access"] for buffer in keys["buffers"].values()] == access
    assert autotune.check(path, device=device).measurement.ok


def test_it_never_overwrites(tmp_path):
    (tmp_path / "mine.cl").write_text(SAXPY)
    (tmp_path / "mine.toml").write_text("my work")
    with pytest.raises(autotune.InputError, match="exists already"):
        autotune.init(tmp_path / "mine.cl")
    assert (tmp_path / "mine.toml").read_text() == "my work"


def test_a_macro_that_nothing_uses_is_no_parameter(tmp_path):
    (tmp_path / "k.cl").write_text("#ifndef DEBUG\n#define DEBUG 0\n#endif\n" + SAXPY)
    assert list(tomllib.loads(autotune.init(tmp_path / "k.cl").read_text())["parameters"]) == ["UNROLL", "GROUP_X"]


def test_another_kernels_macros_are_no_parameters(tmp_path, device):
    other = "#ifndef ROWS\n#define ROWS 4\n#endif\nkernel void other(global int *a) { a[ROWS] = STEP; }\n"
    (tmp_path / "k.cl").write_text(SAXPY + other)
    path = autotune.init(tmp_path / "k.cl")
    assert list(tomllib.loads(path.read_text())["parameters"]) == ["UNROLL", "GROUP_X"]
    assert autotune.check(path, device=device).measurement.ok


def starting_keys(tmp_path, source):
    (tmp_path / "k.cl").write_text(source)
    return tomllib.loads(autotune.init(tmp_path / "k.cl").read_text())


def test_it_reads_the_kernel_as_a_compiler_does(tmp_path, device):
    source = """
    #pragma OPENCL EXTENSION cl_khr_byte_addressable_store : enable
    typedef unsigned short Level;
    #define KERNEL(name) __kernel __attribute__((reqd_work_group_size(2 * lanes, ROWS, 1))) void name
    int row(void) { return get_global_id(1); }
    KERNEL(scale)(global Level *A,
    #ifdef WITH_BIAS
                  global float *bias,
    #endif
                  global REAL *B, int n) {
        REAL X0 = A[row() * n + get_global_id(0)];
        B[row() * n + get_global_id(0)] = X0;
    }"""
    keys = starting_keys(tmp_path, source)
    assert (list(keys["parameters"]), keys["defines"]) == (["lanes", "ROWS"], {"REAL": "float"})
    assert [(b["type"], b["access"]) for b in keys["buffers"].values()] == [("uint16", "read"), ("{REAL}", "write")]
    assert (keys["launch"][0]["kernel"], keys["launch"][0]["local"]) == ("scale", ["2 * lanes", "ROWS"])
    assert autotune.check(tmp_path / "k.toml", device=device).measurement.ok


def test_it_looks_into_branches_that_the_default_does_not_take(tmp_path):
    source = """kernel void k(global float *y) {
    #if MODE == 2
        #pragma unroll DEPTH
        for (int i = 0; i < STEPS; i++) y[get_global_id(0)] += 1;
    #elif MODE == 0
        y[get_global_id(0)] = 1;
    #endif
    }"""
    keys = starting_keys(tmp_path, source)
    assert list(keys["parameters"]) == ["MODE", "DEPTH", "STEPS", "GROUP_X"]
    assert (keys["parameters"]["MODE"], keys["buffers"]["y"]["access"]) == ([0, 2], "readwrite")


@pytest.mark.parametrize(
    "top", ['#include "absent.h"', "#error no device", "#pragma", "atomic_int later(memory_order order);"]
)
def test_what_cannot_be_read_does_not_stop_it(tmp_path, top):
    assert list(starting_keys(tmp_path, f"{top}\n{ROWS}")["parameters"]) == ["GROUP"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n#define\n" + ROWS, r"k\.cl:2: this #define is incomplete"),
        ('#include "k.cl"\n#include "k.cl"\n' + ROWS, r"k\.cl:1: this #include .* never ends"),
        ("kernel void k(global float *) {}", "has no name"),
        ("#ifdef OFF\n" + ROWS + "#endif", "false #ifdef"),
        ("", "declares no kernel"),
    ],
    ids=["incomplete directive", "endless include", "unnamed parameter", "switched off", "empty"],
)
def test_a_source_that_cannot_be_read_is_refused_with_the_cause(tmp_path, source, message):
    with pytest.raises(autotune.InputError, match=message):
        starting_keys(tmp_path, source)
