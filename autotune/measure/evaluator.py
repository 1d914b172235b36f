"""Evaluate a space's configurations on a real device, through worker processes."""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from autotune.config import Config, config_key, config_text
from autotune.counters.sources import SOURCES, UnavailableError, source_fault
from autotune.counters.static import launch_reading
from autotune.device import Device
from autotune.errors import InputError, NoAnswerError
from autotune.log import logger
from autotune.measure import Result
from autotune.measure.compiler import Binary, BuildLogs
from autotune.measure.further_inputs import FurtherInputs
from autotune.measure.setup import Setup
from autotune.measurement import Depth, Measurement, Reading, Status, TrialError
from autotune.options import COMPILE_TIMEOUT_S
from autotune.space.enumeration import Enumeration
from autotune.space.model import Space
from autotune.space.plan import Plan
from autotune.workers.child import call_parent
from autotune.workers.parent import Worker
from autotune.workers.scratch import ScratchFolder, temporary_files

_DEFAULTS_TIMEOUT_S = 60.0
_SHORTEST_TIMEOUT_S = 2.0
_TIMES_THE_DEFAULT = 100
_MAX_COMPILERS = 14
_BYTES_PER_COMPILER = 4 * 2**30  # each holds a context, of about a tenth of this


class DeviceEvaluator:
    """On a GPU, configurations compile in parallel ahead of the one worker that times them.

    On a CPU, compiling would take cores from the kernel being timed, so that worker does both in turn.
    `self._runner.call("measure", ...)` is a call of `runner.Runner.measure` in that worker, and likewise for others.
    """

    repeats = True

    def __init__(
        self,
        space: Space,
        device: Device,
        default: Config,
        timeout_s: float | None = None,
        compile_timeout_s: float = COMPILE_TIMEOUT_S,
        assorted: Sequence[Config] = (),
    ) -> None:
        """`assorted` are some other valid configurations, which show what the source does with each parameter."""
        self.space, self.device, self.default, self._assorted = space, device, default, assorted
        self._timeout_s = timeout_s
        self._staying = {key: hook for key, hook in space.hooks.items() if not hook.portable}
        stand_ins: dict[str, Any] = {
            key: replace(hook, function=functools.partial(call_parent, key)) for key, hook in self._staying.items()
        }
        with temporary_files():
            self._folder = ScratchFolder()
            portable = replace(space, also=tuple(replace(other, **stand_ins) for other in space.also), **stand_ins)
            self._setup = setup = Setup.in_folder(self._folder.path, portable, device, compile_timeout_s)
        self._runner = self._worker("autotune.measure.runner:Runner", setup)
        arguments = device, setup.source_path, setup.include_folders, compile_timeout_s
        self._compilers = [
            self._worker("autotune.measure.compiler:Compiler", *arguments) for _ in range(_compiler_count(device))
        ]
        self._idle_compilers: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for compiler in self._compilers:
            self._idle_compilers.put(compiler)
        self.capacity = len(self._compilers) + 2 if self._compilers else 1
        self._threads = ThreadPoolExecutor(self.capacity)
        self._logs = BuildLogs()
        self._on_device = threading.RLock()
        self._default_measurement: Measurement | None = None
        self._files_read: dict[str, str] = {}
        self._also_faults: dict[str, str | None] = {}

    def _worker(self, factory: str, *arguments: Any) -> Worker:
        holds, environment = self._folder.holds, self._setup.environment
        return Worker(factory, *arguments, holds=holds, environment=environment, functions=self._staying)

    def start(self) -> None:
        runner_started = self._threads.submit(self._start_runner)
        for _ in self._compilers:
            self._threads.submit(self._start_compiler, runner_started)
        if self._compilers:  # on a CPU, what the caller does meanwhile would disturb the default's timing
            self._threads.submit(self.measure_default)

    def _start_runner(self) -> None:
        with self._on_device:
            self._runner.start()

    def _start_compiler(self, runner_started: Future[None]) -> None:
        """A driver opens one context at a time. The runner's comes first, since it has the answer to work out."""
        with self._idle_compiler() as compiler:
            compiler.spawn()
            runner_started.result()
            compiler.start()

    @contextlib.contextmanager
    def _idle_compiler(self) -> Iterator[Worker]:
        compiler = self._idle_compilers.get()
        try:
            yield compiler
        finally:
            self._idle_compilers.put(compiler)

    def submit(self, config: Config, best_ms: float | None = None) -> Future[Measurement]:
        if config == self.default:
            return self._threads.submit(self.measure_default)
        return self._threads.submit(self._compile_and_measure, config, best_ms)

    def retime(self, config: Config) -> Measurement:
        self.require_usable_default()
        return self._measure(config, samples=1)

    def cross_check(self, configs: Sequence[Config], depth: Depth) -> list[str | None]:
        self.require_proof()  # which may find that only other inputs than the declared ones tell anything
        with self._on_device:
            faults = self._further_inputs.faults([self.space.plan(config, self.device) for config in configs], depth)
            if depth is Depth.LEADER:
                return faults
            return [fault or self._also_fault(config) for config, fault in zip(configs, faults, strict=True)]

    def _also_fault(self, config: Config) -> str | None:
        """What is wrong with it on the first [[also]] table that it fails."""
        if (key := config_key(config)) not in self._also_faults:
            faults = (self._fault_on(at, config) for at in range(len(self.space.also)))
            self._also_faults[key] = next(filter(None, faults), None)
        return self._also_faults[key]

    def _fault_on(self, at: int, config: Config) -> str | None:
        other = self.space.also[at]
        configs = [config] if config == self.default or not self.measure_default().ok else [self.default, config]
        try:
            plans = [other.plan(Enumeration(other, self.device).completed(c, "there"), self.device) for c in configs]
            self._runner.call("verify_also", at, plans, max(self._timeout_s or 0, _DEFAULTS_TIMEOUT_S))
        except TrialError as error:
            return f"on also[{at}]: {error.reason}"
        except InputError as error:
            return f"on also[{at}]: {error}"
        return None

    def require_proof(self) -> None:
        self.require_usable_default()
        with self._on_device:
            if self.measure_default().ok and (fault := self._also_fault(self.default)):
                raise NoAnswerError(f"{self.space.origin}: the default is wrong {fault}; mend or remove that table")
            if reason := self._lack_of_proof:
                fix = "give inputs that exercise the kernel, with `fill` or an `inputs` function, or mend the launch"
                raise NoAnswerError(
                    f"{self.space.origin}: {reason}, and no other inputs give a correct answer that says more, so a"
                    f" configuration that skips its work would pass; {fix}"
                )

    @functools.cached_property
    def _lack_of_proof(self) -> str | None:
        if self.device.kind == "gpu" and "inputs" not in self._staying:
            self._further_inputs.start_generating()
        return self._further_inputs.lack_of_proof()

    @functools.cached_property
    def _further_inputs(self) -> FurtherInputs:
        default, timeout_s = self.space.plan(self.default, self.device), self._timeout_s or _DEFAULTS_TIMEOUT_S
        return FurtherInputs(self._runner, self.space, default, self.measure_default().ok, timeout_s)

    def files_read(self) -> dict[str, str]:
        self.measure_default()
        with self._on_device:
            self._note_files()
            return self.space.files_read() | self._files_read

    def _note_files(self) -> None:
        """The worker that follows a crash has not seen what the one before it read."""
        self._files_read |= self._runner.call("files_read") if self.space.hooks else {}

    def count(self, configs: Sequence[Config], source: str) -> list[Reading]:
        self.require_usable_default()
        size = SOURCES[source].batch
        return [read for at in range(0, len(configs), size) for read in self._read(configs[at : at + size], source)]

    def source_fault(self, name: str) -> str | None:
        with self._on_device:
            return source_fault(self._runner, name, self.device)

    def beside_device(self, job: Callable[[Device], Result]) -> Result:
        with self._on_device:  # so that no trial is timed meanwhile
            return job(self.device)

    def measure_default(self) -> Measurement:
        """It runs before any other: it checks the arguments, and may be the answer that others are held to."""
        with self._on_device:
            if self._default_measurement is None:
                try:
                    default, *others = (
                        self.space.written_plan(c, self.device) for c in (self.default, *self._assorted)
                    )
                    self._runner.call("check_space", default, others)
                    self._default_measurement = self._measure(self.default)
                except TrialError as error:
                    self._default_measurement = self._failure(error)
                if self._default_measurement.ok:
                    self._note_files()
                    self._mention_oddities(default)
            return self._default_measurement

    def require_usable_default(self) -> None:
        """With a reference, a study can go on past a default that does not run, but not past a wrong one."""
        default = self.measure_default()
        has_own_answer = bool(self.space.reference or self.space.verify)
        if not default.ok and (default.status is Status.WRONG_RESULT or not has_own_answer):
            raise NoAnswerError(
                default_failure(self.default, default, has_own_answer or self.space.has_recorded_answer)
            )

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in (self._runner, *self._compilers):
            worker.close()
        self._folder.close()

    def _compile_and_measure(self, config: Config, best_ms: float | None) -> Measurement:
        binary = None
        if self._compilers:
            try:
                with self._idle_compiler() as compiler:
                    binary = self._logs.completed(compiler.call("binary", self.space.plan(config, self.device)))
            except TrialError as error:
                return self._failure(error)
        self.require_usable_default()
        measured = self._measure(config, binary, best_ms)
        with self._on_device:
            fault = measured.ok and self._further_inputs.trial_fault(self.space.plan(config, self.device))
        return measured.as_wrong(fault) if fault else measured

    def _measure(
        self, config: Config, binary: Binary | None = None, best_ms: float | None = None, samples: int | None = None
    ) -> Measurement:
        plan = self.space.plan(config, self.device)
        with self._on_device:
            try:
                timeout_s = self._timeout_s or _DEFAULTS_TIMEOUT_S
                binary = binary and self._logs.completed(binary)  # its twin may have come back since
                measured: Measurement = self._runner.call("measure", plan, timeout_s, binary, best_ms, samples)
            except TrialError as error:
                return self._failure(error)
            if not self._timeout_s:
                self._timeout_s = max(_SHORTEST_TIMEOUT_S, _TIMES_THE_DEFAULT * max(measured.samples_ms) / 1000)
        return replace(measured, readings={"launch": launch_reading(plan, self.device), **measured.readings})

    def _read(self, configs: Sequence[Config], source: str) -> list[Reading]:
        plans = [self.space.plan(config, self.device) for config in configs]
        try:
            with self._on_device:
                return list(self._runner.call("count", plans, self._timeout_s or _DEFAULTS_TIMEOUT_S, source))
        except (UnavailableError, TrialError) as error:
            if len(configs) > 1:  # to find the one at fault
                return [reading for config in configs for reading in self._read([config], source)]
            return [Reading(note=str(error))]

    def _failure(self, error: TrialError) -> Measurement:
        if error.status is not Status.WRONG_RESULT:
            self._folder.require_space(error.reason + error.build_log)
        return error.measurement()

    def _mention_oddities(self, default: Plan) -> None:
        if (scale := self._runner.call("event_scale", default)) != 1:
            remedy = (
                f"are multiplied by {scale:.3g}" if scale else "give way to it, which includes the cost of a launch"
            )
            logger.warning("{}'s event times disagree with the wall clock, so they {}", self.device.name, remedy)
        for name, count in self._runner.call("unwritten").items():
            if count:
                logger.info(
                    "the default leaves {:,} elements of {} unwritten; so must every configuration", count, name
                )


def default_failure(default: Config, measurement: Measurement, has_own_answer: bool) -> str:
    """What went wrong, and which part to suspect."""
    suspects = {
        Status.COMPILE_ERROR: "the kernel's source, or a macro that the space does not define",
        Status.LAUNCH_ERROR: "the launch sizes, or a default that is too large for this device",
        Status.CRASHED: "the kernel's indexing, the buffers' shapes or the launch sizes",
        Status.TIMEOUT: "an endless loop; if the kernel is just slow, raise --timeout or --compile-timeout",
        Status.WRONG_RESULT: "the kernel, the buffers' shapes and access, or the launch sizes",
    }
    suspect = suspects[measurement.status]
    if has_own_answer and measurement.status is Status.WRONG_RESULT:
        answer = "the reference (or custom check or recorded answer)"
        suspect = f"{answer}, or rtol and atol if the values are close; if those are right, {suspect}"
    log = f"\n{measurement.build_log}" if measurement.status is Status.COMPILE_ERROR else ""
    outcome = f"{measurement.status}: {measurement.reason}"
    return (
        f"the default configuration ({config_text(default) or 'as written'}) gives {outcome}\nSuspect {suspect}.{log}"
    )


def _compiler_count(device: Device) -> int:
    if device.kind != "gpu":
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores - 2, _MAX_COMPILERS, max(2, device.limits["global_mem_size"] // _BYTES_PER_COMPILER)))
