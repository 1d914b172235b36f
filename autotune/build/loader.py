"""For Python applications: the winner for a queue's device, built and ready to launch."""

import functools
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyopencl as cl

from autotune.backends import bound_arguments
from autotune.backends.opencl.arguments import Enqueuer
from autotune.backends.opencl.discovery import describe
from autotune.build.first_use import as_workers_see, callers_inputs, on_arrays, require_one_layout, tuned_plan
from autotune.build.job import Job, StaleError, current_kernel, place
from autotune.build.lock import NAME, Sizes, distance, read_lock
from autotune.config import Config, Value, config_key, quoted
from autotune.device import Device
from autotune.errors import InputError, NoResultError, suggestion
from autotune.files import leave_receipt, receipt
from autotune.formats import load_any_space
from autotune.measure.inputs import Arrays, as_stored, filled, from_stored, host_shape, starts_filled
from autotune.options import TuneOptions
from autotune.rewritten import REWRITES, RewrittenKernel, rewrite_of
from autotune.space.enumeration import Enumeration
from autotune.space.model import Space
from autotune.space.plan import BufferArgument, Plan

Match = Literal["exact", "nearest", "default"]
Tuned = list[tuple[Sizes, Config, RewrittenKernel | None]]


class TunedKernel:
    """Call it with the space's buffers by name. It supplies scalars, local memory and scratch buffers itself."""

    def __init__(
        self,
        queue: cl.CommandQueue,
        space: Space,
        plan: Plan,
        match: Match,
        tune: Callable[[Arrays], Plan] | None = None,
    ) -> None:
        """`tune` gives the plan to use instead, from the inputs of the first call."""
        self.queue, self.context = queue, queue.context  # on Intel's runtime a queue does not keep it alive
        self._space, self._tune, self._tuning = space, tune, threading.Lock()
        self.fallbacks = 0  # calls whose buffers overlapped, so that the kernel ran as written
        self._enqueuer, self._has_images = Enqueuer(queue), space.has_images
        self._last_call: list[cl.Event] = []
        self._use(plan, match)

    def _use(self, plan: Plan, match: Match) -> None:
        space, self.plan, self.config, self.match = self._space, plan, plan.config, match
        self.program, self.kernels = _built(self.queue, space, plan)
        self._scratch = {
            name: cl.Buffer(self.context, cl.mem_flags.READ_WRITE, buffer.bytes)
            for name, buffer in plan.buffers.items()
            if buffer.access == "scratch"
        }
        # What the kernel was verified to start from, in buffers whose contents are not the caller's input.
        self._fills = {
            name: cl.Buffer(
                self.context,
                cl.mem_flags.COPY_HOST_PTR,
                hostbuf=as_stored(filled(name, spec, plan.buffers[name]), plan.buffers[name]),
            )
            for name, spec in space.buffers.items()
            if starts_filled(spec)
            and (spec.access == "scratch" or (spec.access == "write" and isinstance(spec.fill, int | float)))
        }

    def __call__(self, /, wait_for: Sequence[cl.Event] = (), **given: Any) -> cl.Event:
        """Enqueues every launch, and returns the last one's event."""
        buffers = self._scratch | {name: self._buffer(name, buffer) for name, buffer in given.items()}
        if missing := [name for name in self.plan.buffers if name not in buffers]:
            raise InputError(f"the kernel also needs {', '.join(missing)}; pass each buffer by its name")
        for name in (name for name in self._fills if list(buffers.values()).count(buffers[name]) > 1):
            raise InputError(
                f"{name} is filled before each call, which would wipe another argument; pass its own buffer"
            )
        arrays = [array for array in given.values() if hasattr(array, "events")]
        events = [*wait_for, *(event for array in arrays for event in array.events), *self._last_call]
        if self._tune:
            self._tune_on(buffers, events)
            return self(wait_for, **given)
        for name, fill in self._fills.items():
            events = [cl.enqueue_copy(self.queue, buffers[name], fill, byte_count=fill.size, wait_for=events)]
        plan, kernels = (self.plan, self.kernels) if self._holds(buffers) else (self.plan.as_written, self._as_written)
        self.fallbacks += plan is not self.plan
        for launch in plan.launches:
            sizes, kernel = (launch.global_size, launch.local_size, launch.offset), kernels[launch.table]
            events = [self._enqueuer.enqueue(kernel, sizes, bound_arguments(launch.arguments, buffers), events)[1]]
        for array in arrays:
            array.add_event(events[0])
        self._last_call = (
            events if self._scratch or self._has_images else []
        )  # an out-of-order queue would let two calls share them
        return events[0]

    def _tune_on(self, buffers: Mapping[str, Any], events: list[cl.Event]) -> None:
        """On copies, in processes of its own, so that a faulty configuration cannot harm the application."""
        with self._tuning:
            if not self._tune:
                return
            arrays = {}
            for name in (name for name in callers_inputs(self._space) if not isinstance(buffers[name], cl.Image)):
                wanted = self.plan.buffers[name]
                cl.enqueue_copy(self.queue, stored := np.empty(wanted.bytes, np.uint8), buffers[name], wait_for=events)
                arrays[name] = from_stored(stored.view(wanted.element.dtype), wanted)
            self.queue.finish()  # its other work would disturb the timing
            self._use(self._tune(arrays), "exact")
            self._tune = None

    @functools.cached_property
    def _as_written(self) -> list[cl.Kernel]:
        return _built(self.queue, self._space, self.plan.as_written)[1]

    @functools.cached_property
    def _apart(self) -> set[tuple[str, str]]:
        """The one assumption that a caller can break, since the space gives the scalars and sizes."""
        if not (rewritten := self.plan.rewritten):
            return set()
        launches = (x for x in self.plan.launches if x.table == rewritten.table)
        pairs = ((x.arguments[i], x.arguments[j]) for x in launches for i, j in rewritten.assumptions.apart)
        named = ((a.name, b.name) for a, b in pairs if isinstance(a, BufferArgument) and isinstance(b, BufferArgument))
        return {(one, two) for one, two in named if one != two}

    def _holds(self, buffers: Mapping[str, Any]) -> bool:
        extents = {name: _extent(buffers[name]) for name in set().union(*self._apart)}
        pairs = ((extents[one], extents[two]) for one, two in self._apart)
        return not any(a[0] == b[0] and a[1] < b[2] and b[1] < a[2] for a, b in pairs)

    def _buffer(self, name: str, given: Any) -> Any:
        if name not in self.plan.buffers:
            raise InputError(f"the space has no buffer {name!r}; {suggestion(name, self.plan.buffers)}")
        wanted, buffer = self.plan.buffers[name], getattr(given, "base_data", given)
        if not isinstance(buffer, cl.MemoryObjectHolder):
            raise InputError(f"{name} is a {type(given).__name__}; pass a pyopencl Buffer or Array")
        if buffer is not given:
            if given.offset or not given.flags.c_contiguous:
                raise InputError(f"{name} is a view, or is in Fortran order; pass a contiguous copy in C order")
            if given.dtype.kind in "iuf" and given.dtype != wanted.element.dtype:
                raise InputError(f"{name} holds {given.dtype}, but the space says {wanted.element}; convert it")
            shape = (
                host_shape(wanted) if given.dtype.kind in "iuf" and not wanted.element.has_unused_lane else wanted.shape
            )
            if given.ndim == len(shape) and given.shape[1:] != shape[1:]:  # its rows would be read at the wrong pitch
                raise InputError(
                    f"{name} has the shape {given.shape}, but these sizes need {shape}; load it for your sizes"
                )
        if isinstance(buffer, cl.Image):
            return self._image(name, buffer)
        if (size := getattr(given, "nbytes", buffer.size)) < wanted.bytes:
            raise InputError(f"{name} has {size} bytes, but these sizes need {wanted.bytes}; load it for your sizes")
        return buffer

    def _image(self, name: str, given: Any) -> Any:
        arguments = (a for launch in self.plan.launches for a in launch.arguments if isinstance(a, BufferArgument))
        wanted = next((argument.image for argument in arguments if argument.name == name), None)
        if not wanted or name in self._fills:
            raise InputError(f"{name} is an image, but the space needs a buffer there; pass a Buffer or Array")
        extents = [given.array_size, given.depth, given.height, given.width]
        found = (given.format.channel_order, given.format.channel_data_type), tuple(filter(None, extents))
        if found != (wanted.format.codes, wanted.shape):
            form = f"{wanted.format.order} {wanted.format.channel_type} image of the shape {wanted.shape}"
            raise InputError(f"{name} must be a {form}; convert it, or load the kernel for your sizes")
        return given


def _extent(memory: Any) -> tuple[int, int, int]:
    """The buffer that it lies in, or 0 for the host's memory, and its first byte and its end there."""
    if parent := memory.associated_memobject:
        root, begin, end = _extent(parent)
        if isinstance(memory, cl.Image):
            return root, begin, end
        return root, begin + memory.offset, begin + memory.offset + memory.size
    if memory.flags & cl.mem_flags.USE_HOST_PTR:
        begin = memory.get_host_array((1,), np.uint8).ctypes.data
        return 0, begin, begin + memory.size
    return memory.int_ptr, 0, memory.size


def load_kernel(
    space: str | Path | Space,
    queue: cl.CommandQueue,
    sizes: Mapping[str, Value] | None = None,
    *,
    defines: Mapping[str, Value] | None = None,
    lock: str | Path | None = None,
    db: str | Path | None = None,
    exact: bool = False,
    tune: bool | TuneOptions = False,
) -> TunedKernel:
    """The lock file's winner at these sizes, else the database's, else the nearest winner, else the default.

    The last two are first verified at these sizes, in a process of their own; with `exact` they are an error.
    With `tune` the first call tunes instead, and the database keeps that winner.
    `lock` is by default the nearest one at or above the space file.
    """
    if isinstance(space, Space) and (sizes or defines):
        raise InputError("this space is already read; give the sizes and defines where it is loaded or defined")
    try:
        _context, device = queue.context, describe(0, queue.device)
    except cl.Error:
        raise InputError("the queue's context is gone; keep it in a variable until load_kernel returns") from None
    options = tune if isinstance(tune, TuneOptions) else TuneOptions()
    options = replace(options, db=db or options.db)
    loaded = space if isinstance(space, Space) else load_any_space(space, sizes, defines)
    tuned, verified = ([], []) if isinstance(space, Space) else _locked(space, defines or {}, lock, device)
    if loaded.sizes not in (at for at, _, _ in tuned):
        tuned += _cached(loaded, device, options.db)
    enumeration = Enumeration(loaded, device)
    tuned.sort(key=lambda pair: (pair[0] != loaded.sizes, distance(pair[0], loaded.sizes)))
    valid = [one for one in tuned if _is_valid(_own(one[1], loaded), enumeration)]
    if valid and valid[0][0] == loaded.sizes:
        _, config, rewritten = valid[0]
        plan = loaded.written_plan(config, device)
        return TunedKernel(queue, loaded, plan.with_rewritten(rewritten) if rewritten else plan, "exact")
    if tune:
        require_one_layout(loaded)
        default = loaded.plan(enumeration.default, device)
        return TunedKernel(queue, loaded, default, "default", functools.partial(tuned_plan, loaded, device, options))
    missing = f"{loaded.name} has no winner {place(device.name, loaded.sizes)}"
    if exact:
        raise NoResultError(f"{missing}; run `autotune build`")
    winners = [_own(config, loaded) for _, config, _ in valid]  # a rewritten kernel serves only its own sizes
    try:
        known = (config for at, config, _ in verified if at == loaded.sizes and config in winners)
        config = [*known, {}][0] or _first_correct(loaded, device, [*winners, enumeration.default])
    except NoResultError as error:
        raise NoResultError(f"{missing}, and nothing else is correct there: {error}") from None
    return TunedKernel(queue, loaded, loaded.plan(config, device), "nearest" if config in winners else "default")


def _own(config: Config, space: Space) -> Config:
    return {name: value for name, value in config.items() if name in space.parameters or not rewrite_of(name, REWRITES)}


def _first_correct(space: Space, device: Device, configs: list[Config]) -> Config:
    """A receipt spares the next run of the application this wait."""
    facts = space.identity(device), sorted(space.files_read().items()), config_key(configs[-1])
    receipts = [receipt("verified", *facts, config_key(config)) for config in configs]
    if known := next((config for config, path in zip(configs, receipts, strict=True) if path.exists()), None):
        return known
    from autotune.study.problem import Target, open_problem
    from autotune.study.verifier import first_correct, verifying

    problem = open_problem(Target(space, as_workers_see(device), rewrites=False))
    with verifying(problem) as verifier:
        config = first_correct(problem, verifier, configs)
    leave_receipt(receipts[configs.index(config)])
    return config


def _locked(
    space: str | Path, defines: Mapping[str, Value], lock: str | Path | None, device: Device
) -> tuple[Tuned, Tuned]:
    """The device's winners: where each won, and where else it was verified."""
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
            current = [w for w in kernel.winners if w.device == device.name and kernel.is_current(w)]
            verified: Tuned = [
                (sizes, winner.formula.config, None) for winner in current for sizes in winner.also_verified
            ]
            return [(w.sizes, w.formula.whole_config, w.formula.rewritten) for w in current], verified
    return [], []


def _cached(
    space: Space, device: Device, db: str | Path | None
) -> Iterator[tuple[Sizes, Config, RewrittenKernel | None]]:
    """The winners of studies of this very source, device and driver, the latest first."""
    from autotune.store import Store

    with Store(db) as store:
        for study in store.summaries():
            sizes = study.description.sizes
            sized, names = replace(space, sizes=sizes), list(study.description.parameters)
            forms = (sized, on_arrays(sized, {})) if sizes.keys() == space.sizes.keys() else ()
            is_alike = study.description.files == space.source.files and study.device.identity == device.identity
            is_same = is_alike and any(study.identity == form.identity_with(names, device) for form in forms)
            if study.ending and is_same and space.still_has(study.description.files_read):
                yield sizes, study.ending.best.config, study.ending.recipe.rewritten


def _is_valid(config: Config, enumeration: Enumeration) -> bool:
    try:
        return enumeration.completed(config, "the winner") == config
    except (InputError, ValueError):  # a constraint fails, or a value has left its list
        return False


def _built(queue: cl.CommandQueue, space: Space, plan: Plan) -> tuple[cl.Program, list[cl.Kernel]]:
    program = _program(queue, space, plan)
    return program, [cl.Kernel(program, launch.kernel) for launch in plan.distinct_launches]


def _program(queue: cl.CommandQueue, space: Space, plan: Plan) -> cl.Program:
    if plan.own_source:
        (program := cl.Program(queue.context, plan.own_source)).build(list(plan.options), [queue.device])
        return program
    with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
        home = (path := space.source.write(Path(folder))).parent
        folders = [home, *((home / name).resolve() for name in space.source.include_folders)]
        includes = [f"-I{quoted(one.as_posix())}" for one in folders] if len(space.source.files) > 1 else []
        # The folder's name is new each time, so pyopencl's cache would only grow.
        cache: Any = False if includes else None
        program = cl.Program(queue.context, path.read_text(encoding="utf-8"))
        program.build([*includes, *plan.build_options], [queue.device], cache)
    return program
