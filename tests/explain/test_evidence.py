import pytest

from autotune.counters.catalogue import Resource
from autotune.device import Device
from autotune.explain.evidence import CountedRun, evidence
from autotune.explain.model import TimeModel
from autotune.explain.terms import terms_for

CPU = Device("a CPU", "cpu", wave_width=16)


@pytest.mark.parametrize(("loads", "cited"), [(1000, "issued_loads"), (16000, "global_load_lines")])
def test_cache_lines_are_cited_only_if_they_fall_faster_than_the_loads(loads, cited):
    slow, fast = (
        CountedRun(1, {"issued_loads": issued, "global_load_lines": lines}, frozenset(), [], None)
        for issued, lines in ((16000, 16000), (loads, 1000))
    )
    assert evidence(Resource.GLOBAL_LOAD, "global_load_lines", slow, fast, CPU).counter == cited


def test_a_loops_counting_is_not_blamed_for_its_slow_arithmetic():
    slow, fast = ({"issued_float_ops": count, "issued_integer_ops": count} for count in (5e7, 5e5))
    peaks = {"float_gflop_per_s": 360}
    model = TimeModel(CPU, terms_for(CPU, peaks, [slow, fast]), peaks).fitted([slow, fast], [16, 0.17])
    assert model.leading_term(Resource.COMPUTE, slow, fast).counter == "issued_float_ops"


@pytest.mark.parametrize(
    ("reported", "is_blamed"), [({}, True), ({"private_mem_bytes": 640}, True), ({"private_mem_bytes": 0}, False)]
)
def test_an_indexed_array_is_blamed_unless_the_compiler_says_that_it_is_in_registers(reported, is_blamed):
    fast = {"issued_float_ops": 4e6, "indexed_private_accesses": 0}
    slow = fast | reported | {"indexed_private_accesses": 1.6e7}
    savings = TimeModel(CPU, terms_for(CPU, {}, [slow, fast]), {}).savings_ms(slow, fast)
    assert (savings[Resource.SPILLS] > 0) == is_blamed
