"""heat.c for a machine without OpenCL's C headers. It knows nothing of autotune. Usage: heat.py [N] [STEPS]"""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

n, steps = (int(given) for given in [*sys.argv[1:3], *["2048", "100"][len(sys.argv) - 1 :]])
devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
context = cl.Context([max(devices, key=lambda device: bool(device.type & cl.device_type.GPU))])
queue = cl.CommandQueue(context)
program = cl.Program(context, Path(__file__).with_suffix(".cl").read_text()).build()
diffuse, row_means = program.diffuse, program.row_means

values = (np.arange(n * n) * 7919 % 1000).astype(np.float32) / 10
old, new = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values) for _ in range(2))
for _ in range(steps):
    diffuse(queue, (n, n), (16, 16), old, new, np.int32(n), np.float32(0.2))
    old, new = new, old
means = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * n)
row_means(queue, (n,), None, old, means, np.int32(n))
cl.enqueue_copy(queue, values[:n], means)
print(f"After {steps} steps, the middle row's mean is {values[n // 2]:.3f}.")
