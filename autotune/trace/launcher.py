"""Build the traced form of one launch, and run chosen work-groups of it on copies of the buffers it may write."""

import functools
import math

import numpy as np

from autotune.backends import Buffer, DeviceError, KernelArgument, bound_arguments
from autotune.counters.sources import Launchable, UnavailableError
from autotune.space.elements import Array
from autotune.space.plan import Argument, BufferArgument, LaunchPlan, LocalArgument
from autotune.trace.log import OFFSET_BITS, Layout, Log
from autotune.trace.rewrite import Rewritten
from autotune.trace.sites import MemoryObject, Site

PLAUSIBLE_GROUP_SIZE = 256


class Launcher:
    head = ""  # goes in front of the traced source

    def __init__(self, instance: Launchable, index: int, program: Rewritten, flags: tuple[str, ...]) -> None:
        self._instance, self._program, self._flags = instance, program, flags
        self._runtime = instance.runtime
        self.index, self.plan, self.kernel = index, instance.plan.launches[index], program.map
        self.local_size = local_size_of(instance, self.plan)
        counts = [size // local for size, local in zip(self.plan.global_size, self.local_size, strict=True)]
        self.grid = (*counts, 1, 1)[:3]
        arguments = map(self._argument, self.kernel.objects)
        self.buffer_names = [argument.name if isinstance(argument, BufferArgument) else None for argument in arguments]
        self.build(vectorised=False)

    @functools.cached_property
    def copies(self) -> dict[str, Buffer]:
        return {
            name: self._runtime.allocate(buffer.size)
            for name, buffer in self._instance.buffers.items()
            if self.writers(name)
        }

    def build(self, *, vectorised: bool) -> None:
        """A type hint stops Intel's compiler from vectorising across work-items, which halves its build time."""
        attributes = f"reqd_work_group_size{(*self.local_size, 1, 1)[:3]}"
        attributes += "" if vectorised else ", vec_type_hint(float4)"
        source = f"{self.head}#define _TR_ATTRIBUTES {attributes}\n{self._program.source}"
        try:
            program = self._runtime.compile(source, self._flags, group_size=math.prod(self.local_size))
            self._traced = program.kernel(self.plan.kernel)
        except DeviceError as error:
            reason = next((line for line in str(error).splitlines() if "error" in line), str(error))
            raise UnavailableError(f"{self._program.location}: the traced kernel does not build: {reason}") from error

    def writers(self, buffer: str) -> list[Site]:
        """The sites that may write to that buffer."""
        writes = (site for site in self.kernel.sites if site.writes)
        return [site for site in writes if any(self.buffer_names[index] == buffer for index in site.objects)]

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
        layout = Layout.of(self.kernel, 1, np.zeros(len(self.kernel.regions), int), counts=False)
        self._execute(layout, np.indices(self.grid[::-1]).reshape(3, -1).T[:, ::-1])

    def _execute(self, layout: Layout, groups: Array) -> Array:
        runtime, words = self._runtime, np.empty(layout.starts[-1], np.int64)
        for name, copy in self.copies.items():
            runtime.copy(copy, self._instance.buffers[name])
        setup = runtime.upload(layout.setup([self._bytes(memory) for memory in self.kernel.objects], self.grid, groups))
        log = self._runtime.allocate(words.nbytes)
        runtime.fill(log, np.zeros(1, np.int64))
        size = (self.local_size[0] * len(groups), *self.local_size[1:])
        runtime.launch(self._traced, size, self.local_size, [setup, log, *self._arguments()])
        runtime.read(log, words)
        return words

    def _arguments(self) -> list[KernelArgument]:
        return bound_arguments(self.plan.arguments, {**self._instance.buffers, **self.copies})

    def _argument(self, memory: MemoryObject) -> Argument | None:
        return None if memory.argument is None else self.plan.arguments[memory.argument]

    def _bytes(self, memory: MemoryObject) -> int:
        """The kernel itself measures the objects that are not arguments."""
        argument = self._argument(memory)
        if isinstance(argument, BufferArgument):
            return self._instance.plan.buffers[argument.name].bytes
        return argument.bytes if isinstance(argument, LocalArgument) else 0

    def _aliases(self) -> Array:
        names = self.buffer_names
        shifts = [names.index(name) - index if name else 0 for index, name in enumerate(names)]
        return np.array(shifts, np.int64) << OFFSET_BITS


def local_size_of(instance: Launchable, launch: LaunchPlan) -> tuple[int, ...]:
    required = launch.local_size or instance.program.kernel(launch.kernel).required_group_size
    local_size = required[: len(launch.global_size)] if required else _plausible(instance, launch)
    if any(size % local for size, local in zip(launch.global_size, local_size, strict=True)):
        raise UnavailableError(f"the tracer needs whole work-groups, and {launch.kernel} is launched with partial ones")
    return local_size


def _plausible(instance: Launchable, launch: LaunchPlan) -> tuple[int, ...]:
    """Runtimes fill the first dimension first."""
    limits = instance.device.limits
    limit = min(limits["max_work_group_size"], PLAUSIBLE_GROUP_SIZE)
    sizes: list[int] = []
    for axis, size in enumerate(launch.global_size):
        room = min(limit // math.prod(sizes), limits[f"max_work_item_size_{axis}"])
        sizes.append(max(divisor for divisor in range(1, room + 1) if size % divisor == 0))
    return tuple(sizes)
