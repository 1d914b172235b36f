"""Put an input set on the device, with the answer that configurations are held to."""

import contextlib
from collections.abc import Iterator

import numpy as np

from autotune.config import config_key
from autotune.errors import InputError
from autotune.measure.answer import Tolerance, bits, tolerance, typical_size
from autotune.measure.compare import first_fault
from autotune.measure.further_inputs.drawing import Drawing
from autotune.measure.further_inputs.sets import InputCase, InputSet
from autotune.measure.further_inputs.targeting import MakeInstance, Targeting
from autotune.measure.inputs import Arrays, reference_outputs
from autotune.measure.workload import Workload
from autotune.measurement import Status, TrialError
from autotune.space.plan import Plan
from autotune.workers.child import set_deadline

_WORTH_KEEPING_MS_PER_MB = 1.0  # a default that is faster than reading its output back is simply run again
_MOST_KEPT_BYTES = 2**30
_CANCELLED_ULPS = 32  # of the large elements, which is what remains when such terms cancel


class Staging:
    """The answer is the default's output. A TrialError means that the default fails on the set."""

    def __init__(self, workload: Workload, drawing: Drawing, targeting: Targeting, instance: MakeInstance) -> None:
        self._workload, self._space = workload, workload.space
        self._drawing, self._targeting, self._instance = drawing, targeting, instance
        self._kept: dict[object, Arrays] = {}
        self._on_host: tuple[int | None, Arrays] = None, {}  # the changed inputs, at that count of `loads`
        self.state: object = None  # differs whenever the inputs on the device do
        self.changed: set[str] = set()
        self.tolerances: dict[str, Tolerance] = {}
        self.answer: Arrays | None = None  # if the host has it

    def stage(self, case: InputCase) -> bool:
        """False if the set would change nothing that can be judged."""
        target, workload = case.input_set.is_targeted and config_key(case.plan.config), self._workload
        key = self._space.layout(case.plan.config), case.input_set, target
        if self.state == (key, workload.loads):
            return True
        if target and not self._targeting.left_out(case):
            return False
        self.answer, is_loaded = self._kept.get(key), False
        baseline = case.default if case.shares_layout or not self._space.reference else None
        if baseline and self.answer is None:
            if not self._load(baseline, case):
                return False
            self.answer, is_loaded = self._default_answer(baseline, case, key), case.shares_layout
        if not (is_loaded or self._load(case.plan, case)):
            return False
        if not baseline:
            self.answer = self.reference(case.plan)
            if self.answer is None and not self._space.verify:
                return False
        for name in workload.expected.keys() & (answer := self.answer or {}):
            workload.buffers[name].write(workload.expected[name], answer[name])
        self.tolerances = {name: self._tolerance(name, case.input_set) for name in workload.expected}
        self.state = key, workload.loads
        return True

    def run(self, plan: Plan, case: InputCase) -> float:
        """Checked only for stray writes. Returns its time."""
        time_ms = self._instance(plan, case.timeout_s).run_once()
        if fault := first_fault(self._workload.kernels, self._workload.expectations({})):
            raise fault
        return time_ms

    def inputs(self) -> Arrays:
        if self._on_host[0] != self._workload.loads:
            buffers = {name: self._workload.buffers[name] for name in self.changed}
            self._on_host = self._workload.loads, {name: one.read(one.initial) for name, one in buffers.items()}
        return self._workload.answer.inputs | self._on_host[1]

    def reference(self, plan: Plan, by_default: Arrays | None = None) -> Arrays | None:
        """None if there is none, or if it does not take the buffers that changed and so has a fixed answer.

        Where it or the default has no finite value, the default's output stands.
        """
        reference, workload = self._space.reference, self._workload
        if not (reference and self.changed <= reference.names):
            return None
        set_deadline("running the reference", None)
        with _as_the_defaults_failure(), np.errstate(all="ignore"):
            outputs = reference_outputs(reference, plan, self.inputs(), not self._space.verify)
        for name, values in () if self._space.verify else outputs.items():
            kept = workload.answer.expected[name]
            is_gap = bits(kept) == bits(workload.buffers[name].poison)
            if by_default:
                kept = by_default[name]
                is_gap |= ~(np.isfinite(kept) & np.isfinite(values))
            outputs[name] = np.where(is_gap, bits(kept), bits(values)).view(values.dtype)
        return outputs

    def _load(self, plan: Plan, case: InputCase) -> bool:
        left_out = self._targeting.left_out(case) if case.input_set.is_targeted else {}
        self._instance(plan, case.timeout_s)
        with _as_the_defaults_failure():
            self.changed = self._drawing.load(plan, case.input_set, left_out)
        return bool(self.changed)

    def _default_answer(self, default: Plan, case: InputCase, key: object) -> Arrays | None:
        """None if it has been put in place on the device."""
        workload, time_ms = self._workload, self.run(default, case)
        if time_ms > 1000 * case.timeout_s / 4:  # a correct configuration might not finish
            raise TrialError(Status.TIMEOUT, "it is slow on these inputs")
        size = sum(buffer.bytes for buffer in default.buffers.values() if buffer.is_output)
        is_slow = time_ms > _WORTH_KEEPING_MS_PER_MB * size / 1e6
        if is_slow and size * (len(self._kept) + 1) <= _MOST_KEPT_BYTES and not case.input_set.is_targeted:
            self._kept[key] = workload.outputs()
            return self._kept[key]
        if self._space.verify or not case.shares_layout:
            return workload.outputs()
        for name, expected in workload.expected.items():
            workload.runtime.copy(expected, workload.buffers[name].whole)
        return None

    def _tolerance(self, name: str, input_set: InputSet) -> Tolerance:
        workload, spec = self._workload, self._space.buffers[name]
        buffer, usual = workload.buffers[name], workload.answer.tolerances[name]
        if buffer.plan.element.dtype.kind != "f" or (usual.is_exact and spec.rtol is not None):
            return usual
        answer = buffer.sample(workload.expected[name])
        found = tolerance(spec, answer, buffer.sample(buffer.initial) if name in workload.answer.inputs else None)
        limits = np.finfo(answer.dtype)  # below `tiny`, a device may flush to zero or not
        more = _CANCELLED_ULPS * float(limits.eps) * typical_size(answer, 0.99) + float(limits.tiny)
        if spec.atol and (usual_size := typical_size(workload.answer.expected[name])):  # which it was chosen for
            more += spec.atol * max(0, typical_size(answer) / usual_size - 1)
        update_atol = found.update_atol + more if input_set.keeps_updates_large else np.inf
        return Tolerance(found.rtol, found.atol + more, update_atol)


@contextlib.contextmanager
def _as_the_defaults_failure() -> Iterator[None]:
    """The user's functions need not cope with inputs that they were not written for."""
    try:
        yield
    except InputError as error:
        raise TrialError(Status.WRONG_RESULT, str(error)) from None
