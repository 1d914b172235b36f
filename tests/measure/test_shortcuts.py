"""Each saves time, and must change no result."""

import contextlib
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.counters.sources import OpenSources, UnavailableError
from autotune.measure import inputs
from autotune.measure.compiler import needed_options
from autotune.measure.instance import KernelInstance
from autotune.measure.samples import middle_mean
from autotune.measurement import Depth, TrialError
from autotune.space.elements import Element
from autotune.space.model import BufferSpec, RandomFill
from autotune.space.plan import BufferPlan, Plan
from autotune.study.problem import DeviceProblem, Target
from autotune.trace import Tracer


@given(st.sampled_from(["float16", "float32", "float64"]), st.integers(1, 9), st.integers(1, 40))
def test_inputs_drawn_in_parts_are_those_of_one_stream(dtype, rows, columns):
    plan, spec = (
        BufferPlan(Element(dtype), (rows, columns), "read"),
        BufferSpec(None, (), "read", "x", RandomFill(-2, 3)),
    )
    unit = np.random.default_rng(zlib.crc32(b"x")).random((rows, columns), "f8" if dtype == "float64" else "f4")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inputs, "_PART", 16)
        assert np.array_equal(inputs.filled("x", spec, plan), (-2 + 5 * unit).astype(dtype))
        assert np.array_equal(inputs.conformed(unit.T.copy().T, plan, "x", must_fit=False), unit.astype(dtype))


@pytest.mark.parametrize(
    ("source", "macros", "kept"),
    [
        ("x = TILE;", {}, ["TILE"]),
        ("x = AREA;", {"AREA": "TILE*TILE"}, ["TILE", "AREA"]),
        ("x = GRO ## UP;", {}, ["TILE", "GROUP"]),
        ("x = GRO\\\nUP;", {}, ["TILE", "GROUP"]),
        ('#include "other.h"', {}, ["TILE", "GROUP"]),
    ],
)
def test_a_build_leaves_out_only_macros_that_nothing_can_name(source, macros, kept):
    plan = Plan({}, {}, {"TILE": "4", "GROUP": "8"} | macros, (), {}, ())
    assert [option[2:].partition("=")[0] for option in needed_options(plan, source)] == kept


def test_one_held_up_launch_does_not_spoil_a_sample():
    assert (middle_mean([5, 6, 90, 5, 6, 5, 6, 5]), middle_mean([7])) == (5.5, 7)


@pytest.mark.parametrize(("launches_ms", "samples"), [([40, 35], [35]), ([40, 11], [10] * 3), ([20], [10] * 3)])
def test_only_two_slow_launches_make_a_clear_loser(make_instance, twice, monkeypatch, launches_ms, samples):
    instance, times_ms = make_instance(twice()), iter(launches_ms)
    monkeypatch.setattr(KernelInstance, "verify", lambda self: (self.run_once(), next(times_ms))[1])
    monkeypatch.setattr(KernelInstance, "_sample", lambda *_, **__: next(times_ms, 10))
    assert instance.time(best_ms=10) == samples


def test_a_further_sample_is_not_passed_for_an_earlier_launchs_output(make_instance, twice, monkeypatch):
    instance = make_instance(twice())
    assert instance.time_again(instance.verify(), inputs_intact=True) > 0
    monkeypatch.setattr(KernelInstance, "_sample", lambda *_, **__: 1.0)
    with pytest.raises(TrialError, match="was not written"):
        instance.time_again(1.0, inputs_intact=True)


def test_a_custom_check_sees_each_different_result_once(make_instance):
    seen, code = [], "__kernel void k(__global int *y) { y[get_global_id(0)] = get_global_id(0); }"
    keys = {"code": code, "launch": {"kernel": "k", "global": 4, "arguments": ["y"]}}
    keys |= {"buffers": {"y": {"type": "int32", "shape": 4, "access": "write"}}}
    instance = make_instance(keys | {"verify": lambda y: seen.append(y.tolist()) or bool(y[3] == 3)})
    instance.time(best_ms=None)
    instance.runtime.write(instance.buffers["y"], np.zeros(4, np.int32))
    assert instance.fault() and instance.fault()
    assert seen == [[0, 1, 2, 3], [0] * 4, [0] * 4]


@pytest.mark.parametrize(
    ("cache", "launches_ms", "samples"),
    [("cold", [20, 20.2], [20.2]), ("cold", [20, 15], [10] * 3), ("cold", [11, 11.3], [10] * 3),
     ("cold", [11, 11.1], [11, 11.1]), ("cold", [9, 9], [10] * 3),
     ("warm", [20, 20], [10] * 3)],
)  # fmt: skip
def test_two_cold_launches_that_agree_are_enough(make_instance, twice, monkeypatch, cache, launches_ms, samples):
    instance, times_ms = make_instance(twice(top=f'cache = "{cache}"')), iter(launches_ms)
    monkeypatch.setattr(KernelInstance, "verify", lambda self: (self.run_once(), next(times_ms))[1])
    monkeypatch.setattr(KernelInstance, "_sample", lambda *_, **__: next(times_ms, 10))
    assert instance.time(best_ms=10) == samples


def test_traces_read_together_are_those_read_singly(device):
    problem = DeviceProblem(Target("reduction", device, {"n": 2**14}))
    configs = [problem.default | {"PER_ITEM": count} for count in (1, 8, 1)]  # whose scratch buffers differ
    with contextlib.closing(problem.evaluator()) as evaluator:
        together = evaluator.count(configs, "trace")
        assert together == [evaluator.count([config], "trace")[0] for config in configs]
    assert [reading.counters["global_store_bytes"] for reading in together] == [4 * (64 + 1), 4 * (8 + 1), 4 * (64 + 1)]


def test_one_that_cannot_be_traced_costs_the_others_nothing(make_instance, twice):
    space = twice("#if GROUP == 32\n i + ({ if (n < 0) return; 1; });\n#endif\n dst[i] = 2 * src[i];")
    readings = Tracer().read_all(make_instance(space, {"GROUP": size}) for size in (16, 32, 64))
    assert [reading.counters.get("global_store_bytes") for reading in readings] == [1024, None, 1024]
    assert "jump out of an expression" in readings[1].note


def test_a_source_that_opens_ahead_opens_once_and_its_fault_is_not_lost(device, monkeypatch):
    outcomes = iter([UnavailableError("not permitted"), "opened"])

    def open_source(_):
        if isinstance(outcome := next(outcomes), Exception):
            raise outcome
        return outcome

    monkeypatch.setattr("autotune.trace.open_source", open_source)
    (sources := OpenSources()).open_ahead("trace", device)
    with pytest.raises(UnavailableError, match="not permitted"):
        sources.get("trace", device)
    for _ in range(2):
        sources.open_ahead("trace", device)
        assert sources.get("trace", device) == "opened"


def test_a_custom_check_sees_the_inputs_of_each_further_set(twice, device, tmp_path):
    (tmp_path / "check.py").write_text("def check(src, dst):\n    return dst == 2 * src\n")
    space = twice("dst[i] = 2 * (GROUP == 64 && src[i] > 100 ? 1 : src[i]);", top='verify = "check.py:check"')
    with contextlib.closing(DeviceProblem(Target(space, device)).evaluator()) as evaluator:
        right, wrong = evaluator.cross_check([{"GROUP": 32}, {"GROUP": 64}], Depth.FINALIST)
    assert right is None and "large values" in wrong
