"""NVRTC needs no GPU, so everything up to a launch is tested everywhere."""

from pathlib import Path

import pytest

import autotune
from autotune.device.selection import choose_device
from autotune.errors import NoDeviceError
from autotune.measure.compiler import Compiler
from autotune.measure.deviceless import NOMINAL_GPU
from autotune.measure.setup import Setup
from autotune.space.enumeration import Enumeration

pytest.importorskip("cuda.bindings", reason="needs the `nvidia` extra")


@pytest.fixture(scope="session")
def device(all_devices):
    """In place of the usual one, for the fixtures that run kernels."""
    try:
        return choose_device(None, all_devices, language="cuda")
    except NoDeviceError:
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def blur():
    return Path(__file__).parents[2] / "examples" / "cuda" / "blur.toml"


@pytest.fixture
def cuda_space():
    """A kernel `k` over n floats in blocks of 64, from x to y."""

    def make(body, before="", n=1024, more=(), kernel="k", parameters_text="", **keys):
        code = f"{before}\n__global__ void k(const float *x, float *y{parameters_text}) {{\n"
        code += f"const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;\n{body}\n}}"
        buffers = {"x": {"type": "float32", "shape": n, "access": "read"}}
        buffers |= {"y": {"type": "float32", "shape": n, "access": "write"}} | keys.pop("buffers", {})
        launch = {"kernel": kernel, "global": n, "local": keys.pop("local", 64), "arguments": ["x", "y", *more]}
        return autotune.define_space(
            "k", **{"language": "cuda", "code": code, "launch": launch} | keys, buffers=buffers
        )

    return make


@pytest.fixture
def compiled(tmp_path_factory):
    """A configuration's program, checked against its space, with its compiler and plan."""

    def build(space, config=None):
        setup = Setup.in_folder(tmp_path_factory.mktemp("cuda") / "study", space, NOMINAL_GPU)
        plan = space.plan(Enumeration(space, NOMINAL_GPU).default | (config or {}), NOMINAL_GPU)
        (compiler := Compiler(*setup.for_compiler)).check(space, plan)
        return compiler.build(plan, with_parameters=True), compiler, plan, setup

    return build
