"""The Python API. The command line is a thin layer over it."""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autotune.calibration import Calibration
from autotune.capture.folder import folder_spaces
from autotune.capture.replacing import run_with_winners as run_with_winners
from autotune.capture.session import capture_program as capture_program
from autotune.config import Value
from autotune.counters import Coverage
from autotune.device import Device
from autotune.device.selection import choose_device, list_devices
from autotune.errors import AutotuneError, InputError
from autotune.explain import Explanation
from autotune.export import Format
from autotune.export.writers import export
from autotune.files import OutputKind, write_file
from autotune.formats import load_any_space
from autotune.measure import Evaluator
from autotune.options import COMPILE_TIMEOUT_S, Objective, Rewrites, TuneOptions, choice
from autotune.space.model import Space
from autotune.space.reader import Overrides, read_space
from autotune.store import Store, Summary
from autotune.store.records import Study
from autotune.study import Report, profiling, tuning
from autotune.study.against import comparison_with
from autotune.study.folders import FolderStudy
from autotune.study.installing import install_winner
from autotune.study.problem import DeviceProblem, Problem, Target, open_problem
from autotune.study.profiling import Profile
from autotune.workers.pool import worker_pool

if TYPE_CHECKING:
    from autotune.space.starter import Starter

AnySpace = str | Path | Space
AnyDevice = str | int | Device | None
Database = str | Path | None


def devices() -> list[Device]:
    return list_devices()


def load_space(space: str | Path, sizes: Overrides = None, defines: Overrides = None) -> Space:
    """Read a space file, a T1 file, or a bundled space by its name."""
    return load_any_space(space, sizes, defines)


def define_space(name: str, **keys: Any) -> Space:
    """A space from the space file's keys. Arrays may stand for buffers and fills, and functions for "file.py:fn"."""
    return read_space(keys, name, f"space {name}", Path())


def init(
    kernel: str | Path, output: str | Path | None = None, kernel_name: str | None = None, *, force: bool = False
) -> Path:
    """Write a starting space file, by default beside the kernel. Only `force` replaces one."""
    return init_in_full(kernel, output, kernel_name, force)[0]


def init_in_full(
    kernel: str | Path, output: str | Path | None, name: str | None, force: bool
) -> tuple[Path, "Starter"]:
    """As `init`, with what it found in the source."""
    from autotune.space.starter import starter_space  # it loads libclang

    path = Path(output) if output else Path(kernel).with_suffix(".toml")
    starter = starter_space(Path(kernel), path, name)
    if path.is_file() and path.samefile(kernel):
        raise InputError(f"{path} is the kernel itself; name another file with --output")
    if path.is_file() and not force:  # even one that it wrote, since a space file is there to be edited
        raise InputError(f"{path} exists already; name another file with --output, or replace it with --force")
    write_file(path, starter.text.encode(), OutputKind("a space file", lambda _: False), force)
    return path, starter


@worker_pool()
def check(
    space: AnySpace,
    *,
    device: AnyDevice = None,
    sizes: Overrides = None,
    defines: Overrides = None,
    timeout_s: float | None = None,
    compile_timeout_s: float = COMPILE_TIMEOUT_S,
    rewrites: Rewrites = None,
) -> Profile:
    """Validate a space, and run and verify its default."""
    return profiling.check(open_problem(Target(space, device, sizes, defines, timeout_s, compile_timeout_s, rewrites)))


@worker_pool()
def tune(
    space: AnySpace,
    *,
    device: AnyDevice | list[str | int | Device] = None,
    cluster: str | None = None,
    sizes: Overrides = None,
    defines: Overrides = None,
    rewrites: Rewrites = None,
    progress: Report = lambda _: None,
    **options: Any,
) -> Study:
    """Run or resume a study. The other keywords are the fields of `TuneOptions`.

    `trials` is the study's total, so repeating a call adds nothing.
    """
    how = TuneOptions(**options).begun()
    wanted = device if isinstance(device, list) else [] if device is None else [device]
    target = Target(space, next(iter(wanted), None), sizes, defines, *how.timeouts_s, rewrites)
    if cluster or len(wanted) > 1:
        with _spread(target, cluster, wanted) as (problem, evaluator), Store(how.db, writable=True) as store:
            study = tuning.tune_with(evaluator, problem, how, store, progress)
    else:
        for module in ("sqlite_utils", "scipy.linalg"):  # while the device is being found and opened
            importlib.import_module(module)
        problem = open_problem(target)
        with Store(how.db, writable=True) as store:
            study = tuning.tune(problem, how, store, progress)
    if isinstance(problem, DeviceProblem) and not (sizes or defines):
        install_winner(problem, study, is_local=not cluster)
    return study


def tune_folder(folder: str | Path, **options: Any) -> Iterator[FolderStudy]:
    """Tune each space in it as `tune` would, the largest share first. One that fails has an `error`."""
    if options.get("study"):
        raise InputError("each space in a folder has its own study; leave out --study, or name one space")
    how = TuneOptions(**{field.name: options[field.name] for field in fields(TuneOptions) if field.name in options})
    how, spaces = how.begun(), folder_spaces(Path(folder))
    for done, space in enumerate(spaces):
        options |= asdict(how.shared_among(len(spaces) - done))
        try:
            result = FolderStudy(space.path, space.kernel, tune(space.path, **options))
        except AutotuneError as error:
            result = FolderStudy(space.path, space.kernel, None, str(error))
        yield result


def _spread(
    target: Target, cluster: str | None, devices: list[str | int | Device]
) -> AbstractContextManager[tuple[Problem, Evaluator]]:
    try:
        from autotune.cluster.connection import on_cluster, on_devices
    except ModuleNotFoundError as error:
        raise InputError(f"several devices need {error.name}; pip install 'opencl-autotune[cluster]'") from None
    if cluster and len(devices) > 1:
        raise InputError("with --cluster, give --device once at most: part of the name of the workers' device")
    return on_cluster(target, cluster) if cluster else on_devices(target, devices)


@worker_pool()
def profile(
    space: AnySpace,
    configs: Sequence[Mapping[str, Value]] = ({},),
    *,
    counters: str = Coverage.ALL,
    sources: Sequence[str] | None = None,
    db: Database = None,
    device: AnyDevice = None,
    sizes: Overrides = None,
    defines: Overrides = None,
    timeout_s: float | None = None,
    compile_timeout_s: float = COMPILE_TIMEOUT_S,
    rewrites: Rewrites = None,
    objective: str = Objective.TIME,
) -> list[Profile]:
    """Time and count each configuration. Parameters that one leaves out take their defaults."""
    problem = open_problem(Target(space, device, sizes, defines, timeout_s, compile_timeout_s, rewrites))
    with Store(db, writable=True) as store:
        return profiling.profile(
            problem, configs, store, choice(Coverage, counters), sources, choice(Objective, objective)
        )


@worker_pool()
def calibrate(device: AnyDevice = None, *, db: Database = None, quick: bool = False) -> Calibration:
    """Measure and store the device's peaks, and check each counter source against known answers."""
    chosen = device if isinstance(device, Device) else choose_device(device)
    with Store(db, writable=True) as store:
        return profiling.calibrate(chosen, store, quick)


def list_studies(db: Database = None) -> list[Summary]:
    with Store(db) as store:
        return store.summaries()


def load_study(name: str | None = None, db: Database = None) -> Study:
    """By default the one last worked on."""
    with Store(db) as store:
        return store.study(name)


def explain_study(
    study: Study, against: Mapping[str, Value] | None = None, *, db: Database = None, space: Space | None = None
) -> Explanation:
    """Why the winner beats the default, or the winner with these values changed. That may need measuring."""
    from autotune.explain.explanation import explain  # scipy is slow to load

    if against is None:
        return explain(study)
    with worker_pool(), Store(db) as store:
        return explain(study, comparison_with(study, against, store, space))


def export_study(
    study: Study, format: str, output: str | Path | None = None, *, name: str | None = None, force: bool = False
) -> str:
    """Returns the text, and writes it to `output` if that is given. `name` prefixes a header's names."""
    return export(study, choice(Format, format), Path(output) if output else None, name, force)
