"""The tuner's own kernels, in one program for each element type."""

from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from autotune.space.elements import OPENCL_NAMES, Element

_KINDS = {"float16": "HALF", "float32": "FLOAT", "float64": "DOUBLE"}


class ElementKernels:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self._kernels: dict[str, dict[str, cl.Kernel]] = {}

    def launch(self, name: str, element: Element, items: int, *arguments: Any, group: int = 256) -> cl.Event:
        """With at least that many work-items."""
        if element.base not in self._kernels:
            self._kernels[element.base] = {k.function_name: k for k in self._program(element).all_kernels()}
        kernel = self._kernels[element.base][name]
        for at, argument in enumerate(arguments):
            kernel.set_arg(at, argument)
        # PoCL compiles again for each work-group size that it is left to choose.
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.queue.device)
        group = min(group, limit)
        return cl.enqueue_nd_range_kernel(self.queue, kernel, (-(-items // group) * group,), (group,))

    def _program(self, element: Element) -> cl.Program:
        unsigned = OPENCL_NAMES[f"uint{8 * element.dtype.itemsize}"]
        kind = _KINDS.get(element.base, "SIGNED" if element.dtype.kind == "i" else "UNSIGNED")
        options = [f"-DBITS={unsigned}", f"-DKIND={kind}", f"-DWHOLE={OPENCL_NAMES[element.base]}"]
        files = [Path(__file__).with_name(f"{name}.cl") for name in ("element", "compare", "draw")]
        program = cl.Program(self.queue.context, "\n".join(file.read_text(encoding="utf-8") for file in files))
        program.build(options)
        return program


def real_type(element: Element) -> type[np.floating[Any]]:
    """What those kernels compute in."""
    return np.float64 if element.base == "float64" else np.float32
