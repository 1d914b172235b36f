"""The OpenCL C that the tracer accepts. A reading with no note means that both outputs were compared and agree."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.counters.sources import UnavailableError


def test_includes_options_and_the_compilers_own_macros(each_bench):
    (each_bench.folder / "include").mkdir(exist_ok=True)
    (each_bench.folder / "include/get.h").write_text("#pragma once\nfloat get(__global float *p) {\nreturn *p; }\n")
    (each_bench.folder / "scale.h").write_text("// Größe\n#define SCALE 0x1.8p-3f\n", "utf-8")
    source = """
        #include "scale.h"
        #include <get.h>
        #include <get.h>
        #if __OPENCL_C_VERSION__ < CL_VERSION_1_2 || !defined(__FAST_RELAXED_MATH__) || defined(_NO_SUCH_MACRO)
        #error wrong macros
        #endif
        __kernel __attribute__((reqd_work_group_size(64, 1, 1))) void k(__global float *a, __global float *b) {
            int i = get_global_id(0);
            _Pragma("unroll") for (TYPE j = 0; j < TIMES; j++) b[i] = get(a + i) * SCALE-SHIFT;
        }"""
    options = ["-D TIMES=3", "-cl-std=CL1.2 -cl-fast-relaxed-math"]
    reading = each_bench.trace(source, 4096, 64, options=options, macros={"SHIFT": "-1", "TYPE": "int"})
    loads = {(line.file, line.line): line.counters.get("global_loads") for line in reading.lines}
    assert loads == {("include/get.h", 3): 3 * 4096, ("k.cl", 9): None}
    assert reading.note == ""


def test_types_and_builtins(each_bench):
    source = """
        #pragma OPENCL EXTENSION cl_khr_fp64 : enable
        typedef struct { float3 at; float mass[4]; } Body;
        struct Span { int from, to; };
        enum { TAPS = 3 };
        __constant float taps[TAPS] = {0.25f, 0.5f, 0.25f}, gain = 2;
        static inline float sum(__local float row[], int n);
        __kernel void twice(__global float *b) { b[get_global_id(0)] *= 2; }
        __kernel void k(__global Body *a, __global float *b, __constant float *c, __global half *h) {
            __local float rows[2][TAPS > 2 ? 32 : 1];
            __local double wide;
            const int i = get_global_id(0), l = get_local_id(0);
            struct Span span = {0, TAPS};
            Body body = a[i];
            float own[2] = {a[i].mass[1], (a + i)->at.z}, s = vload_half(i, h) + c[l] * gain;
            if (!l) wide = M_PI * DBL_EPSILON;
            rows[l / 32][l % 32] = as_float(as_uint(body.mass[0]) & UINT_MAX);
            barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
            for (int j = span.from; j < span.to; ++j) s += taps[j] * own[j & 1];
            float4 v = (float4)(a[i].at.xy, (float2)(s, (float)wide));
            __global float4 *masses = (__global float4 *)a[i].mass;
            masses->lo.y++;
            s += fract(s, &b[i]) + (*masses)[1] + select(v, -v, v > 0.5f).x;
            vstore_half(s, i, h);
            b[i] += fmin(s, FLT_MAX) * M_PI_F + sum(rows[1], 2);
            twice(b);
        }
        static inline float sum(__local float row[], int n) { float s = 0; while (n--) s += *row++; return s; }"""
    rng = np.random.default_rng(2)
    arrays = {name: rng.random(size, np.float32) for name, size in {"a": 8 * 128, "b": 128, "c": 64}.items()}
    reading = each_bench.trace(source, 128, 64, "abch", h=np.ones(128, np.float16), **arrays)
    assert (reading.findings, reading.note) == ([], "")
    assert reading.counters["constant_load_bytes"] == 128 * 4 * (1 + 3)
    assert reading.counters["global_load_bytes"] == 128 * (32 + 4 + 4 + 2 + 8 + 4 + 4 + 4 + 4)
    assert reading.counters["global_store_bytes"] == 128 * (4 + 4 + 2 + 4 + 4)


def test_array_parameters_are_pointers(bench):
    source = """
        float pair(__local const float row[]) { return length(vload2(0, row + 1)) + *row; }
        float rows(__local float t[2][32]) { return pair(t[1]) + t[0][3]; }
        float again(__local float row[32]) { return pair(row); }
        __kernel void k(__global float a[], __global float *b) {
            __local float t[2][32], u[64];
            int l = get_local_id(0);
            t[l / 32][l % 32] = u[l] = a[l];
            barrier(CLK_LOCAL_MEM_FENCE);
            b[l] = rows(t) + again(u);
        }"""
    reading = bench.trace(source, 64, 64)
    assert (reading.counters["local_load_bytes"], reading.findings, reading.note) == (64 * 28, [], "")


def test_overloads_literals_and_swapped_pointers(bench):
    source = """
        typedef struct { float x, y; } Pair;
        float __attribute__((overloadable)) get(__global float *p) { return *p; }
        float __attribute__((overloadable)) get(__local float *p) { return *p; }
        __kernel void k(__global float *a, __global float *b) {
            __local float x[64], y[64];
            __local float *from = x, *to = y, *spare;
            int l = get_local_id(0);
            Pair pair = {.y = a[l], .x = ((float4)(a[l]) + (float4)((get(a)))).w};
            from[l] = pair.x + pair.y;
            for (int step = 1; step < 64; step *= 2) {
                barrier(CLK_LOCAL_MEM_FENCE);
                to[l] = from[l] + get(from + (l ^ step));
                spare = from, from = to, to = spare;
            }
            b[l] = from[l];
        }"""
    reading = bench.trace(source, 64, 64)
    assert (reading.counters["global_loads"], reading.counters["local_loads"]) == (64 * 3, 64 * 13)
    assert (reading.findings, reading.note) == ([], "")


def test_a_sum_of_many_terms(bench):
    terms = " + ".join(f"i * {term}" for term in range(600))
    source = f"__kernel void k(__global float *a, __global float *b) {{ int i = get_global_id(0); b[i] = {terms}; }}"
    assert bench.trace(source, 64, 64).counters["integer_ops"] == 64 * 1199


def test_a_kernel_with_many_accesses(each_bench):
    calls = " + ".join(f"pair(a, {at})" for at in range(30))
    source = f"""
        float pair(__global float *p, int at) {{ return p[at] * p[at + 1]; }}
        __kernel void k(__global float *a, __global float *b) {{
            __local float t[64];
            t[get_local_id(0)] = {calls};
            barrier(CLK_LOCAL_MEM_FENCE);
            b[get_global_id(0)] = t[0];
        }}"""
    reading = each_bench.trace(source, 64, 64)
    assert (reading.counters["global_loads"], reading.counters["load_footprint_bytes"]) == (64 * 60, 31 * 4)
    assert (reading.findings, reading.note) == ([], "")


def test_what_cannot_be_traced_is_refused_with_its_line(bench):
    source = """
        __kernel void k(__global float *a, __global float *b) {
            int i = get_global_id(0);
            b[i] = ({ if (i > 99) return; a[i]; });
        }"""
    with pytest.raises(UnavailableError, match=r"k\.cl:3: .*jump out of an expression"):
        bench.trace(source, 64, 64)


def test_a_wait_for_an_unsampled_group_ends(bench):
    source = """
        __kernel void k(volatile __global int *done) {
            int g = get_group_id(0);
            while (g > 0 && !atomic_or(&done[g - 1], 0)) {}
            done[g] = 1;
        }"""
    with pytest.raises(UnavailableError, match=r"k\.cl:3: .*wait"):
        bench.trace(source, 100, 1, ["done"], done=np.zeros(100, np.int32))


def expressions():
    """Of unsigned integers, which never overflow. The work-item's own cells are its only writable ones."""
    leaves = st.sampled_from(["s", "i", "3u", "t[l]", "b[i]", "v[l].y", "v[l].hi.x", "*own", "vload2(l, a).y"])

    def grow(inner):
        forms = ["({} + {})", "({} * {})", "({} ^ {})", "(uint)({} && {})", "min({}, {})", "pick(a, {}, {})"]
        forms += ["a[({} - {}) % 256]", "({} & 1 ? {} : 7u)"]
        return st.builds(str.format, st.sampled_from(forms), inner, inner)

    return st.recursive(leaves, grow, max_leaves=4)


def statements():
    targets = st.sampled_from(["s", "t[l]", "b[i]", "*own", "v[l].y", "v[l].zw", "(v + l)->s2"])
    simple = st.builds("{} {} {};".format, targets, st.sampled_from(["=", "+=", "^="]), expressions())

    def grow(inner):
        forms = ["if ({0} & 2) {1} else {2}", "{{ {1} {2} s += {0} + 1; s ^= t[l]++; }}"]
        forms += ["for (uint j = 0, n = {0} % 4; j < n; j++) {{ {1} if (s & 1) continue; {2} if (s & 2) break; }}"]
        forms += ["switch ({0} % 3) {{ case 0: {1} case 1: {2} break; default: --b[i]; }}"]
        return st.builds(str.format, st.sampled_from(forms), expressions(), inner, inner)

    return st.lists(st.recursive(simple, grow, max_leaves=4), min_size=2, max_size=3)


@settings(max_examples=6, derandomize=True, deadline=None, database=None)
@given(statements())
def test_generated_kernels_compute_the_same_when_traced(each_bench, body):
    source = f"""
        uint pick(__global const uint *p, uint x, uint y) {{ if (x & 4) return y; return p[x % 256]; }}
        __kernel void k(__global const uint *a, __global uint *b) {{
            __local uint t[32]; __local uint4 v[32];
            uint i = get_global_id(0), l = get_local_id(0), s = a[i];
            __global uint *own = b + i;
            t[l] = s; v[l] = (uint4)(s, i, l, 1);
            {" ".join(body)}
            barrier(CLK_LOCAL_MEM_FENCE);
            b[i] += s + t[31 - l] + v[31 - l].y + v[l].z + v[l].w;
        }}"""
    a, b = np.random.default_rng(3).integers(0, 2**32, (2, 256), np.uint32)
    reading = each_bench.trace(source, 256, 32, a=a, b=b)
    assert (reading.findings, reading.note) == ([], "")
    assert reading.counters["barriers"] == 256


def test_what_macros_and_local_types_make_of_a_kernel(each_bench):
    source = """
        #define HALVED(f) (0.5f * f)  // a comment that \\
                                         goes on
        #define LARGER(x, y) ({ float first = (x), second = (y); first > second ? first : second; })
        #define HAS_HALVED defined(HALVED)
        __constant int WIDTH = 4;
        float same(float x) { return x; }
        __kernel void k(__global float *a, __global float *b) {
            typedef struct { float x; int y; } Pair;
            __local struct __attribute__((packed)) { char tag; int4 values; } packed[64];
            const int l = get_local_id(0), count = WIDTH > 2 ? WIDTH : 1;
            __local Pair pairs[16 * count];
            __typeof__(same(0)) sum = 0;
        #if HAS_HALVED && true
            for (char c = ';'; c < '='; c++) sum += HALVED(a[c]);
        #endif
            pairs[l] = (Pair){LARGER(sum, ((__global float4 *)a)[l][l % count]), l};
            packed[l].values = l;
            barrier(CLK_LOCAL_MEM_FENCE);
            Pair other = pairs[63 - l];
            b[l] = other.x + other.y + packed[1].values.w + "tag"[l % 3];
        }"""
    reading = each_bench.trace(source, 64, 64)
    assert (reading.findings, reading.note) == ([], "")
    counts = [reading.counters[name] / 64 for name in ("global_load_bytes", "local_load_bytes", "special_ops")]
    assert counts == [12, 12, 0]


def test_a_branch_after_a_barrier_that_may_be_skipped(each_bench):
    source = """
        __kernel void k(__global float *a, __global float *b, int n) {
            __local float t[64];
            int i = get_global_id(0), l = get_local_id(0);
            if (i < n) {
                t[l] = a[i];
                barrier(CLK_LOCAL_MEM_FENCE);
                if (l % 4) b[i] = t[63 - l]; else b[i] = 2;
            }
        }"""
    reading = each_bench.trace(source, 4096, 64, ("a", "b", 4096))
    assert (reading.counters["local_loads"], reading.note) == (3072, "")
