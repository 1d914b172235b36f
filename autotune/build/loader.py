"""For Python applications: the winner for a queue's device, built and ready to launch. It never tunes."""

import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pyopencl as cl

from autotune.build.formula import Sizes, distance
from autotune.build.job import Job, StaleError, current_kernel, place
from autotune.build.lock import NAME, read_lock
from autotune.config import Config, Value
from autotune.device.opencl import describe
from autotune.errors import InputError, NoResultError, suggestion
from autotune.hardware import Device
from autotune.space.enumeration import Enumeration
from autotune.space.formats import load_any_space
from autotune.space.model import Space
from autotune.space.plan import Argument, BufferArgument, LocalArgument, Plan, quoted

Match = Literal["exact", "nearest", "default"]
Tuned = list[tuple[Sizes, Config]]


class TunedKernel:
    """Call it with the space's buffers by name. It supplies scalars, local memory and scratch buffers itself."""

    def __init__(self, queue: cl.CommandQueue, space: Space, plan: Plan, match: Match) -> None:
        self.queue, self.plan, self.config, self.match = queue, plan, plan.config, match
        self.program = _program(queue, space, plan)
        self.kernels = [cl.Kernel(self.program, launch.kernel) for launch in plan.launches]
        self._scratch = {
            name: cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, buffer.bytes)
            for name, buffer in plan.buffers.items()
            if buffer.access == "scratch"
        }

    def __call__(self, /, wait_for: Sequence[cl.Event] = (), **given: Any) -> cl.Event:
        """Enqueues every launch, and returns the last one's event."""
        buffers = self._scratch | {name: self._buffer(name, buffer) for name, buffer in given.items()}
        if missing := [name for name in self.plan.buffers if name not in buffers]:
            raise InputError(f"the kernel also needs {', '.join(missing)}; pass each buffer by its name")
        arrays = [array for array in given.values() if hasattr(array, "events")]
        events = [*wait_for, *(event for array in arrays for event in array.events)]
        for kernel, launch in zip(self.kernels, self.plan.launches, strict=True):
            kernel.set_args(*(_argument(argument, buffers) for argument in launch.arguments))
            events = [
                cl.enqueue_nd_range_kernel(self.queue, kernel, launch.global_size, launch.local_size, None, events)
            ]
        for array in arrays:
            array.add_event(events[0])
        return events[0]

    def _buffer(self, name: str, given: Any) -> Any:
        if name not in self.plan.buffers:
            raise InputError(f"the space has no buffer {name!r}; {suggestion(name, self.plan.buffers)}")
        wanted, buffer = self.plan.buffers[name], getattr(given, "base_data", given)
        if not isinstance(buffer, cl.MemoryObjectHolder):
            raise InputError(f"{name} is a {type(given).__name__}; pass a pyopencl Buffer or Array")
        if buffer is not given:
            if given.offset or not given.flags.forc:
                raise InputError(f"{name} is a view into another array; pass a contiguous copy")
            if given.dtype.kind in "iuf" and given.dtype != wanted.element.dtype:
                raise InputError(f"{name} holds {given.dtype}, but the space says {wanted.element}; convert it")
        if (size := getattr(given, "nbytes", buffer.size)) < wanted.bytes:
            raise InputError(f"{name} has {size} bytes, but these sizes need {wanted.bytes}; load it for your sizes")
        return buffer


def load_kernel(
    space: str | Path | Space,
    queue: cl.CommandQueue,
    sizes: Mapping[str, Value] | None = None,
    *,
    defines: Mapping[str, Value] | None = None,
    lock: str | Path | None = None,
    db: str | Path | None = None,
    exact: bool = False,
) -> TunedKernel:
    """The lock file's winner at these sizes, else the database's, else the nearest that is valid, else the default.

    With `exact`, the last two are an error. `lock` is by default the nearest one at or above the space file.
    """
    if isinstance(space, Space) and (sizes or defines):
        raise InputError("this space is already read; give the sizes and defines where it is loaded or defined")
    loaded = space if isinstance(space, Space) else load_any_space(space, sizes, defines)
    device = describe(0, queue.device)
    tuned, default_is_sound = ([], True) if isinstance(space, Space) else _locked(space, defines or {}, lock, device)
    if loaded.sizes not in (at for at, _ in tuned):
        tuned += _cached(loaded, device, db)
    config, match = _choice(loaded, device, tuned)
    if match != "exact" and (exact or (match == "default" and not default_is_sound)):
        raise NoResultError(f"{loaded.name} has no winner {place(device.name, loaded.sizes)}; run `autotune build`")
    return TunedKernel(queue, loaded, loaded.plan(config, device), match)


def _locked(
    space: str | Path, defines: Mapping[str, Value], lock: str | Path | None, device: Device
) -> tuple[Tuned, bool]:
    """The device's winners, and whether the default was right wherever it was tried."""
    if lock and not Path(lock).is_file():
        raise InputError(f"there is no lock file {lock}; check the path, or make it with `autotune build`")
    nearby = [folder / NAME for folder in (*Path(space).resolve().parents, Path())]
    for job in (Job(space, defines=defines, lock=path) for path in ([Path(lock)] if lock else nearby)):
        if read_lock(Path(job.lock)).kernel(*job.key):
            try:
                kernel = current_kernel(job)
            except StaleError as error:
                warnings.warn(f"{job.lock} is stale, and is not used: {error.reason}", stacklevel=3)
                break
            current = list(filter(kernel.is_current, kernel.winners))
            tuned = [(winner.sizes, winner.formula.config) for winner in current if winner.device == device.name]
            return tuned, all(winner.default_ms for winner in current)
    return [], True


def _cached(space: Space, device: Device, db: str | Path | None) -> Iterator[tuple[Sizes, Config]]:
    """The winners of studies of this very source, device and driver, the latest first."""
    from autotune.study.store import Store  # sqlite-utils takes half a second to load

    with Store(db) as store:
        for study in store.summaries():
            sizes = study.description.sizes
            same_names = sizes.keys() == space.sizes.keys()
            if study.ending and same_names and study.identity == replace(space, sizes=sizes).identity(device):
                yield sizes, study.ending.best.config


def _choice(space: Space, device: Device, tuned: Tuned) -> tuple[Config, Match]:
    enumeration = Enumeration(space, device)
    for sizes, config in sorted(tuned, key=lambda pair: (pair[0] != space.sizes, distance(pair[0], space.sizes))):
        if _is_valid(config, enumeration):
            return config, "exact" if sizes == space.sizes else "nearest"
    return enumeration.default, "default"


def _is_valid(config: Config, enumeration: Enumeration) -> bool:
    try:
        return enumeration.completed(config, "the winner") == config
    except (InputError, ValueError):  # a constraint fails, or a value has left its list
        return False


def _program(queue: cl.CommandQueue, space: Space, plan: Plan) -> cl.Program:
    with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
        home = space.source.write(Path(folder)).parent
        folders = [home, *((home / name).resolve() for name in space.source.include_folders)]
        includes = [f"-I{quoted(path.as_posix())}" for path in folders] if len(space.source.files) > 1 else []
        # The folder's name is new each time, so pyopencl's cache would only grow.
        cache: Any = False if includes else None
        program = cl.Program(queue.context, space.source.text)
        program.build([*includes, *plan.build_options], [queue.device], cache)
    return program


def _argument(argument: Argument, buffers: Mapping[str, cl.MemoryObjectHolder]) -> Any:
    if isinstance(argument, BufferArgument):
        return buffers[argument.name]
    return cl.LocalMemory(argument.bytes) if isinstance(argument, LocalArgument) else argument.data
