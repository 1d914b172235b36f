"""The `Runtime` of an OpenCL device, on pyopencl."""

import functools
import re
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyopencl as cl

from autotune.backends import (
    Buffer,
    BuildError,
    DeviceError,
    Kernel,
    KernelArgument,
    KernelParameter,
    Runtime,
    register_limit,
)
from autotune.backends.builds import SharedBuilds
from autotune.backends.opencl.arguments import Enqueuer
from autotune.backends.opencl.discovery import describe, handles
from autotune.config import quoted
from autotune.device import Device
from autotune.errors import NoResultError
from autotune.space.elements import Array

_MAX_LOG_CHARACTERS = 8000
_ANSWER_BYTES = 4096
_MACRO_QUERY = """
#define QUOTE(text) #text
#define EXPANDED(name) QUOTE(name) "\\n"
__constant char answer[] = %s;
__kernel void ask(__global char *out) { for (int i = 0; i < min((int)sizeof(answer), %d); ++i) out[i] = answer[i]; }
"""


def devices() -> list[Device]:
    return [describe(index, handle) for index, handle in enumerate(handles())]


def open_runtime(device: Device, shared: Path | None) -> Runtime:
    try:
        return OpenCLRuntime(device, handles()[device.index], shared)  # OpenCL's devices are listed first
    except (cl.Error, IndexError) as error:
        raise NoResultError(f"{device.name} does not open ({error}); is its memory full or its driver down?") from None


@functools.cache
def _context(handle: cl.Device) -> cl.Context:
    """A worker keeps it from one study to the next."""
    return cl.Context([handle])


def _checked[**Given, Result](call: Callable[Given, Result]) -> Callable[Given, Result]:
    @functools.wraps(call)
    def checked(*given: Given.args, **named: Given.kwargs) -> Result:
        try:
            return call(*given, **named)
        except cl.Error as error:
            raise DeviceError(str(error)) from None

    return checked


class OpenCLRuntime:
    def __init__(self, device: Device, handle: cl.Device, shared: Path | None = None) -> None:
        self.device, self.handle, self.context = device, handle, _context(handle)
        # PoCL has a cache of its own, and compiles once more to give a binary.
        self._builds = SharedBuilds(shared, device) if shared and not device.is_pocl else None
        self.queue = cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self._macros: dict[object, dict[str, str]] = {}
        self._enqueuer = Enqueuer(self.queue)

    def compile(self, source: str, options: Sequence[str] = (), *, group_size: int | None = None) -> "_Program":
        limit = [f"-cl-nv-maxrregcount={register_limit(group_size)}"] if group_size and self.device.is_nvidia else []
        return self._compiled(source, [*options, *limit, "-w"])

    def compile_file(
        self,
        path: Path,
        include_folders: Sequence[Path],
        options: Sequence[str],
        kernels: Sequence[str] = (),
        *,
        with_parameters: bool = False,
    ) -> "_Program":
        # For the file's name in messages. NVIDIA's compiler would count the directive as a line and ignore it.
        source = ("" if self.device.is_nvidia else f'#line 1 "{path.name}"\n') + path.read_text(encoding="utf-8")
        folders = [self._usable(folder, path.parent / f".include{at}") for at, folder in enumerate(include_folders)]
        # The folders are one study's own, so a build that names them is of no use to the next.
        names_files = "include" in " ".join([source, *options])
        includes = [f"-I{quoted(folder.as_posix())}" for folder in (path.parent, *folders) if names_files]
        options = [*includes, *options, *["-cl-nv-verbose"] * self.device.is_nvidia]
        tidied = functools.partial(_tidied, path)
        if with_parameters:  # which a binary need not keep
            return self._built([source], [*options, "-cl-kernel-arg-info"], tidied)
        return self._compiled(source, options, tidied)

    def load(self, binary: bytes) -> "_Program":
        return self._built([[self.handle], [binary]], [])

    def _compiled(self, source: str, options: list[str], log: Callable[[str], str] = str) -> "_Program":
        if not self._builds:
            return self._built([source], options, log)
        # NVIDIA's binaries are PTX. Its cache has what they assemble to, for the same options.
        again = [flag for flag in " ".join(options).split() if flag.startswith("-cl-") and self.device.is_nvidia]
        if known := self._builds.get(source, options):
            return self._built([[self.handle], [known[0]]], again, lambda _: known[1])
        program = self._built([source], options, log)
        self._builds.put(source, options, program.binary, program.log)
        return program

    def _built(self, contents: list[Any], options: list[str], log: Callable[[str], str] = str) -> "_Program":
        if not self.device.is_nvidia:  # a space may come from another machine
            options = [re.sub(r"(?<!\S)-cl-nv-\S+", "", option) for option in options]
        try:
            with warnings.catch_warnings(action="ignore"):  # the caller gets the log
                built = cl.Program(self.context, *contents).build(options, cache_dir=False)  # type: ignore[arg-type]
            program = _Program(self, built, log(built.get_build_info(self.handle, cl.program_build_info.LOG)))
        except cl.Error as error:
            raise BuildError(log(str(error))) from None
        if self._builds and "-cl-nv-verbose" in options:
            program.log = self._builds.fullest_log(program.binary, program.log)
        return program

    def _usable(self, folder: Path, link: Path) -> Path:
        """PoCL finds nothing in a folder whose name has a space, however it is quoted."""
        if not (self.device.is_pocl and " " in str(folder)):
            return folder
        if not link.is_symlink():
            link.symlink_to(folder, target_is_directory=True)
        return link

    def predefined_macros(self, options: tuple[str, ...], names: tuple[str, ...]) -> Mapping[str, str]:
        """OpenCL has no such query, so a kernel spells them out."""
        if (key := (options, names)) not in self._macros:
            source = _MACRO_QUERY % (" ".join(f"EXPANDED({name})" for name in names), _ANSWER_BYTES)
            buffer = self.upload(answer := np.zeros(_ANSWER_BYTES, np.uint8))
            self.launch(self.compile(source, options).kernel("ask"), (1,), (1,), [buffer])
            self.read(buffer, answer)
            values = answer.tobytes().decode(errors="replace").split("\n")
            self._macros[key] = {name: value for name, value in zip(names, values, strict=False) if value != name}
        return self._macros[key]

    @_checked
    def allocate(self, size: int) -> Buffer:
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)

    @_checked
    def upload(self, contents: Array) -> Buffer:
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=contents)

    @_checked
    def view(self, buffer: Any, offset: int, size: int) -> Buffer:
        return cast(cl.Buffer, buffer).get_sub_region(offset, size)

    @_checked
    def fill(self, buffer: Any, pattern: Array) -> "_Command":
        return _Command(self, cl.enqueue_fill_buffer(self.queue, buffer, pattern, 0, buffer.size))

    @_checked
    def write(self, buffer: Any, contents: Array, offset: int = 0) -> None:
        cl.enqueue_copy(self.queue, buffer, contents, dst_offset=offset)

    @_checked
    def read(self, buffer: Any, into: Array, offset: int = 0) -> None:
        cl.enqueue_copy(self.queue, into, buffer, src_offset=offset)

    @_checked
    def copy(self, target: Any, source: Any) -> "_Command":
        return _Command(self, cl.enqueue_copy(self.queue, target, source))

    @_checked
    def launch(
        self,
        kernel: Kernel,
        global_size: tuple[int, ...],
        local_size: tuple[int, ...] | None,
        arguments: Sequence[KernelArgument],
        offset: tuple[int, ...] | None = None,
    ) -> "_Command":
        event, _ = self._enqueuer.enqueue(cast(_Kernel, kernel).handle, (global_size, local_size, offset), arguments)
        return _Command(self, event)

    @_checked
    def repeatable(
        self,
        kernel: Kernel,
        global_size: tuple[int, ...],
        local_size: tuple[int, ...] | None,
        arguments: Sequence[KernelArgument],
        offset: tuple[int, ...] | None = None,
    ) -> Callable[[], object]:
        shared, sizes = cast(_Kernel, kernel).handle, (global_size, local_size, offset)
        return _checked(self._enqueuer.bound(cl.Kernel(shared.program, shared.function_name), sizes, arguments))

    @_checked
    def marker(self) -> "_Command":
        event = cl.enqueue_marker(self.queue)
        self.queue.flush()
        return _Command(self, event)

    @_checked
    def finish(self) -> None:
        self.queue.finish()


class _Program:
    def __init__(self, runtime: OpenCLRuntime, handle: cl.Program, log: str) -> None:
        self._runtime, self._handle, self.log = runtime, handle, log
        self._kernels: dict[str, _Kernel] = {}

    @property
    @_checked
    def binary(self) -> bytes:
        return bytes(self._handle.binaries[0])

    @property
    @_checked
    def kernel_names(self) -> list[str]:
        return [name for name in self._handle.kernel_names.split(";") if name]

    @_checked
    def kernel(self, name: str) -> "_Kernel":
        if name not in self._kernels:  # pyopencl generates code for each, which takes longer than a short trial
            self._kernels[name] = _Kernel(self._runtime, cl.Kernel(self._handle, name))
        return self._kernels[name]


class _Kernel:
    def __init__(self, runtime: OpenCLRuntime, handle: cl.Kernel) -> None:
        self._runtime, self.handle, self.symbols = runtime, handle, dict[str, bool]()
        self.local_mem_bytes = self._declared_local_bytes()  # now, since the answer may grow with the arguments

    def _declared_local_bytes(self) -> int | None:
        declared, device = int(self._info(cl.kernel_work_group_info.LOCAL_MEM_SIZE)), self._runtime.device
        if not declared and device.is_pocl and not device.driver.startswith(("1.", "3.")):
            return None  # later versions, such as 5.0, answer 0 for every kernel
        return 0 if declared == 1 else declared  # NVIDIA's answer for none

    @property
    def private_mem_bytes(self) -> int | None:
        """PoCL answers 1024 for every kernel."""
        return None if self._runtime.device.is_pocl else int(self._info(cl.kernel_work_group_info.PRIVATE_MEM_SIZE))

    @property
    def max_group_size(self) -> int:
        return int(self._info(cl.kernel_work_group_info.WORK_GROUP_SIZE))

    @property
    def required_group_size(self) -> tuple[int, ...] | None:
        sizes = tuple(self._info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE))
        return sizes if any(sizes) else None

    @property
    @_checked
    def parameter_count(self) -> int:
        return self.handle.num_args

    @property
    @_checked
    def parameters(self) -> list[KernelParameter]:
        info: Any = self.handle.get_arg_info
        about, local = cl.kernel_arg_info, cl.kernel_arg_address_qualifier.LOCAL
        return [
            KernelParameter(info(at, about.NAME), info(at, about.TYPE_NAME), info(at, about.ADDRESS_QUALIFIER) == local)
            for at in range(self.parameter_count)
        ]

    @_checked
    def _info(self, what: Any) -> Any:
        return self.handle.get_work_group_info(what, self._runtime.handle)


class _Command:
    def __init__(self, runtime: OpenCLRuntime, event: cl.Event) -> None:
        self._runtime, self._event = runtime, event

    @_checked
    def wait(self) -> None:
        self._event.wait()

    @_checked
    def wait_until_compiled(self) -> None:
        """PoCL compiles for each local size at its first launch, before the event starts running."""
        self._runtime.queue.flush()
        running = cl.command_execution_status.RUNNING
        while self._runtime.device.is_pocl and self._event.command_execution_status > running:
            time.sleep(0.001)

    @property
    @_checked
    def queued_ns(self) -> tuple[int, int]:
        return self._event.profile.queued, self._event.profile.submit

    @property
    @_checked
    def running_ns(self) -> tuple[int, int]:
        return self._event.profile.start, self._event.profile.end


def _tidied(path: Path, log: str) -> str:
    """Without pyopencl's footer and the scratch folder's name."""
    log = log.partition("\n(options: ")[0].replace(f"{path.parent.as_posix()}/", "")
    return log.replace("<kernel>", path.name).strip()[:_MAX_LOG_CHARACTERS]
