"""Counters that follow from a configuration's launch sizes."""

from autotune.hardware import Device
from autotune.measurement import Reading
from autotune.space.plan import Plan, geometry


def launch_reading(plan: Plan, device: Device) -> Reading:
    counters = geometry([(launch.global_size, launch.local_size or ()) for launch in plan.launches], device.wave_width)
    counters |= {"problem_bytes": plan.bytes, "problem_flops": plan.flops}
    return Reading({name: float(value) for name, value in counters.items() if value is not None})
