"""Counters on any device, from a rewritten kernel that logs a few work-groups. See docs/tracing.md."""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from autotune.backends import DeviceError, Program, Runtime
from autotune.counters.sources import Launchable, UnavailableError
from autotune.device import Device
from autotune.measurement import Reading
from autotune.source import SourceError
from autotune.source.front_end import FrontEnd
from autotune.source.syntax import Node, Parsed, deep_trees, reachable
from autotune.space.plan import Plan
from autotune.trace.checking import CheckedTrace, checked_trace
from autotune.trace.coverage import AccessMarks, CoverageLauncher, coverage_of
from autotune.trace.launcher import Launcher, Traced, TracedKernels
from autotune.trace.outputs import gather_kernel
from autotune.trace.reading import reading_of
from autotune.trace.rewrite import Rewritten, rewrite
from autotune.trace.sampling import sampled_launches
from autotune.trace.saved import made_once

_ANALYSING_THREADS = 4


@dataclass(frozen=True)
class Traceable:
    """What it takes to build a traced kernel, which needs no buffers."""

    runtime: Runtime
    plan: Plan
    source_path: Path
    include_folders: list[Path]
    build: Callable[[], Program]

    @property
    def program(self) -> Program:
        return self.build()


class Tracer:
    """It leaves what it makes of a source beside that source, whose includes must then not change."""

    def prebuild(self, given: Traceable, coverage: bool) -> None:
        """For another worker. A work-group size that the runtime chooses is known only there."""
        with contextlib.suppress(UnavailableError), _tracing():
            kernels, head = self._kernels(given), (CoverageLauncher if coverage else Launcher).head
            for name, local_size in ((x.kernel, x.local_size) for x in given.plan.distinct_launches if x.local_size):
                kernels.built(name, head, local_size, kernels.programs[name].map.sees_sub_groups)
            gather_kernel(cast(Hashable, given.runtime))

    def read(self, instance: Launchable) -> Reading:
        with _tracing():
            return reading_of(_traces(instance, self._kernels(instance)), instance.plan, instance.device)

    def read_all(self, instances: Iterable[Launchable]) -> list[Reading]:
        """One's logs are analysed while the next runs. That is most of the cost, and numpy lets threads share it."""
        analyses: list[Future[Reading]] = []
        with ThreadPoolExecutor(_ANALYSING_THREADS) as threads:
            for instance in instances:
                wait(analyses[:-_ANALYSING_THREADS])  # or logs would pile up
                try:
                    with _tracing():
                        traces = _traces(instance, self._kernels(instance))
                    analyses.append(threads.submit(reading_of, traces, instance.plan, instance.device))
                except UnavailableError as error:
                    analyses.append(failed := Future[Reading]())
                    failed.set_exception(error)
        return list(map(_or_note, analyses))

    def coverage(self, instance: Launchable, inputs: Sequence[str]) -> AccessMarks:
        with _tracing():
            kernels, launches = self._kernels(instance), range(len(instance.plan.launches))
            return coverage_of(instance, [CoverageLauncher(instance, index, kernels) for index in launches], inputs)

    def _kernels(self, instance: Launchable | Traceable) -> Traced:
        if instance.runtime.device.backend == "cuda":
            from autotune.trace.ptx import instrumented_kernels  # it needs the `nvidia` extra

            return instrumented_kernels(instance.runtime, instance.program, instance.plan, instance.source_path)
        plan, path, predefined = instance.plan, instance.source_path, instance.runtime.predefined_macros
        front_end = FrontEnd(
            path, instance.include_folders, plan.options, plan.macros, predefined, origins=plan.origins
        )

        def rewritten() -> dict[str, Rewritten]:
            declarations = _without_errors(front_end.parsed, plan.kernel_names)
            return {name: rewrite(declarations, name) for name in plan.kernel_names}

        facts = path.read_bytes(), path.name, plan.build_options, plan.origins, plan.kernel_names
        return TracedKernels(instance.runtime, made_once(path, facts, rewritten), front_end.flags)


def open_source(device: Device) -> Tracer:
    return Tracer()


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    try:
        with deep_trees():
            yield
    except SourceError as error:
        raise UnavailableError(str(error)) from None
    except DeviceError as error:
        raise UnavailableError(f"the traced kernel did not run: {error}") from error


def _without_errors(parsed: Parsed, kernels: Iterable[str]) -> list[Node]:
    """A function that none of the kernels calls is dropped, and so need not parse."""
    for location, message in parsed.source.errors:
        raise SourceError(f"{location}: {message}")
    errors = parsed.errors
    with contextlib.suppress(SourceError):  # an error may have hidden a kernel
        used = {function for kernel in kernels for function in reachable(parsed.declarations, kernel)}
        unused = [node.body for node in parsed.declarations if node.body and node not in used]
        errors = [error for error in errors if not any(error in parsed.errors_in(body) for body in unused)]
    for error in errors:
        raise SourceError(f"{parsed.source.location(error.offset)}: the tracer cannot read this: {error.message}")
    return parsed.declarations


def _traces(instance: Launchable, kernels: Traced) -> dict[int, CheckedTrace]:
    """Up to the first launch whose output contradicts the plain kernel's."""
    sampled, traces = sampled_launches(instance.plan.launches), dict[int, CheckedTrace]()
    instance.restore()
    for index in range(len(instance.plan.launches)):
        if index not in sampled:
            instance.launch(index)
            continue
        traces[index] = checked_trace(instance, Launcher(instance, index, kernels))
        if traces[index].output.contradicts:
            break
    return traces


def _or_note(analysis: Future[Reading]) -> Reading:
    try:
        return analysis.result()
    except UnavailableError as error:
        return Reading(note=str(error))
