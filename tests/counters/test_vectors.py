from autotune.counters.vectors import issued_work
from autotune.device import Device

CPU = Device("a CPU", "cpu", wave_width=16)
# 1600 work-items that each load one float of a three-float record, do 4 operations, and store one float.
RECORDS = {
    "float_ops": 4800, "integer_ops": 1600, "special_ops": 0, "wave_ops": 400,
    "global_loads": 1600, "global_load_bytes": 6400, "global_load_requests": 100, "global_load_lines": 300,
    "global_stores": 1600, "global_store_bytes": 6400, "global_store_requests": 100, "global_store_lines": 100,
    "local_loads": 0, "local_stores": 0, "local_load_bytes": 0, "local_store_bytes": 0, "local_requests": 0,
}  # fmt: skip


def issued(counters):
    work = issued_work(counters, CPU)
    return [work[name] for name in ("issued_float_ops", "issued_loads", "gathered_loads", "scattered_stores")]


def test_packed_work_items_share_instructions_and_gather_what_lies_apart():
    assert issued(RECORDS | {"vector_width": 16}) == issued(RECORDS) == [300, 100, 1600, 0]


def test_unpacked_ones_gain_only_from_their_own_vectors():
    assert issued(RECORDS | {"vector_width": 1}) == [4800, 1600, 0, 0]
    assert issued(RECORDS | {"global_store_bytes": 4 * 6400}) == [1200, 1600, 0, 0]


def test_nothing_is_made_up_without_a_trace_or_on_a_gpu():
    assert issued_work({"vector_width": 16}, CPU) == issued_work(RECORDS, Device("a GPU", "gpu")) == {}


def test_a_group_narrower_than_a_vector_is_not_packed(twice, evaluate):
    narrow, wide = (
        m.readings["build"].counters for m in evaluate(twice(parameters="GROUP = [2, 64]"), {}, {"GROUP": 64})
    )
    assert (narrow.get("vector_width"), wide.get("vector_width", 0) > 1) in [(1, True), (None, False)]
