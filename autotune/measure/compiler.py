"""Build one configuration's program, in a worker process."""

import hashlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.backends import BuildError, Program, open_runtime
from autotune.device import Device
from autotune.measurement import Status, TrialError
from autotune.space.plan import Plan
from autotune.workers.child import set_deadline


@dataclass(frozen=True)
class Binary:
    data: bytes
    log: str


class BuildLogs:
    """NVIDIA's assembler reports registers only the first time that it meets a binary, and many configurations
    differ only in how they are launched."""

    def __init__(self) -> None:
        self._longest: dict[bytes, str] = {}

    def completed(self, binary: Binary) -> Binary:
        """With the fullest log seen for the same code."""
        code = hashlib.sha256(binary.data).digest()
        self._longest[code] = max(self._longest.get(code, ""), binary.log, key=len)
        return replace(binary, log=self._longest[code])


class Compiler:
    def __init__(self, device: Device, source_path: Path, include_folders: list[Path], timeout_s: float) -> None:
        self.runtime, self.timeout_s = open_runtime(device), timeout_s
        self._source_path, self._include_folders = source_path, include_folders

    def build(self, plan: Plan, *, with_parameters: bool = False, source_path: Path | None = None) -> Program:
        """`source_path` is that of an edited copy."""
        set_deadline("compiling", self.timeout_s)
        path, folders = source_path or source_of(plan, self._source_path), self._include_folders
        try:
            return self.runtime.compile_file(path, folders, plan.build_options, with_parameters=with_parameters)
        except BuildError as error:
            raise TrialError(Status.COMPILE_ERROR, _first_error(str(error)), str(error)) from None

    def binary(self, plan: Plan) -> Binary:
        """For another process to load."""
        program = self.build(plan)
        binary = Binary(program.binary, program.log)
        if self.runtime.device.is_nvidia:
            self.load(binary)  # its binaries are PTX: assemble it here, and the other process finds it cached
        return binary

    def load(self, binary: Binary) -> Program:
        set_deadline("loading the program", self.timeout_s)
        try:
            program = self.runtime.load(binary.data)
        except BuildError as error:
            raise TrialError(Status.COMPILE_ERROR, _first_error(str(error)), binary.log) from None
        program.log = binary.log
        return program


def source_of(plan: Plan, written: Path) -> Path:
    """The file that a plan compiles: the space's copy, or its rewritten source beside that."""
    if not plan.own_source:
        return written
    path = written.with_name(f"rewritten-{hashlib.sha256(plan.own_source.encode()).hexdigest()[:16]}.cl")
    if not path.exists():
        (partial := path.with_suffix(f".{os.getpid()}")).write_text(plan.own_source, encoding="utf-8")
        partial.replace(path)
    return path


def _first_error(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"\berror\b|\bfatal\b|unrecognized|invalid ", line, re.IGNORECASE)]
    return (errors or lines or ["the build failed with no message"])[0]
