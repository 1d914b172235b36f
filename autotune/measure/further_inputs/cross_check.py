"""Hold a configuration to the default on further inputs, in the worker that runs kernels.

The two are compared on the device. The reference, and all else that is slow, is asked only when they disagree.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from autotune.measure.answer import DEFAULT_RTOL, Emptiness, emptiness
from autotune.measure.compare import Expectation, first_fault
from autotune.measure.further_inputs.drawing import Drawing
from autotune.measure.further_inputs.sets import InputCase
from autotune.measure.further_inputs.staging import Staging
from autotune.measure.further_inputs.targeting import MakeInstance, MakeTracer, Targeting
from autotune.measure.inputs import Arrays
from autotune.measure.rounding import distance, nudged, rounding_slack
from autotune.measure.workload import Workload
from autotune.measurement import Status, TrialError
from autotune.space.plan import Plan


class CrossCheck:
    """Except in `judge`, a TrialError means that the default fails on the case's set."""

    def __init__(
        self, workload: Workload, instance: MakeInstance, tracer: MakeTracer, compile_timeout_s: float
    ) -> None:
        self._workload, self._space, self._instance = workload, workload.space, instance
        self._drawing = Drawing(workload)
        self._targeting = Targeting(workload, self._drawing, instance, tracer, compile_timeout_s)
        self._staging = Staging(workload, self._drawing, self._targeting, instance)
        self.target, self.stage = self._targeting.target, self._staging.stage
        self.start_generating = self._drawing.start_generating
        self._doubted: Arrays = {}  # the last output that differed
        self._loosest: tuple[object, list[Expectation]] = None, []  # with the inputs that they are for
        self._sound_on: set[object] = set()

    def emptiness(self, case: InputCase) -> Emptiness | None:
        """Why the answer on the space's own inputs proves nothing; None if it does, or if the usual sets will."""
        self._workload.restore_own_inputs()
        self._instance(case.plan, case.timeout_s)
        answer, drawn = self._workload.answer, self._drawing.ranges(case.plan, case.input_set)
        found = emptiness(answer.expected, answer.inputs, self._poisons)
        if not found or found.kind == "not finite":
            return found
        if found.kind == "copy":
            return found if answer.inputs.keys() - drawn.keys() else None
        is_one_value = found.kind == "one value" and (drawn or answer.generated)  # such as a sum
        return None if is_one_value or not answer.inputs else found  # with no input, it has no other answer

    def is_informative(self, case: InputCase) -> bool:
        """Whether the default's answer on the case's set would expose skipped work."""
        if not self.stage(case):
            return False
        self._staging.run(case.plan, case)
        outputs, own = self._workload.outputs(), self._workload.answer
        usual = emptiness(own.expected, own.inputs, self._poisons)
        found = emptiness(outputs, self._staging.inputs(), self._poisons, own.expected)
        if found and (found.kind != "copy" or found == usual):  # a copy tells more than a constant
            return False
        self._doubted = outputs
        if self._space.reference and not self._space.verify and not any(map(self._passes, self._allowances(case))):
            raise TrialError(Status.WRONG_RESULT, "it disagrees with the reference")
        self._require_sound_default(case)
        return True

    def judge(self, case: InputCase) -> None:
        """After `stage`. A TrialError is the configuration's own fault, unless `is_excusable` says otherwise."""
        self._doubted = {}
        self._instance(case.plan, case.timeout_s).run_once()
        if fault := self._fault(case.plan):
            self._doubted = {} if self._space.verify or fault.is_damage else self._workload.outputs()
            raise fault

    def is_excusable(self, case: InputCase) -> bool:
        """Whether the difference that `judge` found is one of rounding, or follows from the data's structure."""
        if not case.shares_layout:
            if case.default and self._space.reference and not case.input_set.is_targeted:
                alone = replace(case, plan=case.default, default=None, shares_layout=False)
                if self.stage(alone):
                    self.judge(alone)
            return False
        if self.stage(case) and self._doubted and any(map(self._passes, self._allowances(case))):
            return True
        self._require_sound_default(case)
        return case.input_set.is_targeted and self.stage(case) and self._targeting.follows_given_data(case)

    def _fault(self, plan: Plan) -> TrialError | None:
        workload, staging = self._workload, self._staging
        if fault := first_fault(workload.kernels, workload.expectations(staging.tolerances, only_finite=True)):
            state, loosest = self._loosest
            is_excused = not fault.is_damage and state == staging.state and not first_fault(workload.kernels, loosest)
            return None if is_excused else fault
        if not (verify := self._space.verify):
            return None
        expected = (staging.reference(plan) if "expected" in verify.names else None) or staging.answer or {}
        return workload.custom_fault(plan, staging.inputs(), expected, workload.outputs())

    def _passes(self, expectations: list[Expectation]) -> bool:
        for name, contents in self._doubted.items():
            self._workload.buffers[name].write(self._workload.buffers[name].whole, contents)
        return not first_fault(self._workload.kernels, expectations)

    def _allowances(self, case: InputCase) -> Iterator[list[Expectation]]:
        """Ever looser and costlier ones: for the default's own rounding, and then for terms that cancel."""
        workload, staging = self._workload, self._staging
        if self._space.verify or not case.default:
            return
        staging.run(case.default, case)
        inputs, outputs = staging.inputs(), workload.outputs()
        precise = staging.reference(case.default, outputs) or workload.precise(case.default, inputs, outputs)
        strict = [e for e in workload.expectations(staging.tolerances, only_finite=True) if e.name in outputs]
        slacks = {name: np.zeros(output.shape) for name, output in outputs.items()}
        slacks |= {name: rounding_slack(outputs[name], p) for name, p in precise.items() if p.dtype.kind == "f"}
        if precise:
            self._loosest = staging.state, workload.loosened(strict, precise, slacks)
            yield self._loosest[1]
        for name, moved in self._sensitivity(case.default, case, inputs, outputs).items():
            slacks[name] = slacks[name] + 2 * moved
        self._loosest = staging.state, workload.loosened(strict, precise, slacks)
        yield self._loosest[1]

    def _require_sound_default(self, case: InputCase) -> None:
        """It must give the answer again, and the reference's if there is one, and neither stray nor race."""
        assert case.default
        if case.input_set in self._sound_on:
            return
        self._staging.run(case.default, case)
        state, loosest = self._loosest
        is_loosened = state == self._staging.state
        if fault := first_fault(self._workload.kernels, loosest) if is_loosened else self._fault(case.default):
            raise fault
        if self._targeting.has_new_faults(case.default, case):
            raise TrialError(Status.WRONG_RESULT, "it strays or races on these inputs")
        if not case.input_set.is_targeted:
            self._sound_on.add(case.input_set)

    def _sensitivity(self, default: Plan, case: InputCase, inputs: Arrays, outputs: Arrays) -> Arrays:
        """How far each element moves when the inputs move by the tolerance."""
        workload, moved = self._workload, dict[str, np.ndarray]()
        floats = {name: inputs[name] for name in self._staging.changed if inputs[name].dtype.kind == "f"}
        rtols = [self._space.buffers[name].rtol for name, output in outputs.items() if output.dtype.kind == "f"]
        shares = [*(DEFAULT_RTOL[array.dtype.name] for array in floats.values()), *filter(None, rtols)]
        must_be_exact = any(self._staging.tolerances[n].is_exact for n, out in outputs.items() if out.dtype.kind == "f")
        if not floats or must_be_exact:
            return moved
        for changed in nudged(floats, min(shares)):
            self._write_inputs(changed)
            self._staging.run(default, case)
            for name, output in workload.outputs().items():
                step = distance(output, outputs[name])
                if name in changed:  # its own nudge comes through, and says nothing of the update
                    with np.errstate(all="ignore"):
                        step = np.minimum(step, distance(output - changed[name], outputs[name] - inputs[name]))
                moved[name] = np.maximum(moved.get(name, 0), step)
        self._write_inputs(floats)
        return moved

    def _write_inputs(self, inputs: Arrays) -> None:
        for name, contents in inputs.items():
            self._workload.buffers[name].write(self._workload.buffers[name].initial, contents)

    @property
    def _poisons(self) -> Arrays:
        return {name: buffer.poison for name, buffer in self._workload.buffers.items()}
