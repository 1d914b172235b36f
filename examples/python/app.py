"""Sums an array with the bundled reduction, a pipeline of two kernels.

autotune build reduction --size n=65536 --trials 20 --output reduction_tuned.h
python app.py 65536
"""

import sys

import numpy as np
import pyopencl as cl
from pyopencl import array

from autotune.build import load_kernel
from autotune.device.runtimes import register_runtimes


def main(n: int) -> None:
    register_runtimes()  # so that pyopencl sees a runtime that came from pip
    values = np.random.default_rng(0).integers(0, 4, n).astype(np.float32)
    for device in (device for platform in cl.get_platforms() for device in platform.get_devices()):
        context = cl.Context([device])
        queue = cl.CommandQueue(context)
        reduction = load_kernel("reduction", queue, {"n": n})
        total = array.empty(queue, 1, np.float32)
        reduction(values=array.to_device(queue, values), total=total)
        np.testing.assert_allclose(total.get(), values.sum(dtype=np.float64), rtol=1e-6)
        print(f"{device.name.strip()}, n={n}: correct with {reduction.config} ({reduction.match})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 65536)
