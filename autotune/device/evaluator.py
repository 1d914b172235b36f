"""Evaluate a space's configurations on a real device, through worker processes."""

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from autotune.config import Config, config_text
from autotune.counters.launch import launch_reading
from autotune.counters.registry import SOURCES
from autotune.counters.source import UnavailableError
from autotune.device.binary import Binary, BuildLogs
from autotune.device.process import Worker
from autotune.device.scratch import ScratchFolder
from autotune.device.selection import source_fault
from autotune.device.setup import COMPILE_TIMEOUT_S, Setup
from autotune.errors import NoResultError
from autotune.hardware import Device
from autotune.log import logger
from autotune.measurement import Measurement, Reading, Status, TrialError
from autotune.space.model import Space

_DEFAULTS_TIMEOUT_S = 60.0
_SHORTEST_TIMEOUT_S = 2.0
_TIMES_THE_DEFAULT = 100
_MAX_COMPILERS = 14
_BYTES_PER_COMPILER = 4 * 2**30  # each holds a context, of about a tenth of this

Result = TypeVar("Result")


class DeviceEvaluator:
    """On a GPU, configurations compile in parallel ahead of the one worker that times them.

    On a CPU, compiling would take cores from the kernel being timed, so that worker does both in turn.
    """

    repeats = True

    def __init__(
        self,
        space: Space,
        device: Device,
        default: Config,
        timeout_s: float | None = None,
        compile_timeout_s: float = COMPILE_TIMEOUT_S,
    ) -> None:
        self.space, self.device, self.default = space, device, default
        self._timeout_s = timeout_s
        self._folder = ScratchFolder()
        self._setup = setup = Setup.in_folder(self._folder.path, space, device, compile_timeout_s)
        self._runner = self._worker("session:Session", setup)
        arguments = device, setup.source_path, setup.include_folders, compile_timeout_s
        self._compilers = [self._worker("compiler:Compiler", *arguments) for _ in range(_compiler_count(device))]
        self._idle_compilers: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for compiler in self._compilers:
            self._idle_compilers.put(compiler)
        self.capacity = len(self._compilers) + 2 if self._compilers else 1
        self._threads = ThreadPoolExecutor(self.capacity)
        self._logs = BuildLogs()
        self._on_device = threading.RLock()
        self._default_measurement: Measurement | None = None

    def _worker(self, factory: str, *arguments: Any) -> Worker:
        holds, environment = self._folder.holds, self._setup.environment
        return Worker(f"autotune.device.{factory}", *arguments, holds=holds, environment=environment)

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

    def count(self, configs: Sequence[Config], source: str) -> list[Reading]:
        self.require_usable_default()
        size = SOURCES[source].batch
        return [read for at in range(0, len(configs), size) for read in self._read(configs[at : at + size], source)]

    def sketch(self, config: Config) -> dict[str, Reading]:
        self.require_usable_default()
        plan = self.space.plan(config, self.device)
        with self._on_device, contextlib.suppress(UnavailableError, TrialError):
            readings = self._runner.call("sketch", plan, self._timeout_s or _DEFAULTS_TIMEOUT_S)
            return {"launch": launch_reading(plan, self.device), **readings}
        return {}

    def source_fault(self, name: str) -> str | None:
        with self._on_device:
            return source_fault(self._runner, name)

    def beside_device(self, job: Callable[[Device], Result]) -> Result:
        with self._on_device:  # so that no trial is timed meanwhile
            return job(self.device)

    def measure_default(self) -> Measurement:
        """It runs before any other: it checks the arguments, and may be the answer that others are held to."""
        with self._on_device:
            if self._default_measurement is None:
                try:
                    self._runner.call("check_arguments", self.space.plan(self.default, self.device))
                    self._default_measurement = self._measure(self.default)
                except TrialError as error:
                    self._default_measurement = error.measurement()
                if self._default_measurement.ok:
                    self._mention_unwritten()
            return self._default_measurement

    def require_usable_default(self) -> None:
        """With a reference, a study can go on past a default that does not run, but not past a wrong one."""
        default = self.measure_default()
        has_own_answer = bool(self.space.reference or self.space.verify)
        if not default.ok and (default.status is Status.WRONG_RESULT or not has_own_answer):
            raise NoResultError(default_failure(self.default, default, has_own_answer))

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
                return error.measurement()
        self.require_usable_default()
        return self._measure(config, binary, best_ms)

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
                return error.measurement()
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

    def _mention_unwritten(self) -> None:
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
        suspect = (
            f"the reference (or custom check), or rtol and atol if the values are close; if those are right, {suspect}"
        )
    log = f"\n{measurement.build_log}" if measurement.status is Status.COMPILE_ERROR else ""
    outcome = f"{measurement.status}: {measurement.reason}"
    return f"the default configuration ({config_text(default)}) gives {outcome}\nSuspect {suspect}.{log}"


def _compiler_count(device: Device) -> int:
    if device.kind != "gpu":
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores - 2, _MAX_COMPILERS, max(2, device.limits["global_mem_size"] // _BYTES_PER_COMPILER)))
