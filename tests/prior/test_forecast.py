"""The counters that are forecast for each rewrite, against arithmetic and against traces of the rewritten kernel."""

from dataclasses import replace

import numpy as np
import pytest

import autotune
from autotune.prior.accesses import blocks
from autotune.prior.advice import advice
from autotune.prior.evidence import evidence, evidence_text
from autotune.prior.recorded import baseline_columns, recorded_baseline
from autotune.study.problem import DeviceProblem, Target

N = 1024


def counted(prior, **changes):
    counters = prior.outlook_of(prior.default | changes).counters
    return {name: column.item() for name, column in counters.items()}


@pytest.mark.parametrize("seed", range(20))
def test_blocks_are_exact_for_aligned_walks(seed):
    rng, side = np.random.default_rng(seed), 64
    steps, counts = (
        rng.permutation([4, 4 * side, 4 * side * side]) * (rng.random(3) < 0.8),
        2 ** rng.integers(5, size=3),
    )
    addresses = np.indices(counts).reshape(3, -1).T @ steps
    assert blocks(4, list(zip(steps, counts, strict=True)), 32) == len(set(addresses // 32))


def test_swap_coalesces_a_walk_down_columns(kernels):
    before, after = (counted(kernels["by_columns"](), swap=swap) for swap in (0, 1))
    assert before["global_load_sectors"] / before["global_load_requests"] == 32
    assert after["global_load_sectors"] / after["global_load_requests"] == 4


def test_restrict_takes_the_stores_out_of_a_loop(kernels):
    assert [counted(kernels["product"](), restrict=on)["global_stores"] for on in (0, 1)] == [N**3, N**2]


def test_copies_share_loads_and_tiles_share_more(kernels):
    prior, copies = kernels["product"](), {"restrict": 1, "coarsen_x": 4, "coarsen_y": 4}
    assert counted(prior, **copies)["global_loads"] == 2 * N**3 / 4 + N**2
    staged = counted(prior, stage=16, **copies)
    assert staged["global_loads"] == N**3 / 128 + N**3 / 32 + N**2
    assert staged["local_mem_bytes"] == 16 * (128 + 32) * 4
    assert staged["registers"] > counted(prior)["registers"]


def test_split_fills_the_device_only_with_restrict(kernels):
    prior = kernels["sums"]()
    assert counted(prior, split=32)["round_trips"] == counted(prior)["round_trips"] == 4 * N
    shared = counted(prior, split=32, restrict=1)
    assert (shared["round_trips"], shared["occupancy"]) == (N / 32, 0.5)


def test_doubles_cost_more_only_where_the_device_is_poor_at_them(kernels):
    def instructions(double_gflop_per_s):
        prior = kernels["product"]()
        machine = replace(prior.baseline.machine, double_gflop_per_s=double_gflop_per_s)
        counters = prior.baseline.counters | {"double_ops": prior.baseline.counters["float_ops"]}
        prior.baseline = replace(prior.baseline, machine=machine, counters=counters)
        return counted(prior)["wave_instructions"]

    assert instructions(33400) == counted(kernels["product"]())["wave_instructions"] < instructions(1000) / 10


@pytest.mark.parametrize("name", ["product", "by_columns", "sums"])
def test_every_forecast_is_a_number(kernels, name):
    prior = kernels[name]()
    outlook = prior.outlook(prior.candidates.rows)
    assert all((np.isfinite(column) & (column >= 0)).all() for column in outlook.counters.values())
    assert outlook.shares.sum(axis=0) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "rewrite", "counter", "lines"),
    [("by_columns", "swap", "global_load_lines", {3}), ("sums", "split", "round_trips", {5})],
)
def test_the_first_advice_is_the_textbooks(kernels, name, rewrite, counter, lines):
    prior = kernels[name]()
    found = advice(prior)
    assert (found[0].rewrite, found[0].evidence.counter) == (rewrite, counter)
    assert found[0].line in lines
    assert found[0].gain > 3
    assert [one.gain for one in found] == sorted(one.gain for one in found)
    assert all(one.config in prior.candidates for one in found)


def test_evidence_is_never_a_counter_that_stays_or_moves_the_wrong_way(kernels):
    prior = kernels["by_columns"]()
    swapped = prior.default | {"swap": 1}
    assert evidence_text(evidence(prior, prior.default, swapped)) == "cache lines that loads touch: 16.8 M to 524 k"
    assert evidence(prior, swapped, prior.default) is None
    assert evidence(prior, prior.default, prior.default | {"restrict": 1}) is None


def test_a_recording_holds_all_that_a_forecast_needs(kernels):
    prior = kernels["product"]()
    again = kernels["product"]()
    again.baseline = recorded_baseline(prior.baseline.time_ms, baseline_columns(prior.baseline), 1)
    assert again(prior.candidates.rows[::50]) == pytest.approx(prior(prior.candidates.rows[::50]))


def test_totals_alone_give_the_patterns_of_a_product(kernels):
    traced = kernels["product"]().baseline
    totals = {"global_load_bytes": 12 * N**3, "global_load_lines": 3 * N**3 / 32, "load_sectors_per_request": 2.5}
    totals |= {"load_footprint_bytes": 4 * N**3 * (1 / 32 + 1 / 8), "store_footprint_bytes": 4 * N**2}
    guessed = replace(traced, traced_patterns=(), counters=traced.counters | totals)

    def walks(baseline):
        return sorted((one.operation, one.count, one.steps, one.loop_step) for one, _ in baseline.patterns)

    assert walks(guessed) == walks(traced)


PRODUCT = """__kernel void k(__global const float *a, __global const float *b, __global float *c, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    for (int k = 0; k < n; k++)
        c[x * n + y] += a[x * n + k] * b[k * n + y];
}
"""


def test_the_forecast_agrees_with_a_trace_of_the_rewritten_kernel(calibrated_db, device):
    buffers = {name: {"type": "float32", "shape": [64, 64], "access": "read"} for name in "abc"}
    buffers["c"]["access"] = "readwrite"
    launch = {"kernel": "k", "global": [64, 64], "local": [16, 2], "arguments": [*"abc", "int32(64)"]}
    space = autotune.define_space("k", code=PRODUCT, buffers=buffers, launch=[launch], rewrites=True)
    changes = [{}, {"swap": 1}, {"restrict": 1, "fold": 1, "swap": 1, "coarsen_y": 4}]
    profiles = autotune.profile(space, changes, sources=["trace"], device=device)
    patterns = {p.buffer: (p.line, p.steps, p.loop_step) for p in profiles[0].measurement.readings["trace"].patterns}
    assert patterns == {"a": (4, (256, 0, 0), 4), "b": (4, (0, 4, 0), 256), "c": (4, (256, 4, 0), 0)}
    prior = DeviceProblem(Target(space, device)).prior(profiles[0].measurement, {}, True)
    for change, profile in zip(changes, profiles, strict=True):
        forecast = counted(prior, **change)
        for name in ("global_stores", "work_items", "work_groups"):
            assert forecast[name] == profile.counters[name], (change, name)
        if "restrict" not in change:  # a trace counts the loads of the copies before the compiler merges them
            assert forecast["global_loads"] == profile.counters["global_loads"]
    assert profiles[0].advice[0].gain > 1 and profiles[0].advice[0].line
    assert profiles[1].advice is None
