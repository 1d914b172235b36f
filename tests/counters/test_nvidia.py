import contextlib

import pytest

import autotune
from autotune.counters.nvidia_metrics import from_nvidia
from autotune.counters.nvidia_ptx import cuda_ptx
from autotune.counters.sources import UnavailableError
from autotune.counters.static import log_counters
from autotune.study.problem import DeviceProblem, Target

PTX = b""".target sm_90, texmode_independent
.address_size 64
.entry k(.param .u64 .ptr .const .align 4 k_param_0, .param .u64 .ptr .shared .align 4 k_param_1)
{
    ld.param.u64 	%rd2, [k_param_1];
    mov.b32 %r1, %envreg3;
    mov.b32 %r2, %envreg7;
    ld.const.f32 %f1, [%rd1];
}\0"""
LOG = """ptxas info    : Compiling entry function 'sum_all' for 'sm_90a'
ptxas         .     0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 31 registers, used 1 barriers
ptxas info    : Compiling entry function 'sum' for 'sm_90a'
ptxas         .     96 bytes stack frame, 40 bytes spill stores, 48 bytes spill loads
ptxas info    : Used 255 registers, used 1 barriers, 6444 bytes smem"""


def test_the_build_log_is_read_for_the_right_kernel():
    assert log_counters(LOG, "sum") == {
        "registers": 255,
        "spill_store_bytes": 40,
        "spill_load_bytes": 48,
        "private_mem_bytes": 96,
    }
    assert log_counters(LOG, "other") == {}
    assert log_counters('Kernel "a" was not vectorized\nKernel "b" was successfully vectorized (16)', "b") == {
        "vector_width": 16
    }


def test_intels_remarks_are_matched_to_its_kernels_by_their_order():
    log = """warning: kernel "v": Kernel can't be vectorized due to unsupported vec type hint
remark: <unknown>:0:0: Kernel was 8-way vectorized2 gathers1 scatters
remark: <unknown>:0:0: Kernel was 8-way vectorized
Kernel "a" was successfully vectorized (8)
Kernel "v" was not vectorized
Kernel "b" was successfully vectorized (8)"""
    found = {name: tuple(log_counters(log, name).values()) for name in "avb"}
    assert found == {"a": (8, 2, 1), "v": (1,), "b": (8, 0, 0)}
    assert log_counters(log.partition("\n")[2], "b") == {"vector_width": 8}


def test_a_replayed_local_array_is_no_better_aligned_than_declared():
    body = b""".shared .align 4 .b8 k_$_t[64]; .shared .align 16 .b8 k_$_t2[64];
    mov.u64 %rd1, k_$_t; ld.shared.f32 %f1, [k_$_t+12]; ld.shared.f32 %f2, [k_$_t2];"""
    ptx = cuda_ptx(PTX.replace(b"{", b"{" + body), "k", {}).decode()
    expected = (".align 16 .b8 k_$_t[68]", "k_$_t2[64]", "%rd1, k_$_t+4;", "[k_$_t+16]", "[k_$_t2]")
    assert all(text in ptx for text in expected)


def test_ptx_is_edited_for_cuda():
    ptx = cuda_ptx(PTX, "k", {1: 128}).decode()
    assert not any(word in ptx for word in ("texmode", "envreg", ".const", ".ptr .shared", "[k_param_1]"))
    assert all(text in ptx for text in ("%r1, 0;", "%r2, %nctaid.y;", ".extern .shared", "add.u64 %rd2, %rd2, 128;"))
    with pytest.raises(UnavailableError, match="not PTX"):
        cuda_ptx(b"\x7fELF", "k", {})


def test_metrics_take_the_catalogues_names_and_units():
    metrics = {"dram__sectors_read.sum": 10, "sm__warps_active.avg.pct_of_peak_sustained_active": 50, "unheard_of": 1}
    assert from_nvidia(metrics) == {"dram_read_bytes": 320, "occupancy": 0.5}


def counted(device, space, *changes, **target):
    problem = DeviceProblem(Target(space, device, **target))
    with contextlib.closing(problem.evaluator()) as evaluator:
        readings = evaluator.count([problem.default | change for change in changes], "nvidia")
    assert [reading.note for reading in readings] == [""] * len(changes)  # other work on the GPU spoils a replay's time
    return readings


@pytest.mark.gpu
def test_hardware_sees_the_transposes_known_faults(device):
    tiled = {"TILE": 32, "GROUP_X": 32, "GROUP_Y": 8, "LOCAL": 1}
    naive, conflicted, padded = (
        r.counters for r in counted(device, "transpose", tiled | {"LOCAL": 0}, tiled, tiled | {"PAD": 1})
    )
    elements = 2048**2
    assert naive["global_store_sectors"] == elements == 8 * padded["global_store_sectors"]
    assert naive["local_passes"] == 0
    assert conflicted["bank_conflicts"] == pytest.approx(31 * elements / 32, rel=0.05)
    assert padded["bank_conflicts"] < 0.02 * conflicted["bank_conflicts"]
    assert padded["dram_read_bytes"] == pytest.approx(4 * elements, rel=0.02)


@pytest.mark.gpu
def test_pipelines_local_arguments_and_warm_in_place_buffers_replay(device):
    pipeline, fewer_groups = counted(device, "reduction", {}, {"PER_ITEM": 8})  # each with its own scratch buffer
    assert pipeline.counters["global_store_sectors"] == pytest.approx(2**22 / 256 + 1, rel=0.02)
    assert fewer_groups.counters["global_store_sectors"] == pytest.approx(2**22 / 2048 + 1, rel=0.02)
    assert pipeline.counters["global_load_sectors"] == pytest.approx(2**22 / 8, rel=0.02)
    in_place = autotune.define_space(
        "k", code="kernel void k(global float *x) { x[get_global_id(0)] += 1; }", parameters={"G": [256]}, cache="warm",
        buffers={"x": {"type": "float32", "shape": 2**20, "access": "readwrite"}},
        launch={"kernel": "k", "global": 2**20, "local": "G", "arguments": ["x"]},
    )  # fmt: skip
    [warm] = counted(device, in_place, {})
    assert warm.counters["global_store_sectors"] == 2**17
