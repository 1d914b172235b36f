"""What a study tunes: a space on a device, or a recording that stands in for both."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from autotune.config import Config, Value, config_text, define_options, macro_text
from autotune.counters.derived import memory_peak
from autotune.counters.static import launch_reading
from autotune.device import Device, Language
from autotune.device.sharing import device_lock
from autotune.errors import InputError, NoResultError, suggestion
from autotune.formats import is_recording, load_any_space, read_any_recording
from autotune.formats.recording import Recording, recorded_counters
from autotune.measure import Evaluator, Form
from autotune.measure.buffers import require_room
from autotune.measure.deviceless import device_for
from autotune.measure.evaluator import DeviceEvaluator
from autotune.measure.rewriting import rewritable
from autotune.measurement import Depth, Measurement, Reading, Status
from autotune.options import COMPILE_TIMEOUT_S, Rewrites
from autotune.prior.model import RewritePrior
from autotune.prior.recorded import recorded_prior
from autotune.source.files import language_of_space
from autotune.space.candidates import Candidates
from autotune.space.enumeration import Enumeration
from autotune.space.model import Space
from autotune.space.plan import LaunchPlan
from autotune.space.reader import Overrides, bundled_spaces, listed_value
from autotune.store.records import Description, LaunchSizes, Recipe
from autotune.study.priors import rewrite_prior

_ASSORTED = 24


@dataclass(frozen=True)
class Target:
    """The arguments that say what to run, and where."""

    space: str | Path | Space
    device: str | int | Device | None = None
    sizes: Overrides = None
    defines: Overrides = None
    timeout_s: float | None = None
    compile_timeout_s: float = COMPILE_TIMEOUT_S
    rewrites: Rewrites = None

    @property
    def language(self) -> Language:
        return self.space.source.language if isinstance(self.space, Space) else language_of_space(Path(self.space))


class DeviceProblem:
    def __init__(self, target: Target) -> None:
        self.timeouts_s = target.timeout_s, target.compile_timeout_s
        if not all(limit is None or limit > 0 for limit in self.timeouts_s):
            raise InputError("a timeout is a number of seconds above 0")
        if isinstance(target.space, Space) and (target.sizes or target.defines):
            raise InputError("this space is already read; give the sizes and defines where it is loaded or defined")
        given = target.space
        space = given if isinstance(given, Space) else load_any_space(given, target.sizes, target.defines)
        self.device = device_for(space, target.device)
        self.space = space = rewritable(space, self.device, target.rewrites)
        self._enumeration = Enumeration(space, self.device)
        self.candidates: Candidates = self._enumeration.candidates
        self.default = self._enumeration.default
        require_room(space, plan := space.plan(self.default, self.device), self.device)
        self.identity = space.identity(self.device)
        self.description = replace(
            _description(space.name, self.candidates, self.default, given),
            sizes=space.sizes,
            defines=dict(target.defines or {}),
            source=space.source.name,
            files=space.source.files,
            cache="cold" if space.is_cold(self.device) else "warm",
            has_own_answer=bool(space.reference or space.verify or space.has_recorded_answer),
            rewrites={name: space.declined.get(name) for name in space.rewrites},
            launch=self._sizes(plan.launches[plan.largest_launch]) if space.rewrites else None,
        )

    def prior(self, as_written: Measurement, peaks: Mapping[str, float], use_counters: bool) -> RewritePrior | None:
        return rewrite_prior(self.description, self.candidates, self.device, peaks, as_written, use_counters)

    def roofline_ms(self, config: Config, peaks: Mapping[str, float]) -> float:
        """The least time that the launches, and the space's `bytes` and `flops`, can take. 0 without the peaks."""
        if not peaks.keys() >= {"read_gb_per_s", "copy_gb_per_s", "cache_gb_per_s", "float_gflop_per_s", "launch_us"}:
            return 0
        plan = self.space.written_plan(config, self.device)
        stored = sum(buffer.bytes for buffer in plan.buffers.values() if buffer.is_output)
        memory = memory_peak({"problem_bytes": plan.bytes or 0, "store_footprint_bytes": stored}, peaks)
        moving_ns = (plan.bytes or 0) / (memory if self.description.cache == "cold" else peaks["cache_gb_per_s"])
        return max(moving_ns, (plan.flops or 0) / peaks["float_gflop_per_s"], 1000 * peaks["launch_us"]) / 1e6

    def evaluator(self) -> Evaluator:
        rows = self.candidates.rows
        assorted = rows[np.random.default_rng(0).choice(len(rows), min(len(rows), _ASSORTED), replace=False)]
        configs = list(map(self.candidates.config, assorted))
        return DeviceEvaluator(self.space, self.device, self.default, *self.timeouts_s, configs)

    def still_has(self, files_read: Mapping[str, str]) -> bool:
        return self.space.still_has(files_read)

    def config(self, given: Mapping[str, Value], base: Config, where: str) -> Config:
        return self._enumeration.completed(base | listed_config(given, self.candidates.parameters, where), where)

    def recipe(self, config: Config) -> Recipe:
        plan = self.space.plan(config, self.device)
        own = plan.as_written if plan.own_source else plan  # a new shape alone suits the user's source
        written = self._sizes(plan.as_written.distinct_launches[plan.rewritten.table]) if plan.rewritten else None
        launches = list(map(self._sizes, own.distinct_launches))
        in_templates = {
            n: macro_text(value) for n, value in own.values.items() if n in self.space.source.template_parameters
        }
        return Recipe(own.macros, own.build_options, launches, plan.rewritten, written, in_templates)

    def _sizes(self, launch: LaunchPlan) -> LaunchSizes:
        shared_bytes = launch.local_argument_bytes if self.space.source.language == "cuda" else None
        return LaunchSizes(launch.kernel, list(launch.global_size), list(launch.local_size or ()) or None, shared_bytes)

    def refreshed(self, config: Config, measurement: Measurement) -> Measurement:
        """With the space's `bytes` and `flops` as they are now. Editing those spoils no measurement."""
        launch = launch_reading(self.space.plan(config, self.device), self.device)
        return (
            replace(measurement, readings=measurement.readings | {"launch": launch}) if measurement.ok else measurement
        )

    def lock(self) -> contextlib.AbstractContextManager[None]:
        return device_lock(self.device)


class RecordingEvaluator:
    capacity = 1
    repeats = shares_cores = False

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def start(self, trials: int) -> None:
        """It is ready at once."""

    def prepare_sources(self, names: Sequence[str]) -> None:
        """It has none."""

    def prebuild(self, configs: Sequence[Config], form: Form) -> None:
        """Nothing is built."""

    def abandon(self, configs: Sequence[Config]) -> None:
        """Each has ended by the time that it is submitted."""

    def submit(self, config: Config, best_ms: float | None = None) -> Future[Measurement]:
        future: Future[Measurement] = Future()
        future.set_result(self.retime(config))
        return future

    def retime(self, config: Config) -> Measurement:
        status, time_ms, columns = self._recording.lookup(config)
        readings = {"recording": Reading(recorded_counters(columns))}
        if time_ms is None:
            return Measurement(status, "as recorded", readings=readings)
        return Measurement(Status.OK, None, time_ms, [time_ms], readings)

    def read_energy(self, config: Config) -> Measurement:
        raise NoResultError("a recording has no device to measure")

    def cross_check(self, configs: Sequence[Config], depth: Depth) -> list[str | None]:
        return [None] * len(configs)

    def count(self, configs: Sequence[Config], source: str) -> list[Reading]:
        return [Reading(note=self.source_fault(source)) for _ in configs]

    def source_fault(self, name: str) -> str:
        return "a recording has only the counters in its file"

    def beside_device[Result](self, job: Callable[[Device], Result]) -> Result:
        raise NoResultError("a recording has no device to measure")

    def require_usable_default(self) -> None:
        """Each row's status stands by itself."""

    def require_proof(self) -> None:
        """Its tuner did the verifying."""

    def files_read(self) -> dict[str, str]:
        return {}

    def close(self) -> None:
        """It holds nothing open."""


class RecordedProblem:
    timeouts_s = None, COMPILE_TIMEOUT_S

    def __init__(self, target: Target, recording: Recording) -> None:
        if target.sizes or target.defines:
            raise InputError(f"{target.space} is a recording, made at one size; leave out --size and --define")
        if target.rewrites:
            raise InputError(f"{target.space} is a recording, which has no source; leave out --rewrites")
        self._recording = recording
        self.device = Device(f"recording of {recording.name}", "recording")
        self.candidates, self.default, self.identity = recording.candidates, recording.default, recording.digest
        self.description = _description(recording.name, self.candidates, self.default, target.space)

    def prior(self, as_written: Measurement, peaks: Mapping[str, float], use_counters: bool) -> RewritePrior | None:
        return recorded_prior(self._recording, use_counters)

    def roofline_ms(self, config: Config, peaks: Mapping[str, float]) -> float:
        return 0

    def evaluator(self) -> Evaluator:
        return RecordingEvaluator(self._recording)

    def still_has(self, files_read: Mapping[str, str]) -> bool:
        return True

    def config(self, given: Mapping[str, Value], base: Config, where: str) -> Config:
        config = base | listed_config(given, self.candidates.parameters, where)
        if config not in self.candidates:
            raise InputError(
                f"{where}: the recording has no row for {config_text(config)}; change another parameter too"
            )
        return config

    def recipe(self, config: Config) -> Recipe:
        macros = {name: macro_text(value) for name, value in config.items()}
        return Recipe(macros, define_options(macros))

    def refreshed(self, config: Config, measurement: Measurement) -> Measurement:
        return measurement

    def lock(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


Problem = DeviceProblem | RecordedProblem


def open_problem(target: Target) -> Problem:
    if is_recording(target.space):
        return RecordedProblem(target, read_any_recording(Path(str(target.space))))
    return DeviceProblem(target)


def _description(name: str, candidates: Candidates, default: Config, given: str | Path | Space) -> Description:
    parameters = {parameter: list(values) for parameter, values in candidates.parameters.items()}
    path = None
    if not isinstance(given, Space):
        is_bundled = str(given) in bundled_spaces() and not Path(given).is_file()
        path = str(given if is_bundled else Path(given).resolve())
    return Description(name, parameters, default, candidates.count, not candidates.complete, path)


def listed_config(given: Mapping[str, Value], parameters: Mapping[str, Sequence[Value]], where: str) -> Config:
    for name in given.keys() - parameters.keys():
        raise InputError(f"{where}: unknown parameter {name!r}; {suggestion(name, parameters)}")
    return {name: listed_value(value, parameters[name], f"{where}: {name}") for name, value in given.items()}
