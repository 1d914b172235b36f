"""One built configuration on the device: launch it, verify it, time it."""

import contextlib
import functools
import statistics
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Literal

import cloudpickle

from autotune.backends import Buffer, Command, DeviceError, KernelArgument, Program, bound_arguments, least_local_bytes
from autotune.counters.sources import CacheSweep, Repeatable
from autotune.measure.buffers import GuardedBuffer
from autotune.measure.clock import Clock, Timed
from autotune.measure.compiler import source_of
from autotune.measure.energy import EnergyMeter, reading_s
from autotune.measure.samples import (
    are_alike,
    batch_size,
    enough,
    is_clear_loser,
    is_hopeless,
    is_steadily_behind,
    middle_mean,
    warm_up_runs,
)
from autotune.measure.setup import Setup
from autotune.measure.workload import Workload
from autotune.measurement import DamageError, Energy, Event, Status, TrialError
from autotune.space.plan import Plan
from autotune.workers.child import set_deadline

_SHORTEST_MS = 1e-6  # a launch that ends within the tick it began in still took some time
_AROUND_A_RUN_S = 2.0  # to restore buffers and sweep the cache
_NEEDS_NO_WARM_UP_MS = 100

Logged = tuple[Literal["launch", "transfer"], str, Timed]


class KernelInstance:
    """Counter sources see it as a `Launchable`."""

    def __init__(
        self,
        setup: Setup,
        clock: Clock,
        workload: Workload,
        plan: Plan,
        program: Program,
        timeout_s: float,
        sweep: CacheSweep | None,
    ) -> None:
        self.device, self.runtime, self.plan, self.program = setup.device, clock.runtime, plan, program
        self.clock = clock
        self.source_path, self.include_folders = source_of(plan, setup.source_path), setup.include_folders
        self.sweep, self._setup, self._workload, self._timeout_s = sweep, setup, workload, timeout_s
        self._events: list[Logged] = []
        with failing_as(Status.LAUNCH_ERROR, "the kernel cannot be created"):
            distinct = [program.kernel(launch.kernel) for launch in plan.distinct_launches]
            self.kernels = [distinct[launch.table] for launch in plan.launches]
            self._require_local_memory()
        with failing_as(Status.CRASHED, "the device failed"):
            workload.prepare(plan, self._run_as)

    @property
    def buffers(self) -> Mapping[str, Buffer]:
        return {name: buffer.data for name, buffer in self._workload.buffers.items()}

    def restore(self) -> None:
        self._workload.restore()

    def tolerance(self, buffer: str) -> tuple[float, float]:
        return self._workload.tolerance(buffer)[:2]

    def fault(self) -> str | None:
        fault = self._workload.fault(self.plan)
        return fault.reason if fault else None

    def arguments(self, launch: int) -> list[KernelArgument]:
        return bound_arguments(self.plan.launches[launch].arguments, self.buffers)

    def launch(self, launch: int) -> Command:
        kernel, plan = self.kernels[launch], self.plan.launches[launch]
        with failing_as(Status.LAUNCH_ERROR, f"the runtime refuses to launch {plan.kernel}"):
            if kernel.parameter_count != len(plan.passed):
                counts = f"{kernel.parameter_count} arguments, but {len(plan.passed)} are given"
                raise TrialError(Status.LAUNCH_ERROR, f"{plan.kernel} takes {counts}")
            return self.runtime.launch(kernel, plan.global_size, plan.local_size, self.arguments(launch), plan.offset)

    def repeatable(self) -> Repeatable:
        launches = [
            self.runtime.repeatable(kernel, plan.global_size, plan.local_size, self.arguments(at), plan.offset)
            for at, (kernel, plan) in enumerate(zip(self.kernels, self.plan.launches, strict=True))
        ]
        return Repeatable(launches, [buffer.restore for buffer in self._workload.in_place.values()])

    def run(self) -> None:
        for command in [self.launch(at) for at in range(len(self.kernels))]:
            command.wait()

    def warm_or_sweep(self) -> None:
        if self.sweep:
            self.sweep()
        else:
            self._sample(warm_up_runs(self._sample(1)))
            self._restore(self._workload.in_place)
        self.runtime.finish()

    def time_ms(self) -> float:
        self.restore()
        self.warm_or_sweep()
        return statistics.median(self._sample(1) for _ in range(3))

    def command(self) -> list[str]:
        job = self._setup.folder / "rerun"
        job.write_bytes(cloudpickle.dumps((self._setup, self.plan, self._timeout_s)))
        return [sys.executable, "-P", "-m", "autotune.measure.runner", str(job)]

    def _require_local_memory(self) -> None:
        """Some runtimes launch such a kernel all the same, and abort."""
        needed = max(map(least_local_bytes, self.kernels, self.plan.launches))
        limit = self.device.most_local_bytes
        if needed > limit + 64:  # NVIDIA's figure includes a few bytes of its own
            raise TrialError(Status.LAUNCH_ERROR, f"needs {needed} bytes of local memory; the device has {limit}")

    def run_once(self) -> float:
        """From restored inputs and poisoned outputs. Returns its time."""
        with failing_as(Status.CRASHED, "the device failed"):
            self._events = self._restore(self._workload.buffers)
            return self._run_watched()

    def verify(self) -> float:
        """Run once, and check. Returns that run's time."""
        time_ms = self.run_once()
        with failing_as(Status.CRASHED, "the device failed"):
            self._check("")
        return time_ms

    def time(self, best_ms: float | None, samples: int | None = None) -> list[float]:
        """Verify, then sample that many times, or until the time is known well enough."""
        time_ms = self.verify()
        if is_hopeless(time_ms, best_ms):
            return [time_ms]
        with failing_as(Status.CRASHED, "the device failed"):
            self._set_timing_deadline(1)
            if is_clear_loser(time_ms, best_ms) or (self.sweep and (best_ms or time_ms < _NEEDS_NO_WARM_UP_MS)):
                first_ms, time_ms = time_ms, self._sample(1)
                is_steady = self.sweep and is_steadily_behind(first_ms, time_ms, best_ms)
                if is_steady or is_clear_loser(min(first_ms, time_ms), best_ms):
                    return [time_ms]
                if self.sweep and best_ms and are_alike(first_ms, time_ms):
                    self._check("on a later run, ")
                    return [first_ms, time_ms]
            if runs := self._warm_up_runs(time_ms):
                self._set_timing_deadline(runs)
                time_ms = self._sample(runs)
            samples_ms: list[float] = []
            started, runs = time.perf_counter(), batch_size(time_ms)
            while len(samples_ms) != samples:
                self._set_timing_deadline(runs)
                samples_ms.append(self._sample(runs, recorded=not samples_ms))
                if not samples and enough(samples_ms, 1000 * (time.perf_counter() - started), best_ms):
                    break
            self._check("on a later run, ")  # a race, or state kept between launches
        return samples_ms

    def time_again(self, known_ms: float, inputs_intact: bool) -> float:
        """One more sample of a verified configuration. It starts from poisoned outputs, and its result is checked."""
        buffers, runs = self._workload.buffers, batch_size(known_ms)
        warm_up = self._warm_up_runs(known_ms)
        self._set_timing_deadline(warm_up + runs)
        with failing_as(Status.CRASHED, "the device failed"):
            self._restore({n: b for n, b in buffers.items() if b.plan.access != "read" or not inputs_intact})
            if warm_up:
                self._sample(warm_up)
            sample_ms = self._sample(runs, recorded=True)
            self._check("on a later run, ")
        return sample_ms

    def energy(self, meter: EnergyMeter) -> tuple[float, Energy]:
        """Its output is checked before the reading and after it. The time is that of the first run."""
        time_ms = max(_SHORTEST_MS, self.verify())
        set_deadline("having its energy read", 8 * (self._timeout_s * len(self.kernels) + reading_s(time_ms)))
        with failing_as(Status.CRASHED, "the device failed"):
            energy = meter.read(self.repeatable(), time_ms)
            self._check("on a later run, ")
        return time_ms, energy

    def _warm_up_runs(self, time_ms: float) -> int:
        return 0 if self.sweep or time_ms >= _NEEDS_NO_WARM_UP_MS else warm_up_runs(time_ms)

    def timeline(self) -> list[Event]:
        """The verified run and the first timed one."""
        events = [(kind, name, timed.stamps_ns) for kind, name, timed in self._events]
        origin = min(stamps[0] for _, _, stamps in events)
        return [Event(kind, name, *(stamp - origin for stamp in stamps)) for kind, name, stamps in events]

    def _restore(self, buffers: Mapping[str, GuardedBuffer]) -> list[Logged]:
        return [("transfer", f"restore {name}", self.clock.timed(buffer.restore)) for name, buffer in buffers.items()]

    def _timed_launch(self, launch: int) -> Timed:
        return self.clock.timed(functools.partial(self.launch, launch))

    def _set_timing_deadline(self, runs: int) -> None:
        set_deadline("being timed", self._timeout_s * len(self.kernels) + runs * _AROUND_A_RUN_S)

    def _check(self, when: str) -> None:
        if fault := self._workload.fault(self.plan):
            self._workload.forget()
            raise type(fault)(fault.status, when + fault.reason)

    def _run_as(self, plan: Plan) -> None:
        """A plan that differs from its own at most in the values of its scalars."""
        own, self.plan = self.plan, plan
        try:
            self._run_watched()
        finally:
            self.plan = own

    def _run_watched(self) -> float:
        """One launch at a time, so that a fault is laid at the right kernel."""
        set_deadline("restoring the buffers", None)
        self.runtime.finish()
        total_ms = 0.0
        for at, launch in enumerate(self.plan.launches):
            set_deadline("compiling", self._setup.compile_timeout_s)
            timed = self._timed_launch(at)
            timed.command.wait_until_compiled()
            set_deadline(f"running {launch.kernel}", self._timeout_s)
            timed.command.wait()
            self._events.append(("launch", launch.kernel, timed))
            total_ms += (time_ms := timed.duration_ms)
            if time_ms > 1000 * self._timeout_s:
                raise TrialError(Status.TIMEOUT, f"{launch.kernel} ran for longer than {self._timeout_s:.3g} s")
        return total_ms

    def _sample(self, runs: int, recorded: bool = False) -> float:
        batch, in_place = [], self._workload.in_place
        for run in range(runs):
            restores = self._restore(in_place)
            if self.sweep:
                self.sweep()
            batch.append([self._timed_launch(at) for at in range(len(self.kernels))])
            if recorded and run == 0:
                self._events += restores
                self._events += [("launch", p.kernel, e) for p, e in zip(self.plan.launches, batch[0], strict=True)]
        batch[-1][-1].command.wait()
        return max(_SHORTEST_MS, middle_mean([sum(timed.duration_ms for timed in run) for run in batch]))


@contextlib.contextmanager
def failing_as(status: Status, what: str) -> Iterator[None]:
    try:
        yield
    except DeviceError as error:
        raise (DamageError if status is Status.CRASHED else TrialError)(status, f"{what}: {error}") from None
