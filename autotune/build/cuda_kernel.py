"""A winner on an application's own CUDA stream, with arrays of any library that has CUDA's array interface."""

import contextlib
import dataclasses
import functools
import math
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver

from autotune.backends import DeviceError, bound_arguments
from autotune.backends.cuda import CudaRuntime, devices
from autotune.backends.cuda.commands import CudaEvent
from autotune.backends.cuda.contexts import DeviceMemory, cards, checked, inside, primary_context
from autotune.backends.cuda.programs import CudaLaunch, CudaProgram
from autotune.build.tuned_kernel import Extent, Match, Tune, TunedKernel
from autotune.device import Device
from autotune.device.selection import choose_device
from autotune.errors import InputError
from autotune.measure.compiler import source_of
from autotune.space.elements import Array
from autotune.space.model import Space
from autotune.space.plan import Plan

_LEGACY_STREAM = 1  # the array interface's name for stream 0
_KEPT_CALLS = 64


@dataclasses.dataclass(frozen=True, eq=False)
class _GivenMemory(DeviceMemory):
    stream: int | None = None  # on which its library may still be working on it


class TunedCudaKernel(TunedKernel):
    """Without a stream, each call uses the one that is current in its arrays' library."""

    @staticmethod
    def device_of(stream: Any) -> Device:
        if not cards():
            choose_device(None, [], language="cuda")  # raises, with what is missing
        return devices()[_card(_handle(stream))]

    def __init__(self, stream: Any, space: Space, plan: Plan, match: Match, tune: Tune = None) -> None:
        self.stream, self._own_stream = stream, _handle(stream)
        self._card = _card(self._own_stream)
        self._runtime, self._context = CudaRuntime(devices()[self._card]), primary_context(self._card)
        self._last_stream: int | None = None
        with inside(self._context):
            self._ended = CudaEvent()
            super().__init__(space, plan, match, tune)

    def __call__(self, /, **given: Any) -> None:
        """Enqueues every launch, and does not wait for them."""
        with inside(self._context):
            buffers = self._buffers(given)
            stream = self._joined(given, buffers)
            if self._tune:
                checked(driver.cuStreamSynchronize(stream))
                self._tune_on(functools.partial(self._read, buffers))
                return self(**given)
            for name, fill in self._fills.items():
                checked(driver.cuMemcpyDtoDAsync(buffers[name].address, fill.address, fill.size, stream))
            for launch in self._launches(buffers):
                launch.fill_symbols(stream)
                launch.enqueue(stream)
            if self._shares_memory:
                self._last_stream = stream
                self._ended.record(stream)
        return None

    def _use(self, plan: Plan, match: Match) -> None:
        super()._use(plan, match)
        self._calls: dict[tuple[int, ...], list[CudaLaunch]] = {}
        self._shares_memory = bool(self._scratch) or any(spec.symbol for spec in self._space.buffers.values())
        widths = re.findall(
            r"\b(?:ld|st|atom|red)(?![\w.:]*\.(?:param|local|shared|const))[\w.:]*?(?:\.v(\d))?\.[a-z]+(\d+)\s",
            self.program.ptx.text,
        )
        self._alignment = max((int(lanes or 1) * int(bits) // 8 for lanes, bits in widths if lanes), default=1)

    def _launches(self, buffers: Mapping[str, DeviceMemory]) -> list[CudaLaunch]:
        """An application passes the same arrays over and over."""
        plan, kernels = self._suiting(buffers)
        if (key := tuple(buffers[name].address for name in plan.buffers)) not in self._calls:
            self._calls = {} if len(self._calls) >= _KEPT_CALLS else self._calls
            self._calls[key] = [
                CudaLaunch(kernels[x.table], x.global_size, x.local_size, bound_arguments(x.arguments, buffers))
                for x in plan.launches
            ]
        return self._calls[key]

    def _joined(self, given: Mapping[str, Any], buffers: Mapping[str, Any]) -> int:
        """The call's stream, once it waits for the arrays' own, and for an earlier call that used its memory."""
        others = list(dict.fromkeys(_streams(given, buffers, self._card)))
        stream = next(iter(others), _LEGACY_STREAM) if self._own_stream is None else self._own_stream
        for other in (other for other in others if other != stream):
            ready = CudaEvent().record(other)
            checked(driver.cuStreamWaitEvent(stream, ready.handle, 0))
        if self._last_stream not in (None, stream):
            checked(driver.cuStreamWaitEvent(stream, self._ended.handle, 0))
        return stream

    def _built(self, plan: Plan) -> tuple[CudaProgram, list[Any]]:
        source = self._space.source
        with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
            path = source.write(Path(folder))
            folders = [(path.parent / name).resolve() for name in source.include_folders]
            program = self._runtime.compile_file(source_of(plan, path), folders, plan.build_options, plan.kernel_names)
        return program, [program.kernel(launch.kernel) for launch in plan.distinct_launches]

    def _allocated(self, size: int, contents: Array | None = None) -> DeviceMemory:
        memory = self._runtime.allocate(size) if contents is None else self._runtime.upload(contents)
        self._runtime.finish()  # the caller's stream need not wait for the one that wrote it
        return memory

    def _read(self, buffers: Mapping[str, DeviceMemory], name: str, into: Array) -> bool:
        self._runtime.read(buffers[name], into)
        return True

    def _extent(self, memory: DeviceMemory) -> Extent:
        return 0, memory.address, memory.address + memory.size

    def _memory(self, name: str, given: Any) -> DeviceMemory:
        about, wanted = _interface(name, given), self.plan.buffers[name]
        dtype, shape, (address, is_read_only) = np.dtype(about["typestr"]), tuple(about["shape"]), about["data"]
        self._require_layout(name, dtype, shape, _is_contiguous(shape, about.get("strides"), dtype.itemsize))
        self._require_size(name, math.prod(shape) * dtype.itemsize)
        if is_read_only and wanted.access != "read":
            raise InputError(f"{name} is read-only, and the kernel writes to it; pass an array that may change")
        if address % (alignment := max(self._alignment, dtype.alignment)):
            raise InputError(f"{name} is a view that does not start on a multiple of {alignment} bytes; pass a copy")
        with contextlib.suppress(DeviceError):  # host memory that a GPU can reach belongs to none
            ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
            if (card := int(checked(driver.cuPointerGetAttribute(ordinal, address)))) != self._card:
                raise InputError(
                    f"{name} is on GPU {card}, and the kernel was loaded on GPU {self._card}; load it there"
                )
        return _GivenMemory(address, wanted.bytes, stream=about.get("stream"))


def _interface(name: str, given: Any) -> dict[str, Any]:
    try:
        return dict(given.__cuda_array_interface__)
    except AttributeError:
        raise InputError(
            f"{name} is a {type(given).__name__} that is not on a GPU; pass a CuPy array or a CUDA tensor"
        ) from None
    except (RuntimeError, TypeError, KeyError) as error:  # such as a tensor that requires a gradient
        raise InputError(f"{name} cannot be passed to a kernel: {error}") from None


def _is_contiguous(shape: tuple[int, ...], strides: tuple[int, ...] | None, itemsize: int) -> bool:
    steps = (itemsize * math.prod(shape[at + 1 :]) for at in range(len(shape)))
    return not strides or all(n == 1 or given == step for n, given, step in zip(shape, strides, steps, strict=True))


def _streams(given: Mapping[str, Any], buffers: Mapping[str, Any], card: int) -> Iterator[int]:
    """A tensor's interface leaves its stream out."""
    torch = sys.modules.get("torch")
    for name, array in given.items():
        if torch and isinstance(array, torch.Tensor):
            yield torch.cuda.current_stream(card).cuda_stream or _LEGACY_STREAM
        elif buffers[name].stream:
            yield buffers[name].stream


def _handle(stream: Any) -> int | None:
    """From CUDA's stream protocol, the streams of libraries that predate it, or a plain handle."""
    if stream is None:
        return None
    protocol = getattr(stream, "__cuda_stream__", None)
    handle = protocol()[1] if protocol else getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int):
        raise InputError(f"a CUDA kernel is loaded for a stream of CuPy or PyTorch, or for none; not for {stream!r}")
    return handle or _LEGACY_STREAM


def _card(stream: int | None) -> int:
    """That of the stream, else the caller's current one, else the first."""
    is_named = stream is not None and stream > _LEGACY_STREAM + 1
    if not int(context := checked(driver.cuStreamGetCtx(stream) if is_named else driver.cuCtxGetCurrent())):
        return 0
    with inside(context):
        return int(checked(driver.cuCtxGetDevice()))
