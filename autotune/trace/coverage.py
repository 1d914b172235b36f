"""Run a whole launch traced, to find the elements that it never touches, and any stray access in any work-group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.backends import Buffer
from autotune.counters.sources import Launchable
from autotune.measurement import Finding
from autotune.trace.checking import one_per_line, stray_findings
from autotune.trace.launcher import Launcher
from autotune.trace.log import Layout
from autotune.trace.sites import LOG_WORD_BYTES


@dataclass(frozen=True)
class AccessMarks:
    marks: Buffer  # a byte for each stored lane of each input, set if it was touched
    starts: dict[tuple[str, bool], int]  # by input, and whether the marks are of writes, which only outputs have
    strays: list[Finding]


class CoverageLauncher(Launcher):
    """Its kernel logs nothing. It marks one byte for each lane that it touches, in the real launch's work-groups."""

    head = "#define _TR_COVERAGE\n"

    @property
    def layout(self) -> Layout:
        return Layout.of(self.kernel, 1, np.zeros(len(self.kernel.regions), int), counts=False)

    def mark(self, log: Buffer, starts: dict[tuple[str, bool], int]) -> list[Finding]:
        """`starts` gives the first byte in the log of each buffer's marks, for writes and for reads."""
        instance, header = self._instance, np.zeros(self.layout.starts[-1], np.int64)
        lane_bytes = {name: buffer.element.dtype.itemsize for name, buffer in instance.plan.buffers.items()}
        marks = [
            [*(starts.get((name, writes), 0) for writes in (False, True)), lane_bytes[name].bit_length() - 1]
            if name
            else [0, 0, 0]
            for name in self.buffer_names
        ]
        sizes = [self._bytes(memory) for memory in self.kernel.objects]
        setup = self._runtime.upload(self.layout.setup(sizes, self.grid, np.array(marks, np.int64)))
        self._runtime.write(log, header)
        arguments = [setup, log, *instance.arguments(self.index)]
        self._runtime.launch(self._traced, self.plan.global_size, self.local_size, arguments)
        self._runtime.read(log, header)
        if self.plan.local_size is None and self.kernel.sees_groups:  # the runtime may choose another size
            return []
        strays = {site: int(word) >> 1 for site, word in enumerate(header[: len(self.kernel.sites)]) if word}
        return stray_findings(self.kernel, strays)


def coverage_of(instance: Launchable, launchers: Sequence[CoverageLauncher], inputs: Sequence[str]) -> AccessMarks:
    """Leaves the traced pipeline's output in the instance's buffers."""
    buffers = instance.plan.buffers
    lanes = {name: buffers[name].bytes // buffers[name].element.dtype.itemsize for name in inputs}
    starts, end = {}, LOG_WORD_BYTES * int(max(launcher.layout.starts[-1] for launcher in launchers))
    kinds = [(name, writes) for name in inputs for writes in {False, buffers[name].is_output}]
    for name, writes in kinds:
        starts[name, writes], end = end, end + -(-lanes[name] // LOG_WORD_BYTES) * LOG_WORD_BYTES
    log = instance.runtime.allocate(end)
    instance.runtime.fill(log, np.zeros(1, np.int64))
    instance.restore()
    strays = one_per_line(finding for launcher in launchers for finding in launcher.mark(log, starts))
    return AccessMarks(log, starts, strays)
