"""What the trace expects of a compiler, and of the waits, contention and locality in a kernel."""

from dataclasses import replace

import numpy as np
import pytest

ITEMS = 256


@pytest.fixture
def lines(bench):
    """Each statement is a line of one kernel, since a build costs more than all else. Counters are by work-item."""

    def trace(*statements, device=None, qualifier=""):
        head = f"__kernel void k(__global float *{qualifier} a, __global float *{qualifier} b, __global int *c, int n)"
        source = head + "{ int i = get_global_id(0), l = get_local_id(0); float s = 0;\n" + "\n".join(statements)
        arrays = {name: np.zeros(2**17, kind) for name, kind in zip("abc", "ffi", strict=True)}
        reading = bench.trace(source + "\nb[i] = s; }", ITEMS, 64, (*"abc", 64), device=device, **arrays)
        found = {line.line: {name: n / ITEMS for name, n in line.counters.items()} for line in reading.lines}
        return [found.get(number, {}) for number in range(2, 2 + len(statements))]

    return trace


@pytest.mark.parametrize(("qualifier", "stores", "reloads"), [("", 64, 63), ("restrict", 1, 0)])
def test_a_sum_in_memory_stays_there_while_the_buffers_may_overlap(lines, qualifier, stores, reloads):
    [summed] = lines("for (int j = 0; j < n; j++) b[i] += a[j * 256 + i];", qualifier=qualifier)
    assert (summed["global_stores"], summed["global_store_requests"]) == (64, stores / 32)
    assert summed.get("reloads", 0) == reloads
    assert summed["round_trips"] == (64 if reloads else 16)


def test_loads_merge_only_in_straight_code_with_no_store_between(lines):
    window = "for (int j = 0; j < 8; j++) s += a[{0} + i + j] * a[{0} + i + j + 1];"
    unrolled, _, rolled, stored = lines(
        window.format(0),
        "#pragma unroll 1",
        window.format(512),
        window.format(1024).replace("s +=", "b[256 * j + i] ="),
    )
    assert [line.get("merged_loads", 0) for line in (unrolled, rolled, stored)] == [7, 0, 0]
    assert (unrolled["loop_turns"], rolled["loop_turns"]) == (7 / 8, 7)


def test_local_accesses_merge_up_to_the_declared_alignment(lines):
    fill = "for (int j = 0; j < 4; j++) one[64 * j + l] = two[64 * j + l] = l; barrier(CLK_LOCAL_MEM_FENCE);"
    *_, plain, aligned = lines(
        "__local float one[256], two[256] __attribute__((aligned(16)));",
        fill,
        *(f"for (int j = 0; j < 4; j++) s += {name}[4 * l + j];" for name in ("one", "two")),
    )
    assert (32 * plain["local_requests"], 32 * plain["bank_conflicts"]) == (4, 12)
    assert (32 * aligned["local_requests"], aligned["bank_conflicts"]) == (1, 0)


def test_chains_are_as_long_as_what_each_iteration_waits_for(lines):
    loop = "for (int j = 0; j < n; j++)"
    _, one, two, apart, chased, searched = lines(
        "float t = 0, u[64]; int at = i, high = n;",
        f"{loop} {{ s += j; s += l; }}",
        f"{loop} {{ s += j; t += l; }}",
        f"{loop} u[j] = j * s + t;",
        f"{loop} at = c[at];",
        f"{loop} if (c[(at + high) / 2] > j) at += 1; else high -= 1;",
    )
    assert (one["chain_cycles"], two["chain_cycles"]) == (63 * 8 - 48, 63 * 4 - 48)
    assert ("chain_cycles" in apart, apart["indexed_private_accesses"]) == (False, 64)
    assert (chased["chased_loads"], searched["chased_loads"]) == (63, 63)


def test_conversions_and_the_cost_of_special_functions(lines):
    whole, cheap, dear, hoisted = lines(
        "s += i;", "s += native_exp(s);", "s += exp(s);", "for (int j = 0; j < n; j++) s += sqrt((float)l);"
    )
    assert (whole["conversions"], cheap["special_steps"], dear["special_steps"]) == (1, 2, 20)
    assert not hoisted.keys() & {"conversions", "special_steps"}


def test_a_cpu_gathers_what_is_neither_adjacent_nor_the_same(lines, bench):
    cpu = replace(bench.device, wave_width=8, limits={"global_mem_cacheline_size": 64})
    found = lines("s += a[i + 1];", "s += a[n];", "s += a[2 * i + 512];", "s += a[1024 - i];", device=cpu)
    assert [line["strided_loads"] for line in found] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("index", "turns", "rivals"), [("0", 32, 4096), ("i % 8", 4, 4096), ("i % 8 * 32", 4, 512), ("i", 1, 0)]
)
def test_atomics_contend_by_address_within_a_wave_and_by_line_beyond_it(bench, index, turns, rivals):
    source = f"__kernel void k(__global int *a) {{ int i = get_global_id(0); atomic_inc(a + {index}); }}"
    counters = bench.trace(source, 4096, 64, ("a",), a=np.zeros(4096, np.int32)).counters
    assert (counters["global_atomic_turns"], counters["atomics_per_line"]) == (4096 / 32 * turns, rivals)


def test_work_groups_that_follow_each_other_down_a_column_share_no_pages(bench):
    def pages(order):
        tile = f"int g = get_group_id(0), x = {order[0]} * 16 + get_local_id(0) % 16, y = {order[1]} * 4;"
        body = f"{tile} y += get_local_id(0) / 16; b[y * 1024 + x] = a[y * 1024 + x];"
        arrays = {name: np.zeros(256 * 1024, np.float32) for name in "ab"}
        source = f"__kernel void k(__global float *a, __global float *b) {{ {body} }}"
        return bench.trace(source, 256 * 1024, 64, **arrays).counters["load_pages"]

    assert (pages(("g % 64", "g / 64")), pages(("g / 64", "g % 64"))) == (256, 256 * 64)


def test_constant_memory_serves_one_address_at_a_time(bench):
    source = "__kernel void k(__constant float *a, __global float *b) { int i = get_global_id(0); b[i] = a[i % 4]; }"
    assert bench.trace(source, 64, 64).counters["constant_turns"] == 2 * 4


def test_a_chain_goes_through_a_function_that_sets_its_argument(bench):
    source = """void advance(float *x) { *x = *x * *x + 1; }
    __kernel void k(__global float *b, int n) { float x = 0; for (int j = 0; j < n; j++) advance(&x); b[0] = x; }"""
    assert bench.trace(source, 1, 1, ("b", 64)).counters["chain_cycles"] == 63 * 8 - 48


def test_a_trace_gives_the_groups_that_a_gpus_runtime_chooses(bench):
    counters = bench.trace(
        "__kernel void k(__global float *b) { b[get_global_id(0)] = 1; }", 4096, None, ("b",)
    ).counters
    assert counters["work_groups"] * counters["group_size"] == 4096


def test_a_division_by_a_variable_that_never_varies_is_cheap(lines):
    _, known, unknown = lines("int rows = 4096 / 8;", "s += i / rows;", "s += i / n;")
    assert (known.get("special_steps", 0), unknown["special_steps"]) == (0, 16)
