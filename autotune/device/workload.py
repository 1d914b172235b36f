"""A problem on the device: its buffers, its answer, and the check of one against the other."""

import functools
import hashlib
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pyopencl as cl

from autotune.config import config_key
from autotune.device.answer import Answer, bits, tolerance, unlike, unwritten_elements, with_gaps
from autotune.device.comparison import Comparer, Expectation
from autotune.device.inputs import Arrays, filled, host_shape, make_inputs, reference_outputs, starts_filled
from autotune.device.memory import GuardedBuffer
from autotune.device.worker import allow
from autotune.measurement import Status, TrialError
from autotune.space.expression import Array
from autotune.space.hooks import Hook
from autotune.space.model import Space
from autotune.space.plan import Plan

_MAX_SAVED_BYTES = 4 * 2**30


class Workload:
    """Inputs and answers can depend on parameters. Each set of those parameters' values is a layout."""

    def __init__(self, space: Space, queue: cl.CommandQueue, folder: Path) -> None:
        """Answers are saved in `folder`, for the worker that follows a crash."""
        self.space, self.queue, self.folder = space, queue, folder
        self.buffers: dict[str, GuardedBuffer] = {}
        self._comparer = Comparer(queue)
        self._expected: dict[str, cl.Buffer] = {}
        self._layout: str | None = None
        names = [hook.names for hook in (space.inputs, space.reference) if hook]
        names += [spec.names for spec in space.buffers.values() if spec.access != "scratch"]
        self._layout_parameters = space.parameters_behind(frozenset().union(*names))

    def prepare(self, plan: Plan, run: Callable[[], object]) -> None:
        """The first plan to run in a layout shows, through `run`, which elements stay unwritten."""
        allow("preparing the inputs", None)
        for name, buffer in plan.buffers.items():
            if buffer.access == "scratch" and (name not in self.buffers or self.buffers[name].plan != buffer):
                spec = self.space.buffers[name]
                self._allocate(name, plan, filled(name, spec, buffer) if starts_filled(spec) else None)
        if (layout := self.layout(plan)) != self._layout:
            self._layout = None
            self._load(plan, run, self._saved(layout))
            self._layout = layout

    def has_answer(self, plan: Plan) -> bool:
        """If not, `prepare` runs the kernel."""
        return (layout := self.layout(plan)) == self._layout or self._saved(layout).exists()

    def _saved(self, layout: str) -> Path:
        return self.folder / f"answer-{hashlib.sha256(layout.encode()).hexdigest()}"

    def layout(self, plan: Plan) -> str:
        return config_key({name: plan.config[name] for name in self._layout_parameters})

    def forget(self) -> None:
        """After a wrong result, since a stray write may have reached the untouched copies too."""
        self._layout = None
        self.buffers.clear()

    def restore(self) -> dict[str, cl.Event]:
        return {name: buffer.restore() for name, buffer in self.buffers.items()}

    def restore_in_place(self) -> dict[str, cl.Event]:
        """Those buffers whose earlier contents change what the next launch does."""
        specs = self.space.buffers.items()
        return {name: self.buffers[name].restore() for name, s in specs if s.access != "read" and starts_filled(s)}

    def tolerance(self, name: str) -> tuple[float, float]:
        return self.answer.tolerances.get(name) or tolerance(self.space.buffers[name], self.buffers[name].read())

    def fault(self, plan: Plan) -> TrialError | None:
        expectations = [
            Expectation(name, buffer, self._expected.get(name), self.answer.tolerances.get(name, (0.0, 0.0)))
            for name, buffer in self.buffers.items()
        ]
        fault = self._comparer.first_fault(expectations)
        return self._custom_fault(self.space.verify, plan) if self.space.verify and not fault else fault

    def _custom_fault(self, verify: Hook, plan: Plan) -> TrialError | None:
        allow("running the custom check", None)
        outputs = {name: buffer.read() for name, buffer in self.buffers.items() if buffer.plan.is_output}
        given = {"inputs": self.answer.inputs, "expected": self.answer.expected}
        copies = {key: _copied(arrays) for key, arrays in given.items() if key in verify.names}
        named = _copied({name: array for name, array in self.answer.inputs.items() if name in verify.names})
        try:
            verdict = verify({"outputs": outputs, **copies, **plan.values, **named, **outputs})
            passed = verdict is None or (not isinstance(verdict, str) and bool(np.all(verdict)))
        except (Exception, SystemExit) as error:  # poisoned outputs can upset a check in any way
            return TrialError(Status.WRONG_RESULT, str(verify.failure(error)))
        said = verdict if isinstance(verdict, str) else "it returned False"
        return None if passed else TrialError(Status.WRONG_RESULT, f"{verify.where}: {said}")

    def _load(self, plan: Plan, run: Callable[[], object], saved: Path) -> None:
        answer: Answer | None = pickle.loads(saved.read_bytes()) if saved.exists() else None
        inputs = answer.inputs if answer else make_inputs(self.space, plan)
        self._expected = {}
        for name, buffer in plan.buffers.items():
            if buffer.access != "scratch":
                self._allocate(name, plan, inputs.get(name))
        self.answer = answer or self._save(self._find_answer(plan, inputs, run), saved)
        for name, contents in self.answer.poisoned.items():
            self.buffers[name].write(self.buffers[name].initial, contents)
        if not self.space.verify:
            self._expected = {name: self.buffers[name].guarded_copy(a) for name, a in self.answer.expected.items()}

    def _allocate(self, name: str, plan: Plan, contents: Array | None) -> None:
        self.buffers.pop(name, None)  # so that both never take room at once
        self.buffers[name] = GuardedBuffer(self.queue, plan.buffers[name], list(plan.buffers).index(name), contents)

    def _save(self, answer: Answer, saved: Path) -> Answer:
        if sum(path.stat().st_size for path in self.folder.glob("answer-*")) < _MAX_SAVED_BYTES:
            with saved.with_suffix(".part").open("wb") as file:
                pickle.dump(answer, file, protocol=5)
            saved.with_suffix(".part").replace(saved)
        if not (self.folder / "first").exists():
            (self.folder / "first").write_text(saved.name)
        return answer

    def _first_answer(self) -> Answer | None:
        """That of the default's layout."""
        first = self.folder / "first"
        return pickle.loads((self.folder / first.read_text()).read_bytes()) if first.exists() else None

    def _find_answer(self, plan: Plan, inputs: Arrays, run: Callable[[], object]) -> Answer:
        space, first = self.space, self._first_answer()
        if first and not space.reference:
            return Answer(inputs, first.expected, first.poisoned, first.tolerances, first.unwritten)
        outputs = self._outputs(run, {})
        allow("running the reference", None)
        expected = reference_outputs(space.reference, plan, inputs, not space.verify) if space.reference else outputs
        poisoned, unwritten = {}, {}
        for name in () if space.verify else [name for name in outputs if name not in inputs]:
            gaps = self._gaps(name, plan, outputs[name], run) if not first or first.unwritten[name] else np.False_
            mark = self.buffers[name].poison
            if space.reference:
                expected[name] = with_gaps(expected[name], np.asarray(gaps), mark)
            gaps = gaps & (bits(expected[name]) == bits(mark))
            unwritten[name] = int(gaps.sum())
            if mark.dtype.kind != "f":
                poisoned[name] = unlike(expected[name], gaps)
        if not (space.reference or space.verify):
            _require_values(expected, inputs, unwritten)
        tolerances = {name: tolerance(space.buffers[name], array) for name, array in expected.items()}
        return Answer(inputs, expected, poisoned, tolerances, unwritten)

    def _gaps(self, name: str, plan: Plan, output: Array, run: Callable[[], object]) -> Array:
        zeros = functools.partial(np.zeros, host_shape(plan.buffers[name]), output.dtype)
        return unwritten_elements(
            name, output, self.buffers[name].poison, lambda: self._outputs(run, {name: zeros()})[name]
        )

    def _outputs(self, run: Callable[[], object], starting: Mapping[str, Array]) -> Arrays:
        self.restore()
        for name, contents in starting.items():
            self.buffers[name].write(self.buffers[name].whole, contents)
        run()
        allow("reading the result", None)
        return {name: buffer.read() for name, buffer in self.buffers.items() if buffer.plan.is_output}


def _require_values(outputs: Arrays, inputs: Arrays, unwritten: Mapping[str, int]) -> None:
    """An answer with nothing in it would pass every configuration that does nothing."""
    for name, output in outputs.items():
        if unwritten.get(name) == output.size or np.isnan(output).all():
            raise TrialError(
                Status.WRONG_RESULT, f"every element of {name} is unwritten or NaN, so nothing can be checked"
            )
    if all(name in inputs and np.array_equal(output, inputs[name]) for name, output in outputs.items()):
        raise TrialError(
            Status.WRONG_RESULT, f"the launch leaves {', '.join(outputs)} unchanged, so nothing can be checked"
        )


def _copied(arrays: Arrays) -> Arrays:
    return {name: array.copy() for name, array in arrays.items()}
