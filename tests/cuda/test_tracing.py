import contextlib

import pytest

from autotune.measure.compiler import source_of
from autotune.study.problem import DeviceProblem, Target
from autotune.trace.ptx import instrumented_kernels

TILE = "__shared__ float tile[64 * 32];\n"
HELPER = "__device__ __noinline__ float second(const float *pair) { return pair[threadIdx.x % 2]; }"
# Inline assembly, a call, a generic pointer, vectors, atomics and a thread's own array.
AWKWARD = """__shared__ float near[66];
float own[8], v;
near[t] = x[i];
if (t < 2) near[64 + t] = 1;
__syncthreads();
for (int n = 0; n < 8; n++) own[n] = second(n % 2 ? near + t : x + i / 2);
asm("{ .reg .pred p; setp.lt.s32 p, %2, 99; mov.f32 %0, 0f00000000; @p ld.global.f32 %0, [%1]; }" \
: "=f"(v) : "l"(x + i), "r"(t));
if (t < 16) ((float4 *)y)[blockIdx.x * 16 + t] = make_float4(v, own[int(v * v * 7) % 8], gridDim.x, 0);
atomicAdd(count, 1);"""
COUNT = {
    "buffers": {"count": {"type": "int32", "shape": 1, "access": "readwrite", "fill": 0}},
    "more": ["count"],
    "parameters_text": ", int *count",
}


def instrumented(compiled, space):
    program, compiler, plan, setup = compiled(space)
    return instrumented_kernels(compiler.runtime, program, plan, source_of(plan, setup.source_path))


def test_instrumented_ptx_assembles_and_its_sites_have_their_lines_and_objects(compiled, cuda_space):
    kernels = instrumented(compiled, cuda_space(AWKWARD, HELPER, **COUNT))
    kernel = kernels.programs["k"].map
    sites = {(s.location.line, s.operation, *(kernel.objects[at].name for at in s.objects)) for s in kernel.sites}
    assert sites == {
        (6, "load", "x"), (6, "store", "near"), (7, "store", "near"), (1, "load", "x", "y", "count"),
        (1, "load", "near"), (10, "load", "x"), (11, "store", "y"), (12, "atomic", "count"),
    }  # fmt: skip
    for head in "", "#define _TR_COVERAGE\n":
        assert kernels.built("k", head, (1024,), False).parameter_count == 5


def test_the_copies_of_an_unrolled_access_are_one_site(compiled, cuda_space):
    body = "float sum = 0;\n#pragma unroll\nfor (int n = 0; n < 50; n++) sum += __ldg(x + (i + n) % 1024);\ny[i] = sum;"
    kernel = instrumented(compiled, cuda_space(body)).programs["k"].map
    assert [(site.location.line, site.operation) for site in kernel.sites] == [(6, "load"), (7, "store")]


@pytest.fixture
def traced(device):
    def read(space):
        problem = DeviceProblem(Target(space, device))
        with contextlib.closing(problem.evaluator()) as evaluator:
            return evaluator.count([problem.default], "trace")[0]

    return read


@pytest.mark.gpu
def test_each_line_gets_its_counts(traced, cuda_space):
    body = f"{TILE}tile[32 * t] = x[i];\n__syncthreads();\ny[i * 8 % 8192 + i / 1024] = tile[32 * (63 - t)] * 3 + 1;"
    reading = traced(cuda_space(body, n=8192))
    lines = {line.line: line.counters for line in reading.lines}
    assert (reading.findings, reading.note) == ([], "")
    assert (lines[5]["global_load_sectors"], lines[7]["global_store_sectors"]) == (8192 / 8, 8192)
    assert lines[5]["bank_conflicts"] == lines[7]["bank_conflicts"] == 31 * 8192 / 32
    assert (lines[6]["barriers"], lines[7]["float_ops"]) == (8192, 2 * 8192)


@pytest.mark.gpu
def test_awkward_code_is_traced_faithfully(traced, cuda_space):
    reading = traced(cuda_space(AWKWARD, HELPER, **COUNT))
    assert (reading.findings, reading.note) == ([], "")
    assert (reading.counters["global_atomics"], reading.counters["global_store_bytes"]) == (1024, 4096)
    assert reading.counters["local_loads"] > 0


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("y[i] = x[i + 1] == 12345 ? 0 : x[i];", [("out_of_bounds", 4)]),
        (f"{TILE}tile[t] = x[i];\ny[i] = tile[t ^ 1] == 12345 ? 0 : x[i];", [("race", 5)]),
        (f"{TILE}tile[t] = x[i];\n__syncwarp();\ny[i] = tile[t ^ 1] == 12345 ? 0 : x[i];", []),
    ],
)
def test_faults_that_the_output_hides_are_found(traced, cuda_space, body, found):
    assert [(f.kind, f.line) for f in traced(cuda_space(body)).findings if f.certain] == found
