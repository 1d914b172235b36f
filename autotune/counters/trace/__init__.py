"""Counters on any OpenCL device, from a rewritten kernel that logs a few work-groups. See docs/tracing.md."""

from autotune.counters.trace.tracer import Tracer

__all__ = ["Tracer", "open_source"]


def open_source(device: object, handle: object) -> Tracer:
    return Tracer()
