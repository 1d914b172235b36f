"""The `Runtime` of a CUDA device, on NVIDIA's bindings. Compiling opens no device, so builders never do."""

import functools
import math
import pickle
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Concatenate

import numpy as np
from cuda.bindings import driver

from autotune.backends import Buffer, BuildError, Command, DeviceError, KernelArgument, Runtime, register_limit
from autotune.backends.builds import SharedBuilds
from autotune.backends.cuda import nvrtc
from autotune.backends.cuda.commands import StreamClock
from autotune.backends.cuda.contexts import DeviceMemory, card_of, cards, checked, describe, primary_context
from autotune.backends.cuda.programs import CudaLaunch, CudaProgram, Sizes
from autotune.backends.cuda.signatures import PROBE, PROBE_SOURCE, parameters_of, probe_of
from autotune.config import quoted
from autotune.device import Device
from autotune.errors import NoResultError
from autotune.source.cuda.ptx import Ptx
from autotune.space.elements import Array

_MAX_LOG_CHARACTERS = 8000
_NAMES_FILE = "__nv_name_map"  # where NVRTC says that a kernel which it was asked for is missing
_MACRO_QUERY = """
#define QUOTE(text) #text
#define EXPANDED(name) QUOTE(name) "\\n"
__global__ void ask(const char **answer) { *answer = %s; }
"""
# Keeps the GPU busy while the host enqueues a launch between its two events. An idle one would stamp the first early.
_DELAY = "__kernel void delay(long cycles) { for (long start = clock64(); clock64() - start < cycles;); }"
_DELAY_CYCLES = 40_000


def devices() -> list[Device]:
    return [describe(card, nvrtc.version()) for card in cards()]


def open_runtime(device: Device, shared: Path | None) -> Runtime:
    return CudaRuntime(device, shared)


def _on_device[**Given, Result](
    call: Callable[Concatenate["CudaRuntime", Given], Result],
) -> Callable[Concatenate["CudaRuntime", Given], Result]:
    @functools.wraps(call)
    def on_device(runtime: "CudaRuntime", /, *given: Given.args, **named: Given.kwargs) -> Result:
        checked(driver.cuCtxSetCurrent(runtime.context))
        return call(runtime, *given, **named)

    return on_device


class CudaRuntime:
    def __init__(self, device: Device, shared: Path | None = None) -> None:
        self.device, self._clock = device, StreamClock()
        self._builds = SharedBuilds(shared, device) if shared else None

    @functools.cached_property
    def context(self) -> Any:
        try:
            return primary_context(card_of(self.device))
        except DeviceError as error:
            raise NoResultError(f"{self.device.name} does not open ({error}); is its memory full?") from None

    def compile(self, source: str, options: Sequence[str] = (), *, group_size: int | None = None) -> CudaProgram:
        limit = [f"-maxrregcount={register_limit(group_size)}"] if group_size else []
        text = nvrtc.header("opencl.h") + source
        return CudaProgram(self._compiled(text, "autotune.cu", [*options, *limit, "-default-device", "-w"]))

    def compile_file(
        self,
        path: Path,
        include_folders: Sequence[Path],
        options: Sequence[str],
        kernels: Sequence[str] = (),
        *,
        with_parameters: bool = False,
    ) -> CudaProgram:
        source, kernels = path.read_text(encoding="utf-8"), list(dict.fromkeys(kernels))
        includes = [f"-I{quoted(folder.as_posix())}" for folder in (path.parent, *include_folders)]
        flags = [*includes, *options, "-lineinfo", "--ptxas-options=-v"]
        probes = [probe_of(*numbered) for numbered in enumerate(kernels) if with_parameters]
        try:
            built = self._compiled(source + PROBE_SOURCE * with_parameters, str(path), flags, [*kernels, *probes])
        except BuildError as error:
            if not (with_parameters and re.search(rf"{_NAMES_FILE}.*error: identifier", str(error))):
                raise BuildError(_tidied(str(error), path, {})[:_MAX_LOG_CHARACTERS]) from None
            return self.compile_file(path, include_folders, options)  # to say which it does have
        symbols = {kernel: built.symbols[kernel] for kernel in kernels}
        parameters = {k: parameters_of(at, k, Ptx(built.ptx), source) for at, k in enumerate(kernels) if probes}
        log = _tidied(built.log, path, symbols)[-_MAX_LOG_CHARACTERS:]  # registers come after any warnings
        return CudaProgram(replace(built, log=log, symbols=symbols), parameters, True)

    def load(self, binary: bytes, group_size: int | None = None) -> CudaProgram:
        """From PTX. With `group_size` it is generated code, which is assembled quickly, for groups of that size."""
        options = [f"-maxrregcount={register_limit(group_size)}", "-Xptxas=-O1"] if group_size else []
        return CudaProgram(self._shared(nvrtc.assembled, binary.decode(), self.device.architecture, options))

    def _compiled(self, source: str, name: str, options: list[str], kernels: Sequence[str] = ()) -> nvrtc.Compiled:
        return self._shared(nvrtc.compiled, source, name, self.device.architecture, options, kernels)

    def _shared(self, build: Callable[..., nvrtc.Compiled], source: str, *how: object) -> nvrtc.Compiled:
        if self._builds and (known := self._builds.get(source, [repr(how)])):
            return nvrtc.Compiled(**pickle.loads(known[0]))
        built = build(source, *how)
        if self._builds:
            self._builds.put(source, [repr(how)], pickle.dumps(vars(built)), "")
        return built

    def predefined_macros(self, options: tuple[str, ...], names: tuple[str, ...]) -> Mapping[str, str]:
        source = _MACRO_QUERY % " ".join(f"EXPANDED({name})" for name in names)
        values = Ptx(self._compiled(source, "autotune.cu", list(options)).ptx).strings[0].split("\n")
        return {name: value for name, value in zip(names, values, strict=False) if value != name}

    @_on_device
    def allocate(self, size: int) -> DeviceMemory:
        return DeviceMemory.allocated(size)

    def upload(self, contents: Array) -> DeviceMemory:
        self.write(buffer := self.allocate(contents.nbytes), contents)
        return buffer

    def view(self, buffer: Any, offset: int, size: int) -> Buffer:
        part: DeviceMemory = buffer.part(offset, size)
        return part

    @_on_device
    def fill(self, buffer: Any, pattern: Array) -> Command:
        return self._clock.timed(functools.partial(self._fill, buffer, pattern))

    def _fill(self, buffer: DeviceMemory, pattern: Array) -> None:
        words = np.frombuffer(pattern.tobytes(), f"u{min(pattern.nbytes, 4)}")
        if (words == words[0]).all():
            memset = getattr(driver, f"cuMemsetD{8 * words.itemsize}Async")
            return checked(memset(buffer.address, int(words[0]), buffer.size // words.itemsize, 0))  # type: ignore[no-any-return]
        self.write(buffer, pattern)  # CUDA has no wider pattern, so the part that is filled doubles
        for done in (pattern.nbytes << n for n in range(math.ceil(math.log2(buffer.size / pattern.nbytes)))):
            checked(driver.cuMemcpyDtoDAsync(buffer.address + done, buffer.address, min(done, buffer.size - done), 0))
        return None

    @_on_device
    def write(self, buffer: Any, contents: Array, offset: int = 0) -> None:
        contents = np.ascontiguousarray(contents)
        checked(
            driver.cuMemcpyHtoD(buffer.part(offset, contents.nbytes).address, contents.ctypes.data, contents.nbytes)
        )

    @_on_device
    def read(self, buffer: Any, into: Array, offset: int = 0) -> None:
        assert into.flags.c_contiguous
        checked(driver.cuMemcpyDtoH(into.ctypes.data, buffer.part(offset, into.nbytes).address, into.nbytes))

    @_on_device
    def copy(self, target: Any, source: Any) -> Command:
        size = min(target.size, source.size)
        return self._clock.timed(lambda: checked(driver.cuMemcpyDtoDAsync(target.address, source.address, size, 0)))

    def launch(
        self,
        kernel: Any,
        global_size: Sizes,
        local_size: Sizes | None,
        arguments: Sequence[KernelArgument],
        offset: Sizes | None = None,
    ) -> Command:
        enqueue = self.repeatable(kernel, global_size, local_size, arguments)
        return self._clock.timed(enqueue, self._delay.enqueue if kernel.program.is_timed else tuple)

    @_on_device
    def repeatable(
        self,
        kernel: Any,
        global_size: Sizes,
        local_size: Sizes | None,
        arguments: Sequence[KernelArgument],
        offset: Sizes | None = None,
    ) -> Callable[[], None]:
        (launch := CudaLaunch(kernel, global_size, local_size, arguments)).fill_symbols()
        return launch.enqueue

    @functools.cached_property
    def _delay(self) -> CudaLaunch:
        return CudaLaunch(self.compile(_DELAY).kernel("delay"), (1,), (1,), [np.int64(_DELAY_CYCLES)])

    @_on_device
    def marker(self) -> Command:
        return self._clock.timed(tuple)

    @_on_device
    def finish(self) -> None:
        checked(driver.cuStreamSynchronize(0))


def _tidied(log: str, path: Path, symbols: Mapping[str, str]) -> str:
    """With names as the user spells them, places as other compilers give them, and without the scratch folder."""
    log = re.sub(rf"ptxas[^\n]*Compiling entry function '\w*{PROBE}.*?(?=ptxas[^\n]*Compiling|\Z)", "", log, flags=re.S)
    log = re.sub(r"^(\S.*?)\((\d+)\): ", r"\1:\2: ", log.replace(f"{path.parent.as_posix()}/", ""), flags=re.MULTILINE)
    for kernel, symbol in symbols.items():
        log = log.replace(symbol, kernel)
    return re.sub(rf"{_NAMES_FILE}:\d+", "the launch's kernel", log).strip()
