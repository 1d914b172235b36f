"""Compare the traced kernel's output with the plain kernel's, at the elements that the log shows it writing."""

import functools
from collections.abc import Iterator

import numpy as np
import pyopencl as cl

from autotune.counters.source import Rig
from autotune.counters.trace.arrays import distinct
from autotune.counters.trace.compiler import build_kernel, launch, upload
from autotune.counters.trace.launcher import Launcher
from autotune.counters.trace.layout import OFFSET_BITS, Array
from autotune.counters.trace.log import Log

_GATHER_GROUP_SIZE = 32
_GATHER = """
__kernel void gather(__global const uchar *source, __global const long *elements, long size, __global uchar *out) {
    size_t i = get_global_id(0);
    for (long byte = 0; byte < size; ++byte) out[i * size + byte] = source[elements[i] * size + byte];
}
"""


def written_elements(rig: Rig, launcher: Launcher, log: Log, *, atomics: bool) -> dict[str, Array]:
    """By buffer, as indices of scalars. What atomics write is final only when every group has run."""
    sites = [(number, site) for number, site in enumerate(log.kernel.sites) if site.space == "global" and site.writes]
    stores = [number for number, site in sites if atomics or site.operation != "atomic"]
    unfinished = [number for number, _ in sites if number not in stores]
    elements = {}
    for name in launcher.copies:
        memory, size = launcher.buffer_names.index(name), rig.plan.buffers[name].element.dtype.itemsize
        final, partial = (_elements(log, numbers, memory, size) for numbers in (stores, unfinished))
        elements[name] = np.setdiff1d(final, partial, assume_unique=True)
    return {name: indices for name, indices in elements.items() if indices.size}


def differences(rig: Rig, launcher: Launcher, elements: dict[str, Array]) -> Iterator[str]:
    """Call this once the plain launch has run on the rig's own buffers."""
    for name, indices in elements.items():
        dtype = rig.plan.buffers[name].element.dtype
        traced, plain = (
            _gather(rig.queue, buffers[name], indices, dtype) for buffers in (launcher.copies, rig.buffers)
        )
        if traced.tobytes() == plain.tobytes():
            continue  # and spare the rig the reading of a scratch buffer, to find its tolerance
        rtol, atol = rig.tolerance(name)
        with np.errstate(all="ignore"):
            same = (
                np.isclose(traced, plain, rtol, atol, equal_nan=True)
                if rtol or atol or dtype.kind == "f"
                else traced == plain
            )
        if not same.all():
            first = same.argmin()
            where = f"{launcher.writers(name)[0].location}: {name}[{indices[first]}]"
            yield f"{where} is {traced[first]} when traced, but {plain[first]} otherwise"


def _elements(log: Log, sites: list[int], memory: int, size: int) -> Array:
    found = [np.empty(0, np.int64)]
    for site in sites:
        places, parts = log.accesses(site).place, log.kernel.sites[site].shape.parts
        offsets = places[places >> OFFSET_BITS == memory] - (memory << OFFSET_BITS) - parts[0].offset
        found += [(offsets + part.offset + step) // size for part in parts for step in range(0, part.bytes, size)]
    return distinct(np.concatenate(found))


def _gather(queue: cl.CommandQueue, buffer: cl.Buffer, indices: Array, dtype: np.dtype[np.generic]) -> Array:
    """Buffers can be far larger than what the sampled groups wrote, so the device picks the elements out."""
    padded = np.pad(indices, (0, -len(indices) % _GATHER_GROUP_SIZE))
    values = np.zeros(len(padded), dtype)
    elements, out = upload(queue, padded), upload(queue, values)
    arguments = [buffer, elements, np.int64(dtype.itemsize), out]
    launch(queue, _gather_kernel(queue.context), padded.shape, (_GATHER_GROUP_SIZE,), arguments)
    cl.enqueue_copy(queue, values, out)
    return values[: len(indices)]


@functools.lru_cache(maxsize=4)
def _gather_kernel(context: cl.Context) -> cl.Kernel:
    return build_kernel(context, _GATHER, "gather")
