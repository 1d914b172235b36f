"""OpenCL C 2.0 and 3.0, sub-groups, copies and assembly. A reading with no note has had its output confirmed."""

import numpy as np
import pytest

from autotune.source import SourceError
from autotune.source.front_end import FrontEnd
from autotune.trace import Tracer
from autotune.trace.counting import Tally
from autotune.trace.rewrite import rewrite

N = 4096
CL2 = ["-cl-std=CL2.0"]


def kernel(body, before="", parameters="__global float *a, __global float *b"):
    return f"{before} __kernel void k({parameters}) {{ int i = get_global_id(0), l = get_local_id(0);\n{body}\n}}"


def per_item(reading, *names):
    assert (reading.findings, reading.note) == ([], "")
    return [reading.counters[name] / N for name in names]


@pytest.fixture
def intel(benches):
    """PoCL lacks generic pointers and some of the group functions."""
    return next((b for b in benches if "Intel" in b.device.platform), None) or pytest.skip("needs Intel's runtime")


def test_generic_pointers_count_in_the_memory_that_they_reach(intel):
    before = """typedef struct { const float *from; float sum[2]; } Reader;
        float get(const float *p, int at) { return p[at]; }
        void put(float *p, float value) { *p = value; }
        void add(Reader *r, int at) { r->sum[0] += vload2(0, r->from + at).y; }"""
    body = """__local float t[65]; float own[2] = {1, 2};
        t[l] = get(a, i) + get(own, 1); t[l + (l == 63)] = 1;
        work_group_barrier(CLK_LOCAL_MEM_FENCE, memory_scope_work_group);
        Reader r = {l & 1 ? (float *)a : (float *)t}; add(&r, l);
        put(to_global(b + i), get(t, 63 - l) + get(t, 0) + r.sum[0]);"""
    reading = intel.trace(kernel(body, before), N, 64, options=CL2)
    names = "global_load_bytes", "local_load_bytes", "global_store_bytes", "barriers"
    assert per_item(reading, *names) == [4 + 4, 8 + 4, 4, 1]


def test_a_generic_pointer_into_one_space_is_checked(intel):
    source = kernel("b[i] = 1 + 0 * get(a, i + 1);", "float get(float *p, int at) { return p[at]; }")
    assert [(f.kind, f.certain) for f in intel.trace(source, N, 64, options=CL2).findings] == [("out_of_bounds", True)]


def test_c11_atomics_linear_ids_and_program_variables(intel):
    body = """__local atomic_int count; size_t at = get_global_linear_id();
        if (!get_local_linear_id()) atomic_init(&count, 0);
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_fetch_add_explicit(&count, table[at & 1], memory_order_relaxed, memory_scope_work_group);
        barrier(CLK_LOCAL_MEM_FENCE);
        int old = 0;
        atomic_compare_exchange_strong(a + at, &old, atomic_load(&count) + at * get_enqueued_local_size(1));"""
    source = kernel(body, "__global int table[2] = {1, 2};", "__global atomic_int *a")
    reading = intel.trace(source, (64, 64), (16, 4), ["a"], options=CL2, a=np.zeros(N, np.int32))
    assert (reading.findings, "differs" in reading.note) == ([], False)
    counts = [reading.counters[name] for name in ("global_atomics", "local_atomics", "global_loads")]
    assert counts == [N, 2 * N + 64, N]


def test_group_functions_order_what_they_may(intel):
    body = """__local float t[64], u[64];
        t[l] = a[i]; float all = work_group_reduce_add(t[l]);
        u[l] = t[63 - l]; sub_group_barrier(CLK_LOCAL_MEM_FENCE);
        b[i] = u[l ^ 1] + all + sub_group_reduce_max(a[i]) + intel_sub_group_shuffle(all, 0) + get_sub_group_size();"""
    source = kernel(body, "__attribute__((intel_reqd_sub_group_size(8)))")
    assert per_item(intel.trace(source, N, 64, options=CL2), "float_ops", "local_loads", "barriers") == [6, 3, 0]
    beyond = source.replace("b[i] = u[l ^ 1]", "float unused = u[l ^ 8]; b[i] = 0")
    assert [(f.kind, f.certain) for f in intel.trace(beyond, N, 64, options=CL2).findings] == [("race", True)]


def test_block_reads_and_writes(intel):
    body = """int first = 2 * (i - get_sub_group_local_id());
        uint2 v = intel_sub_group_block_read2(a + first);
        intel_sub_group_block_write2(b + first, v.yx);"""
    arrays = {name: np.arange(2 * N, dtype=np.uint32) for name in "ab"}
    reading = intel.trace(kernel(body, parameters="__global uint *a, __global uint *b"), N, 64, **arrays)
    assert per_item(reading, "global_load_bytes", "global_store_bytes", "load_footprint_bytes") == [8, 8, 8]


def test_opencl_c_1_1(each_bench):
    source = kernel("b[i] = get(a + i);", "inline float get(__global float *p) { return *p; }")
    assert per_item(each_bench.trace(source, N, 64, options=["-cl-std=CL1.1"]), "global_loads") == [1]


def test_asynchronous_copies(each_bench):
    body = """__local float t[96], u[32]; int first = i - l;
        event_t copied = async_work_group_copy(t, a + first % 2048, 96, 0);
        copied = async_work_group_strided_copy(u, a + first, 32, 2, copied);
        wait_group_events(1, &copied);
        t[l] += u[l / 2] + t[64 + l / 2];
        barrier(CLK_LOCAL_MEM_FENCE);
        copied = async_work_group_copy(b + first, t, 64, 0);
        wait_group_events(1, &copied);"""
    reading = each_bench.trace(kernel(body), N, 64)
    assert per_item(reading, "global_loads", "global_stores", "local_stores", "barriers") == [2, 1, 3, 1]


def with_assembly(folder, statement):
    (folder / "k.cl").write_text(kernel(f"float x = 0; {statement}; b[i] = x;"))
    return rewrite(FrontEnd(folder / "k.cl", [], [], {}).parsed.declarations, "k")


@pytest.mark.parametrize(
    ("template", "unknown"),
    [
        ("shfl.sync.idx.b32 %0, %1, 0, 0x1f, 0xffffffff;", set()),
        (r'{ .reg .pred p;\n\t" "setp.gt.f32 p, %1, 0;\n @p ex2.approx.f32 %0, %1; }', {"float_ops"}),
        ("ld.global.nc.L1::no_allocate.f32 %0, [%1];", {"global_loads"}),
    ],
)
def test_assembly_is_passed_on_and_what_it_does_is_unknown(bench, tmp_path, template, unknown):
    traced = with_assembly(tmp_path, f'asm volatile("{template}" : "=f"(x) : "f"(a[i]))')
    assert f'asm volatile("{template}" : "=f"(x) : "f"(_tr_access_0(' in traced.source
    assert {"float_ops", "global_loads"} - set(Tally(blind=traced.map.blind).counters(bench.device)) == unknown


@pytest.mark.parametrize("template", ["st.global.f32 [%0], 0;", "bar.sync 0;", "mov.u32 %0, %%ctaid.x;"])
def test_assembly_that_cannot_be_followed_is_refused(tmp_path, template):
    with pytest.raises(SourceError, match="cannot follow"):
        with_assembly(tmp_path, f'asm("{template}" : "+f"(x))')


@pytest.mark.gpu
def test_inline_ptx_runs_as_it_is(make_instance):
    code = """__kernel void k(__global const float *x, __global float *y) {
        uint lane; asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
        y[get_global_id(0)] = x[get_global_id(0)] + lane;
    }"""
    buffers = {name: {"type": "float32", "shape": [4096], "access": a} for name, a in (("x", "read"), ("y", "write"))}
    launch = {"kernel": "k", "global": [4096], "local": [64], "arguments": ["x", "y"]}
    reading = Tracer().read(make_instance({"code": code, "buffers": buffers, "launch": [launch]}))
    assert (reading.counters["global_load_bytes"], reading.counters["global_load_sectors"]) == (4 * 4096, 512)
