"""A three-line matrix multiply, tuned with default settings, against cuBLAS in FP32. It needs CuPy and an NVIDIA GPU.

python benchmarks/plain_matmul.py --size 4096
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import cupy

import autotune
from autotune.config import config_text

CODE = """__kernel void multiply(__global const float *a, __global const float *b, __global float *c, int n) {
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}
"""


def space(n):
    buffers = {
        name: {"type": "float32", "shape": ["n", "n"], "access": "write" if name == "c" else "read"} for name in "abc"
    }
    launch = {"kernel": "multiply", "global": ["n", "n"], "local": [16, 16], "arguments": ["a", "b", "c", "int32(n)"]}
    return autotune.define_space("multiply", code=CODE, sizes={"n": n}, buffers=buffers, launch=[launch], rewrites=True)


def cublas_ms(n):
    """CuPy leaves TF32 off unless CUPY_TF32 is set."""
    a, b, c = (cupy.random.rand(n, n, dtype=cupy.float32) for _ in range(3))
    start, end, times = cupy.cuda.Event(), cupy.cuda.Event(), []
    for _ in range(25):
        start.record()
        cupy.matmul(a, b, out=c)
        end.record()
        end.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, end))
    return statistics.median(times[5:])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=4096)
    n, started = parser.parse_args().size, time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        study = autotune.tune(space(n), db=Path(folder, "autotune.db"))
    seconds, theirs = time.monotonic() - started, cublas_ms(n)
    print(f"{study.device.name}: {len(study.trials)} trials in {seconds:.0f} s; {config_text(study.best)}")
    print(f"winner {study.time_ms:.3f} ms, {study.speedup:.1f}x over as written")
    print(f"cuBLAS {theirs:.3f} ms, so the winner has {theirs / study.time_ms:.0%} of its speed")


if __name__ == "__main__":
    main()
