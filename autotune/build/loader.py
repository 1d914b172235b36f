"""For Python applications: the winner for the application's device, built and ready to launch."""

import functools
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autotune.backends import require_back_end
from autotune.build.first_use import as_workers_see, on_arrays, require_one_layout, tuned_plan
from autotune.build.job import Job, StaleError, current_kernel, place
from autotune.build.lock import NAME, Sizes, distance, read_lock
from autotune.build.tuned_kernel import TunedKernel
from autotune.config import Config, Value, config_key
from autotune.device import Device
from autotune.errors import InputError, NoResultError
from autotune.files import leave_receipt, receipt
from autotune.formats import load_any_space
from autotune.options import TuneOptions
from autotune.rewritten import REWRITES, RewrittenKernel, rewrite_of
from autotune.space.enumeration import Enumeration
from autotune.space.model import Space

if TYPE_CHECKING:
    from autotune.build.cuda_kernel import TunedCudaKernel
    from autotune.build.opencl_kernel import TunedOpenCLKernel

Tuned = list[tuple[Sizes, Config, RewrittenKernel | None]]


def load_kernel(
    space: str | Path | Space,
    queue: Any = None,
    sizes: Mapping[str, Value] | None = None,
    *,
    defines: Mapping[str, Value] | None = None,
    lock: str | Path | None = None,
    db: str | Path | None = None,
    exact: bool = False,
    tune: bool | TuneOptions = False,
) -> TunedKernel:
    """The lock file's winner at these sizes, else the database's, else the nearest winner, else the default.

    `queue` is a pyopencl queue, or for a CUDA kernel a stream.
    The last two are first verified at these sizes, in a process of their own; with `exact` they are an error.
    With `tune` the first call tunes instead, and the database keeps that winner.
    `lock` is by default the nearest one at or above the space file.
    """
    if isinstance(space, Space) and (sizes or defines):
        raise InputError("this space is already read; give the sizes and defines where it is loaded or defined")
    options = tune if isinstance(tune, TuneOptions) else TuneOptions()
    options = replace(options, db=db or options.db)
    loaded = space if isinstance(space, Space) else load_any_space(space, sizes, defines)
    kind = _kind(loaded)
    device = kind.device_of(queue)
    tuned, verified = ([], []) if isinstance(space, Space) else _locked(space, defines or {}, lock, device)
    if loaded.sizes not in (at for at, _, _ in tuned):
        tuned += _cached(loaded, device, options.db)
    enumeration = Enumeration(loaded, device)
    tuned.sort(key=lambda pair: (pair[0] != loaded.sizes, distance(pair[0], loaded.sizes)))
    valid = [one for one in tuned if _is_valid(_own(one[1], loaded), enumeration)]
    if valid and valid[0][0] == loaded.sizes:
        _, config, rewritten = valid[0]
        plan = loaded.written_plan(config, device)
        return kind(queue, loaded, plan.with_rewritten(rewritten) if rewritten else plan, "exact")
    if tune:
        require_one_layout(loaded)
        default = loaded.plan(enumeration.default, device)
        return kind(queue, loaded, default, "default", functools.partial(tuned_plan, loaded, device, options))
    missing = f"{loaded.name} has no winner {place(device.name, loaded.sizes)}"
    if exact:
        raise NoResultError(f"{missing}; run `autotune build`")
    winners = [_own(config, loaded) for _, config, _ in valid]  # a rewritten kernel serves only its own sizes
    try:
        known = (config for at, config, _ in verified if at == loaded.sizes and config in winners)
        config = [*known, {}][0] or _first_correct(loaded, device, [*winners, enumeration.default])
    except NoResultError as error:
        raise NoResultError(f"{missing}, and nothing else is correct there: {error}") from None
    return kind(queue, loaded, loaded.plan(config, device), "nearest" if config in winners else "default")


def _kind(space: Space) -> type["TunedOpenCLKernel | TunedCudaKernel"]:
    """Each loads its own API."""
    require_back_end(space.source.language)
    if space.source.language == "cuda":
        from autotune.build.cuda_kernel import TunedCudaKernel

        return TunedCudaKernel
    from autotune.build.opencl_kernel import TunedOpenCLKernel

    return TunedOpenCLKernel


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
