"""A winner that an application launches on its own memory: what is the same for OpenCL and CUDA."""

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from autotune.build.first_use import callers_inputs
from autotune.errors import InputError, suggestion
from autotune.measure.inputs import Arrays, as_stored, filled, from_stored, host_shape, starts_filled
from autotune.space.elements import Array
from autotune.space.model import Space
from autotune.space.plan import BufferArgument, Plan

Match = Literal["exact", "nearest", "default"]
Tune = Callable[[Arrays], Plan] | None  # gives the plan to use instead, from the inputs of the first call
Extent = tuple[int, int, int]  # the memory that a buffer lies in, and its first byte and its end there


class TunedKernel(ABC):
    """Call it with the space's buffers by name. It supplies scalars, local memory and scratch buffers itself."""

    def __init__(self, space: Space, plan: Plan, match: Match, tune: Tune) -> None:
        self._space, self._tune, self._tuning = space, tune, threading.Lock()
        self.fallbacks = 0  # calls whose buffers overlapped, so that the kernel ran as written
        self._use(plan, match)

    @abstractmethod
    def __call__(self, /, **given: Any) -> Any: ...

    @abstractmethod
    def _built(self, plan: Plan) -> tuple[Any, list[Any]]:
        """The program, and the kernel of each [[launch]] table."""

    @abstractmethod
    def _allocated(self, size: int, contents: Array | None = None) -> Any: ...

    @abstractmethod
    def _memory(self, name: str, given: Any) -> Any:
        """Raises InputError unless it suits the buffer of that name."""

    @abstractmethod
    def _extent(self, memory: Any) -> Extent: ...

    def _use(self, plan: Plan, match: Match) -> None:
        self.plan, self.config, self.match = plan, plan.config, match
        self.program, self.kernels = self._built(plan)
        self._scratch = {n: self._allocated(b.bytes) for n, b in plan.buffers.items() if b.access == "scratch"}
        # What the kernel was verified to start from, in buffers whose contents are not the caller's input.
        self._fills = {
            name: self._allocated(buffer.bytes, as_stored(filled(name, spec, buffer), buffer))
            for (name, spec), buffer in zip(self._space.buffers.items(), plan.buffers.values(), strict=True)
            if starts_filled(spec)
            and (spec.access == "scratch" or (spec.access == "write" and isinstance(spec.fill, int | float)))
        }
        self._apart_from_fills = {(name, other) for name in self._fills for other in plan.buffers if other != name}

    def _buffers(self, given: Mapping[str, Any]) -> dict[str, Any]:
        for name in (name for name in given if name not in self.plan.buffers):
            raise InputError(f"the space has no buffer {name!r}; {suggestion(name, self.plan.buffers)}")
        buffers = self._scratch | {name: self._memory(name, buffer) for name, buffer in given.items()}
        if missing := [name for name in self.plan.buffers if name not in buffers]:
            raise InputError(f"the kernel also needs {', '.join(missing)}; pass each buffer by its name")
        if self._overlap(buffers, self._apart_from_fills):
            names = " or ".join(self._fills)
            raise InputError(
                f"{names} is filled before each call, which would wipe another argument; pass its own buffer"
            )
        return buffers

    def _require_layout(self, name: str, dtype: np.dtype[Any], shape: tuple[int, ...], is_contiguous: bool) -> None:
        wanted, is_number = self.plan.buffers[name], dtype.kind in "iuf"
        if not is_contiguous:
            raise InputError(f"{name} is a view, or is in Fortran order; pass a contiguous copy in C order")
        if is_number and dtype != wanted.element.dtype:
            raise InputError(f"{name} holds {dtype}, but the space says {wanted.element}; convert it")
        needed = host_shape(wanted) if is_number and not wanted.element.has_unused_lane else wanted.shape
        if len(shape) == len(needed) and shape[1:] != needed[1:]:  # its rows would be read at the wrong pitch
            raise InputError(f"{name} has the shape {shape}, but these sizes need {needed}; load it for your sizes")

    def _require_size(self, name: str, size: int) -> None:
        if size < (needed := self.plan.buffers[name].bytes):
            raise InputError(f"{name} has {size} bytes, but these sizes need {needed}; load it for your sizes")

    def _tune_on(self, read: Callable[[str, Array], bool]) -> None:
        """On copies, in processes of its own, so that a faulty configuration cannot harm the application.

        `read` fills an array with a buffer's bytes, if it can.
        """
        with self._tuning:
            if not self._tune:
                return
            arrays = {}
            for name in callers_inputs(self._space):
                if read(name, stored := np.empty((wanted := self.plan.buffers[name]).bytes, np.uint8)):
                    arrays[name] = from_stored(stored.view(wanted.element.dtype), wanted)
            self._use(self._tune(arrays), "exact")
            self._tune = None

    def _suiting(self, buffers: Mapping[str, Any]) -> tuple[Plan, list[Any]]:
        """The plan that may run on these buffers, and its kernels."""
        if not self._overlap(buffers, self._apart):
            return self.plan, self.kernels
        self.fallbacks += 1
        return self.plan.as_written, self._as_written

    @functools.cached_property
    def _as_written(self) -> list[Any]:
        return self._built(self.plan.as_written)[1]

    @functools.cached_property
    def _apart(self) -> set[tuple[str, str]]:
        """The one assumption that a caller can break, since the space gives the scalars and sizes."""
        if not (rewritten := self.plan.rewritten):
            return set()
        launches = (x for x in self.plan.launches if x.table == rewritten.table)
        pairs = ((x.arguments[i], x.arguments[j]) for x in launches for i, j in rewritten.assumptions.apart)
        named = ((a.name, b.name) for a, b in pairs if isinstance(a, BufferArgument) and isinstance(b, BufferArgument))
        return {(one, two) for one, two in named if one != two}

    def _overlap(self, buffers: Mapping[str, Any], pairs: set[tuple[str, str]]) -> bool:
        extents = {name: self._extent(buffers[name]) for name in set().union(*pairs)}
        both = ((extents[one], extents[two]) for one, two in pairs)
        return any(a[0] == b[0] and a[1] < b[2] and b[1] < a[2] for a, b in both)
