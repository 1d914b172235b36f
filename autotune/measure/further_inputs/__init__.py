"""Take configurations through the further input sets, and remember which sets are of use."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from autotune.config import config_key
from autotune.log import logger
from autotune.measure.further_inputs.sets import REDRAWN, SETS, TARGETED, InputCase, InputSet, Reach
from autotune.measurement import Depth, Status, TrialError
from autotune.space.model import Space
from autotune.space.plan import Plan
from autotune.workers.parent import Worker


class FurtherInputs:
    def __init__(self, runner: Worker, space: Space, default: Plan, default_runs: bool, timeout_s: float) -> None:
        self._runner, self._default, self._timeout_s = runner, default, timeout_s
        self._space = space
        self._baseline = default if default_runs else None
        self._sets = list(SETS)
        self._failed_on: set[InputSet] = set()  # by the default
        self._furthest = Reach.ALL
        self._decisive: InputSet | None = None  # it has shown what the space's own inputs do not
        self._passed: set[tuple[str, InputSet | None]] = set()

    def start_generating(self) -> None:
        [generated] = [input_set for input_set in SETS if input_set.is_generated]
        self._call("start_generating", replace(self._case(self._default), input_set=generated))

    def lack_of_proof(self) -> str | None:
        """Why no inputs give an answer that a wrong configuration would miss; None if some do."""
        if not self._baseline or not (found := self._call("emptiness", self._case(self._default))):
            return None
        for sets in (self._sets, [replace(input_set, overrides_fills=True) for input_set in SETS]):
            for input_set in sets:
                for case in self._attempts(self._default, input_set):
                    with self._defaults_fault(case):
                        if self._call("is_informative", case):
                            logger.debug("on the space's inputs {}, so {} decide", found.text, input_set.name)
                            self._sets, self._decisive = sorted(sets, key=input_set.__ne__), input_set
                            return None
                        break
        return None if found.kind == "copy" else str(found.text)  # a copy on every input is what the kernel is for

    def trial_fault(self, plan: Plan) -> str | None:
        """Once the space's own inputs are known to miss something, every trial gets the set that showed it."""
        return self._fault(plan, self._decisive) if self._decisive else None

    def faults(self, plans: Sequence[Plan], depth: Depth) -> list[str | None]:
        found: dict[int, str] = {}
        for input_set in list(self._sets):
            if depth is Depth.LEADER and input_set.is_generated and input_set != self._sets[0]:
                continue
            for at, plan in enumerate(plans):
                if at not in found and (fault := self._fault(plan, input_set)):
                    found[at] = fault
                    self._sets.sort(key=input_set.__ne__)  # its neighbours are likely to fail on the same
                    self._decisive = input_set
        for at, plan in enumerate(plans) if depth is not Depth.LEADER else ():
            if at not in found and plan.own_source and (fault := self._fault(plan, REDRAWN)):
                found[at] = fault
        for at, plan in enumerate(plans) if depth is Depth.WINNER else ():
            if at not in found and (fault := self._traced_fault(plan)):
                found[at] = fault
        return [found.get(at) for at in range(len(plans))]

    def _traced_fault(self, plan: Plan) -> str | None:
        if (key := (config_key(plan.config), None)) in self._passed:
            return None
        targeted = [replace(input_set, overrides_fills=self._sets[0].overrides_fills) for input_set in TARGETED]
        try:
            strays = self._call("target", replace(self._case(plan), input_set=targeted[0]))
        except (TrialError, RuntimeError) as error:  # whatever goes wrong in a trace is not the kernel's fault
            logger.debug("the whole launch cannot be traced: {}", error)
            return None
        if strays:
            return str(strays[0])
        faults = (self._fault(plan, input_set) for input_set in targeted)
        if not (fault := next(filter(None, faults), None)):
            self._passed.add(key)
        return fault

    def _fault(self, plan: Plan, input_set: InputSet) -> str | None:
        if plan == self._baseline or (key := (config_key(plan.config), input_set)) in self._passed:
            return None
        for case in self._attempts(plan, input_set):
            with self._defaults_fault(case):
                if self._call("stage", case) and (fault := self._judged(case)) and not self._call("is_excusable", case):
                    return f"with {input_set.name}: {fault}"
                break
        self._passed.add(key)
        return None

    def _judged(self, case: InputCase) -> str | None:
        try:
            self._call("judge", case)
        except TrialError as error:
            return error.reason
        return None

    def _attempts(self, plan: Plan, input_set: InputSet) -> Iterator[InputCase]:
        """The set at each reach at which the default is not known to fail, furthest first."""
        elements = [buffer.element for buffer in plan.buffers.values() if buffer.access != "scratch"]
        has_both = len({e.dtype.kind == "f" for e in elements}) > 1 or any(e.is_mixed for e in elements)
        for reach in Reach.ALL, *[Reach.FLOATS] * has_both, Reach.USUAL:
            if (
                reach <= min(self._furthest, input_set.reach)
                and (narrowed := replace(input_set, reach=reach)) not in self._failed_on
            ):
                yield replace(self._case(plan), input_set=narrowed)

    @contextlib.contextmanager
    def _defaults_fault(self, case: InputCase) -> Iterator[None]:
        try:
            yield
        except TrialError as error:
            logger.debug("the default fails with {} ({}): {}", case.input_set.name, case.input_set.reach.name, error)
            if not case.input_set.is_targeted:  # which is one configuration's own
                self._failed_on.add(case.input_set)
            if error.is_damage or error.status is not Status.WRONG_RESULT:  # each costs a worker's start
                self._furthest = Reach(max(0, case.input_set.reach - 1))

    def _case(self, plan: Plan) -> InputCase:
        is_alike = self._space.layout(plan.config) == self._space.layout(self._default.config)
        return InputCase(plan, self._baseline, bool(self._baseline and is_alike), self._timeout_s)

    def _call(self, method: str, case: InputCase) -> Any:
        return self._runner.call("cross_check", method, case)
