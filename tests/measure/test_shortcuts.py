"""Each saves time, and must change no result."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.measure import inputs
from autotune.measure.compiler import needed_options
from autotune.measure.instance import KernelInstance
from autotune.measure.samples import middle_mean
from autotune.measurement import TrialError
from autotune.space.elements import Element
from autotune.space.model import BufferSpec, RandomFill
from autotune.space.plan import BufferPlan, Plan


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
