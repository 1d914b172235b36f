"""Turn the layer's log into the list of kernels, each with its space or the reason that it has none."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from autotune.capture import CapturedKernel, UncapturableError
from autotune.capture.folder import CaptureFolder
from autotune.capture.log import LoggedKernel, Obstacle, unhexed
from autotune.capture.programs import Programs
from autotune.capture.signature import Signatures
from autotune.capture.spaces import CapturedSpace
from autotune.errors import AutotuneError
from autotune.log import logger
from autotune.source.syntax import deep_trees
from autotune.wording import quantity

_TYPICAL_SHARE = 0.1  # of the costliest class's time, below which the kept launch is worth a warning
_REASONS = {
    Obstacle.USES_SVM: "it uses shared virtual memory, whose pointers mean nothing in another process",
    Obstacle.OVER_LIMIT: "its buffers did not fit in the limit of {limit}; raise --max-size, or pick it with --kernel",
    Obstacle.NO_ROOM: "there was no room on the disk for its buffers; free some, or name another --output",
    Obstacle.UNREADABLE: "its buffers could not be read back, perhaps for lack of memory",
    Obstacle.WAITS_FOR_HOST: "it was queued out of order, in a callback or behind a user event, so a copy could hang",
}


def write_spaces(
    kernels: list[LoggedKernel], programs: Programs, folder: CaptureFolder, wanted: Sequence[str], max_bytes: int
) -> list[CapturedKernel]:
    signatures, results = Signatures(programs), []
    total_ns = sum(kernel.time_ns or 0 for kernel in kernels)
    limit = " ".join(quantity(max_bytes, "B"))
    for kernel in kernels:
        result = _listed(kernel, total_ns)
        try:
            if wanted and kernel.name not in wanted:
                raise UncapturableError("it was not named with --kernel")
            programs.units(kernel.program)
            results.append(_with_space(result, kernel, signatures, folder, limit))
        except (UncapturableError, AutotuneError, OSError) as error:
            results.append(replace(result, reason=str(error)))
        except Exception as error:  # one odd source must not cost the other kernels their spaces
            logger.opt(exception=True).debug("{} has no space", kernel.name)
            results.append(replace(result, reason=f"its source cannot be read ({type(error).__name__}: {error})"))
        for snapshot in kernel.snapshots:
            shutil.rmtree(snapshot.folder, ignore_errors=True)
    return results


def _listed(kernel: LoggedKernel, total_ns: float) -> CapturedKernel:
    time_ns, device = kernel.time_ns, next((unhexed(snapshot.device) for snapshot in kernel.snapshots), None)
    time_ms, share = (None, None) if time_ns is None else (time_ns / 1e6, time_ns / total_ns if total_ns else None)
    return CapturedKernel(
        kernel.name, None, kernel.launches, time_ms, share, None, kernel.timed < kernel.launches, device
    )


def _with_space(
    result: CapturedKernel, kernel: LoggedKernel, signatures: Signatures, folder: CaptureFolder, limit: str
) -> CapturedKernel:
    obstacle = next((_REASONS[one].format(limit=limit) for one in kernel.obstacles), None)
    if not (snapshots := kernel.by_merit()):
        raise UncapturableError(obstacle or "the program ended before any launch of it did")
    with deep_trees():
        space = CapturedSpace(kernel, snapshots, signatures.of(kernel.program, kernel.name, snapshots[0]))
    path, note = folder.add(kernel.name, space.write)
    notes = [note] if note else []
    if obstacle and kernel.class_time_ns(snapshots[0].class_key) < _TYPICAL_SHARE * max(
        map(kernel.class_time_ns, kernel.classes)
    ):
        notes.append(f"this is not one of its costly launches: {obstacle}")
    return replace(result, space=str(path), note="; ".join(notes) or None, device=unhexed(snapshots[0].device))
