"""The object in the worker that runs kernels. It is the only user of the device while a launch is timed."""

import contextlib
import functools
import itertools
import json
import pickle
import statistics
import sys
from collections import OrderedDict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from autotune.backends import Program, least_local_bytes
from autotune.config import config_key
from autotune.counters.sources import BatchSource, CacheSweep, OpenSources
from autotune.counters.static import log_counters
from autotune.errors import AutotuneError
from autotune.measure import Form
from autotune.measure.clock import Clock, measured_scale
from autotune.measure.compiler import Compiler
from autotune.measure.energy import EnergyMeter
from autotune.measure.further_inputs.cross_check import CrossCheck
from autotune.measure.further_inputs.sets import InputCase
from autotune.measure.instance import KernelInstance, failing_as
from autotune.measure.kernels import ElementKernels
from autotune.measure.setup import Setup
from autotune.measure.space_checks import check_launches, require_effect
from autotune.measure.workload import Workload, has_room_to_spare
from autotune.measurement import DamageError, Measurement, Reading, Status, TrialError
from autotune.space.plan import Plan
from autotune.workers.child import set_deadline

if TYPE_CHECKING:
    from autotune.source.front_end import FrontEnd
    from autotune.trace import Tracer

_PROGRAMS_KEPT = 64
_LAUNCHES_PER_READING = 10


class Runner:
    def __init__(self, setup: Setup) -> None:
        self.space, self.device, self._setup = setup.space, setup.device, setup
        self._sources = OpenSources()
        self.open_source, self.open_ahead = self._sources.open_source, self._sources.open_ahead
        self._clock: Clock | None = None
        self._compiler = Compiler(*setup.for_compiler)
        self._runtime = self._compiler.runtime
        self._workload = Workload(self.space, self._compiler, setup.folder, ElementKernels(self._runtime))
        self._cross_check = CrossCheck(self._workload, self._instance, self._tracer, setup.compile_timeout_s)
        self._sweep = CacheSweep(self._runtime) if self.space.is_cold(self.device) else None
        self._programs: OrderedDict[tuple[str, ...], Program] = OrderedDict()
        self._times_ms: dict[str, float] = {}  # of those verified here
        self._intact_at: int | None = None  # the workload's `loads`, while no launch has followed a passed check
        self._also: dict[int, Workload] = {}
        self._default_key: tuple[str, ...] = ()

    def set_up(self, default: Plan, others: list[Plan], timeout_s: float) -> None:
        self._check_space(default, others)
        with _with_log(self.program(default).log):
            self.instance(default, timeout_s)

    def _check_space(self, default: Plan, others: list[Plan]) -> None:
        """What only the device's compiler can tell: that the arguments fit, and that each parameter has an effect."""
        self._default_key = _build_key(default)
        program = self._programs[self._default_key] = self._compiler.build(default, with_parameters=True)
        check_launches(self.space, program, default, functools.partial(self._parameter_types, default))
        set_deadline("reading the source", None)
        require_effect(self.space.written, functools.partial(self._macro_use, [default, *others]))

    def _parameter_types(self, plan: Plan, kernel: str) -> list[str | None]:
        """NVRTC sees through typedefs by itself."""
        return self._front_end(plan).parameter_types(kernel) if self.device.backend == "opencl" else []

    def _front_end(self, plan: Plan) -> "FrontEnd":
        from autotune.source.front_end import FrontEnd  # it loads libclang

        set_deadline("reading the source", self._setup.compile_timeout_s)
        path, folders = self._setup.source_path, self._setup.include_folders
        return FrontEnd(path, folders, plan.options, plan.macros, self._runtime.predefined_macros, self.device.backend)

    def _macro_use(self, plans: list[Plan], names: Collection[str]) -> Iterator[tuple[set[str], set[str]]]:
        return (self._front_end(plan).macro_use(names) for plan in plans)

    def cross_check(self, method: str, case: InputCase) -> Any:
        with failing_as(Status.CRASHED, "the device failed"):
            return getattr(self._cross_check, method)(case)

    def verify_also(self, at: int, plans: list[Plan], timeout_s: float) -> None:
        """Plans of that [[also]] table, the default's first. Its buffers stay while there is room."""
        workload = self._also.pop(at, None)
        self._free_also()
        if workload:
            plans = plans[-1:]
        else:
            (folder := self._setup.folder / f"also{at}").mkdir(exist_ok=True)
            workload = Workload(self.space.also[at], self._compiler, folder, self._workload.kernels)
        for plan in plans:
            KernelInstance(self._setup, self.clock(plan), workload, plan, self.program(plan), timeout_s, None).verify()
        self._also[at] = workload

    def _free_also(self) -> None:
        if not has_room_to_spare(self.device, [self._workload, *self._also.values()]):
            self._also.clear()

    def files_read(self) -> dict[str, str]:
        return self.space.files_read()

    def clock(self, plan: Plan) -> Clock:
        """A study's first worker checks it, with a program that the plan's comparison needs anyway."""
        if not self._clock:
            if not (saved := self._setup.folder / "clock").exists():
                set_deadline("checking the clock", self._setup.compile_timeout_s)
                saved.write_text(
                    json.dumps(measured_scale(self._workload.kernels, next(iter(plan.buffers.values())).element))
                )
            self._clock = Clock(self._runtime, json.loads(saved.read_text()))
        return self._clock

    def event_scale(self, plan: Plan) -> float | None:
        return self.clock(plan).scale

    def measure(self, plan: Plan, timeout_s: float, best_ms: float | None, samples: int | None) -> Measurement:
        key, intact_at = config_key(plan.config), self._intact_at
        known_ms = self._times_ms.pop(key, None) if _build_key(plan) in self._programs else None
        log = self.program(plan).log
        with _with_log(log):
            instance = self.instance(plan, timeout_s)
            if known_ms and samples == 1:
                samples_ms = [instance.time_again(known_ms, inputs_intact=intact_at == self._workload.loads)]
            else:
                samples_ms = instance.time(best_ms, samples)
        self._times_ms[key] = samples_ms[-1]
        self._intact_at = self._workload.loads if samples else None
        readings = {"build": Reading(build_counters(instance))}
        return Measurement(
            Status.OK, None, statistics.median(samples_ms), samples_ms, readings, instance.timeline(), log
        )

    def read_energy(self, plan: Plan, timeout_s: float) -> Measurement:
        time_ms, energy = self.instance(plan, timeout_s).energy(self._meter)
        return Measurement(Status.OK, None, time_ms, [time_ms], energy=energy)

    @functools.cached_property
    def _meter(self) -> EnergyMeter:
        return EnergyMeter(self._runtime)

    def count(self, plans: list[Plan], timeout_s: float, name: str) -> list[Reading]:
        by_layout = itertools.groupby(plans, key=lambda plan: self.space.layout(plan.config))
        return [reading for _, alike in by_layout for reading in self._count_alike(list(alike), timeout_s, name)]

    def rehearse(self, plan: Plan, form: Form, timeout_s: float) -> None:
        """Only for what the driver compiles on the way. The answer must come from the worker that judges."""
        if self._workload.has_saved_answer:
            if form is Form.TRACED:
                self.count([plan], timeout_s, "trace")
            else:
                self.instance(plan, timeout_s).run_once()

    def _count_alike(self, plans: list[Plan], timeout_s: float, name: str) -> list[Reading]:
        deadline_s = self._setup.compile_timeout_s + _LAUNCHES_PER_READING * timeout_s * len(plans)

        def made(plan: Plan) -> KernelInstance:
            instance = self.instance(plan, timeout_s)
            set_deadline(f"counting with {name}", deadline_s)
            return instance

        set_deadline(f"counting with {name}", deadline_s)
        try:
            source, instances = self._sources.get(name, self.device), map(made, plans)
            return source.read_all(instances) if isinstance(source, BatchSource) else list(map(source.read, instances))
        except (AutotuneError, TrialError):
            raise
        except Exception as error:  # whatever goes wrong in a source, the trial stands
            raise DamageError(Status.CRASHED, f"{type(error).__name__}: {error}") from None

    def _tracer(self) -> "Tracer":
        return cast("Tracer", self._sources.get("trace", self.device))

    def unwritten(self) -> dict[str, int]:
        return self._workload.answer.unwritten

    def instance(self, plan: Plan, timeout_s: float) -> KernelInstance:
        self._workload.restore_own_inputs()
        return self._instance(plan, timeout_s)

    def _instance(self, plan: Plan, timeout_s: float) -> KernelInstance:
        """On whichever inputs are in place."""
        self._free_also()
        program, self._intact_at = self.program(plan), None
        return KernelInstance(self._setup, self.clock(plan), self._workload, plan, program, timeout_s, self._sweep)

    def program(self, plan: Plan) -> Program:
        key = _build_key(plan)
        if key not in self._programs:
            self._programs[key] = self._compiler.build(plan)
        self._programs.move_to_end(key)
        if len(self._programs) > _PROGRAMS_KEPT:
            del self._programs[next(oldest for oldest in self._programs if oldest != self._default_key)]
        return self._programs[key]


@contextlib.contextmanager
def _with_log(log: str) -> Iterator[None]:
    try:
        yield
    except TrialError as error:
        raise type(error)(error.status, error.reason, log) from None


def _build_key(plan: Plan) -> tuple[str, ...]:
    return plan.own_source, *plan.build_options, *(name for name in plan.kernel_names if "<" in name)


def build_counters(instance: KernelInstance) -> dict[str, float]:
    """For a pipeline, those of its largest launch."""
    at, reported = instance.plan.largest_launch, dict[str, float]()
    kernel, launch = instance.kernels[at], instance.plan.launches[at]
    if kernel.local_mem_bytes is not None:
        reported["local_mem_bytes"] = least_local_bytes(kernel, launch)
    if (private := kernel.private_mem_bytes) is not None:
        reported["private_mem_bytes"] = private
    reported |= log_counters(instance.program.log, launch.kernel)
    if launch.local_size and launch.local_size[0] < reported.get("vector_width", 0):
        reported["vector_width"] = 1  # a row too short for one vector runs the kernel's scalar form
    return reported


def launch_once(saved: Path) -> None:
    """`KernelInstance.command` runs this, for a profiler that wraps a whole program."""
    setup, plan, timeout_s = pickle.loads(saved.read_bytes())
    instance = Runner(setup).instance(plan, timeout_s)
    instance.restore()
    instance.warm_or_sweep()
    instance.run()


if __name__ == "__main__":
    launch_once(Path(sys.argv[1]))
