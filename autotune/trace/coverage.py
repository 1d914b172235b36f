"""Run a whole launch traced, to find the elements that it never touches, and any stray access in any work-group."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.backends import Buffer, KernelArgument
from autotune.counters.sources import Launchable
from autotune.measurement import Finding
from autotune.space.plan import BufferArgument
from autotune.trace.checking import one_per_line, stray_findings
from autotune.trace.launcher import Launcher
from autotune.trace.sites import LOG_WORD_BYTES, Blind


@dataclass(frozen=True)
class AccessMarks:
    marks: Buffer  # a byte for each stored lane of each input, set if it was or may have been touched
    starts: dict[tuple[str, bool], int]  # by input, and whether the marks are of writes, which only outputs have
    strays: list[Finding]


class CoverageLauncher(Launcher):
    """Its kernel logs nothing. It marks one byte for each lane that it touches, in the real launch's work-groups."""

    head = "#define _TR_COVERAGE\n"

    @functools.cached_property
    def copies(self) -> dict[str, Buffer]:
        return {}

    @property
    def header_words(self) -> int:
        return int(self._without_log.starts[-1])

    def mark(self, log: Buffer, starts: dict[tuple[str, bool], int]) -> list[Finding]:
        """`starts` gives the first byte in the log of each buffer's marks, for writes and for reads."""
        header = np.zeros(self.header_words, np.int64)
        marks = [self._marks(argument, starts) if argument else [0, 0, 0] for argument in self.passed]
        self._runtime.write(log, header)
        arguments: list[KernelArgument] = [self._setup(self._without_log, np.array(marks, np.int64)), log]
        arguments += self._instance.arguments(self.index)
        self._runtime.launch(self._traced, self.plan.global_size, self.local_size, arguments)
        self._runtime.read(log, header)
        if self.plan.local_size is None and self.kernel.sees_groups:  # the runtime may choose another size
            return []
        strays = {site: int(word) >> 1 for site, word in enumerate(header[: len(self.kernel.sites)]) if word}
        return stray_findings(self.kernel, strays)

    @property
    def unseen(self) -> set[str]:
        """The buffers that it may touch without marking them."""
        loads_unseen = any(kind is Blind.LOADS for _, kind in self.kernel.blind)
        symbols = [a for a in self.plan.arguments if isinstance(a, BufferArgument) and a.symbol]
        return {a.name for a in [*self.images.values(), *symbols, *self.passed * loads_unseen] if a}

    def _marks(self, argument: BufferArgument, starts: dict[tuple[str, bool], int]) -> list[int]:
        """Where those of its reads and writes start, or 0 for none, and the shift from bytes to lanes."""
        shift = self._instance.plan.buffers[argument.name].element.dtype.itemsize.bit_length() - 1
        firsts = [starts.get((argument.name, writes), 0) for writes in (False, True)]
        return [*(first and first + (argument.first_byte >> shift) for first in firsts), shift]


def coverage_of(instance: Launchable, launchers: Sequence[CoverageLauncher], inputs: Sequence[str]) -> AccessMarks:
    """Leaves the traced pipeline's output in the instance's buffers."""
    buffers = instance.plan.buffers
    lanes = {name: buffers[name].bytes // buffers[name].element.dtype.itemsize for name in inputs}
    starts, end = {}, LOG_WORD_BYTES * max(launcher.header_words for launcher in launchers)
    kinds = [(name, writes) for name in inputs for writes in {False, buffers[name].is_output}]
    for name, writes in kinds:
        starts[name, writes], end = end, end + -(-lanes[name] // LOG_WORD_BYTES) * LOG_WORD_BYTES
    log = instance.runtime.allocate(end)
    instance.runtime.fill(log, np.zeros(1, np.int64))
    unseen = {name for launcher in launchers for name in launcher.unseen}
    for name, writes in (kind for kind in kinds if kind[0] in unseen):
        instance.runtime.write(log, np.ones(lanes[name], np.uint8), starts[name, writes])
    instance.restore()
    strays = one_per_line(finding for launcher in launchers for finding in launcher.mark(log, starts))
    return AccessMarks(log, starts, strays)
