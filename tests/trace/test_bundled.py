"""The bundled kernels, on the instance that studies use."""

import random

import pytest

from autotune.space.enumeration import Enumeration
from autotune.space.reader import load_space
from autotune.trace import Tracer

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
def test_traces_match_and_raise_nothing(make_instance, device, name, n):
    space = load_space(name, {"n": n})
    candidates = Enumeration(space, device).candidates
    instance = make_instance(space, candidates.config(random.Random(0).choice(candidates.rows)))
    reading = Tracer().read(instance)
    assert reading.findings == []
    assert "output" not in reading.note
    assert reading.counters["global_load_bytes"] + reading.counters["global_store_bytes"] >= 0.9 * instance.plan.bytes
    assert sum(line.counters.get("global_loads", 0) for line in reading.lines) == reading.counters["global_loads"]
    assert instance.fault() is None
