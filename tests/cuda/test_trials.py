"""Launches, which need a GPU."""

import contextlib

import numpy as np
import pytest

import autotune
from autotune.study.problem import DeviceProblem, Target

pytestmark = pytest.mark.gpu

FAULTS = """y[i] = 2 * x[i];
if (FAULT == 1) y[i] += 1;
if (FAULT == 2 && i == 0) y[1024] = 0;
if (FAULT == 3) y[(size_t)i << 36] = 0;
if (FAULT == 4) while (*(volatile const float *)x != 12345) {}
static_assert(FAULT != 5, "planted");"""


def test_each_fault_gets_its_status_and_harms_no_later_trial(evaluate, cuda_space):
    space = cuda_space(FAULTS, parameters={"FAULT": range(8)})
    measured = evaluate(space, *({"FAULT": fault} for fault in (0, 1, 2, 3, 6, 4, 5, 7)), timeout_s=1)
    assert (
        " ".join(one.status for one in measured) == "ok wrong_result wrong_result crashed ok timeout compile_error ok"
    )
    assert "y[1024] was written, past its end" in measured[2].reason
    assert 0.001 < measured[0].time_ms < 0.02


def test_launch_bounds_and_large_dynamic_shared_memory(evaluate, cuda_space):
    body = "extern __shared__ float far[];\nfar[20000 + t] = x[i];\n__syncthreads();\ny[i] = far[20000 + t];"
    keys = {"parameters": {"BLOCK": [64, 256]}, "local": "BLOCK", "more": ["local(90000)"]}
    fits, too_large = evaluate(cuda_space(body, "__launch_bounds__(128)", **keys), {}, {"BLOCK": 256})
    assert fits.readings["build"].counters["local_mem_bytes"] == 90000
    assert "__launch_bounds__ allow 128" in too_large.reason


def test_half_precision_is_verified(evaluate):
    code = """#include <cuda_fp16.h>
    __global__ void k(const half *x, half2 *y, half gain) {
        y[threadIdx.x] = __hmul2(((const half2 *)x)[threadIdx.x], __half2half2(gain + half(OFF)));
    }"""
    space = autotune.define_space(
        "k", language="cuda", code=code, parameters={"OFF": [0, 1]}, reference=lambda x: {"y": x * np.float16(3)},
        buffers={name: {"type": "float16", "shape": 128, "access": a} for name, a in (("x", "read"), ("y", "write"))},
        launch={"kernel": "k", "global": 64, "local": 64, "arguments": ["x", "y", "float16(3)"]},
    )  # fmt: skip
    assert [one.status for one in evaluate(space, {}, {"OFF": 1})] == ["ok", "wrong_result"]


def test_hardware_counts_the_launch_itself(device, blur):
    problem = DeviceProblem(Target(blur, device))
    with contextlib.closing(problem.evaluator()) as evaluator:
        readings = evaluator.count([{"BLOCK": 256, "PER_THREAD": n} for n in (1, 16)], "nvidia")
    for reading in readings:
        assert reading.counters["global_store_sectors"] == 4096**2 / 8
        assert reading.counters["dram_read_bytes"] == pytest.approx(4 * 4096**2, rel=0.05)
        assert "replay_time_ratio" not in reading.counters
