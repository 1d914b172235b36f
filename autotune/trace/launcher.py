"""Build the traced form of one launch, and run chosen work-groups of it on copies of the buffers it may write."""

import functools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import Protocol, cast

import numpy as np

from autotune.backends import Buffer, DeviceError, Kernel, KernelArgument, Runtime, bound_arguments
from autotune.counters.sources import Launchable, UnavailableError
from autotune.source import Location
from autotune.space.elements import Array
from autotune.space.plan import Argument, BufferArgument, LaunchPlan, LocalArgument, usual_local_size
from autotune.trace.log import OFFSET_BITS, Layout, Log
from autotune.trace.rewrite import Rewritten
from autotune.trace.sites import KernelMap, MemoryObject

MARGIN_BYTES = 4096  # of the guard bands round an instance's buffers, which stray loads may read
MOST_INLINED_SITES = 48  # called accessors run up to three times slower, but build up to six times faster
_LOCAL_SIZE_QUERY = """
__kernel void ask(__global long *sizes) {
    if (get_global_id(0) + get_global_id(1) + get_global_id(2)) return;
    for (uint d = 0; d < 3; ++d) sizes[d] = get_local_size(d);
}
"""

Sizes = tuple[int, ...]


class _Mapped(Protocol):
    @property
    def map(self) -> KernelMap: ...


class Traced(Protocol):
    """The traced forms of one plan's kernels, in either language."""

    @property
    def programs(self) -> Mapping[str, _Mapped]: ...

    @property
    def built(self) -> Callable[[str, str, Sizes, bool], Kernel]:
        """From a kernel's name, the `head` of its launcher, its local size and whether it is vectorised."""


class TracedKernels:
    """Those of one plan. Each is built once for a size of work-group, however often it is launched."""

    def __init__(self, runtime: Runtime, programs: Mapping[str, Rewritten], flags: tuple[str, ...]) -> None:
        self._runtime, self.programs, self._flags = runtime, programs, flags
        self.built = functools.cache(self._build)

    def _build(self, name: str, head: str, local_size: Sizes, vectorised: bool) -> Kernel:
        """A type hint stops Intel's compiler from vectorising across work-items, which halves its build time."""
        program = self.programs[name]
        attributes = [f"reqd_work_group_size{(*local_size, 1, 1)[:3]}"]
        attributes += program.attributes if vectorised else ["vec_type_hint(float4)"]
        if self._runtime.device.kind == "cpu" and program.inlined_sites > MOST_INLINED_SITES:
            head += "#define _TR_CALL_ACCESSORS\n"
        source = f"{head}#define _TR_ATTRIBUTES {', '.join(attributes)}\n{program.source}"
        try:
            return self._runtime.compile(source, self._flags, group_size=math.prod(local_size)).kernel(name)
        except DeviceError as error:
            reason = next((line for line in str(error).splitlines() if "error" in line), str(error))
            raise UnavailableError(f"{program.location}: the traced kernel does not build: {reason}") from error


class Launcher:
    head = ""  # goes in front of the traced source

    def __init__(self, instance: Launchable, index: int, kernels: Traced) -> None:
        self._instance, self._runtime, self._kernels = instance, instance.runtime, kernels
        self.index, self.plan = index, instance.plan.launches[index]
        self.kernel = kernels.programs[self.plan.kernel].map
        self.local_size = local_size_of(instance, self.plan, self.kernel.sees_groups or instance.device.kind == "gpu")
        counts = [size // local for size, local in zip(self.plan.global_size, self.local_size, strict=True)]
        self.grid = (*counts, 1, 1)[:3]
        arguments = map(self._argument, self.kernel.objects)
        self.passed = [argument if isinstance(argument, BufferArgument) else None for argument in arguments]
        self.images = {at: a for at, a in enumerate(self.plan.arguments) if isinstance(a, BufferArgument) and a.image}
        self.written_images = {a.name for a in self.images.values() if a.image and a.image.is_written}
        self.build(vectorised=self.kernel.sees_sub_groups)  # on a CPU, they are the SIMD lanes

    @functools.cached_property
    def copies(self) -> dict[str, Buffer]:
        return {
            name: self._runtime.allocate(buffer.size)
            for name, buffer in self._instance.buffers.items()
            if self.writers(name)
        }

    @property
    def pixel_bytes(self) -> dict[int, int]:
        """Of each image, by its place among the arguments."""
        return {at: self._instance.plan.buffers[image.name].element.bytes for at, image in self.images.items()}

    def build(self, *, vectorised: bool) -> None:
        self.is_vectorised = vectorised
        self._traced = self._kernels.built(self.plan.kernel, self.head, self.local_size, vectorised)

    def writers(self, buffer: str) -> list[Location]:
        """The places in the source that may write to that buffer."""
        objects = set(self._objects_of(buffer))
        sites = [site.location for site in self.kernel.sites if site.writes and objects & {*site.objects}]
        stores = [access for region in self.kernel.regions for access in region.images if access.operation == "store"]
        return sites + [access.location for access in stores if self.images[access.argument].name == buffer]

    def home(self, buffer: str) -> int:
        """The object under which the log has all accesses to that buffer, counted from the buffer's first byte."""
        return min(self._objects_of(buffer), key=lambda index: self.kernel.objects[index].space != "global")

    def run(self, groups: Array, caps: Array | None = None) -> Log:
        """Count those groups, and log as many runs of each region as its cap says."""
        group_size = math.prod(self.local_size)
        caps = np.zeros(len(self.kernel.regions), int) if caps is None else caps
        layout = Layout.of(self.kernel, len(groups) * group_size, caps)
        log = Log(layout, self._execute(layout, groups), group_size, self._aliases())
        if waits := log.abandoned_waits:
            raise UnavailableError(f"{waits[0]}: this loop seems to wait for a work-group outside the traced sample")
        return log

    def run_whole(self) -> None:
        """Run every group, only for its output."""
        self._execute(self._without_log, np.indices(self.grid[::-1]).reshape(3, -1).T[:, ::-1])

    @functools.cached_property
    def _without_log(self) -> Layout:
        return Layout.of(self.kernel, 1, np.zeros(len(self.kernel.regions), int), counts=False)

    def _execute(self, layout: Layout, groups: Array) -> Array:
        runtime, words = self._runtime, np.empty(layout.starts[-1], np.int64)
        for name, copy in self.copies.items():
            runtime.copy(copy, self._instance.buffers[name])
        setup, log = self._setup(layout, groups), runtime.allocate(words.nbytes)
        runtime.fill(log, np.zeros(1, np.int64))
        size = (self.local_size[0] * len(groups), *self.local_size[1:])
        runtime.launch(self._traced, size, self.local_size, [setup, log, *self._arguments()])
        runtime.read(log, words)
        return words

    def _setup(self, layout: Layout, groups: Array) -> Buffer:
        sizes = [*map(self._bytes, self.kernel.objects), *map(self._margin, self.passed)]
        offset = (*(self.plan.offset or ()), 0, 0, 0)[:3]
        return self._runtime.upload(layout.setup(sizes, self.grid, offset, groups))

    def _margin(self, argument: BufferArgument | None) -> int:
        """A copy has no guard bands."""
        return MARGIN_BYTES if argument and argument.name not in self.copies else 0

    def _arguments(self) -> list[KernelArgument]:
        return bound_arguments(self.plan.arguments, {**self._instance.buffers, **self.copies})

    def _argument(self, memory: MemoryObject) -> Argument | None:
        return None if memory.argument is None else self.plan.arguments[memory.argument]

    def _objects_of(self, buffer: str) -> list[int]:
        return [index for index, argument in enumerate(self.passed) if argument and argument.name == buffer]

    def _bytes(self, memory: MemoryObject) -> int:
        """The kernel itself measures the objects that are not arguments. A null pointer has no bytes."""
        argument = self._argument(memory)
        if isinstance(argument, BufferArgument):
            start, end = argument.span or (0, self._instance.plan.buffers[argument.name].bytes)
            return end - start
        return argument.bytes if isinstance(argument, LocalArgument) else 0

    def _aliases(self) -> Array:
        shifts = [
            (self.home(argument.name) - index << OFFSET_BITS) + argument.first_byte if argument else 0
            for index, argument in enumerate(self.passed)
        ]
        return np.array(shifts, np.int64)


def local_size_of(instance: Launchable, launch: LaunchPlan, matters: bool) -> Sizes:
    """`matters` says whether the runtime's own choice is needed. A CPU's can be too large to trace quickly."""
    if not (local_size := launch.local_size):
        kernel = instance.program.kernel(launch.kernel)
        local_size = (kernel.required_group_size or ())[: len(launch.global_size)]
        if matters and not local_size:
            usual = _runtimes_choice(cast(Hashable, instance.runtime), launch.global_size)
            local_size = usual if math.prod(usual) <= kernel.max_group_size and _divides(usual, launch) else ()
        local_size = local_size or _plausible(instance, launch)
    if not _divides(local_size, launch):
        raise UnavailableError(f"the tracer needs whole work-groups, and {launch.kernel} is launched with partial ones")
    return local_size


def _divides(local_size: Sizes, launch: LaunchPlan) -> bool:
    return not any(size % local for size, local in zip(launch.global_size, local_size, strict=True))


@functools.lru_cache(maxsize=64)
def _runtimes_choice(runtime: Runtime, global_size: Sizes) -> Sizes:
    """For a trivial kernel. It may choose otherwise for another."""
    answer = runtime.upload(sizes := np.zeros(3, np.int64))
    runtime.launch(runtime.compile(_LOCAL_SIZE_QUERY).kernel("ask"), global_size, None, [answer])
    runtime.read(answer, sizes)
    return tuple(sizes[: len(global_size)].tolist())


def _plausible(instance: Launchable, launch: LaunchPlan) -> Sizes:
    limits = instance.device.limits
    along = [limits[f"max_work_item_size_{axis}"] for axis in range(3)]
    return usual_local_size(launch.global_size, along, limits["max_work_group_size"])
