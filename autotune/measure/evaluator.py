"""Evaluate a space's configurations on a real device, through worker processes."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from autotune.config import Config, config_key, config_text
from autotune.counters.sources import SOURCES, UnavailableError, source_fault
from autotune.counters.static import launch_reading
from autotune.device import Device
from autotune.errors import NoAnswerError
from autotune.log import logger
from autotune.measure import SOURCE_FORMS, Form
from autotune.measure.builders import CPU_BATCH, RUNNER, Builders
from autotune.measure.further_inputs import FurtherInputs
from autotune.measure.further_inputs.also import AlsoTables
from autotune.measure.setup import Setup
from autotune.measurement import Depth, Measurement, Reading, Status, TrialError
from autotune.options import COMPILE_TIMEOUT_S
from autotune.space.model import Space
from autotune.space.plan import Plan
from autotune.workers.child import call_parent
from autotune.workers.pool import worker_pool

_DEFAULTS_TIMEOUT_S = 60.0
_SHORTEST_TIMEOUT_S = 2.0
_TIMES_THE_DEFAULT = 100
_PLANS_KEPT = 256
_MOST_IN_FLIGHT = 32
_TRACED_TOGETHER = 24
_SHORTER_THAN_A_RESTART_S = 0.3


class DeviceEvaluator:
    """Configurations are built in parallel, ahead of the one worker that times them.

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
        portable = replace(space, also=tuple(replace(other, **stand_ins) for other in space.also), **stand_ins)
        self.shares_cores, self._on_device = device.kind != "gpu", threading.RLock()
        self._plan_of = functools.lru_cache(_PLANS_KEPT)(lambda items: space.plan(dict(items), device))
        with contextlib.ExitStack() as owned:
            pool = owned.enter_context(worker_pool())
            pool.await_retired()
            self._folder = pool.folder
            setup = Setup.in_folder(owned.enter_context(pool.folder.subfolder()), portable, device, compile_timeout_s)
            self._runner = pool.take(device.index, RUNNER, setup, functions=self._staying)
            owned.callback(pool.retire, self._runner)
            self._builders = owned.enter_context(contextlib.closing(Builders(pool, setup, self._plan, self._on_device)))
            self._owned = owned.pop_all()
        self._threads = ThreadPoolExecutor(_MOST_IN_FLIGHT)
        self._abandoned: dict[str, threading.Event] = {}  # for each trial
        self._running: Config | None = None  # the trial that the runner is busy with
        self._default_measurement: Measurement | None = None
        self._files_read: dict[str, str] = {}

    def _plan(self, config: Config) -> Plan:
        return self._plan_of(tuple(config.items()))

    @property
    def capacity(self) -> int:
        if self.shares_cores:
            return CPU_BATCH if self._builders.count else 1
        return self._builders.count + 2

    def start(self, trials: int) -> None:
        self._builders.start(trials, self._plan(self.default), after=self._threads.submit(self._start_runner))
        self._threads.submit(self._get_ready)

    def _start_runner(self) -> None:
        with self._on_device:
            self._runner.start()

    def _get_ready(self) -> None:
        """On a CPU, what the caller does meanwhile would disturb the default's timing."""
        with self._on_device:
            if not (self._set_up_fault or self.shares_cores):
                self.require_proof()

    def prepare_sources(self, names: Sequence[str]) -> None:
        for name in () if self.shares_cores else names:
            with self._on_device, contextlib.suppress(UnavailableError, TrialError, RuntimeError):  # as `source_fault`
                self._runner.call("open_ahead", name, self.device)

    @property
    def _launch_timeout_s(self) -> float:
        return self._timeout_s or _DEFAULTS_TIMEOUT_S

    @contextlib.contextmanager
    def _undisturbed(self) -> Iterator[None]:
        with self._on_device:
            self._builders.clear_the_cores()
            yield

    def prebuild(self, configs: Sequence[Config], form: Form) -> None:
        """On a CPU it would gain nothing, since launches must wait for it."""
        for config in () if self.shares_cores else configs:
            self._builders.build(config, form)

    def submit(self, config: Config, best_ms: float | None = None) -> Future[Measurement]:
        if config == self.default:
            return self._threads.submit(self.measure_default)
        abandoned = self._abandoned[config_key(config)] = threading.Event()
        return self._threads.submit(self._trial, config, best_ms, self._builders.build(config, Form.PLAIN), abandoned)

    def abandon(self, configs: Sequence[Config]) -> None:
        for key in self._abandoned.keys() & map(config_key, configs):
            self._abandoned.pop(key).set()
        self._builders.abandon(configs)
        while self._running in configs:
            if self._on_device.acquire(timeout=_SHORTER_THAN_A_RESTART_S):
                self._on_device.release()
            elif self._running in configs:
                self._runner.interrupt()

    def retime(self, config: Config) -> Measurement:
        self.require_usable_default()
        return self._measure(config, samples=1)

    def read_energy(self, config: Config) -> Measurement:
        self.require_usable_default()
        with self._undisturbed():
            try:
                measured: Measurement = self._runner.call("read_energy", self._plan(config), self._launch_timeout_s)
            except TrialError as error:
                return self._failure(error)
        return measured

    def cross_check(self, configs: Sequence[Config], depth: Depth) -> list[str | None]:
        self.require_proof()  # which may find that only other inputs than the declared ones tell anything
        if depth is Depth.WINNER:
            self._builders.wait(configs, Form.COVERAGE)
        with self._undisturbed():
            faults = self._further_inputs.faults(list(map(self._plan, configs)), depth)
            return faults if depth is Depth.LEADER else self._also.faults(configs, faults)

    def require_proof(self) -> None:
        self.require_usable_default()
        with self._on_device:
            if self.measure_default().ok and (fault := self._also.faults([self.default], [None])[0]):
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
        default, timeout_s = self._plan(self.default), self._launch_timeout_s
        return FurtherInputs(self._runner, self.space, default, self.measure_default().ok, timeout_s)

    @functools.cached_property
    def _also(self) -> AlsoTables:
        default, timeout_s = self.default if self.measure_default().ok else None, self._launch_timeout_s
        return AlsoTables(self._runner, self.space, self.device, default, max(timeout_s, _DEFAULTS_TIMEOUT_S))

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
        size = _TRACED_TOGETHER if source == "trace" else SOURCES[source].batch
        for config in configs if source == "trace" and len(configs) > 1 else ():
            self._builders.build(config, Form.TRACED)
        return [read for at in range(0, len(configs), size) for read in self._read(configs[at : at + size], source)]

    def source_fault(self, name: str) -> str | None:
        with self._on_device:
            return source_fault(self._runner, name, self.device)

    def beside_device[Result](self, job: Callable[[Device], Result]) -> Result:
        with self._undisturbed():
            return job(self.device)

    def measure_default(self) -> Measurement:
        """It runs before any other: it checks the arguments, and may be the answer that others are held to."""
        if self._default_measurement:
            return self._default_measurement
        with self._on_device:
            if self._default_measurement is None:
                self._default_measurement = self._set_up_fault or self._measure(self.default)
                if self._default_measurement.ok:
                    self._note_files()
                    self._mention_oddities(self._plan(self.default))
            return self._default_measurement

    @functools.cached_property
    def _set_up_fault(self) -> Measurement | None:
        """Builds the default, checks the space, and works out the answer."""
        default, *others = (self.space.written_plan(config, self.device) for config in (self.default, *self._assorted))
        try:
            self._runner.call("set_up", default, others, self._launch_timeout_s)
        except TrialError as error:
            return self._failure(error)
        return None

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
        self._owned.close()

    def _trial(
        self, config: Config, best_ms: float | None, built: Future[None] | None, abandoned: threading.Event
    ) -> Measurement:
        try:
            if built:
                built.result()
        except TrialError as error:
            return self._failure(error)
        self._builders.wait([config], Form.PLAIN)
        self.require_usable_default()
        with self._undisturbed():
            try:
                self._running = config
                if abandoned.is_set():
                    raise CancelledError
                measured = self._measure(config, best_ms)
            finally:
                self._running = None
            fault = measured.ok and self._further_inputs.trial_fault(self._plan(config))
        return measured.as_wrong(fault) if fault else measured

    def _measure(self, config: Config, best_ms: float | None = None, samples: int | None = None) -> Measurement:
        plan = self._plan(config)
        with self._undisturbed():
            try:
                measured: Measurement = self._runner.call("measure", plan, self._launch_timeout_s, best_ms, samples)
            except TrialError as error:
                return self._failure(error)
            if not self._timeout_s:
                self._timeout_s = max(_SHORTEST_TIMEOUT_S, _TIMES_THE_DEFAULT * max(measured.samples_ms) / 1000)
            return replace(measured, readings={"launch": launch_reading(plan, self.device), **measured.readings})

    def _read(self, configs: Sequence[Config], source: str) -> list[Reading]:
        if form := SOURCE_FORMS.get(source):
            self._builders.wait(configs, form)
        try:
            with self._undisturbed():
                return list(self._runner.call("count", list(map(self._plan, configs)), self._launch_timeout_s, source))
        except (UnavailableError, TrialError) as error:
            logger.debug("{} fails to count {} configurations: {}", source, len(configs), error)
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
