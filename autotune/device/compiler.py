"""Build one configuration's program, in a worker process."""

import re
import warnings
from pathlib import Path

import pyopencl as cl

from autotune.device.binary import Binary
from autotune.device.opencl import open_queue
from autotune.device.worker import allow
from autotune.hardware import Device
from autotune.measurement import Status, TrialError
from autotune.space.plan import Plan, quoted

_MAX_LOG_CHARACTERS = 8000


class Compiler:
    def __init__(self, device: Device, source_path: Path, include_folders: list[Path], timeout_s: float) -> None:
        warnings.simplefilter("ignore", cl.CompilerWarning)  # the log is kept with the trial
        self.device, self.timeout_s = device, timeout_s
        self.source_path = source_path
        self.include_folders = [self._usable(folder, number) for number, folder in enumerate(include_folders)]
        self.context, self.queue = open_queue(device)

    def build(self, plan: Plan, *extra_options: str, source_path: Path | None = None) -> tuple[cl.Program, str]:
        """The program and its build log. `source_path` is that of an edited copy."""
        allow("compiling", self.timeout_s)
        path = source_path or self.source_path
        # For the file's name in messages. NVIDIA's compiler would count the directive as a line and ignore it.
        named = "" if self.device.is_nvidia else f'#line 1 "{path.name}"\n'
        source = named + path.read_text(encoding="utf-8")
        folders = [f"-I{quoted(folder.as_posix())}" for folder in (path.parent, *self.include_folders)]
        verbose = ["-cl-nv-verbose"] if self.device.is_nvidia else []
        program = cl.Program(self.context, source)
        try:
            program.build([*folders, *plan.build_options, *verbose, *extra_options])
        except cl.Error as error:
            log = self._tidied(str(error))
            raise TrialError(Status.COMPILE_ERROR, _first_error(log), log) from None
        return program, self._tidied(program.get_build_info(self.queue.device, cl.program_build_info.LOG))

    def binary(self, plan: Plan) -> Binary:
        """For another process to load."""
        program, log = self.build(plan)
        binary = Binary(bytes(program.binaries[0]), log)
        if self.device.is_nvidia:
            self.load(binary)  # its binaries are PTX: assemble it here, and the other process finds it cached
        return binary

    def load(self, binary: Binary) -> cl.Program:
        allow("loading the program", self.timeout_s)
        try:
            program = cl.Program(self.context, [self.queue.device], [binary.data])
            program.build()
        except cl.Error as error:
            raise TrialError(Status.COMPILE_ERROR, _first_error(str(error)), binary.log) from None
        return program

    def _usable(self, folder: Path, number: int) -> Path:
        """PoCL finds nothing in a folder whose name has a space, however it is quoted."""
        if not (self.device.is_pocl and " " in str(folder)):
            return folder
        link = self.source_path.parent / f".include{number}"
        if not link.is_symlink():
            link.symlink_to(folder, target_is_directory=True)
        return link

    def _tidied(self, log: str) -> str:
        """Without pyopencl's footer and the working folder's name."""
        log = log.partition("\n(options: ")[0].replace(f"{self.source_path.parent.as_posix()}/", "")
        return log.replace("<kernel>", self.source_path.name).strip()[:_MAX_LOG_CHARACTERS]


def _first_error(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"\berror\b|\bfatal\b|unrecognized|invalid ", line, re.IGNORECASE)]
    return (errors or lines or ["the build failed with no message"])[0]
