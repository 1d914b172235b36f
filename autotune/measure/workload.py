"""A problem on the device: its buffers, its answer, and the check of one against the other."""

import functools
import hashlib
import pickle
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from autotune.backends import Buffer, Program
from autotune.device import Device
from autotune.measure.answer import Answer, Tolerance, bits, tolerance, unlike, unwritten_elements, with_gaps
from autotune.measure.buffers import GuardedBuffer
from autotune.measure.compare import Expectation, first_fault
from autotune.measure.compiler import Compiler
from autotune.measure.inputs import (
    Arrays,
    as_stored,
    filled,
    for_users,
    host_shape,
    make_inputs,
    reference_outputs,
    starts_filled,
)
from autotune.measure.kernels import ElementKernels, real_type
from autotune.measure.recorded import require_recorded_answer
from autotune.measure.rounding import in_double, is_same_computation, rounding_slack
from autotune.measurement import Status, TrialError
from autotune.space.elements import Array
from autotune.space.model import Space
from autotune.space.plan import Plan
from autotune.workers.child import set_deadline

_MAX_SAVED_BYTES = 4 * 2**30
_ROOMY = 16  # times the buffers' size, in device memory

Copy = tuple[str, str]  # "initial" or "expected", and a buffer's name
Run = Callable[[Plan], object]


class Workload:
    """Inputs and answers can depend on parameters. Each set of those parameters' values is a layout."""

    def __init__(self, space: Space, compiler: Compiler, folder: Path, kernels: ElementKernels) -> None:
        """Answers are saved in `folder`, for the worker that follows a crash."""
        self.space, self.runtime, self.folder, self._compiler = space, compiler.runtime, folder, compiler
        self.buffers: dict[str, GuardedBuffer] = {}
        self.expected: dict[str, Buffer] = {}
        self.kernels = kernels
        self._in_double: dict[str, Program] = {}
        self._layout: str | None = None
        self._substituted: set[str] | None = None
        self._aside: dict[Copy, Buffer] = {}
        self._accepted: set[object] = set()  # by the custom check
        self.loads = 0  # how often its inputs have been put in place

    def prepare(self, plan: Plan, run: Run) -> None:
        """The first plan to run in a layout shows, through `run`, which elements stay unwritten."""
        set_deadline("preparing the inputs", None)
        for name, buffer in plan.buffers.items():
            if buffer.access == "scratch" and (name not in self.buffers or self.buffers[name].plan != buffer):
                spec = self.space.buffers[name]
                self._allocate(name, plan, filled(name, spec, buffer) if starts_filled(spec) else None)
        if (layout := self.space.layout(plan.config)) != self._layout:
            self._layout, self._substituted, self.loads = None, None, self.loads + 1
            self._load(plan, run, self._saved(layout))
            self._layout = layout

    def substitute_inputs(self, inputs: Collection[str]) -> None:
        """The caller is about to put other contents in those inputs, and another answer in `expected`."""
        if self._substituted is None:
            self._set_aside(("expected", name) for name in self.expected)
        self._set_aside(("initial", name) for name in set(inputs) - (self._substituted or set()))
        self._put_back(("initial", name) for name in (self._substituted or set()) - set(inputs))
        self._substituted, self.loads = set(inputs), self.loads + 1

    def restore_own_inputs(self) -> None:
        """The space's own inputs and answer return."""
        if self._substituted is not None and self._layout is not None:
            set_deadline("preparing the inputs", None)
            self._put_back(
                [*(("initial", name) for name in self._substituted), *(("expected", n) for n in self.expected)]
            )
            self._substituted, self.loads = None, self.loads + 1

    def _set_aside(self, copies: Iterable[Copy]) -> None:
        """On a GPU with room to spare. The host has them too, but takes a tenth of a second for each GB."""
        for copy in copies if has_room_to_spare(self.runtime.device, [self]) else ():
            if copy not in self._aside:
                self._aside[copy] = self.buffers[copy[1]].guarded_copy(None)
                self.runtime.copy(self._aside[copy], self._copy(copy))

    def _put_back(self, copies: Iterable[Copy]) -> None:
        for kind, name in copies:
            if aside := self._aside.get((kind, name)):
                self.runtime.copy(self._copy((kind, name)), aside)
            else:
                contents = (self.answer.inputs if kind == "initial" else self.answer.expected)[name]
                self.buffers[name].write(self._copy((kind, name)), contents)

    def _copy(self, copy: Copy) -> Buffer:
        kind, name = copy
        return self.buffers[name].initial if kind == "initial" else self.expected[name]

    def _saved(self, layout: str) -> Path:
        return self.folder / f"answer-{hashlib.sha256(layout.encode()).hexdigest()}"

    def forget(self) -> None:
        """After a wrong result, since a stray write may have reached the untouched copies too."""
        self._layout, self.loads = None, self.loads + 1
        self.buffers.clear()

    def restore(self) -> None:
        for buffer in self.buffers.values():
            buffer.restore()

    @property
    def in_place(self) -> dict[str, GuardedBuffer]:
        """Those buffers whose earlier contents change what the next launch does."""
        specs = self.space.buffers.items()
        return {name: self.buffers[name] for name, spec in specs if spec.access != "read" and starts_filled(spec)}

    def tolerance(self, name: str) -> Tolerance:
        return self.answer.tolerances.get(name) or tolerance(self.space.buffers[name], self.buffers[name].read())

    def expectations(self, tolerances: Mapping[str, Tolerance], only_finite: bool = False) -> list[Expectation]:
        """Buffers with no tolerance are checked only for stray writes."""
        specs = self.space.buffers
        return [
            Expectation(name, buffer, self.expected.get(name), tolerances[name], None, only_finite, specs[name])
            if name in tolerances
            else Expectation(name, buffer)
            for name, buffer in self.buffers.items()
        ]

    def loosened(self, expectations: list[Expectation], precise: Arrays, slacks: Arrays) -> list[Expectation]:
        """Held to the `precise` answer where there is one, with a further allowance for each element."""

        def loose(expectation: Expectation) -> Expectation:
            name, buffer = expectation.name, expectation.buffer
            with np.errstate(over="ignore"):
                slack = as_stored(slacks[name].astype(real_type(buffer.plan.element)), buffer.plan)
            return replace(
                expectation,
                expected=buffer.guarded_copy(precise[name]) if name in precise else expectation.expected,
                slack=self.runtime.upload(slack),
            )

        return [loose(expectation) if expectation.name in slacks else expectation for expectation in expectations]

    def precise(self, plan: Plan, inputs: Arrays, outputs: Arrays) -> Arrays:
        """The `outputs` of that plan, worked out again in double precision where that can be done."""
        found = in_double(self.space, plan, inputs, self._compiler, self._in_double)
        return {
            name: np.where(np.isfinite(outputs[name]) & np.isfinite(precise), precise, outputs[name])
            for name, precise in found.items()
            if is_same_computation(outputs[name], precise) and not self.answer.tolerances[name].is_exact
        }

    def fault(self, plan: Plan) -> TrialError | None:
        expectations = self.expectations(self.answer.tolerances)
        fault = first_fault(self.kernels, expectations)
        if self.space.verify:
            return fault or self._custom_fault_once(plan)
        if fault and not (self.space.reference or fault.is_damage) and (precise := self._default_in_double()):
            slacks = {name: rounding_slack(self.answer.expected[name], values) for name, values in precise.items()}
            return fault if first_fault(self.kernels, self.loosened(expectations, precise, slacks)) else None
        return fault

    def _custom_fault_once(self, plan: Plan) -> TrialError | None:
        """Most launches repeat a result that the check has already passed, and it may take far longer than they do."""
        assert self.space.verify
        values = [(name, value) for name, value in plan.values.items() if name in self.space.verify.names]
        outputs = self.outputs()
        key = self._layout, *values, *(hashlib.sha256(output.data).digest() for output in outputs.values())
        if key not in self._accepted:
            if fault := self.custom_fault(plan, self.answer.inputs, self.answer.expected, outputs):
                return fault
            self._accepted.add(key)
        return None

    def _default_in_double(self) -> Arrays:
        """Only the outputs in which the default's own rounding error matters, as in a long sum."""
        if not (saved := self.folder / "precise").exists():
            saved.write_bytes(pickle.dumps({}))  # so that a crash is not repeated
            first = self._first_answer() or self.answer
            with np.errstate(invalid="ignore"):
                precise = {
                    name: values
                    for name, values in self.precise(first.plan, first.inputs, first.expected).items()
                    if not np.allclose(first.expected[name], values, *_strict(first.tolerances[name]), equal_nan=True)
                }
            _save(precise, saved)
        return dict(pickle.loads(saved.read_bytes()))

    def custom_fault(self, plan: Plan, inputs: Arrays, expected: Arrays, outputs: Arrays) -> TrialError | None:
        verify = self.space.verify
        assert verify
        outputs = for_users(outputs, plan)
        set_deadline("running the custom check", None)
        given = {"inputs": inputs, "expected": expected}
        copies = {key: for_users(arrays, plan) for key, arrays in given.items() if key in verify.names}
        named = for_users({name: array for name, array in inputs.items() if name in verify.names}, plan)
        try:
            verdict = verify({"outputs": outputs, **copies, **plan.values, **named, **outputs})
            passed = verdict is None or (not isinstance(verdict, str) and bool(np.all(verdict)))
        except (Exception, SystemExit) as error:  # poisoned outputs can upset a check in any way
            return TrialError(Status.WRONG_RESULT, str(verify.failure(error)))
        said = verdict if isinstance(verdict, str) else "it returned False"
        return None if passed else TrialError(Status.WRONG_RESULT, f"{verify.where}: {said}")

    def _load(self, plan: Plan, run: Run, saved: Path) -> None:
        answer: Answer | None = pickle.loads(saved.read_bytes()) if saved.exists() else None
        inputs, generated = (answer.inputs, answer.generated) if answer else make_inputs(self.space, plan)
        self.expected, self._aside = {}, {}
        for name, buffer in plan.buffers.items():
            if buffer.access != "scratch":
                self._allocate(name, plan, inputs.get(name))
        self.answer = answer or self._save(self._find_answer(plan, inputs, generated, run), saved)
        for name, contents in self.answer.poisoned.items():
            self.buffers[name].write(self.buffers[name].initial, contents)
        if not self.space.verify:
            self.expected = {name: self.buffers[name].guarded_copy(a) for name, a in self.answer.expected.items()}

    def _allocate(self, name: str, plan: Plan, contents: Array | None) -> None:
        self.buffers.pop(name, None)  # so that both never take room at once
        self.buffers[name] = GuardedBuffer(self.runtime, plan.buffers[name], list(plan.buffers).index(name), contents)

    def _save(self, answer: Answer, saved: Path) -> Answer:
        if sum(path.stat().st_size for path in self.folder.glob("answer-*")) < _MAX_SAVED_BYTES:
            _save(answer, saved)
        if not self.has_saved_answer:
            (self.folder / "first").write_text(saved.name)
        return answer

    @property
    def has_saved_answer(self) -> bool:
        return (self.folder / "first").exists()

    def _first_answer(self) -> Answer | None:
        """That of the default's layout."""
        first = self.folder / "first"
        return pickle.loads((self.folder / first.read_text()).read_bytes()) if first.exists() else None

    def _find_answer(self, plan: Plan, inputs: Arrays, generated: frozenset[str], run: Run) -> Answer:
        space, first = self.space, self._first_answer()
        if first and not space.reference:
            return replace(first, plan=plan, inputs=inputs, generated=generated)
        outputs = self._outputs(run, plan, {})
        set_deadline("running the reference", None)
        expected = reference_outputs(space.reference, plan, inputs, not space.verify) if space.reference else outputs
        poisoned, unwritten, all_gaps = {}, {}, {}
        for name in () if space.verify else [name for name in outputs if name not in inputs]:
            gaps = self._gaps(name, plan, outputs[name], run) if not first or first.unwritten[name] else np.False_
            mark = self.buffers[name].poison
            if space.reference:
                expected[name] = with_gaps(expected[name], np.asarray(gaps), mark)
            all_gaps[name] = gaps = gaps & (bits(expected[name]) == bits(mark))
            unwritten[name] = int(gaps.sum())
            if mark.dtype.kind != "f":
                poisoned[name] = unlike(expected[name], gaps)
        if space.has_recorded_answer:
            precise = functools.partial(in_double, space, plan, inputs, self._compiler, self._in_double)
            rerun, is_same = (
                functools.partial(self._outputs, run),
                space.captured_on in (None, self.runtime.device.name),
            )
            require_recorded_answer(space, plan, inputs, outputs, all_gaps, rerun, precise, is_same)
        elif not (space.reference or space.verify):
            _require_writes(expected, unwritten)
        tolerances = {name: tolerance(space.buffers[name], array, inputs.get(name)) for name, array in expected.items()}
        return Answer(plan, inputs, generated, expected, poisoned, tolerances, unwritten)

    def _gaps(self, name: str, plan: Plan, output: Array, run: Run) -> Array:
        zeros = functools.partial(np.zeros, host_shape(plan.buffers[name]), output.dtype)
        return unwritten_elements(
            name, output, self.buffers[name].poison, lambda: self._outputs(run, plan, {name: zeros()})[name]
        )

    def _outputs(self, run: Run, plan: Plan, starting: Mapping[str, Array]) -> Arrays:
        self.restore()
        for name, contents in starting.items():
            self.buffers[name].write(self.buffers[name].whole, contents)
        run(plan)
        return self.outputs()

    def outputs(self) -> Arrays:
        set_deadline("reading the result", None)
        return {name: buffer.read() for name, buffer in self.buffers.items() if buffer.plan.is_output}


def has_room_to_spare(device: Device, workloads: Iterable[Workload]) -> bool:
    size = sum(buffer.plan.bytes for workload in workloads for buffer in workload.buffers.values())
    return device.kind == "gpu" and _ROOMY * size < device.limits["global_mem_size"]


def _require_writes(outputs: Arrays, unwritten: Mapping[str, int]) -> None:
    for name, output in outputs.items():
        if unwritten.get(name) == output.size:
            raise TrialError(Status.WRONG_RESULT, f"every element of {name} is unwritten, so nothing can be checked")


def _strict(allowed: Tolerance) -> tuple[float, float]:
    """An rtol and atol within which the default's error cannot turn a more accurate result away."""
    return (0 if allowed.update_atol < allowed.atol else allowed.rtol / 4), min(allowed.atol, allowed.update_atol) / 4


def _save(value: object, path: Path) -> None:
    with path.with_suffix(".part").open("wb") as file:
        pickle.dump(value, file, protocol=5)
    path.with_suffix(".part").replace(path)
