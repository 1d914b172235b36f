"""What traces say of a configuration on whole launches: the elements that it leaves out, and where it strays."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyopencl as cl

from autotune.config import config_key
from autotune.counters.source import UnavailableError
from autotune.device.drawing import Drawing, Places
from autotune.device.input_sets import Job, has_structure
from autotune.device.rig import DeviceRig
from autotune.device.worker import allow
from autotune.device.workload import Workload
from autotune.measurement import Finding
from autotune.space.expression import Array
from autotune.space.plan import Plan

if TYPE_CHECKING:
    from autotune.counters.trace.tracer import Tracer  # it loads libclang

MakeRig = Callable[[Plan, float], DeviceRig]  # on whichever inputs are in place
MakeTracer = Callable[[], "Tracer"]

_LAUNCHES_PER_TRACE = 10


class Aiming:
    """A kernel that cannot be traced leaves nothing out and has no findings."""

    def __init__(
        self, workload: Workload, drawing: Drawing, rig: MakeRig, tracer: MakeTracer, compile_timeout_s: float
    ) -> None:
        self._workload, self._drawing, self._rig = workload, drawing, rig
        self._tracer, self._compile_timeout_s = tracer, compile_timeout_s
        self._left_out: dict[str, Places] = {}

    def aim(self, job: Job) -> list[Finding]:
        """Work out where the job's aimed set goes. Returns the configuration's stray accesses."""
        workload, key = self._workload, config_key(job.plan.config)
        workload.take_back()
        self._rig(job.plan, job.timeout_s)
        drawn, inputs = self._drawing.ranges(job.plan, job.input_set), workload.answer.inputs
        given = [name for name in inputs if name not in drawn and self._drawing.is_given(name) and job.shares_layout]
        self._left_out = {key: {}}
        left_out, strays = self._coverage(job.plan, job, [*drawn, *given])
        if strays and workload.fault(job.plan):  # the traced kernel went astray by itself
            strays = []
        # Given data may have a structure that matters, so it is changed only where the default does more.
        if job.default and (given := [name for name in given if name in left_out]):
            by_default, _ = self._coverage(job.default, job, given)
            for name in given:
                places = self._on_host(left_out, name) & ~self._on_host(by_default, name)
                left_out[name] = places
                if not places.any() or has_structure(inputs[name], places):
                    del left_out[name]
        self._left_out = {key: left_out}
        return strays

    def left_out(self, job: Job) -> Places:
        if (key := config_key(job.plan.config)) not in self._left_out:  # the worker has started again since
            self.aim(job)
        return self._left_out[key]

    def follows_given_data(self, job: Job) -> bool:
        """A kernel that finds its way by what it reads, as through a tree, relies on an order that the set upset."""
        if not (given := [name for name in self.left_out(job) if self._drawing.is_given(name)]):
            return False
        now, _ = self._coverage(job.plan, job, given)
        self._workload.take_back()
        usual, _ = self._coverage(job.plan, job, given)
        return any(not np.array_equal(self._on_host(now, name), self._on_host(usual, name)) for name in given)

    def has_new_faults(self, default: Plan, job: Job) -> bool:
        """Whether the inputs in place make it stray or race, as indices can, where the space's own do not."""
        if not (faults := self._faults(default, job)):
            return False
        self._workload.take_back()
        return bool(faults - self._faults(default, job))

    def _faults(self, plan: Plan, job: Job) -> set[tuple[str, str, int]]:
        _, findings = self._coverage(plan, job, [])
        rig = self._rig(plan, job.timeout_s)
        with self._tracing(job):
            findings += self._tracer().read(rig).findings
        return {(f.kind, f.file, f.line) for f in findings if f.certain or f.likely}

    def _coverage(self, plan: Plan, job: Job, inputs: list[str]) -> tuple[Places, list[Finding]]:
        """The inputs that have lanes which are never read or, in place, never written."""
        rig, context = self._rig(plan, job.timeout_s), self._workload.queue.context
        with self._tracing(job):
            found, left_out = self._tracer().coverage(rig, inputs), Places()
            for name in inputs:
                buffer, has_any = self._workload.buffers[name], np.zeros(1, np.uint32)
                count, element = buffer.count, buffer.plan.element
                places = cl.Buffer(context, cl.mem_flags.READ_WRITE, count)
                flag = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=has_any)
                numbers = found.starts[name, False], found.starts[name, buffer.plan.is_output], count
                arguments = found.marks, *map(np.uint64, numbers), np.uint32(element.lanes == 3), places, flag
                self._workload.kernels.launch("left_out", element, count, *arguments)
                cl.enqueue_copy(rig.queue, has_any, flag)
                left_out |= {name: places} if has_any else {}
            return left_out, found.strays
        return {}, []

    def _on_host(self, left_out: Places, name: str) -> Array:
        buffer = self._workload.buffers[name]
        lanes = np.zeros(buffer.count, np.bool_)
        if name in left_out:
            cl.enqueue_copy(buffer.queue, lanes, left_out[name])
        return buffer.on_host(lanes)

    @contextlib.contextmanager
    def _tracing(self, job: Job) -> Iterator[None]:
        allow("being traced", self._compile_timeout_s + _LAUNCHES_PER_TRACE * job.timeout_s)
        with contextlib.suppress(UnavailableError):
            yield
