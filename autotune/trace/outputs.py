"""Compare what the traced work-groups wrote with what the plain kernel writes there."""

import functools
from collections.abc import Hashable, Iterator
from typing import Any, cast

import numpy as np

from autotune.backends import Buffer, Kernel, KernelArgument, Runtime
from autotune.counters.sources import Launchable
from autotune.space.elements import Array, Element
from autotune.trace.launcher import Launcher
from autotune.trace.log import OFFSET_BITS, Log, distinct

_GATHER_GROUP_SIZE = 32
_GATHER = """
__kernel void gather(__global const uchar *source, __global const long *elements, long size, __global uchar *out) {
    size_t i = get_global_id(0);
    for (long byte = 0; byte < size; ++byte) out[i * size + byte] = source[elements[i] * size + byte];
}
"""

Difference = tuple[str, Any, Any]  # its index and field, the traced value and the plain one


def written_lanes(instance: Launchable, launcher: Launcher, log: Log, *, atomics: bool) -> dict[str, Array]:
    """By buffer. Call this before the plain launch. What atomics write is final only when every group has run."""
    sites = [(number, site) for number, site in enumerate(log.kernel.sites) if site.space == "global" and site.writes]
    stores = [number for number, site in sites if atomics or site.operation != "atomic"]
    unfinished = [number for number, _ in sites if number not in stores]
    lanes = {}
    for name, copy in launcher.copies.items():
        size = instance.plan.buffers[name].element.dtype.itemsize
        if name in launcher.written_images:
            lanes[name] = _changed_lanes(instance.runtime, instance.buffers[name], copy, size)
        else:
            final, partial = (_lanes(log, numbers, launcher.home(name), size) for numbers in (stores, unfinished))
            lanes[name] = np.setdiff1d(final, partial, assume_unique=True)
    return {name: indices for name, indices in lanes.items() if indices.size}


def differences(instance: Launchable, launcher: Launcher, lanes: dict[str, Array]) -> Iterator[str]:
    """Call this once the plain launch has run on the instance's own buffers."""
    for name, indices in lanes.items():
        compare = _in_fields if instance.plan.buffers[name].element.is_mixed else _in_lanes
        for place, traced, plain in compare(instance, name, (launcher.copies[name], instance.buffers[name]), indices):
            yield f"{launcher.writers(name)[0]}: {name}{place} is {traced} when traced, but {plain} otherwise"


def _in_lanes(instance: Launchable, name: str, buffers: tuple[Buffer, Buffer], lanes: Array) -> Iterator[Difference]:
    dtype = instance.plan.buffers[name].element.dtype
    traced, plain = (_gather(instance.runtime, buffer, lanes, dtype) for buffer in buffers)
    if traced.tobytes() != plain.tobytes():  # else spare the instance the reading of a buffer, to find its tolerance
        for at in np.flatnonzero(_differ(traced, plain, *instance.tolerance(name)))[:1]:
            yield f"[{lanes[at]}]", traced[at], plain[at]


def _in_fields(instance: Launchable, name: str, buffers: tuple[Buffer, Buffer], lanes: Array) -> Iterator[Difference]:
    """The lanes are bytes of structs. Padding holds anything, and another group may write the other fields."""
    element = instance.plan.buffers[name].element
    structs, rows = np.unique(lanes // element.bytes, return_inverse=True)
    unwritten = np.ones((len(structs), element.bytes), np.uint8)
    unwritten[rows, lanes % element.bytes] = 0
    traced, plain = (_fields(instance.runtime, buffer, structs, element) for buffer in buffers)
    for field, gaps in element.numbers(unwritten).items():
        written = gaps.view(f"u{gaps.itemsize}") == 0
        got, wanted = traced[field][written], plain[field][written]
        for at in np.flatnonzero(_differ(got, wanted, *_field_tolerance(wanted, *instance.tolerance(name))))[:1]:
            yield f"[{structs[np.nonzero(written)[0][at]]}]{field}", got[at], wanted[at]


def _fields(runtime: Runtime, buffer: Buffer, structs: Array, element: Element) -> dict[str, Array]:
    return element.numbers(_gather(runtime, buffer, structs, np.dtype((np.uint8, (element.bytes,)))))


def _field_tolerance(values: Array, rtol: float, atol: float) -> tuple[float, float]:
    """The buffer's own is that of bytes, unless the space sets one. Floats must agree in half of their digits."""
    if values.dtype.kind != "f":
        return rtol, atol
    share, sizes = float(np.finfo(values.dtype).eps) ** 0.5, np.abs(values[np.isfinite(values)], dtype=float)
    return max(rtol, share), max(atol, share * float(np.median(sizes)) if sizes.size else 0)


def _differ(traced: Array, plain: Array, rtol: float, atol: float) -> Array:
    if not (rtol or atol or plain.dtype.kind == "f"):
        return np.asarray(traced != plain)
    with np.errstate(all="ignore"):
        return ~np.isclose(traced, plain, rtol, atol, equal_nan=True)


def _lanes(log: Log, sites: list[int], memory: int, size: int) -> Array:
    found = [np.empty(0, np.int64)]
    for site in sites:
        places, parts = log.accesses(site).place, log.kernel.sites[site].shape.parts
        offsets = places[places >> OFFSET_BITS == memory] - (memory << OFFSET_BITS) - parts[0].offset
        found += [(offsets + part.offset + step) // size for part in parts for step in range(0, part.bytes, size)]
    return distinct(np.concatenate(found))


def _changed_lanes(runtime: Runtime, before: Buffer, after: Buffer, size: int) -> Array:
    """An image's pixels have no address to log."""
    old, new = np.empty((2, before.size // size), f"u{size}")
    runtime.read(before, old)
    runtime.read(after, new)
    return np.flatnonzero(old != new)


def _gather(runtime: Runtime, buffer: Buffer, indices: Array, dtype: np.dtype[Any]) -> Array:
    """Buffers can be far larger than what the sampled groups wrote, so the device picks the elements out."""
    padded = np.pad(indices, (0, -len(indices) % _GATHER_GROUP_SIZE))
    values = np.zeros(len(padded), dtype)
    out = runtime.upload(values)
    arguments: list[KernelArgument] = [buffer, runtime.upload(padded), np.int64(dtype.itemsize), out]
    runtime.launch(gather_kernel(cast(Hashable, runtime)), padded.shape, (_GATHER_GROUP_SIZE,), arguments)
    runtime.read(out, values)
    return values[: len(indices)]


@functools.lru_cache(maxsize=4)
def gather_kernel(runtime: Runtime) -> Kernel:
    return runtime.compile(_GATHER).kernel("gather")
