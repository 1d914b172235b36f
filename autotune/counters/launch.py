"""Counters that follow from a configuration's launch sizes."""

from autotune.hardware import Device
from autotune.measurement import Reading
from autotune.space.plan import Plan, geometry


def launch_reading(plan: Plan, device: Device) -> Reading:
    counters = geometry([(launch.global_size, launch.local_size or ()) for launch in plan.launches], device.wave_width)
    floats = [buffer.element.dtype for buffer in plan.buffers.values() if buffer.element.dtype.kind == "f"]
    float_bits = max((8 * dtype.itemsize for dtype in floats), default=None)
    counters |= {"problem_bytes": plan.bytes, "problem_flops": plan.flops, "float_bits": float_bits}
    return Reading({name: float(value) for name, value in counters.items() if value is not None})
