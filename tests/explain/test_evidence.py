import pytest

from autotune.counters.catalogue import Resource
from autotune.device import Device
from autotune.explain.evidence import CountedRun, evidence
from autotune.explain.model import TimeModel
from autotune.explain.terms import terms_for

CPU = Device("a CPU", "cpu", wave_width=16)
GPU = Device("a GPU", "gpu", wave_width=32)


def run(time_ms, **counters):
    return CountedRun(time_ms, counters, frozenset(), [], None)


def test_a_counter_that_hardly_falls_is_passed_over():
    slow, fast = run(2, wave_instructions=1000, alu_instructions=600), run(1, wave_instructions=990, alu_instructions=0)
    assert evidence(Resource.COMPUTE, ["wave_instructions"], slow, fast, GPU) is None
    found = evidence(Resource.COMPUTE, ["wave_instructions", "alu_instructions"], slow, fast, GPU)
    assert found.counter == "alu_instructions"


def test_conversions_to_double_are_not_told_as_transcendentals():
    slow, fast = (run(1 + 7 * n, special_instructions=2e7 * n, double_instructions=1e7 * n) for n in (1, 0))
    found = evidence(Resource.COMPUTE, ["special_instructions"], slow, fast, GPU)
    assert found.phrase == "cuts double-precision instructions (10.0 M to 0)"


@pytest.mark.parametrize(("loads", "cited"), [(1000, "issued_loads"), (16000, "global_load_lines")])
def test_cache_lines_are_cited_only_if_they_fall_faster_than_the_loads(loads, cited):
    slow, fast = (
        run(time_ms, issued_loads=issued, global_load_lines=lines)
        for time_ms, issued, lines in ((2, 16000, 16000), (1, loads, 1000))
    )
    assert evidence(Resource.GLOBAL_LOAD, ["global_load_lines"], slow, fast, CPU).counter == cited


def test_a_loops_counting_is_not_blamed_for_its_slow_arithmetic():
    slow, fast = ({"issued_float_ops": count, "issued_integer_ops": count} for count in (5e7, 5e5))
    peaks = {"float_gflop_per_s": 360}
    model = TimeModel(CPU, terms_for(CPU, peaks, [slow, fast]), peaks).fitted([slow, fast], [16, 0.17])
    assert model.falling_terms(Resource.COMPUTE, slow, fast)[0].counter == "issued_float_ops"


@pytest.mark.parametrize(
    ("reported", "is_blamed"), [({}, True), ({"private_mem_bytes": 640}, True), ({"private_mem_bytes": 0}, False)]
)
def test_an_indexed_array_is_blamed_unless_the_compiler_says_that_it_is_in_registers(reported, is_blamed):
    fast = {"issued_float_ops": 4e6, "indexed_private_accesses": 0}
    slow = fast | reported | {"indexed_private_accesses": 1.6e7}
    savings = TimeModel(CPU, terms_for(CPU, {}, [slow, fast]), {}).savings_ms(slow, fast)
    assert (savings[Resource.SPILLS] > 0) == is_blamed
