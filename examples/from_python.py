"""Tune a kernel whose space is made in code, from numpy arrays."""

import numpy as np

import autotune

KERNEL = """
__kernel void saxpy(__global const float *x, __global float *y, float a) {
    for (int i = get_global_id(0) * PER_ITEM, end = i + PER_ITEM; i < end; i++) y[i] += a * x[i];
}
"""
x, y = np.random.default_rng(0).random((2, 2**18), np.float32)

space = autotune.define_space(
    "saxpy",
    code=KERNEL,
    sizes={"n": len(x), "a": 2.5},
    parameters={"GROUP": [32, 64, 128, 256], "PER_ITEM": [1, 4, 16]},
    buffers={"x": x, "y": {"fill": y, "access": "readwrite"}},
    launch={"kernel": "saxpy", "global": "n // PER_ITEM", "local": "GROUP", "arguments": ["x", "y", "float32(a)"]},
    reference=lambda x, y, a: {"y": y + a * x},
    bytes="12 * n",
)
study = autotune.tune(space, trials=4)
print(study.best, f"{study.time_ms:.4f} ms")
print(autotune.explain_study(study).summary)
