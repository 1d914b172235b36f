"""What traces say of a configuration on whole launches: the elements that it leaves out, and where it strays."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from autotune.config import config_key
from autotune.counters.sources import UnavailableError
from autotune.measure.further_inputs.drawing import Drawing, Places
from autotune.measure.further_inputs.sets import InputCase, has_structure
from autotune.measure.inputs import from_stored
from autotune.measure.instance import KernelInstance
from autotune.measure.workload import Workload
from autotune.measurement import Finding
from autotune.space.elements import Array
from autotune.space.plan import Plan
from autotune.workers.child import set_deadline

if TYPE_CHECKING:
    from autotune.trace import Tracer  # it loads libclang

MakeInstance = Callable[[Plan, float], KernelInstance]  # on whichever inputs are in place
MakeTracer = Callable[[], "Tracer"]

_LAUNCHES_PER_TRACE = 10


class Targeting:
    """A kernel that cannot be traced leaves nothing out and has no findings."""

    def __init__(
        self, workload: Workload, drawing: Drawing, instance: MakeInstance, tracer: MakeTracer, compile_timeout_s: float
    ) -> None:
        self._workload, self._drawing, self._instance = workload, drawing, instance
        self._tracer, self._compile_timeout_s = tracer, compile_timeout_s
        self._left_out: dict[str, Places] = {}

    def target(self, case: InputCase) -> list[Finding]:
        """Work out where the case's targeted set goes. Returns the configuration's stray accesses."""
        workload, key = self._workload, config_key(case.plan.config)
        workload.restore_own_inputs()
        self._instance(case.plan, case.timeout_s)
        drawn, inputs = self._drawing.ranges(case.plan, case.input_set), workload.answer.inputs
        given = [name for name in inputs if name not in drawn and self._drawing.is_given(name) and case.shares_layout]
        self._left_out = {key: {}}
        given, random = ([n for n in names if not case.plan.buffers[n].element.is_mixed] for names in (given, drawn))
        left_out, strays = self._coverage(case.plan, case, [*random, *given])
        if strays and workload.fault(case.plan):  # the traced kernel went astray by itself
            strays = []
        # Given data may have a structure that matters, so it is changed only where the default does more.
        if case.default and (given := [name for name in given if name in left_out]):
            by_default, _ = self._coverage(case.default, case, given)
            for name in given:
                places = self._on_host(left_out, name) & ~self._on_host(by_default, name)
                left_out[name] = places
                if not places.any() or has_structure(inputs[name], places):
                    del left_out[name]
        self._left_out = {key: left_out}
        return strays

    def left_out(self, case: InputCase) -> Places:
        if (key := config_key(case.plan.config)) not in self._left_out:  # the worker has started again since
            self.target(case)
        return self._left_out[key]

    def follows_given_data(self, case: InputCase) -> bool:
        """A kernel that finds its way by what it reads, as through a tree, relies on an order that the set upset."""
        if not (given := [name for name in self.left_out(case) if self._drawing.is_given(name)]):
            return False
        now, _ = self._coverage(case.plan, case, given)
        self._workload.restore_own_inputs()
        usual, _ = self._coverage(case.plan, case, given)
        return any(not np.array_equal(self._on_host(now, name), self._on_host(usual, name)) for name in given)

    def has_new_faults(self, default: Plan, case: InputCase) -> bool:
        """Whether the inputs in place make it stray or race, as indices can, where the space's own do not."""
        if not (faults := self._faults(default, case)):
            return False
        self._workload.restore_own_inputs()
        return bool(faults - self._faults(default, case))

    def _faults(self, plan: Plan, case: InputCase) -> set[tuple[str, str, int]]:
        _, findings = self._coverage(plan, case, [])
        instance = self._instance(plan, case.timeout_s)
        with self._tracing(case):
            findings += self._tracer().read(instance).findings
        return {(f.kind, f.file, f.line) for f in findings if f.certain or f.likely}

    def _coverage(self, plan: Plan, case: InputCase, inputs: list[str]) -> tuple[Places, list[Finding]]:
        """The inputs that have lanes which are never read or, in place, never written."""
        instance, runtime = self._instance(plan, case.timeout_s), self._workload.runtime
        with self._tracing(case):
            found, left_out = self._tracer().coverage(instance, inputs), Places()
            for name in inputs:
                buffer, has_any = self._workload.buffers[name], np.zeros(1, np.uint32)
                count, element = buffer.count, buffer.plan.element
                places, flag = runtime.allocate(count), runtime.upload(has_any)
                numbers = found.starts[name, False], found.starts[name, buffer.plan.is_output], count
                arguments = found.marks, *map(np.uint64, numbers), np.uint32(element.has_unused_lane), places, flag
                self._workload.kernels.launch("left_out", element, count, *arguments)
                runtime.read(flag, has_any)
                left_out |= {name: places} if has_any else {}
            return left_out, found.strays
        return {}, []

    def _on_host(self, left_out: Places, name: str) -> Array:
        buffer = self._workload.buffers[name]
        lanes = np.zeros(buffer.count, np.bool_)
        if name in left_out:
            buffer.runtime.read(left_out[name], lanes)
        return from_stored(lanes, buffer.plan)

    @contextlib.contextmanager
    def _tracing(self, case: InputCase) -> Iterator[None]:
        set_deadline("being traced", self._compile_timeout_s + _LAUNCHES_PER_TRACE * case.timeout_s)
        with contextlib.suppress(UnavailableError):
            yield
