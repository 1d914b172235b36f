"""Trace a CUDA kernel by instrumenting its PTX. The log is the same as an OpenCL kernel's, and so is all that reads it.

`origins` finds what each pointer may point into, `blocks` counts straight code, and `instrument` adds the calls.
"""

import functools
import math
import os
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from autotune.backends import DeviceError, Kernel
from autotune.backends.cuda import CudaRuntime
from autotune.counters.sources import UnavailableError
from autotune.source import Location
from autotune.space.plan import Plan
from autotune.trace.log import layout_macros
from autotune.trace.ptx.instrument import Instrumented, instrument
from autotune.trace.saved import made_once

_RUNTIME = "\n".join(
    resources.files(package).joinpath(name).read_text(encoding="utf-8")
    for package, name in (("autotune.trace", "runtime.cl"), (__name__, "runtime.cu"))
)


class InstrumentedKernels:
    """Those of one plan. Each is assembled once for a size of block, however often it is launched."""

    def __init__(self, runtime: CudaRuntime, programs: Mapping[str, Instrumented]) -> None:
        self._runtime, self.programs = runtime, programs
        self.built = functools.cache(self._build)

    def _build(self, name: str, head: str, local_size: Sequence[int], vectorised: bool) -> Kernel:
        program, team = (
            self.programs[name],
            f"#define _TR_TEAM {32 if self.programs[name].map.shuffles_in_assembly else 1}",
        )
        try:
            source = "\n".join([head, team, *layout_macros(program.map), _RUNTIME])
            calls = self._runtime.compile(source, ["-rdc=true"]).ptx.text
            whole = program.ptx(re.split(r"\.address_size \d+", calls)[1], counts=not head)
            return self._runtime.load(whole.encode(), math.prod(local_size)).entry(program.symbol)
        except DeviceError as error:
            reason = next((line for line in str(error).splitlines() if "error" in line), str(error))
            raise UnavailableError(f"{program.location}: the traced kernel does not build: {reason}") from error


def instrumented_kernels(runtime: Any, program: Any, plan: Plan, source_path: Path) -> InstrumentedKernels:
    def instrumented() -> dict[str, Instrumented]:
        locate = functools.cache(functools.partial(_located, source_path, plan.origins))
        return {
            launch.kernel: instrument(program.ptx, program.kernel(launch.kernel).symbol, launch, locate)
            for launch in plan.distinct_launches
        }

    kinds = [
        (launch.kernel, [getattr(a, "name", type(a)) for a in launch.arguments]) for launch in plan.distinct_launches
    ]
    return InstrumentedKernels(runtime, made_once(source_path, (program.binary, kinds, plan.origins), instrumented))


def _located(source_path: Path, origins: Sequence[Location], file: str, line: int) -> tuple[Location, str] | None:
    """None for a library's header. The copies of the user's files lie around the kernel's, in one scratch folder."""
    path, home = Path(file), source_path.parent
    scratch = next(folder for folder in (home, *home.parents) if folder.name != "_")
    if not (path.is_relative_to(scratch) and path.is_file()):
        return None
    own = Location(Path(os.path.relpath(path, home)).as_posix(), line)
    text = "".join(path.read_text(encoding="utf-8").split("\n")[line - 1 : line]).partition("//")[0].strip(" \t;{")
    return (origins[min(line, len(origins)) - 1] if origins and path == source_path else own), text
