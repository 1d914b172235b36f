from dataclasses import replace
from pathlib import Path

import pytest

from autotune.measure.runner import Runner
from autotune.measure.setup import Setup
from autotune.space.reader import read_space
from autotune.study.problem import DeviceProblem, Target

HEAD = "__kernel void k(__global const T *a, __global const T *b, __global T *c, int n, int m)"


@pytest.fixture
def plain(device):
    """The problem of a kernel with that body, over three buffers and two sizes, with every rewrite turned on."""

    def make(body, size=(64,), local=None, n=64, m=64, element="float32", before="", launch=None, kind=None, **keys):
        code = f"typedef {'float' if element == 'float32' else 'uint'} T;\n{before}\n{HEAD} {{\n{body}\n}}\n"
        access = {"a": "read", "b": "read", "c": "readwrite"}
        buffers = {name: {"type": element, "shape": [2**14], "access": access[name]} for name in access}
        table = {"kernel": "k", "global": list(size), "local": local, "arguments": [*"abc", "int32(n)", "int32(m)"]}
        keys = {"code": code, "sizes": {"n": n, "m": m}, "buffers": buffers, "rewrites": True} | keys
        space = read_space(keys | {"launch": [table | (launch or {})]}, "k", "test", Path())
        return DeviceProblem(Target(space, replace(device, kind=kind or device.kind)))

    return make


@pytest.fixture
def verified(device, tmp_path_factory):
    """Runs those changes to the default in this process, holds each to the kernel as written, and returns the plans."""

    def run(problem, *changes):
        runner = Runner(Setup.in_folder(tmp_path_factory.mktemp("runner"), problem.space, device))
        configs = [problem.config(change, problem.default, "the test") for change in ({}, *changes)]
        plans = [problem.space.plan(config, problem.device) for config in configs]
        for plan in plans:
            try:
                runner.instance(plan, 60).verify()
            except Exception as error:
                error.add_note(f"{plan.config}\n{problem.space.source.text}\n{plan.own_source}")
                raise
        return plans[1:]

    return run
