"""Build one configuration's program, in a worker process."""

import functools
import hashlib
import re
from dataclasses import replace
from pathlib import Path

from autotune.backends import BuildError, Program, open_runtime
from autotune.device import Device
from autotune.measure import Form
from autotune.measure.space_checks import check_launches
from autotune.measurement import Status, TrialError
from autotune.space.model import Space
from autotune.space.plan import Plan
from autotune.workers.child import set_deadline
from autotune.workers.scratch import write_shared


class Compiler:
    def __init__(
        self, device: Device, source_path: Path, include_folders: list[Path], timeout_s: float, shared: Path
    ) -> None:
        self.runtime, self.timeout_s = open_runtime(device, shared), timeout_s
        self._source_path, self._include_folders = source_path, include_folders

    def build(self, plan: Plan, *, with_parameters: bool = False, source_path: Path | None = None) -> Program:
        """`source_path` is that of an edited copy."""
        set_deadline("compiling", self.timeout_s)
        path, folders = source_path or source_of(plan, self._source_path), self._include_folders
        # The build that checks the space gets every macro, in case one clashes with the compiler's own header.
        options = plan.build_options if with_parameters else needed_options(plan, path.read_text(encoding="utf-8"))
        try:
            return self.runtime.compile_file(path, folders, options, plan.kernel_names, with_parameters=with_parameters)
        except BuildError as error:
            raise TrialError(Status.COMPILE_ERROR, _first_error(str(error)), str(error)) from None

    def check(self, space: Space, plan: Plan) -> None:
        check_launches(space, self.build(plan, with_parameters=True), plan)

    def binary(self, plan: Plan) -> bytes:
        return self.build(plan).binary

    def prebuild(self, plan: Plan, form: Form) -> None:
        """The worker that runs it then has only to load it."""
        if form is Form.PLAIN or (form is Form.REPLAYED and self.runtime.device.backend == "cuda"):
            self.build(plan)
        elif form is Form.REPLAYED:
            from autotune.counters.nvidia.replay import prebuild

            prebuild(self.build(plan), plan, self.runtime.device)
        else:
            from autotune.trace import Traceable, Tracer  # it loads libclang

            set_deadline("compiling", self.timeout_s)
            path, program = source_of(plan, self._source_path), functools.partial(self.build, plan)
            given = Traceable(self.runtime, plan, path, self._include_folders, program)
            Tracer().prebuild(given, coverage=form is Form.COVERAGE)


def needed_options(plan: Plan, source: str) -> list[str]:
    """Without macros that nothing can name, so that configurations which differ only in their launch build once."""
    text = " ".join([source, *plan.options, *plan.macros.values()])
    if re.search(r"##|%:|\?\?|\\\n|include", text):  # a name may be pieced together, or be in another file
        return plan.build_options
    # A compiler's own header may test a reserved name.
    macros = {name: value for name, value in plan.macros.items() if name in text or name.startswith(("_", "cl_"))}
    return replace(plan, macros=macros).build_options


def source_of(plan: Plan, written: Path) -> Path:
    """The file that a plan compiles: the space's copy, or its rewritten source beside that."""
    if not plan.own_source:
        return written
    path = written.with_name(f"rewritten-{hashlib.sha256(plan.own_source.encode()).hexdigest()[:16]}{written.suffix}")
    if not path.exists():
        write_shared(path, plan.own_source.encode())
    return path


def _first_error(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"\berror\b|\bfatal\b|unrecognized|invalid ", line, re.IGNORECASE)]
    return (errors or lines or ["the build failed with no message"])[0]
