"""Enqueue a launch with the tuner's kinds of arguments, for the `Runtime` and for an application's own queue."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import pyopencl as cl

from autotune.backends import Image, KernelArgument, Slice
from autotune.space.images import Sampler
from autotune.space.plan import ImagePlan, LocalArgument

Sizes = tuple[int, ...]


class Enqueuer:
    """A buffer that stands for an image is copied into one before the launch, and back afterwards."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._images: dict[tuple[ImagePlan, int], cl.Image] = {}

    def enqueue(
        self,
        kernel: cl.Kernel,
        sizes: tuple[Sizes, Sizes | None, Sizes | None],
        arguments: Sequence[KernelArgument],
        wait_for: Sequence[cl.Event] = (),
    ) -> tuple[cl.Event, cl.Event]:
        """`sizes` are the global size, local size and offset. Returns the kernel's event, and the last one."""
        queue, events, staged = self._queue, list(wait_for), dict[Image, Any]()
        for image in dict.fromkeys(argument for argument in arguments if isinstance(argument, Image)):
            if not isinstance(image.buffer, cl.Image):
                staged[image] = self._image(image, len(staged))
                events = [self._copy(image, staged[image], events)]
        values = [staged.get(a) or self._value(a) if isinstance(a, Image) else self._value(a) for a in arguments]
        for at, value in enumerate(values):
            kernel.set_arg(at, value)
        last = launch = cl.enqueue_nd_range_kernel(queue, kernel, *sizes, events)
        for image in (image for image in staged if image.plan.is_written):
            last = self._copy(image, staged[image], [last], back=True)
        return launch, last

    def bound(
        self, kernel: cl.Kernel, sizes: tuple[Sizes, Sizes | None, Sizes | None], arguments: Sequence[KernelArgument]
    ) -> Callable[[], object]:
        """For a kernel object of its own, whose arguments are set only once unless there is an image to copy."""
        if any(isinstance(argument, Image) for argument in arguments):
            return functools.partial(self.enqueue, kernel, sizes, arguments)
        for at, value in enumerate(values := list(map(self._value, arguments))):
            kernel.set_arg(at, value)
        return lambda: (cl.enqueue_nd_range_kernel(self._queue, kernel, *sizes), values)  # it keeps them alive

    def _value(self, argument: Any) -> Any:
        match argument:
            case LocalArgument():
                return cl.LocalMemory(argument.bytes)
            case Sampler():
                return cl.Sampler(self._queue.context, *argument.codes)
            case Slice(buffer, start, stop):
                whole, offset = _in_whole(buffer)
                return whole.get_sub_region(offset + start, stop - start)
            case Image(own_image):
                return own_image
        return argument

    def _image(self, image: Image, number: int) -> cl.Image:
        """pyopencl's `create_image` gives an array of 1D images no length, so this takes a descriptor."""
        if (key := (plan := image.plan, number)) not in self._images:
            context, flags, kind = self._queue.context, cl.mem_flags.READ_WRITE, plan.format.kind
            descriptor: Any = cl.ImageDescriptor()
            descriptor.image_type = getattr(cl.mem_object_type, f"IMAGE{kind.upper()}")
            descriptor.shape = (plan.shape[1], 1, plan.shape[0]) if kind == "1d_array" else plan.shape[::-1]
            descriptor.buffer = _backing = cl.Buffer(context, flags, image.buffer.size) if kind == "1d_buffer" else None
            self._images[key] = cl.Image(context, flags, cl.ImageFormat(*plan.format.codes), desc=descriptor)
        return self._images[key]

    def _copy(self, image: Image, staged: cl.Image, wait_for: Sequence[cl.Event], back: bool = False) -> cl.Event:
        """pyopencl's `enqueue_copy` refuses images of one dimension, so this calls what it would."""
        (whole, offset), origin, region = _in_whole(image.buffer), (0, 0, 0), (*image.plan.shape[::-1], 1, 1)[:3]
        if back:
            return cl._cl._enqueue_copy_image_to_buffer(self._queue, staged, whole, origin, region, offset, wait_for)
        return cl._cl._enqueue_copy_buffer_to_image(self._queue, whole, staged, offset, origin, region, wait_for)


def _in_whole(buffer: Any) -> tuple[cl.Buffer, int]:
    """OpenCL has no sub-buffer of a sub-buffer, and PoCL crashes in copying one to an image."""
    parent = buffer.associated_memobject
    return (parent, buffer.offset) if parent else (buffer, 0)
