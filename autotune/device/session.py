"""The object in the worker that runs kernels. It is the only user of the device while a launch is timed."""

import contextlib
import functools
import itertools
import json
import statistics
from collections import OrderedDict
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any, cast

import pyopencl as cl

from autotune.config import config_key
from autotune.counters.build_log import log_counters
from autotune.counters.registry import open_source
from autotune.counters.source import BatchSource, Source, UnavailableError
from autotune.counters.sweep import CacheSweep
from autotune.device.binary import Binary
from autotune.device.clock import Clock, measured_scale
from autotune.device.compiler import Compiler
from autotune.device.cross_check import CrossCheck
from autotune.device.input_sets import Job
from autotune.device.rig import DeviceRig, failing_as
from autotune.device.setup import Setup
from autotune.device.signature import ARGUMENT_INFO_OPTION, check_signature
from autotune.device.unused_parameters import require_effect
from autotune.device.worker import allow
from autotune.device.workload import Workload
from autotune.measurement import DamageError, Measurement, Reading, Status, TrialError
from autotune.space.plan import Plan

if TYPE_CHECKING:
    from autotune.counters.trace.front_end import FrontEnd
    from autotune.counters.trace.tracer import Tracer

_PROGRAMS_KEPT = 64
_LAUNCHES_PER_READING = 10


class Session:
    def __init__(self, setup: Setup) -> None:
        self.space, self.device, self._setup = setup.space, setup.device, setup
        self._sources: dict[str, Source] = {}
        self._clock: Clock | None = None
        self._compiler = Compiler(setup.device, setup.source_path, setup.include_folders, setup.compile_timeout_s)
        self._workload = Workload(self.space, self._compiler, setup.folder)
        self._cross_check = CrossCheck(self._workload, self._rig, self._tracer, setup.compile_timeout_s)
        self._sweep = CacheSweep(self._compiler.queue, self.device) if self.space.is_cold(self.device) else None
        self._programs: OrderedDict[str, tuple[cl.Program, str]] = OrderedDict()

    def check_space(self, default: Plan, others: list[Plan]) -> None:
        """What only the device's compiler can tell: that the arguments fit, and that each parameter has an effect."""
        program, _ = self._programs[config_key(default.config)] = self._compiler.build(default, ARGUMENT_INFO_OPTION)
        front_end = functools.partial(self._front_end, default)
        for launch, spec in zip(default.launches, self.space.launches, strict=True):
            check_signature(program, default, launch, spec.where, lambda kernel: front_end().parameters(kernel))
        require_effect(self.space, functools.partial(self._macro_use, [default, *others]))

    def _front_end(self, plan: Plan) -> "FrontEnd":
        from autotune.counters.trace.front_end import FrontEnd  # it loads libclang

        allow("reading the source", self._setup.compile_timeout_s)
        return FrontEnd(self._compiler.queue, self._setup.source_path, self._setup.include_folders, plan)

    def _macro_use(self, plans: list[Plan], names: Collection[str]) -> Iterator[tuple[set[str], set[str]]]:
        return (self._front_end(plan).macro_use(names) for plan in plans)

    def cross_check(self, method: str, job: Job) -> Any:
        with failing_as(Status.CRASHED, "the device failed"):
            return getattr(self._cross_check, method)(job)

    def files_read(self) -> dict[str, str]:
        return self.space.files_read()

    def clock(self, plan: Plan) -> Clock:
        """A study's first worker checks it, with a program that the plan's comparison needs anyway."""
        if not self._clock:
            if not (saved := self._setup.folder / "clock").exists():
                allow("checking the clock", self._setup.compile_timeout_s)
                saved.write_text(
                    json.dumps(measured_scale(self._workload.kernels, next(iter(plan.buffers.values())).element))
                )
            self._clock = Clock(self._compiler.queue, json.loads(saved.read_text()))
        return self._clock

    def event_scale(self, plan: Plan) -> float | None:
        return self.clock(plan).scale

    def measure(
        self, plan: Plan, timeout_s: float, binary: Binary | None, best_ms: float | None, samples: int | None
    ) -> Measurement:
        _, log = self._program(plan, binary)
        try:
            rig = self.rig(plan, timeout_s)
            samples_ms = rig.time(best_ms, samples)
        except TrialError as error:
            raise type(error)(error.status, error.reason, log) from None
        readings = {"build": Reading(_build_counters(rig, log))}
        return Measurement(Status.OK, None, statistics.median(samples_ms), samples_ms, readings, rig.timeline(), log)

    def count(self, plans: list[Plan], timeout_s: float, name: str) -> list[Reading]:
        by_buffers = itertools.groupby(plans, key=lambda plan: (self.space.layout(plan.config), plan.buffers))
        return [reading for _, alike in by_buffers for reading in self._count_alike(list(alike), timeout_s, name)]

    def _count_alike(self, plans: list[Plan], timeout_s: float, name: str) -> list[Reading]:
        rigs = [self.rig(plan, timeout_s) for plan in plans]
        with self._counting(name, timeout_s):
            source = self._source(name)
            return source.read_all(rigs) if isinstance(source, BatchSource) else list(map(source.read, rigs))

    @contextlib.contextmanager
    def _counting(self, name: str, timeout_s: float) -> Iterator[None]:
        allow(f"counting with {name}", self._setup.compile_timeout_s + _LAUNCHES_PER_READING * timeout_s)
        try:
            yield
        except (UnavailableError, TrialError):
            raise
        except Exception as error:  # whatever goes wrong in a source, the trial stands
            raise DamageError(Status.CRASHED, f"{type(error).__name__}: {error}") from None

    def open_source(self, name: str) -> None:
        self._source(name)

    def _source(self, name: str) -> Source:
        if name not in self._sources:
            self._sources[name] = open_source(name, self.device, self._compiler.queue.device)
        return self._sources[name]

    def _tracer(self) -> "Tracer":
        return cast("Tracer", self._source("trace"))

    def unwritten(self) -> dict[str, int]:
        return self._workload.answer.unwritten

    def rig(self, plan: Plan, timeout_s: float) -> DeviceRig:
        self._workload.take_back()
        return self._rig(plan, timeout_s)

    def _rig(self, plan: Plan, timeout_s: float) -> DeviceRig:
        """On whichever inputs are in place."""
        program, _ = self._program(plan)
        return DeviceRig(self._setup, self.clock(plan), self._workload, plan, program, timeout_s, self._sweep)

    def _program(self, plan: Plan, binary: Binary | None = None) -> tuple[cl.Program, str]:
        key = config_key(plan.config)
        if key not in self._programs:
            self._programs[key] = (self._compiler.load(binary), binary.log) if binary else self._compiler.build(plan)
        self._programs.move_to_end(key)
        if len(self._programs) > _PROGRAMS_KEPT:
            self._programs.popitem(last=False)
        return self._programs[key]


def _build_counters(rig: DeviceRig, log: str) -> dict[str, float]:
    """For a pipeline, those of its largest launch."""
    at = rig.plan.largest_launch
    private = rig.kernels[at].get_work_group_info(cl.kernel_work_group_info.PRIVATE_MEM_SIZE, rig.queue.device)
    reported: dict[str, float] = {"local_mem_bytes": rig.local_mem_bytes(at)}
    if not rig.device.is_pocl:  # which answers 1024 for every kernel
        reported["private_mem_bytes"] = private
    reported |= log_counters(log, rig.plan.launches[at].kernel)
    if (local_size := rig.plan.launches[at].local_size) and local_size[0] < reported.get("vector_width", 0):
        reported["vector_width"] = 1  # a row too short for one vector runs the kernel's scalar form
    return reported
