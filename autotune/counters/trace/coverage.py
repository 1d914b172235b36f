"""Run a whole launch traced, to find the elements that it never touches, and any stray access in any work-group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyopencl as cl

from autotune.counters.source import Rig
from autotune.counters.trace.compiler import launch, upload
from autotune.counters.trace.findings import one_per_line, stray_findings
from autotune.counters.trace.launcher import Launcher
from autotune.counters.trace.layout import Layout
from autotune.counters.trace.sites import LOG_WORD_BYTES
from autotune.measurement import Finding


@dataclass(frozen=True)
class Coverage:
    marks: cl.Buffer  # a byte for each stored lane of each input, set if it was touched
    starts: dict[tuple[str, bool], int]  # by input, and whether the marks are of writes, which only outputs have
    strays: list[Finding]


class CoverageLauncher(Launcher):
    """Its kernel logs nothing. It marks one byte for each lane that it touches, in the real launch's work-groups."""

    head = "#define _TR_COVERAGE\n"

    @property
    def layout(self) -> Layout:
        return Layout.of(self.kernel, 1, np.zeros(len(self.kernel.regions), int), counts=False)

    def mark(self, log: cl.Buffer, starts: dict[tuple[str, bool], int]) -> list[Finding]:
        """`starts` gives the first byte in the log of each buffer's marks, for writes and for reads."""
        rig, header = self._rig, np.zeros(self.layout.starts[-1], np.int64)
        lane_bytes = {name: buffer.element.dtype.itemsize for name, buffer in rig.plan.buffers.items()}
        marks = [
            [*(starts.get((name, writes), 0) for writes in (False, True)), lane_bytes[name].bit_length() - 1]
            if name
            else [0, 0, 0]
            for name in self.buffer_names
        ]
        sizes = [self._bytes(memory) for memory in self.kernel.objects]
        setup = upload(rig.queue, self.layout.setup(sizes, self.grid, np.array(marks, np.int64)))
        cl.enqueue_copy(rig.queue, log, header)
        arguments = [setup, log, *rig.arguments(self.index)]
        launch(rig.queue, self._traced, self.plan.global_size, self.local_size, arguments)
        cl.enqueue_copy(rig.queue, header, log)
        if self.plan.local_size is None and self.kernel.sees_groups:  # the runtime may choose another size
            return []
        strays = {site: int(word) >> 1 for site, word in enumerate(header[: len(self.kernel.sites)]) if word}
        return stray_findings(self.kernel, strays)


def coverage_of(rig: Rig, launchers: Sequence[CoverageLauncher], inputs: Sequence[str]) -> Coverage:
    """Leaves the traced pipeline's output in the rig's buffers."""
    buffers = rig.plan.buffers
    lanes = {name: buffers[name].bytes // buffers[name].element.dtype.itemsize for name in inputs}
    starts, end = {}, LOG_WORD_BYTES * int(max(launcher.layout.starts[-1] for launcher in launchers))
    kinds = [(name, writes) for name in inputs for writes in {False, buffers[name].is_output}]
    for name, writes in kinds:
        starts[name, writes], end = end, end + -(-lanes[name] // LOG_WORD_BYTES) * LOG_WORD_BYTES
    log = cl.Buffer(rig.queue.context, cl.mem_flags.READ_WRITE, end)
    cl.enqueue_fill_buffer(rig.queue, log, np.zeros(LOG_WORD_BYTES, np.uint8), 0, end)
    rig.restore()
    strays = one_per_line(finding for launcher in launchers for finding in launcher.mark(log, starts))
    return Coverage(log, starts, strays)
