"""Run kernels with known counters through each source, and decide which counters to trust."""

import contextlib
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from autotune.calibration import Check, SourceTrust, own_source
from autotune.counters.catalogue import CATALOGUE
from autotune.device import Device
from autotune.measure import Form
from autotune.measure.evaluator import DeviceEvaluator
from autotune.measurement import Reading
from autotune.space.elements import Array
from autotune.space.model import Space
from autotune.space.reader import read_space

ITEMS, FETCHES = 20480, 512
KERNELS = ("fetch", "fill", "strided_store", "bank_conflict", "mixture")

Range = tuple[float, float]


def check_sources(device: Device, sources: Sequence[str]) -> dict[str, SourceTrust]:
    with contextlib.closing(DeviceEvaluator(_space(device), device, {"KERNEL": KERNELS[0]})) as evaluator:
        for form in [Form.PLAIN, *[Form.TRACED] * ("trace" in sources)]:
            evaluator.prebuild([{"KERNEL": kernel} for kernel in KERNELS[1:]], form)
        readings: dict[str, dict[str, Reading]] = {source: {} for source in sources}
        for kernel, source in itertools.product(KERNELS, sources):
            [readings[source][kernel]] = evaluator.count([{"KERNEL": kernel}], source)
    return {source: judge(readings[source], device) for source in sources}


def judge(readings: Mapping[str, Reading], device: Device) -> SourceTrust:
    """From one source's reading of each kernel."""
    counted = {kernel: reading.counters for kernel, reading in readings.items() if reading.counters}
    if not counted:
        return SourceTrust(failure=next((r.note for r in readings.values() if r.note), "it counted nothing"))
    checks = [
        Check(kernel, counter, *allowed, counted[kernel][counter])
        for kernel, answers in known_answers(device).items()
        for counter, allowed in answers.items()
        if counter in counted.get(kernel, {})
    ]
    names = [name for name in set().union(*counted.values()) if not CATALOGUE[name].is_detail]  # no sensor gives those
    series = {name: [counters.get(name) for counters in counted.values()] for name in names}
    failed = {
        c.counter: f"{c.value:.6g} in {c.kernel}, not {c.low:.6g} to {c.high:.6g}" for c in checks if not c.passed
    }
    work = {name: values for name, values in sorted(series.items()) if CATALOGUE[name].work}
    copies = _copies(work, proven={check.counter for check in checks} - failed.keys())
    must_move = [name for name in sorted(series) if CATALOGUE[name].unit != "B" or name in work]
    stuck = {name: "stuck at zero" for name in must_move if not any(series[name])}
    return SourceTrust(checks, failed | copies | stuck)


def _copies(series: Mapping[str, list[float | None]], proven: set[str]) -> dict[str, str]:
    """Of two counters that always agree, only one that also meets a known answer is trusted."""
    return {
        name: f"a copy of {other}"
        for (name, values), (other, others) in itertools.permutations(series.items(), 2)
        if name not in proven
        and sum(bool(value) for value in values) > 1
        and all(a == b or (a and b and math.isclose(a, b, rel_tol=1e-4)) for a, b in zip(values, others, strict=True))
    }


def known_answers(device: Device) -> dict[str, dict[str, Range]]:
    """Ranges are wide where the compiler or the caches have a say."""

    def near(value: float, tolerance: float = 0.05) -> Range:
        return value * (1 - tolerance), value * (1 + tolerance)

    loads, filled, wave = ITEMS * FETCHES, _filled(device), device.wave_width or 32
    fetch = {
        "waves": near(ITEMS / wave), "global_loads": near(loads), "global_load_bytes": near(4 * loads),
        "global_load_requests": near(loads / wave), "global_load_sectors": near(loads / 8),
        "load_footprint_bytes": near(4 * loads), "dram_read_bytes": near(4 * loads), "float_ops": near(loads),
        "l2_read_bytes": (0.95 * 4 * loads, 2.5 * 4 * loads), "global_store_bytes": near(4 * ITEMS),
        "instructions": (loads / (2 * wave) if device.kind == "cpu" else 2 * loads, 50 * loads),
        "wave_instructions": (2 * loads / wave, 50 * loads / wave), "local_load_bytes": (0, 0), "barriers": (0, 0),
    }  # fmt: skip
    # What the cache still holds when the kernel ends has not been written to memory yet.
    fill = {"global_store_sectors": near(filled / 8), "dram_write_bytes": (0.4 * 4 * filled, 1.1 * 4 * filled)}
    strided_store = {
        "global_stores": near(ITEMS), "global_store_requests": near(ITEMS / wave), "global_store_sectors": near(ITEMS),
        "global_store_lines": near(ITEMS), "global_load_bytes": (0, 0),
    }  # fmt: skip
    bank_conflict = {
        "bank_conflicts": near(31 * ITEMS), "local_passes": near(32 * ITEMS + ITEMS / 8, 0.1), "barriers": near(ITEMS),
        "local_load_bytes": near(4 * 32 * ITEMS), "local_store_bytes": near(4 * 4 * ITEMS),
    }  # fmt: skip
    return {"fetch": fetch, "fill": fill, "strided_store": strided_store, "bank_conflict": bank_conflict}


def _filled(device: Device) -> int:
    """Floats that `fill` stores: on a GPU, far more than its cache holds."""
    room = min(2**28, device.limits["global_mem_size"] // 16, device.limits["max_mem_alloc_size"] // 2)
    return room // 2**20 * 2**18 if device.kind == "gpu" else 2**18


def _answer(KERNEL: str, STORED: int) -> dict[str, Array]:
    dst = np.zeros(STORED, np.float32)
    dst[:: 32 if KERNEL == "strided_store" else 1] = {"fetch": FETCHES, "bank_conflict": 32}.get(KERNEL, 1)
    return {"dst": dst}


def _space(device: Device) -> Space:
    launch = {"kernel": "{KERNEL}", "global": "LAUNCHED", "local": 256, "arguments": ["src", "dst", "tally", "table"]}
    keys = {
        **own_source("known_answers.cl", device),
        "reference": _answer,
        "cache": "cold" if device.kind == "gpu" else "warm",
        "parameters": {"KERNEL": KERNELS},
        "defines": {
            "ITEMS": ITEMS,
            "FETCHES": FETCHES,
            "LAUNCHED": f"{_filled(device)} if KERNEL == 'fill' else ITEMS",
            "STORED": "LAUNCHED * (32 if KERNEL == 'strided_store' else 1)",
        },
        "buffers": {
            "src": {
                "type": "float32",
                "shape": "ITEMS * (FETCHES if KERNEL == 'fetch' else 1)",
                "access": "read",
                "fill": 1,
            },
            "dst": {"type": "float32", "shape": "STORED", "access": "write", "fill": 0, "rtol": 1e-3},
            "tally": {"type": "int32", "shape": 1, "access": "scratch", "fill": 0},
            "table": {"type": "float32", "shape": 4, "access": "read", "fill": 1},
        },
        "launch": launch,
    }
    return read_space(keys, "known_answers", "the calibration's known answers", Path(__file__).parent)
