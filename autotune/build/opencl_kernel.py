"""A winner on an application's own pyopencl queue."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from autotune.backends import bound_arguments
from autotune.backends.opencl.arguments import Enqueuer
from autotune.backends.opencl.discovery import describe
from autotune.build.tuned_kernel import Extent, Match, Tune, TunedKernel
from autotune.config import quoted
from autotune.device import Device
from autotune.errors import InputError
from autotune.space.elements import Array
from autotune.space.model import Space
from autotune.space.plan import BufferArgument, Plan


class TunedOpenCLKernel(TunedKernel):
    @staticmethod
    def device_of(queue: Any) -> Device:
        if not isinstance(queue, cl.CommandQueue):
            raise InputError(f"an OpenCL kernel is loaded for a pyopencl CommandQueue, not for {queue!r}")
        try:
            _context = queue.context
            return describe(0, queue.device)
        except cl.Error:
            raise InputError("the queue's context is gone; keep it in a variable until load_kernel returns") from None

    def __init__(self, queue: cl.CommandQueue, space: Space, plan: Plan, match: Match, tune: Tune = None) -> None:
        self.queue, self.context = queue, queue.context  # on Intel's runtime a queue does not keep it alive
        self._enqueuer, self._has_images = Enqueuer(queue), space.has_images
        self._last_call: list[cl.Event] = []
        super().__init__(space, plan, match, tune)

    def __call__(self, /, wait_for: Sequence[cl.Event] = (), **given: Any) -> cl.Event:
        """Enqueues every launch, and returns the last one's event."""
        buffers, arrays = self._buffers(given), [array for array in given.values() if hasattr(array, "events")]
        events = [*wait_for, *(event for array in arrays for event in array.events), *self._last_call]
        if self._tune:
            self.queue.finish()  # its other work would disturb the timing
            self._tune_on(lambda name, into: self._read(buffers[name], into, events))
            return self(wait_for, **given)
        for name, fill in self._fills.items():
            events = [cl.enqueue_copy(self.queue, buffers[name], fill, byte_count=fill.size, wait_for=events)]
        plan, kernels = self._suiting(buffers)
        for launch in plan.launches:
            sizes, kernel = (launch.global_size, launch.local_size, launch.offset), kernels[launch.table]
            events = [self._enqueuer.enqueue(kernel, sizes, bound_arguments(launch.arguments, buffers), events)[1]]
        for array in arrays:
            array.add_event(events[0])
        # An out-of-order queue would let two calls share them.
        self._last_call = events if self._scratch or self._has_images else []
        return events[0]

    def _read(self, memory: Any, into: Array, events: list[cl.Event]) -> bool:
        if is_buffer := not isinstance(memory, cl.Image):
            cl.enqueue_copy(self.queue, into, memory, wait_for=events)
        return is_buffer

    def _built(self, plan: Plan) -> tuple[cl.Program, list[cl.Kernel]]:
        program = _program(self.queue, self._space, plan)
        return program, [cl.Kernel(program, launch.kernel) for launch in plan.distinct_launches]

    def _allocated(self, size: int, contents: Array | None = None) -> cl.Buffer:
        flags = cl.mem_flags.READ_WRITE if contents is None else cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.context, flags, size, contents)

    def _extent(self, memory: Any) -> Extent:
        return _extent(memory)

    def _memory(self, name: str, given: Any) -> Any:
        buffer = getattr(given, "base_data", given)
        if not isinstance(buffer, cl.MemoryObjectHolder):
            raise InputError(f"{name} is a {type(given).__name__}; pass a pyopencl Buffer or Array")
        if buffer is not given:
            self._require_layout(name, given.dtype, given.shape, given.flags.c_contiguous and not given.offset)
        if isinstance(buffer, cl.Image):
            return self._image(name, buffer)
        self._require_size(name, getattr(given, "nbytes", buffer.size))
        return buffer

    def _image(self, name: str, given: Any) -> Any:
        arguments = (a for launch in self.plan.launches for a in launch.arguments if isinstance(a, BufferArgument))
        wanted = next((argument.image for argument in arguments if argument.name == name), None)
        if not wanted or name in self._fills:
            raise InputError(f"{name} is an image, but the space needs a buffer there; pass a Buffer or Array")
        extents = [given.array_size, given.depth, given.height, given.width]
        found = (given.format.channel_order, given.format.channel_data_type), tuple(filter(None, extents))
        if found != (wanted.format.codes, wanted.shape):
            form = f"{wanted.format.order} {wanted.format.channel_type} image of the shape {wanted.shape}"
            raise InputError(f"{name} must be a {form}; convert it, or load the kernel for your sizes")
        return given


def _extent(memory: Any) -> Extent:
    """The buffer that it lies in, or 0 for the host's memory, and its first byte and its end there."""
    if parent := memory.associated_memobject:
        root, begin, end = _extent(parent)
        if isinstance(memory, cl.Image):
            return root, begin, end
        return root, begin + memory.offset, begin + memory.offset + memory.size
    if memory.flags & cl.mem_flags.USE_HOST_PTR:
        begin = memory.get_host_array((1,), np.uint8).ctypes.data
        return 0, begin, begin + memory.size
    return memory.int_ptr, 0, memory.size


def _program(queue: cl.CommandQueue, space: Space, plan: Plan) -> cl.Program:
    if plan.own_source:
        (program := cl.Program(queue.context, plan.own_source)).build(list(plan.options), [queue.device])
        return program
    with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
        home = (path := space.source.write(Path(folder))).parent
        folders = [home, *((home / name).resolve() for name in space.source.include_folders)]
        includes = [f"-I{quoted(one.as_posix())}" for one in folders] if len(space.source.files) > 1 else []
        # The folder's name is new each time, so pyopencl's cache would only grow.
        cache: Any = False if includes else None
        program = cl.Program(queue.context, path.read_text(encoding="utf-8"))
        program.build([*includes, *plan.build_options], [queue.device], cache)
    return program
