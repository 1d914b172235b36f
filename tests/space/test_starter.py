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
