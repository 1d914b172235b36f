"""The bundled kernels, on the rig that studies use."""

import random

import pytest

from autotune.counters.trace.tracer import Tracer
from autotune.space.enumeration import Enumeration
from autotune.space.reader import load_space

# Sizes that no tile divides, so that the groups at the edges differ.
SIZES = {
    "transpose": 250,
    "matmul": 100,
    "reduction": 100_003,
    "convolution": 150,
    "black_scholes": 10_007,
    "wave3d": 37,
}


@pytest.mark.parametrize(("name", "n"), SIZES.items())
def test_traces_match_and_raise_nothing(make_rig, device, name, n):
    space = load_space(name, {"n": n})
    candidates = Enumeration(space, device).candidates
    rig = make_rig(space, candidates.config(random.Random(0).choice(candidates.rows)))
    reading = Tracer().read(rig)
    assert reading.findings == []
    assert "output" not in reading.note
    assert reading.counters["global_load_bytes"] + reading.counters["global_store_bytes"] >= 0.9 * rig.plan.bytes
    assert sum(line.counters.get("global_loads", 0) for line in reading.lines) == reading.counters["global_loads"]
    assert rig.fault() is None
