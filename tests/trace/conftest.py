"""Trace a kernel given as text and arrays, on each CPU runtime that is installed."""

import textwrap
from dataclasses import replace

import numpy as np
import pytest

from autotune.backends import Survey, bound_arguments, open_runtime
from autotune.space.elements import Element
from autotune.space.plan import BufferArgument, BufferPlan, LaunchPlan, Plan, ScalarArgument
from autotune.trace import Tracer

CPUS = [device for device in Survey().devices() if device.kind == "cpu"]


class ArrayInstance:
    """An instance that verifies nothing, so that tests can hand the tracer faulty kernels."""

    MARGIN_BYTES = 4096  # where the plain kernel's stray accesses land

    def __init__(self, device, runtime, source_path, plan, arrays):
        self.device, self.runtime, self.source_path, self.plan, self.arrays = device, runtime, source_path, plan, arrays
        self.include_folders = [source_path.parent / "include"]
        self.program = runtime.compile_file(source_path, self.include_folders, [*plan.build_options, "-w"])
        self._wholes = {
            n: runtime.upload(np.zeros(a.nbytes + 2 * self.MARGIN_BYTES, np.uint8)) for n, a in arrays.items()
        }
        self.buffers = {
            name: runtime.view(self._wholes[name], self.MARGIN_BYTES, a.nbytes) for name, a in arrays.items()
        }

    def restore(self):
        for name, array in self.arrays.items():
            self.runtime.write(self.buffers[name], array)

    def arguments(self, launch):
        return bound_arguments(self.plan.launches[launch].arguments, self.buffers)

    def launch(self, launch):
        plan = self.plan.launches[launch]
        kernel = self.program.kernel(plan.kernel)
        return self.runtime.launch(kernel, plan.global_size, plan.local_size, self.arguments(launch))

    def tolerance(self, buffer):
        return (1e-5, 1e-6) if self.arrays[buffer].dtype.kind == "f" else (0, 0)


class Bench:
    def __init__(self, device, folder):
        self.device, self.runtime, self.folder = device, open_runtime(device), folder
        limits = device.limits | {"global_mem_cacheline_size": 128}
        self.nvidia = replace(device, kind="gpu", wave_width=32, limits=limits, extensions=("cl_nv_compiler_options",))

    def trace(self, source, size, local_size, arguments=("a", "b"), **more):
        """One launch of the kernel `k`."""
        return self.trace_pipeline(source, [("k", size, local_size, arguments)], **more)

    def trace_pipeline(self, source, launches, device=None, macros=None, options=(), **arrays):
        """Counted as on an NVIDIA GPU. Unless arrays are named, `a` and `b` each hold 4096 random floats."""
        arrays = arrays or dict(zip("ab", np.random.default_rng(0).random((2, 4096), np.float32), strict=True))
        path = self.folder / "k.cl"
        path.write_text(textwrap.dedent(source).lstrip("\n"), "utf-8")
        buffers = {name: BufferPlan(Element(a.dtype.name), a.shape, "readwrite") for name, a in arrays.items()}
        plan = Plan({}, {}, macros or {}, tuple(options), buffers, tuple(map(_launch_plan, launches, range(99))))
        return Tracer().read(ArrayInstance(device or self.nvidia, self.runtime, path, plan, arrays))


def _launch_plan(launch, table):
    kernel, size, local_size, arguments = launch
    size, local_size = ((value,) if isinstance(value, int) else value for value in (size, local_size))
    return LaunchPlan(kernel, size, local_size, tuple(map(_argument, arguments)), table=table)


def _argument(value):
    if isinstance(value, int):
        return ScalarArgument(Element("int32"), np.int32(value).tobytes())
    return BufferArgument(value) if isinstance(value, str) else value


@pytest.fixture(scope="session")
def benches(tmp_path_factory):
    if not CPUS:
        pytest.skip("no OpenCL runtime for the CPU")
    return [Bench(device, tmp_path_factory.mktemp("trace")) for device in CPUS]


@pytest.fixture(scope="session")
def bench(benches):
    """The runtime that builds fastest, for tests of what happens on the host."""
    return min(benches, key=lambda bench: bench.device.is_pocl)


@pytest.fixture(scope="session", params=range(len(CPUS)), ids=["pocl" if cpu.is_pocl else "vendor" for cpu in CPUS])
def each_bench(request, benches):
    return benches[request.param]
