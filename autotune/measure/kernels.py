"""The tuner's own kernels, in one program for each element type."""

from pathlib import Path
from typing import Any

import numpy as np

from autotune.backends import Command, Kernel, KernelArgument, Program, Runtime
from autotune.space.elements import OPENCL_NAMES, Element

_KINDS = {"float16": "HALF", "float32": "FLOAT", "float64": "DOUBLE"}


class ElementKernels:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._kernels: dict[str, dict[str, Kernel]] = {}

    def launch(self, name: str, element: Element, items: int, *arguments: KernelArgument, group: int = 256) -> Command:
        """With at least that many work-items."""
        if element.base not in self._kernels:
            program = self._program(element)
            self._kernels[element.base] = {name: program.kernel(name) for name in program.kernel_names}
        kernel = self._kernels[element.base][name]
        group = min(group, kernel.max_group_size)  # PoCL compiles again for each size that it is left to choose
        return self.runtime.launch(kernel, (-(-items // group) * group,), (group,), arguments)

    def _program(self, element: Element) -> Program:
        unsigned = OPENCL_NAMES[f"uint{8 * element.dtype.itemsize}"]
        kind = _KINDS.get(element.base, "SIGNED" if element.dtype.kind == "i" else "UNSIGNED")
        options = [f"-DBITS={unsigned}", f"-DKIND={kind}", f"-DWHOLE={OPENCL_NAMES[element.base]}"]
        files = [Path(__file__).with_name(f"{name}.cl") for name in ("element", "compare", "draw")]
        return self.runtime.compile("\n".join(file.read_text(encoding="utf-8") for file in files), options)


def real_type(element: Element) -> type[np.floating[Any]]:
    """What those kernels compute in."""
    return np.float64 if element.base == "float64" else np.float32
