import numpy as np
import pytest

import autotune
from autotune.counters.derived import counters
from autotune.space.enumeration import Enumeration
from autotune.space.reader import bundled_spaces

# One size that no tile divides, and one that many do.
SIZES = {
    "transpose": (131, 128), "matmul": (67, 128), "reduction": (100_003, 2**16), "convolution": (67, 128),
    "black_scholes": (10_007, 2**13), "wave3d": (23, 34),
}  # fmt: skip
CASES = [(name, size, "float") for name, sizes in SIZES.items() for size in sizes] + [("wave3d", 21, "double")]


def test_every_bundled_space_is_tested_and_large(device):
    assert bundled_spaces().keys() == SIZES.keys()
    assert all(200 < Enumeration(autotune.load_space(name), device).candidates.count < 100_000 for name in SIZES)


@pytest.mark.parametrize(("name", "size", "real"), CASES)
def test_sampled_configurations_are_correct(evaluate, device, name, size, real):
    space = autotune.load_space(name, {"n": size}, {"REAL": real} if name == "wave3d" else None)
    candidates = Enumeration(space, device).candidates
    configs = [candidates.config(row) for row in np.random.default_rng(size).choice(candidates.rows, 2)]
    assert [measured.reason for measured in evaluate(space, {}, *configs)] == [None] * 3


def test_a_pipeline_records_its_free_counters_and_timeline(evaluate, device):
    [measured] = evaluate(autotune.load_space("reduction", {"n": 2**16}), {"GROUP": 64})
    found = counters(measured, device)
    assert (found["launches"], found["work_items"], found["work_groups"], found["group_size"]) == (
        2,
        2**16 + 64,
        1025,
        64,
    )
    assert found["local_mem_bytes"] == 256
    assert found["gb_per_s"] == pytest.approx(4 * 2**16 / measured.time_ms / 1e6)
    assert "dram_read_bytes" not in found
    assert [event.name for event in measured.timeline[-2:]] == ["partial_sums", "final_sum"]
    assert {event.kind for event in measured.timeline} == {"transfer", "launch"}
    assert all(0 <= event.queued_ns <= event.start_ns <= event.end_ns for event in measured.timeline)
