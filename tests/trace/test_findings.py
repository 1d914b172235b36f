"""Faults that must be found, and sound kernels that must not be barred."""

import numpy as np
import pytest

from autotune.counters.sources import UnavailableError

SYNC = "barrier(CLK_LOCAL_MEM_FENCE);"


def kernel(body, before=""):
    """The body starts on line 2."""
    head = "__kernel void k(__global float *a, __global float *b)"
    return f"{before} {head} {{ int i = get_global_id(0), l = get_local_id(0); __local float t[64], u[64];\n{body}\n}}"


def found(reading):
    return [(finding.kind, finding.line, finding.certain) for finding in reading.findings]


@pytest.mark.parametrize(
    "body",
    [
        "float unused = a[i + 1]; b[i] = 1;",
        "b[i] = a[i] + 0 * a[i - 1];",
        "b[i] = vload4(0, a + i).x;",
        f"t[l] = u[l] = a[i]; {SYNC} __local float *p = t + 1; float unused = p[l]; b[i] = t[l] + u[l];",
        "float unused = 0; for (int j = 0; j < 4000; j++) unused += a[i == 4095 && j == 3999 ? 4096 : j]; b[i] = 1;",
    ],
)
def test_stray_reads_that_change_nothing(bench, body):
    assert found(bench.trace(kernel(body), 4096, 64)) == [("out_of_bounds", 2, True)]


def test_a_wild_store_is_not_made(each_bench):
    """Only the traced kernel makes it: the plain one has no such macro."""
    source = kernel("b[i] = a[i];\n#ifndef as_float\nb[i + (1L << 40)] = 1;\n#endif")
    assert found(each_bench.trace(source, 4096, 64)) == [("out_of_bounds", 4, True)]


def test_a_missing_barrier_that_a_cpu_forgives(each_bench):
    reading = each_bench.trace(kernel("t[l] = a[i];\nb[i] = t[l & 32];"), 4096, 64)
    assert found(reading) == [("race", 2, True)]
    assert "k.cl:3" in reading.findings[0].text


def test_a_missing_barrier_that_simd_lanes_forgive(each_bench):
    reading = each_bench.trace(kernel("t[l] = a[i];\nb[i] = t[l ^ 1];"), 4096, 64)
    assert [finding.kind for finding in reading.findings] == ["race"]
    assert reading.findings[0].certain == bool(reading.counters)


@pytest.mark.parametrize(
    "body",
    [
        "t[0] = a[i]; b[i] = 1;",
        f"t[l] = 0; {SYNC} t[l / 2] += 1; b[i] = 1;",
        "vstore2((float2)(a[i], 5), 0, t + l % 63); b[i] = 1;",
        "if (l == 0) { float unused = b[(i + 64) % 4096]; } b[i] = 2;",
        f"for (int j = 0; j < 900; j++) {{ t[l] = j; {SYNC} float unused = t[63 - l]; }} b[i] = 1;",
    ],
)
def test_races_between_different_values(bench, body):
    assert found(bench.trace(kernel(body), 4096, 64)) == [("race", 2, True)]


@pytest.mark.parametrize(
    "body",
    [
        "t[0] = 7; b[i] = t[0];",
        "b[i / 2] = 0; b[i / 2] = a[i / 2];",
        "b[l] = a[l];",
        f"t[l] = 3; {SYNC} t[l] = 3; b[i] = t[63 - l];",
        "volatile __local float *v = t; v[l] = a[i]; b[i] = v[l & 32];",
        "t[l] = a[i]; mem_fence(CLK_LOCAL_MEM_FENCE); b[i] = t[l & 32];",
    ],
)
def test_races_that_may_be_harmless_are_not_certain(bench, body):
    assert set(found(bench.trace(kernel(body), 4096, 64))) == {("race", 2, False)}


def test_sound_kernels_raise_nothing(each_bench):
    before = f"typedef struct {{ float x; char c, d; }} Pair; void sync(void) {{ {SYNC} }}"
    before += "float swap(__local float *t, int l, float v) { t[l] = v; sync(); v = t[63 - l]; sync(); return v; }"
    body = """
        __local float4 v[32]; __local Pair p[32]; __local float packed[192]; __local int count;
        if (l & 1) { v[l / 2].xz = a[i]; p[l / 2].c = 1; } else { v[l / 2].odd = 2; p[l / 2].d = 2; }
        vstore3((float3)(a[i]), l, packed);
        if (l == 0) count = 0;
        t[l] = swap(t, l, a[i]);
        atomic_inc(&count);
        sync();
        __global float *end = &a[4096];
        float s = end[-1] + sizeof(a[9999]) + (i < 4095 ? a[i + 1] : 0) + (i > 0 && a[i - 1] > 0);
        __local float *either = l < 5 ? t : packed;
        b[i] = s + v[l / 2].w + p[l / 2].c + vload3(63, packed).z + count + either[63];"""
    reading = each_bench.trace(kernel(body, before), 4096, 64)
    assert (reading.findings, reading.note) == ([], "")


def test_one_buffer_passed_twice_is_one_object(bench):
    source = kernel("float unused = a[i ^ 1]; b[i] = 2;")
    assert found(bench.trace(source, 4096, 64, ("b", "b"))) == [("race", 2, True)]


def test_a_fault_is_confirmed_through_a_sum_over_all_groups(bench):
    source = "__kernel void k(__global int *a, __global int *b) { atomic_add(b, 1 + 0 * a[get_global_id(0) + 1]); }"
    reading = bench.trace(source, 65536, 64, a=np.ones(65536, np.int32), b=np.zeros(1, np.int32))
    assert found(reading) == [("out_of_bounds", 1, True)]


def test_output_that_depends_on_the_order_of_atomics_is_no_contradiction(bench):
    source = "__kernel void k(__global int *a, __global int *b) { b[atomic_inc(a)] = get_global_id(0); }"
    reading = bench.trace(source, 65536, 64, a=np.zeros(1, np.int32), b=np.zeros(65536, np.int32))
    assert (reading.counters["global_stores"], reading.findings) == (65536, [])


DIFFERS_WHEN_TRACED = "#ifdef as_float\n#define VALUE 1\n#else\n#define VALUE 2\n#endif\n"


def test_a_trace_with_another_output_is_refused(bench):
    with pytest.raises(UnavailableError, match=r"contradicts.*k\.cl:7: b\[0\] is 2"):
        bench.trace(DIFFERS_WHEN_TRACED + kernel("b[i] = VALUE;"), 4096, 64)


def test_its_findings_are_kept_but_not_certain(bench):
    reading = bench.trace(DIFFERS_WHEN_TRACED + kernel("b[i] = VALUE + a[i + 1];"), 4096, 64)
    assert (found(reading), reading.counters) == ([("out_of_bounds", 7, False)], {})
    assert "contradicts" in reading.note
