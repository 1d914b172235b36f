"""Compiled CUDA programs, their kernels, and launches of those. A program is loaded only once it has to run."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from cuda.bindings import driver

from autotune.backends import DeviceError, KernelArgument, KernelParameter, Slice, Symbol
from autotune.backends.cuda.contexts import DeviceMemory, checked, release_with
from autotune.backends.cuda.nvrtc import Compiled
from autotune.backends.cuda.signatures import PROBE
from autotune.source.cuda.ptx import Ptx, demangled
from autotune.space.plan import LocalArgument, usual_local_size

Sizes = tuple[int, ...]
_ALWAYS_ALLOWED_BYTES = 48 * 1024  # of shared memory; a kernel has to ask for more


class CudaProgram:
    def __init__(
        self, compiled: Compiled, parameters: Mapping[str, list[KernelParameter]] | None = None, timed: bool = False
    ) -> None:
        self.compiled, self.log, self.is_timed = compiled, compiled.log, timed
        self._parameters, self._kernels = parameters or {}, dict[str, CudaKernel]()

    @property
    def binary(self) -> bytes:
        return self.compiled.ptx.encode()

    @cached_property
    def ptx(self) -> Ptx:
        return Ptx(self.compiled.ptx)

    @cached_property
    def _symbols(self) -> dict[str, str]:
        entries = (name for name, function in self.ptx.functions.items() if function.is_kernel and PROBE not in name)
        asked = self.compiled.symbols
        return {demangled(entry): entry for entry in entries if entry not in asked.values()} | asked

    @property
    def kernel_names(self) -> list[str]:
        return list(self._symbols)

    def kernel(self, name: str) -> "CudaKernel":
        if not (symbol := self.compiled.symbols.get(name) or self._symbols.get(name)):
            raise DeviceError(f"the program has no kernel {name}")
        return self._kernels.setdefault(name, CudaKernel(self, symbol, self._parameters.get(name, [])))

    def entry(self, symbol: str) -> "CudaKernel":
        """By its mangled name."""
        return CudaKernel(self, symbol, [])

    @cached_property
    def module(self) -> Any:
        module = checked(driver.cuModuleLoadData(self.compiled.image))
        release_with(self, driver.cuModuleUnload, module)
        return module

    def variable(self, name: str) -> DeviceMemory | None:
        """None where this configuration has none of that name."""
        for symbol in (symbol for symbol in self.ptx.variables if demangled(symbol) == name):
            checked(found := driver.cuModuleGetGlobal(self.module, symbol.encode()))
            return DeviceMemory(int(found[1]), int(found[2]), self)
        return None


class CudaKernel:
    required_group_size = None  # __launch_bounds__ gives only a most

    def __init__(self, program: CudaProgram, symbol: str, parameters: list[KernelParameter]) -> None:
        self.program, self.symbol, self.parameters = program, symbol, parameters

    @cached_property
    def function(self) -> Any:
        return checked(driver.cuModuleGetFunction(self.program.module, self.symbol.encode()))

    @cached_property
    def parameter_bytes(self) -> list[int]:
        return list(self.program.ptx.functions[self.symbol].parameters.values())

    @property
    def parameter_count(self) -> int:
        return len(self.parameter_bytes)

    @cached_property
    def local_mem_bytes(self) -> int:
        return self._attribute("SHARED_SIZE_BYTES")

    @property
    def private_mem_bytes(self) -> int:
        return self._attribute("LOCAL_SIZE_BYTES")

    @cached_property
    def max_group_size(self) -> int:
        return self._attribute("MAX_THREADS_PER_BLOCK")

    @property
    def symbols(self) -> dict[str, bool]:
        ptx, used = self.program.ptx, self.program.ptx.variables_of(self.symbol)
        constants = (
            variable for variable in ptx.variables.values() if variable.space != "shared" and not variable.is_text
        )
        return {demangled(v.name): v in used and v.space == "const" and not v.initial for v in constants}

    def allow_shared_memory(self, size: int) -> None:
        if size + self.local_mem_bytes > _ALWAYS_ALLOWED_BYTES and size > self._attribute(
            "MAX_DYNAMIC_SHARED_SIZE_BYTES"
        ):
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            checked(driver.cuFuncSetAttribute(self.function, limit, size))

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        return int(checked(driver.cuFuncGetAttribute(attribute, self.function)))


class CudaLaunch:
    """All the work that a launch takes on the host is done once, here."""

    def __init__(
        self, kernel: CudaKernel, global_size: Sizes, local_size: Sizes | None, arguments: Sequence[KernelArgument]
    ) -> None:
        self._kernel, self._arguments = kernel, arguments  # which must outlive it
        shared_bytes = sum(argument.bytes for argument in arguments if isinstance(argument, LocalArgument))
        self._shape = *_grid_and_block(kernel, global_size, local_size), shared_bytes
        kernel.allow_shared_memory(shared_bytes)
        self._copies = [copy for a in arguments if isinstance(a, Symbol) and (copy := _copy_to(a, kernel.program))]
        values = [_bytes(argument) for argument in arguments if not isinstance(argument, LocalArgument | Symbol)]
        _require_sizes(values, kernel.parameter_bytes)
        self._values = [ctypes.create_string_buffer(value) for value in values]
        self._pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, self._values))

    def fill_symbols(self, stream: Any = 0) -> None:
        for copy in self._copies:
            checked(driver.cuMemcpyDtoDAsync(*copy, stream))

    def enqueue(self, stream: Any = 0) -> None:
        checked(driver.cuLaunchKernel(self._kernel.function, *self._shape, stream, ctypes.addressof(self._pointers), 0))


def _grid_and_block(kernel: CudaKernel, global_size: Sizes, local_size: Sizes | None) -> Sizes:
    block = (*(local_size or usual_local_size(global_size, (1024, 1024, 64), kernel.max_group_size)), 1, 1)[:3]
    if math.prod(block) > kernel.max_group_size:
        most = f"its registers or __launch_bounds__ allow {kernel.max_group_size}"
        raise DeviceError(f"a block of {math.prod(block)} threads is too large, since {most}")
    if any(items % size for items, size in zip(global_size, block, strict=False)):
        raise DeviceError(f"{global_size} work-items do not make whole blocks of {local_size}")
    return *(items // size for items, size in zip((*global_size, 1, 1), block, strict=False)), *block


def _copy_to(symbol: Symbol, program: CudaProgram) -> tuple[int, int, int] | None:
    source: Any = symbol.buffer
    if (target := program.variable(symbol.name)) and source.size > target.size:
        raise DeviceError(f"{symbol.name} has room for {target.size} bytes, but its buffer has {source.size}")
    return (target.address, source.address, source.size) if target else None


def _bytes(argument: Any) -> bytes:
    match argument:
        case DeviceMemory(address) | Slice(DeviceMemory(address)):
            return (address + getattr(argument, "start", 0)).to_bytes(8, "little")
        case None:
            return bytes(8)
        case np.generic():
            return argument.tobytes()
    return bytes(argument)


def _require_sizes(values: Sequence[bytes], sizes: Sequence[int]) -> None:
    """A vector of three comes with an unused fourth lane."""
    if len(values) != len(sizes):
        raise DeviceError(f"the kernel takes {len(sizes)} arguments, but {len(values)} are given")
    for at, (value, size) in enumerate(zip(values, sizes, strict=True)):
        if 3 * len(value) not in (3 * size, 4 * size):
            raise DeviceError(f"argument {at} takes {size} bytes, but {len(value)} are given")
