"""A study is found by its space's hash. These hashes are those that release 0.1.0 stored, and must never change."""

from pathlib import Path

import numpy as np
import pytest

import autotune
from autotune.device import Device

DEVICE = Device("Card", "gpu", platform="Platform", driver="1.2", limits={"max_compute_units": 8})
EVERY_PART = """
source = "src/k.cl"
options = ["-cl-mad-enable", "-DMODE={MODE}", "-I", "include"]
reference = "hooks.py:reference"
inputs = "hooks.py:inputs"
verify = "hooks.py:verify"
cache = "warm"
sizes = { n = 64, scale = 0.5 }
parameters = { TILE = [4, 8], MODE = ["a", "b"] }
defines = { REAL = "float", WIDE = "2 * TILE" }

[buffers]
plain = { type = "{REAL}", shape = ["n", 2], access = "read" }
random = { type = "int32", shape = "n", access = "read", fill = "random" }
bounded = { type = "float32x4", shape = "n", access = "read", fill = { low = -1, high = 2.5 } }
given = { access = "read", fill = { file = "data.npy" } }
out = { type = "float32", shape = "n", access = "write", fill = 0, rtol = 1e-3, atol = 0 }
spare = { type = "uint8", shape = "WIDE", access = "scratch", fill = 1.0 }

[[launch]]
kernel = "first_{MODE}"
global = ["n", 2]
local = ["TILE", 1]
arguments = ["plain", "random", "bounded", "given", "spare", "local(4 * TILE)", "float32x2(scale, 1)"]

[[launch]]
kernel = "second"
global = "n"
arguments = ["spare", "out", "int32(n)"]
"""
FEWEST_PARTS = """
code = "kernel void k(global float *y) {}"
parameters = { A = [1] }
buffers = { y = { type = "float32", shape = 4, access = "write" } }
launch = { kernel = "k", global = 4, arguments = ["y"] }
"""
FILES = {
    "src/k.cl": '#include "shared.h"\n',
    "include/shared.h": "#define ONE 1\n",
    "hooks.py": "def reference(): pass\ndef inputs(): pass\ndef verify(): pass\n",
}


@pytest.mark.parametrize(
    ("text", "identity"),
    [
        (EVERY_PART, "5052f0239f40d170e9c3f7c85a0770beb532e36582555c3a4890122d34f753a9"),
        (FEWEST_PARTS, "00827a674bcfe0e1ef226e4e65c7bd7defdc9f4196220f42d9ba2b3a64530ebe"),
    ],
    ids=["every part", "fewest parts"],
)
def test_a_space_keeps_its_identity(text, identity):
    for name, content in (FILES | {"k.toml": text}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content)
    np.save("data.npy", np.arange(6, dtype=np.int16))
    assert autotune.load_space("k.toml").identity(DEVICE) == identity
