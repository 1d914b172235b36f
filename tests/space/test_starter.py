import json
import subprocess
import sys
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


def kernel(body, parameters="global const float *x, global float *y, int n", top=""):
    positions = "int i = get_global_id(0), l = get_local_id(0), g = get_group_id(0), size = get_local_size(0);"
    return f"{top}\nkernel void k({parameters}) {{\n{positions}\n{body}\n}}"


def given(**defaults):
    return "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in defaults.items())


ROOM = "#define BLOCK 256"
WAIT = "barrier(CLK_LOCAL_MEM_FENCE);"
STAGE = f"local float t[BLOCK]; t[l] = x[i]; {WAIT}"
STAGE_ROW = "local float t[BLOCK]; t[l] = 0; for (int j = l; j < n; j += size) t[l] += x[g * n + j];"
HALO = "t[l] = x[i]; if (l == 0) t[BLOCK] = x[i + BLOCK];"
SUM = f"for (int s = size / 2; s > 0; s >>= 1) {{ if (l < s) t[l] += t[l + s]; {WAIT} }}"
PRECISE = given(PRECISION=32) + "#if PRECISION == 32\ntypedef float real;\n#else\ntypedef double real;\n#endif"
WIDE = "#if W == 1\ntypedef float V;\n#elif W == 2\ntypedef float2 V;\n#elif W == 4\ntypedef float4 V;\n#endif"
MATMUL = """kernel void k(global const float *a, global const float *b, global float *c, int m, int n, int depth) {
    local float near[T][T], far[T][T + PAD];
    int x = get_local_id(0), y = get_local_id(1), column = get_group_id(0) * T + x, row = get_group_id(1) * T + y;
    float sum = 0;
    for (int at = 0; at < depth; at += T) {
        near[y][x] = a[row * depth + at + x], far[y][x] = b[(at + y) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < T; j++) sum += near[y][j] * far[j][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + column] = sum;
}"""
OFFERS = {
    "precision": (kernel("y[i] = 2 * x[i];", "global real *x, global real *y", PRECISE), "GROUP_X"),
    "problem size": (kernel("if (i < N) y[i] = x[i];", top=given(N=4096)), "GROUP_X"),
    "filter": (kernel("float s = 0; for (int j = 0; j < TILE; j++) s += x[i + j]; y[i] = s;"), "GROUP_X"),
    "clamped filter": (kernel("y[i] = 0; for (int j = 0; j < R; j++) y[i] += x[min(i + j, n - 1)];"), "GROUP_X"),
    "constants": (kernel("y[i] = x[i] * BLOCK_GAIN + G;", top=given(BLOCK_GAIN=2, G="9.8f")), "GROUP_X"),
    "iterations": (kernel("float v = x[i]; for (int j = 0; j < ROUNDS; j++) v = cos(v); y[i] = v;"), "GROUP_X"),
    "switch of meaning": (kernel("#if ADD\ny[i] = x[i] + 1;\n#else\ny[i] = x[i] - 1;\n#endif"), "GROUP_X"),
    "subsampling": (kernel("y[i] = 0; for (int j = 0; j < n; j += SKIP) y[i] += x[j];", top=given(SKIP=3)), "GROUP_X"),
    "partial sums": (kernel(f"{STAGE} {SUM} if (l == 0) y[g] = t[0];"), ""),
    "share of the group's sum": (kernel(f"{STAGE} {SUM} y[i] = x[i] / t[0];"), ""),
    "mirrored groups": (kernel(f"{STAGE} y[i] = t[BLOCK - 1 - l];"), ""),
    "scan": (kernel(f"{STAGE} float s = 0; for (int j = 0; j <= l; j++) s += t[j]; y[i] = s;"), ""),
    "differences in a group": (kernel(f"{STAGE} y[i] = l > 0 ? t[l] - t[l - 1] : 0;"), ""),
    "count in a group": (kernel(f"local int c; c = 0; {WAIT} atomic_inc(&c); {WAIT} y[i] = c;"), ""),
    "edge of the group": (kernel("y[i] = l == 0 ? 0 : x[i];"), ""),
    "rounds named as a tile": (kernel("float v = x[i]; for (int j = 0; j < TILE; j++) v *= v; y[i] = v;"), "GROUP_X"),
    "halo": (kernel(f"local float t[BLOCK + 1]; {HALO} {WAIT} y[i] = t[l] + t[l + 1];"), "BLOCK"),
    "place in the group": (kernel("y[i] = l;"), ""),
    "number of the group": (kernel("y[i] = g;"), ""),
    "size of the group": (kernel("y[i] = x[i] * size;"), ""),
    "first of the group": (kernel("y[i] = x[i] - x[g * size];"), ""),
    "place in the launch": (kernel("y[g * size + l] = g * size + l;"), "GROUP_X"),
    "sum of a row": (kernel(f"{STAGE_ROW} {WAIT} {SUM} if (!l) y[g] = t[0];"), "BLOCK"),
    "unrolling": (kernel("y[i] = 0;\n#pragma unroll U\nfor (int j = 0; j < 8; j++) y[i] += x[j];"), "U GROUP_X"),
    "share": (kernel("for (int j = 0; j < WPT; j++) y[i * WPT + j] = x[i * WPT + j] + 1;"), "WPT GROUP_X"),
    "vectors": (kernel("if (i < n / W) y[i] = 2 * x[i];", "global V *x, global V *y, int n", WIDE), "W GROUP_X"),
    "local memory": (kernel(f"#if SA\n{STAGE} y[i] = t[l];\n#else\ny[i] = x[i];\n#endif", top=ROOM), "SA GROUP_X"),
    "tiles": (MATMUL, "T PAD"),
}  # fmt: skip


@pytest.mark.parametrize("case", OFFERS)
def test_it_offers_only_what_keeps_the_answer(tmp_path, case):
    source, offered = OFFERS[case]
    assert set(starting_keys(tmp_path, source).get("parameters", ())) == set(offered.split())


@pytest.mark.parametrize("case", ["vectors", "tiles"])
def test_another_configuration_gives_the_defaults_answer(tmp_path, device, case):
    keys = starting_keys(tmp_path, OFFERS[case][0])
    other, sizes = (
        {name: values[-1] for name, values in keys["parameters"].items()},
        dict.fromkeys(keys["sizes"], 1024 if case == "vectors" else 64),
    )
    [found] = autotune.profile(tmp_path / "k.toml", [other], counters="none", sizes=sizes, device=device)
    assert found.measurement.ok


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("if (i < n) y[i] = x[2 * i + 1];", ["2 * n"]),
        ("if (i > 0 && i < n - 1) y[i] = x[i - 1] + x[i + 1];", ["n"]),
        ("if (i >= n) return; for (int j = 0; j < m; j++) y[i] += x[i * m + j];", ["n", "m"]),
        ("if (i < n) { x += i * m; for (int j = m; j > 0; j--) y[i] += *x++; }", ["n", "m"]),
        ("if (i < n) vstore4(vload4(i, x), i, y);", ["4 * n"]),
        ("for (; i < n; i += get_global_size(0)) y[i] = x[i % m];", ["m"]),
        ("if (i / m < n) y[i] = x[i];", ["m * n"]),
        ("if (i < n) y[i] = x[at[i]];", ["at_max + 1"]),
        ("if (i < n) y[i] = x[at[i] & 255];", [256]),
        ("if (i < n) y[i] = x[clamp(2 * i - 3, 0, m - 1)];", ["m"]),
    ],
)
def test_a_shape_follows_from_the_indices(tmp_path, body, shape):
    keys = starting_keys(tmp_path, kernel(body, "global float *x, global float *y, global int *at, int n, int m"))
    assert keys["buffers"]["x"]["shape"] == shape


def test_each_scalar_suits_its_part(tmp_path):
    body = "if (i < n) y[first + i * step] = x[(row - 2) * n + i] * lambda;"
    sizes = starting_keys(
        tmp_path, kernel(body, "global float *x, global float *y, int n, int first, int step, int row, float lambda")
    )["sizes"]
    assert sizes == {"n": 2**20, "first": 0, "step": 1, "row": 2, "lambda_": 0.5}


def test_structs_images_indices_and_local_memory_run(tmp_path, device):
    top = "typedef struct { int n; float2 gain; } Settings; typedef struct { char tag; int next; float v; } Link;"
    parameters = "global Link *all, image2d_t src, write_only image2d_t dst, sampler_t how, Settings s, local int *t"
    body = f"""int2 at = (int2)(i, get_global_id(1)); t[get_local_id(1) * size + l] = i; {WAIT}
        if (at.x < s.n) write_imageui(dst, at, read_imageui(src, how, at) + (uint)(s.gain.y * all[all[i].next].v));"""
    keys = starting_keys(tmp_path, kernel(body, parameters, top))
    assert keys["launch"][0]["arguments"][-2:] == ["Settings(s_n, s_gain_0, s_gain_1)", "local(4 * GROUP_X * GROUP_Y)"]
    assert keys["buffers"]["dst"] == {"type": "uint32x4", "shape": ["height", "s_n"], "image": True, "access": "write"}
    assert autotune.check(tmp_path / "k.toml", device=device, sizes={"s_n": 100, "height": 32}).measurement.ok


def test_it_finds_the_branch_that_defines_a_type(tmp_path):
    top = "#ifdef SINGLE\n#define REAL float\n#elif defined(DOUBLE)\n#define REAL double\n#endif"
    keys = starting_keys(tmp_path, kernel("y[i] = at[i] % 3;", "global REAL *y, global INDEX *at", top))
    assert keys["defines"] == {"SINGLE": "1", "INDEX": "int"}


def test_a_default_that_may_change_the_answer_is_a_define(tmp_path):
    top = given(REAL="double", GRAVITY="9.8f", UNUSED="1.5f")
    keys = starting_keys(tmp_path, kernel("y[i] = GRAVITY;", "global REAL *y", top))
    assert (keys["defines"], keys["buffers"]["y"]["type"]) == ({"REAL": "double", "GRAVITY": "9.8f"}, "{REAL}")


def test_it_finds_a_header_in_the_folder_above(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "types.h").write_text("typedef double REAL;")
    path = tmp_path / "kernels" / "k.cl"
    path.write_text(f'#include "types.h"{SAXPY}')
    keys = tomllib.loads(autotune.init(path).read_text())
    assert (keys["options"], keys["buffers"]["y"]["type"]) == (["-I .."], "float64")


@pytest.mark.parametrize(("stored", "n"), [("x[i]", 64), ("1", 2**20)])
def test_groups_never_race_on_random_indices(tmp_path, stored, n):
    source = kernel(f"if (i < n) y[to[i]] = {stored};", "global float *x, global float *y, global int *to, int n")
    assert starting_keys(tmp_path, source)["sizes"]["n"] == n


def test_it_reads_raw_strings(tmp_path, device):
    (tmp_path / "k.opencl").write_text(f'// one\nR"(\ntypedef float REAL;\n)"\nR"({SAXPY})"\n')
    assert autotune.check(autotune.init(tmp_path / "k.opencl"), device=device, sizes={"count": 1000}).measurement.ok


def test_the_command_names_every_kernel(tmp_path):
    (tmp_path / "k.cl").write_text(f"{SAXPY}#ifdef EXTRA{ROWS}#endif")
    command = [sys.executable, "-m", "autotune", "init", tmp_path / "k.cl", "--kernel", "scale_rows", "--json"]
    shown = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (shown["kernel"], shown["kernels"]) == ("scale_rows", ["saxpy", "scale_rows"])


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
