"""Measure the most that a device's memory and arithmetic can do."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from autotune.calibration import PEAKS, Calibration, best_peak, own_source
from autotune.device import Device
from autotune.device.sharing import is_busy
from autotune.measure.evaluator import DeviceEvaluator
from autotune.measurement import Measurement
from autotune.space.model import Space
from autotune.space.plan import Plan
from autotune.space.reader import read_space

_WIDTHS = (1, 4, 8, 16)
_BEATEN = 1.02  # beyond the noise of two timings

# kernel -> its peak, work-items, arguments, and the bytes or operations that it gets through
_KERNELS: dict[str, tuple[str, str, list[str], str]] = {
    "read_memory": ("read_gb_per_s", "floats // VEC // PER_ITEM", ["src", "sink"], "4 * floats"),
    "copy_memory": ("copy_gb_per_s", "floats // VEC // COPIED_PER_ITEM", ["src", "dst"], "8 * floats"),
    "read_cache": ("cache_gb_per_s", "lanes // VEC", ["src", "sink"], "4 * lanes * CACHE_READS"),
    "read_local": ("local_gb_per_s", "lanes // VEC", ["sink", "int32(1)"], "4 * lanes * LOCAL_READS"),
    "float_math": ("float_gflop_per_s", "lanes // VEC", ["sink", "int32(0)"], "16 * lanes * ROUNDS"),
    "double_math": ("double_gflop_per_s", "lanes // VEC", ["double_sink", "int32(0)"], "4 * lanes * ROUNDS"),
    "integer_math": ("integer_gop_per_s", "lanes // VEC", ["integer_sink", "int32(1)"], "4 * lanes * ROUNDS"),
}


def measure_peaks(device: Device, quick: bool) -> Calibration:
    """The best of several runs. The quick form tries only the vector width that usually wins."""
    usual = device.wave_width if device.kind == "cpu" and device.wave_width in _WIDTHS else 4
    space, was_busy = _space(device), is_busy(device)
    with contextlib.closing(DeviceEvaluator(space, device, {"VEC": usual})) as evaluator:
        measured = [(usual, evaluator.measure_default())]
        measured += [(width, evaluator.retime({"VEC": width})) for width in ([usual] if quick else _WIDTHS * 5)]
        was_busy = was_busy or is_busy(device)
    runs = [_rates(run, space.plan({"VEC": width}, device)) for width, run in measured if run.ok]
    best = {name: [run[name] for run in runs if name in run] for name in PEAKS}
    peaks = {name: best_peak(name, values) for name, values in best.items() if values}
    return Calibration(peaks, quick=quick, was_busy=was_busy)


def beaten_peak(
    counters: Mapping[str, float], time_ms: float | None, peaks: Mapping[str, float], is_warm: bool
) -> str | None:
    """One that a kernel with these counters and this time has passed. From a warm cache, memory is no limit."""
    memory = "cache_gb_per_s" if is_warm else max(("read_gb_per_s", "copy_gb_per_s"), key=lambda n: peaks.get(n, 0))
    traffic = counters.get("problem_bytes") or counters.get("dram_read_bytes", 0) + counters.get("dram_write_bytes", 0)
    arithmetic = "double_gflop_per_s" if counters.get("float_bits") == 64 else "float_gflop_per_s"
    work = {memory: traffic, arithmetic: counters.get("problem_flops", 0)}
    return next((n for n in work if time_ms and n in peaks and work[n] / time_ms / 1e6 > _BEATEN * peaks[n]), None)


def _rates(measurement: Measurement, plan: Plan) -> dict[str, float]:
    """The timeline ends with the timed run."""
    events = measurement.timeline[-len(plan.launches) :]
    durations_ns = {event.name: max(1, event.end_ns - event.start_ns) for event in events}
    launch_us = durations_ns.pop("launch_only") / 1000
    rates = {_KERNELS[name][0]: float(plan.values[f"WORK_{name}"]) / time for name, time in durations_ns.items()}
    return rates | {"launch_us": launch_us}


def _space(device: Device) -> Space:
    """One pipeline, so that one build serves every peak."""
    is_cpu, limits = device.kind == "cpu", device.limits
    room = min(2**27 if is_cpu else 2**30, limits["global_mem_size"] // 16, limits["max_mem_alloc_size"] // 2)
    kernels = {name: row for name, row in _KERNELS.items() if "double" not in name or device.has_doubles}
    launches: list[dict[str, Any]] = [
        {"kernel": name, "global": items, "local": "GROUP", "arguments": arguments}
        for name, (_, items, arguments, _) in kernels.items()
    ]
    defines = {
        "IS_CPU": is_cpu, "GROUP": 128, "PER_ITEM": 16, "COPIED_PER_ITEM": 16 if is_cpu else 1, "ROUNDS": 2048,
        "CACHE_READS": 256, "LOCAL_READS": 2048, "CACHED_VECTORS": f"{2**18 if is_cpu else 2**21} // (4 * VEC)",
    }  # fmt: skip
    keys = {
        **own_source("peaks.cl", device),
        "cache": "cold",
        "sizes": {"floats": room // 2**20 * 2**18, "lanes": limits["max_compute_units"] * 2**15},
        "parameters": {"VEC": _WIDTHS},
        "defines": defines | {f"WORK_{name}": work for name, (*_, work) in kernels.items()},
        "buffers": {
            "src": {"type": "float32", "shape": "floats", "access": "scratch"},
            "dst": {"type": "float32", "shape": "floats", "access": "scratch"},
            "sink": {"type": "float32", "shape": "lanes", "access": "scratch"},
            "double_sink": {"type": "float64", "shape": "lanes", "access": "scratch"},
            "integer_sink": {"type": "uint32", "shape": "lanes", "access": "scratch"},
            "done": {"type": "int32", "shape": 1, "access": "write"},
        },
        "launch": [*launches, {"kernel": "launch_only", "global": 1, "local": 1, "arguments": ["done"]}],
    }
    return read_space(keys, "peaks", "the calibration's peaks", Path(__file__).parent)
