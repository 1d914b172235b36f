"""Put an input set on the device. Random values are drawn there, since the host would take far longer."""

import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from autotune.backends import Buffer
from autotune.measure.buffers import GuardedBuffer
from autotune.measure.further_inputs.sets import Distribution, InputCase, InputSet, Range, Reach, Spread, with_extremes
from autotune.measure.inputs import Arrays, generated, host_shape, input_names, random_range
from autotune.measure.kernels import real_type
from autotune.measure.workload import Workload
from autotune.space.model import DataFill, RandomFill
from autotune.space.plan import Plan
from autotune.workers.child import set_deadline

Places = dict[str, Any]  # by input, a byte for each lane: on the device, or for given data an array


class Drawing:
    def __init__(self, workload: Workload) -> None:
        self._workload, self._space = workload, workload.space
        self._generated: dict[tuple[str, int], Future[Arrays]] = {}
        self._beside = ThreadPoolExecutor(1)

    def ranges(self, plan: Plan, input_set: InputSet) -> dict[str, Range]:
        """Of the buffers that this set draws. A number, given data and a function's result are the user's to choose."""
        space, ranges = self._space, {}
        specs = {name: space.buffers[name] for name in input_names(space)}
        # A constant in an output is where a sum starts, unless there is nothing else to vary.
        starts = {name for name, spec in specs.items() if spec.access != "read" and isinstance(spec.fill, int | float)}
        for name, spec in specs.items():
            fill = RandomFill() if spec.fill is None else spec.fill
            if space.parameters_behind(spec.names) and not space.reference:
                continue  # in another shape, the same seed would give other data than the default got
            if input_set.overrides_data:
                if not (isinstance(fill, DataFill) and plan.buffers[name].element.dtype.kind == "f"):
                    continue
                fill = RandomFill()
            elif input_set.overrides_fills and (name not in starts or starts == specs.keys()):
                fill = fill if isinstance(fill, RandomFill) else RandomFill()
            elif not isinstance(fill, RandomFill) or (self.is_given(name) and name not in self._taken):
                continue
            ranges[name] = self._range(name, plan.buffers[name].element.dtype, fill, input_set)
        return ranges

    def _range(self, name: str, dtype: np.dtype[Any], fill: RandomFill, input_set: InputSet) -> Range:
        may_widen = input_set.reach >= (Reach.FLOATS if dtype.kind == "f" else Reach.ALL) and name not in self._taken
        return Range(dtype, *random_range(fill, dtype), is_open=may_widen and fill == RandomFill())

    def is_given(self, name: str) -> bool:
        """As data, whose structure the space does not state."""
        return name in self._workload.answer.generated or isinstance(self._space.buffers[name].fill, DataFill)

    def load(self, plan: Plan, input_set: InputSet, left_out: Places) -> set[str]:
        """Returns the buffers that now differ from the space's own. A targeted set's extremes go in `left_out`."""
        workload, ranges = self._workload, self.ranges(plan, input_set)
        in_place = {name for name in ranges if plan.buffers[name].is_output}
        if input_set.only_in_place and not (in_place and in_place != ranges.keys()):
            return set()
        is_fresh = bool(self._taken & ranges.keys()) or "rng" in self._asked_for
        calls_function = input_set.is_generated and is_fresh and not input_set.overrides_fills
        if not (input_set.is_generated or input_set.overrides_fills):  # they change only with the function's result
            ranges = {name: allowed for name, allowed in ranges.items() if name not in self._taken}
        targeted = {name for name in left_out if name not in ranges}
        changed = {*ranges, *targeted, *(workload.answer.generated if calls_function else ())}
        if not changed:
            return changed
        workload.substitute_inputs(changed)
        for name, allowed in ranges.items():
            is_plain = (
                name not in left_out if input_set.is_targeted else input_set.only_in_place and name not in in_place
            )
            drawn = replace(input_set, distribution=Distribution.PLAIN) if is_plain else input_set
            self._draw(workload.buffers[name], name, allowed, drawn, left_out.get(name))
        given = self._function_result(plan, input_set) if calls_function else {}
        given = given | {
            n: with_extremes(workload.answer.inputs[n], left_out[n], input_set.distribution) for n in targeted
        }
        for name, contents in given.items():
            workload.buffers[name].write(workload.buffers[name].initial, contents)
        return changed

    @property
    def _asked_for(self) -> frozenset[str]:
        return self._space.inputs.names if self._space.inputs else frozenset()

    @property
    def _taken(self) -> set[str]:
        """The buffers that the space's `inputs` function takes."""
        return self._space.buffers.keys() & self._asked_for

    def start_generating(self, case: InputCase) -> None:
        """The space's `inputs` function can take seconds, which a GPU's host has to spare during the search."""
        if "rng" in self._asked_for and not self._taken:
            seed = case.input_set.seed
            key = self._space.layout(case.plan.config), seed
            self._generated = {key: self._beside.submit(generated, self._space, case.plan, {}, seed)}

    def _function_result(self, plan: Plan, input_set: InputSet) -> Arrays:
        set_deadline("preparing further inputs", None)
        if (key := (self._space.layout(plan.config), input_set.seed)) not in self._generated:
            taken = {name: (buffer := self._workload.buffers[name]).read(buffer.initial) for name in self._taken}
            made: Future[Arrays] = Future()
            made.set_result(generated(self._space, plan, taken, input_set.seed))
            self._generated = {key: made}
        return self._generated[key].result()

    def _draw(
        self, buffer: GuardedBuffer, name: str, allowed: Range, input_set: InputSet, places: Buffer | None
    ) -> None:
        seed = zlib.crc32(f"{name} {input_set.seed}".encode())
        if buffer.plan.element.is_mixed:
            self._draw_fields(buffer, name, input_set, np.random.default_rng(seed))
            return
        self._fill(buffer, allowed.spread(input_set.distribution, input_set.is_targeted), seed)
        if places is not None:
            self._fill(buffer, allowed.extremes(input_set.distribution, input_set.is_broad), seed ^ 1, places)
        else:
            count = buffer.count - buffer.plan.element.has_unused_lane
            # Buffers of one size get the same places, so that the extremes meet in a product.
            where, values = allowed.planted(input_set.distribution, count, np.random.default_rng(input_set.seed))
            for index, value in zip(where, values, strict=True):
                buffer.write_lane(buffer.initial, buffer.begin + int(index), value)

    def _draw_fields(self, buffer: GuardedBuffer, name: str, input_set: InputSet, rng: np.random.Generator) -> None:
        """On the host, each in the range of its own type."""
        fill, contents = self._space.buffers[name].fill, np.zeros(host_shape(buffer.plan), np.uint8)
        for values in buffer.plan.element.numbers(contents).values():
            allowed = self._range(name, values.dtype, fill if isinstance(fill, RandomFill) else RandomFill(), input_set)
            low, centre, high, octaves = astuple(allowed.spread(input_set.distribution))
            offsets = rng.uniform(low - centre, high - centre, values.shape) * 2 ** -rng.uniform(
                0, octaves, values.shape
            )
            values[...] = centre + (offsets if values.dtype.kind == "f" else offsets.round())
            for index, value in zip(*allowed.planted(input_set.distribution, values.size, rng), strict=True):
                values.flat[index] = value
        buffer.write(buffer.initial, contents)

    def _fill(self, buffer: GuardedBuffer, spread: Spread, seed: int, places: Buffer | None = None) -> None:
        element, count = buffer.plan.element, buffer.count
        reaches = spread.centre, spread.centre - spread.low, spread.high - spread.centre
        if element.dtype.kind == "f":
            numbers = [real_type(element)(reach) for reach in reaches]
        else:
            numbers = [np.uint64(int(reach) % 2**64) for reach in reaches]  # type: ignore[misc]
        share_below = reaches[1] / ((spread.high - spread.low) or 1)
        self._workload.kernels.launch(
            "draw", element, count, buffer.initial, places, np.uint64(buffer.begin), np.uint64(count), np.uint32(seed),
            *numbers, np.float32(share_below), np.float32(spread.octaves),
        )  # fmt: skip
