import re
from dataclasses import replace
from pathlib import Path

import pytest

from autotune.measure.compiler import Compiler
from autotune.measure.deviceless import NOMINAL_GPU
from autotune.measure.runner import Runner
from autotune.measure.setup import Setup
from autotune.space.reader import read_space
from autotune.study.problem import DeviceProblem, Target

HEAD = "__kernel void k(__global const T *a, __global const T *b, __global T *c, int n, int m)"
IN_CUDA = {
    r"__global ": "", r"__kernel": "__global__", r"__local": "__shared__", r"barrier\(\w+\)": "__syncthreads()",
    r"(?m)^(?=\w+ (mixed|bump|fetch))": "__device__ ", r"\(uint2\)": "make_uint2", "atomic_add": "atomicAdd",
    r"\buint\b": "unsigned", r"get_global_id\((\d)\)": r"(blockIdx.\1 * blockDim.\1 + threadIdx.\1)",
    r"get_global_size\((\d)\)": r"(gridDim.\1 * blockDim.\1)", r"get_local_id\((\d)\)": r"threadIdx.\1",
    r"get_group_id\((\d)\)": r"blockIdx.\1", r"get_local_size\((\d)\)": r"blockDim.\1",
    r"(?<=Idx\.|Dim\.)\d": lambda axis: "xyz"[int(axis[0])],
}  # fmt: skip


@pytest.fixture(params=["compiled", pytest.param("launched", marks=pytest.mark.gpu)])
def cuda_device(request, all_devices):
    """Without a GPU, a rewritten kernel can still be compiled."""
    pytest.importorskip("cuda.bindings", reason="needs the `nvidia` extra")
    return NOMINAL_GPU if request.param == "compiled" else next(d for d in all_devices if d.backend == "cuda")


@pytest.fixture
def plain(device):
    """The problem of a kernel with that body, over three buffers and two sizes, with every rewrite turned on."""

    def make(body, size=(64,), local=None, n=64, m=64, element="float32", before="", launch=None, kind=None, **keys):
        code = f"typedef {'float' if element == 'float32' else 'uint'} T;\n{before}\n{HEAD} {{\n{body}\n}}\n"
        access = {"a": "read", "b": "read", "c": "readwrite"}
        buffers = {name: {"type": element, "shape": [2**14], "access": access[name]} for name in access}
        buffers |= keys.pop("more_buffers", {})
        table = {"kernel": "k", "global": list(size), "local": local, "arguments": [*"abc", "int32(n)", "int32(m)"]}
        on = keys.pop("on", device)
        for pattern, spelling in IN_CUDA.items() if on.backend == "cuda" else ():
            code = re.sub(pattern, spelling, code)
        keys = {
            "language": on.backend,
            "code": code,
            "sizes": {"n": n, "m": m},
            "buffers": buffers,
            "rewrites": True,
        } | keys
        space = read_space(keys | {"launch": [table | (launch or {})]}, "k", "test", Path())
        return DeviceProblem(Target(space, replace(on, kind=kind or on.kind)))

    return make


@pytest.fixture
def verified(device, tmp_path_factory):
    """Runs those changes to the default in this process, holds each to the kernel as written, and returns the plans."""

    def run(problem, *changes):
        on = problem.device if problem.device.backend == "cuda" else device
        setup = Setup.in_folder(tmp_path_factory.mktemp("runner"), problem.space, on)
        runner = None if on == NOMINAL_GPU else Runner(setup)
        configs = [problem.config(change, problem.default, "the test") for change in ({}, *changes)]
        plans = [problem.space.plan(config, problem.device) for config in configs]
        for plan in plans:
            try:
                runner.instance(plan, 60).verify() if runner else Compiler(*setup.for_compiler).build(plan)
            except Exception as error:
                error.add_note(f"{plan.config}\n{problem.space.source.text}\n{plan.own_source}")
                raise
        return plans[1:]

    return run
