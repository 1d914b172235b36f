"""Build the traced form of one launch, and run chosen work-groups of it on copies of the buffers it may write."""

import functools
import math

import numpy as np
import pyopencl as cl

from autotune.counters.source import Rig, UnavailableError
from autotune.counters.trace.compiler import build_kernel, launch, upload
from autotune.counters.trace.group_size import local_size_of, register_limit
from autotune.counters.trace.layout import OFFSET_BITS, Array, Layout
from autotune.counters.trace.log import Log
from autotune.counters.trace.rewrite import Rewritten
from autotune.counters.trace.sites import LOG_WORD_BYTES, MemoryObject, Site
from autotune.space.plan import Argument, BufferArgument, LocalArgument


class Launcher:
    head = ""  # goes in front of the traced source

    def __init__(self, rig: Rig, index: int, program: Rewritten, flags: tuple[str, ...]) -> None:
        self._rig, self._program, self._flags = rig, program, flags
        self.index, self.plan, self.kernel = index, rig.plan.launches[index], program.map
        self.local_size = local_size_of(rig, self.plan)
        counts = [size // local for size, local in zip(self.plan.global_size, self.local_size, strict=True)]
        self.grid = (*counts, 1, 1)[:3]
        arguments = map(self._argument, self.kernel.objects)
        self.buffer_names = [argument.name if isinstance(argument, BufferArgument) else None for argument in arguments]
        self.build(vectorised=False)

    @functools.cached_property
    def copies(self) -> dict[str, cl.Buffer]:
        return {name: self._blank(buffer.size) for name, buffer in self._rig.buffers.items() if self.writers(name)}

    def build(self, *, vectorised: bool) -> None:
        """A type hint stops Intel's compiler from vectorising across work-items, which halves its build time."""
        attributes = f"reqd_work_group_size{(*self.local_size, 1, 1)[:3]}"
        attributes += "" if vectorised else ", vec_type_hint(float4)"
        flags = [*self._flags, *register_limit(self._rig.queue.device, self.local_size)]
        source = f"{self.head}#define _TR_ATTRIBUTES {attributes}\n{self._program.source}"
        try:
            self._traced = build_kernel(self._rig.queue.context, source, self.plan.kernel, flags)
        except cl.Error as error:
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
        queue, words = self._rig.queue, np.empty(layout.starts[-1], np.int64)
        for name, copy in self.copies.items():
            cl.enqueue_copy(queue, copy, self._rig.buffers[name])
        setup = upload(queue, layout.setup([self._bytes(memory) for memory in self.kernel.objects], self.grid, groups))
        log = self._blank(words.nbytes)
        cl.enqueue_fill_buffer(queue, log, np.zeros(LOG_WORD_BYTES, np.uint8), 0, words.nbytes)
        size = (self.local_size[0] * len(groups), *self.local_size[1:])
        launch(queue, self._traced, size, self.local_size, [setup, log, *self._arguments()])
        cl.enqueue_copy(queue, words, log)
        return words

    def _blank(self, size: int) -> cl.Buffer:
        return cl.Buffer(self._rig.queue.context, cl.mem_flags.READ_WRITE, size)

    def _arguments(self) -> list[object]:
        pairs = zip(self.plan.arguments, self._rig.arguments(self.index), strict=True)
        return [
            self.copies.get(plan.name, value) if isinstance(plan, BufferArgument) else value for plan, value in pairs
        ]

    def _argument(self, memory: MemoryObject) -> Argument | None:
        return None if memory.argument is None else self.plan.arguments[memory.argument]

    def _bytes(self, memory: MemoryObject) -> int:
        """The kernel itself measures the objects that are not arguments."""
        argument = self._argument(memory)
        if isinstance(argument, BufferArgument):
            return self._rig.plan.buffers[argument.name].bytes
        return argument.bytes if isinstance(argument, LocalArgument) else 0

    def _aliases(self) -> Array:
        names = self.buffer_names
        shifts = [names.index(name) - index if name else 0 for index, name in enumerate(names)]
        return np.array(shifts, np.int64) << OFFSET_BITS
