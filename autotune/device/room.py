"""Refuse buffers that cannot fit, before any is made."""

import psutil

from autotune.errors import InputError
from autotune.hardware import Device
from autotune.space.model import Space
from autotune.space.plan import Plan

GUARD_BYTES = 64 * 1024  # on each side of a buffer; also a multiple of any device's alignment


def require_room(space: Space, plan: Plan, device: Device) -> None:
    limit = device.limits["max_mem_alloc_size"]
    for name, buffer in plan.buffers.items():
        if buffer.bytes + 2 * GUARD_BYTES > limit:
            sizes = f"needs {_gib(buffer.bytes)}, but {device.name} has memory for {_gib(limit)} in one buffer"
            raise InputError(f"{space.buffers[name].where}: {sizes}; use smaller sizes")
    # Each buffer has a copy to restore it from, and each output an answer. The host makes those two.
    on_host = sum(buffer.bytes * (2 if buffer.is_output else 1) for buffer in plan.buffers.values())
    on_device = on_host + sum(buffer.bytes for buffer in plan.buffers.values())
    for place, needed, has in (
        (device.name, on_device, device.limits["global_mem_size"]),
        ("this machine", on_host + (on_device if device.kind == "cpu" else 0), psutil.virtual_memory().total),
    ):
        if needed > has:
            sizes = f"with their copies for checking they need {_gib(needed)} of memory, but {place} has {_gib(has)}"
            raise InputError(f"{space.origin}: buffers: {sizes}; use smaller sizes")


def _gib(size: int) -> str:
    return f"{size / 2**30:,.2f} GiB"
