"""Leave a captured kernel's winner beside its space, where `autotune run` finds it."""

import contextlib
from dataclasses import replace
from pathlib import Path

import msgspec

from autotune.capture.library import layer_library
from autotune.capture.winners import LAYER, BuiltKernel, files_digest, winner_file, winner_path
from autotune.errors import AutotuneError
from autotune.files import OutputKind, write_file
from autotune.log import logger
from autotune.measure.rewriting import binary_of
from autotune.measure.samples import Verdict
from autotune.measurement import TrialError
from autotune.rewritten import Assumptions, FixedScalar, MappedAxis
from autotune.space.plan import LaunchPlan, LocalArgument, ScalarArgument
from autotune.store.records import Study
from autotune.study.problem import DeviceProblem

_OWN = OutputKind("a winner", lambda _: True)


def install_winner(problem: DeviceProblem, study: Study, is_local: bool) -> None:
    """A space that no capture wrote has none. One that can no longer stand in for its launch loses the one it had."""
    space = problem.space
    if not (space.program and problem.description.path):
        return
    path = winner_path(Path(problem.description.path), problem.device)
    try:
        if not is_local:
            raise AutotuneError("a winner is built where its device is; run the same command there, without --cluster")
        content = _content(problem, study, msgspec.json.decode(space.program.read_bytes(), type=BuiltKernel))
        path.parent.mkdir(0o700, exist_ok=True)
        write_file(path, content, _OWN, force=True)
        with contextlib.suppress(AutotuneError):  # `run` says why the layer does not build
            write_file(path.with_name(LAYER), layer_library(path.parent).read_bytes(), _OWN, force=True)
    except (AutotuneError, TrialError, OSError, msgspec.MsgspecError) as error:
        with contextlib.suppress(OSError):
            path.unlink()
        logger.warning("`autotune run` will leave {} as it is: {}", space.name, error)


def _content(problem: DeviceProblem, study: Study, built: BuiltKernel) -> bytes:
    ending, device = study.finished, problem.device
    if not (ending.gain and ending.gain.verdict is Verdict.SLOWER):
        return winner_file(built, device, None)
    plan = problem.space.written_plan(study.best, device)
    if (len(plan.launches), _facts(plan.launches[0])) != (
        1,
        (built.kernel, built.global_size, any(built.offset), built.arguments),
    ):
        raise AutotuneError("the space's launch is no longer the program's; edit the program, and capture it again")
    rewritten = ending.recipe.rewritten
    assumptions, axes = (rewritten.assumptions, rewritten.axes) if rewritten else (Assumptions(), [])
    is_edited = (files_digest(problem.space.source.files), plan.build_options) != (built.files, built.options)
    if is_edited or list(plan.launches[0].local_size or ()) != built.local_size:
        local = plan.launches[0].local_size or (0,) * len(built.global_size)
        axes = axes or [MappedAxis(axis, size or 1, size) for axis, size in enumerate(local)]
        assumptions = _only_as_verified(assumptions, built)
    needs_binary = is_edited or (rewritten and rewritten.source)
    binary = (
        binary_of(problem.space, plan.with_rewritten(rewritten) if rewritten else plan, device) if needs_binary else b""
    )
    return winner_file(built, device, assumptions, axes, binary)


def _facts(launch: LaunchPlan) -> tuple[str, list[int], bool, list[str | int | None]]:
    arguments = [
        a.data.hex() if isinstance(a, ScalarArgument) else a.bytes if isinstance(a, LocalArgument) else None
        for a in launch.arguments
    ]
    return launch.kernel, list(launch.global_size), any(launch.offset or ()), arguments


def _only_as_verified(assumptions: Assumptions, built: BuiltKernel) -> Assumptions:
    """No analysis vouches for the user's own edits and parameters, so they serve only the launch that was tuned."""
    scalars = [FixedScalar(at, "", data) for at, data in enumerate(built.arguments) if isinstance(data, str)]
    sizes = {"global_size": built.global_size, "local_size": built.local_size or [0] * len(built.global_size)}
    return replace(assumptions, scalars=scalars, no_offset=not any(built.offset), **sizes)  # type: ignore[arg-type]
