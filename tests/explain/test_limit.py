"""The roofline and the next steps, from plain numbers."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from autotune.calibration import Calibration
from autotune.device import Device
from autotune.explain.advice import next_steps
from autotune.explain.evidence import CountedRun
from autotune.explain.limit import limit
from autotune.measurement import LineCounters

PEAKS = {
    "read_gb_per_s": 1000, "copy_gb_per_s": 1000, "cache_gb_per_s": 4000, "local_gb_per_s": 10_000,
    "float_gflop_per_s": 20_000,
}  # fmt: skip
GPU = SimpleNamespace(
    device=Device("a GPU", "gpu", wave_width=32),
    calibration=Calibration(PEAKS),
    description=SimpleNamespace(cache="cold", parameters={}),
    finished=SimpleNamespace(moves=[]),
    trials=[],
)


def test_the_nearest_peak_bounds_the_gain():
    found = limit(GPU, {"problem_bytes": 8e8, "problem_flops": 4e9}, time_ms=1)
    assert (found.bound, found.share_of_peak, found.most_speedup) == ("memory bandwidth", 0.8, 1.25)
    assert found.time_shares == pytest.approx({"compute": 0.16, "memory": 0.64, "waiting": 0.2})


def test_more_than_the_peak_is_doubted():
    found = limit(GPU, {"problem_bytes": 3e9}, time_ms=1)
    assert (found.most_speedup, "its limit is unknown" in found.text) == (None, True)


def test_more_traced_accesses_than_the_peak_allows_are_no_bound():
    assert limit(GPU, {"problem_flops": 1.5e10, "local_passes": 1e8}, time_ms=1).bound == "float arithmetic"
    assert limit(GPU, {"problem_flops": 1.5e10, "l1_passes": 1e8}, time_ms=1).most_speedup is None


def test_a_trace_alone_counts_footprints_and_transcendentals():
    traced = {"float_ops": 1e6, "wave_ops": 1e6, "special_ops": 4e8, "load_footprint_bytes": 4e8}
    found = limit(GPU, traced, time_ms=1)
    assert found.most_speedup == pytest.approx(10)
    assert found.time_shares["compute"] > found.time_shares["memory"] > 0
    assert "too far off" in limit(GPU, traced, time_ms=100).text


def test_steps_name_spills_and_a_line_that_is_not_coalesced():
    stores = {"global_store_sectors": 1e6, "global_store_bytes": 4e6}
    winner = CountedRun(
        0.02, stores | {"spill_store_bytes": 96}, frozenset(), [LineCounters("k.cl", 7, stores)], "k.cl"
    )
    spills, uncoalesced = next_steps(GPU, winner, None)
    assert "spills 96 bytes" in spills
    assert uncoalesced == "The stores on line 7 are not coalesced: they touch up to 8.0x the bytes that they use."
    assert next_steps(GPU, replace(winner, time_ms=1), None) == [spills]  # the stores are then under 1% of its time
