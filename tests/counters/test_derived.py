import pytest

from autotune.counters.catalogue import CATALOGUE, combined
from autotune.counters.derived import counters, figures, share_of_peak
from autotune.counters.occupancy import occupancy_bounds, occupancy_limiter
from autotune.device import Device
from autotune.measurement import Measurement, Reading, Status

H100 = Device(
    "H100",
    "gpu",
    architecture="sm_90",
    wave_width=32,
    extensions=("cl_nv_compiler_options",),
    limits={"max_compute_units": 132},
)
MI250 = Device("MI250", "gpu", architecture="gfx90a", wave_width=64)


def measured(**sources):
    return Measurement(Status.OK, time_ms=2.0, readings={name: Reading(given) for name, given in sources.items()})


def test_hardware_overrides_the_trace_and_labels_follow_the_inputs():
    trace = {"global_load_sectors": 99, "global_load_requests": 9, "barriers": 300}
    found = figures(
        measured(
            nvidia={"global_load_sectors": 80, "global_load_requests": 10}, trace=trace, launch={"work_items": 100}
        ),
        H100,
    )
    assert (found["load_sectors_per_request"].value, found["load_sectors_per_request"].modelled) == (8, False)
    assert (found["barriers_per_item"].value, found["barriers_per_item"].modelled) == (3, True)
    assert found.keys() <= CATALOGUE.keys()


def test_unknown_is_absent():
    found = counters(measured(trace={"global_loads": 0, "float_ops": 4e6, "integer_ops": 0, "special_ops": 0}), H100)
    assert found["gflop_per_s"] == 2
    assert not found.keys() & {"alu_fetch_ratio", "dram_gb_per_s", "occupancy", "fetches_per_item"}
    assert share_of_peak("gflop_per_s", found, {}) is None
    assert (
        share_of_peak("gflop_per_s", found | {"float_bits": 64}, {"float_gflop_per_s": 16, "double_gflop_per_s": 8})
        == 0.25
    )


@pytest.mark.parametrize(
    ("device", "group_size", "registers", "local_bytes", "occupancy", "limiter"),
    [
        (H100, 256, 32, 0, 1, None),
        (H100, 256, 33, 0, 0.75, "registers"),
        (H100, 128, 168, 0, 12 / 64, "registers"),
        (H100, 32, 16, 0, 0.5, "the work-group's size"),
        (H100, 64, 16, 40_000, 10 / 64, "local memory"),
        (MI250, 256, 128, 0, 0.5, "registers"),
        (MI250, 64, 8, 0, 1, None),
    ],
)
def test_occupancy_and_its_limit(device, group_size, registers, local_bytes, occupancy, limiter):
    bounds = occupancy_bounds(
        {"group_size": group_size, "registers": registers, "local_mem_bytes": local_bytes}, device
    )
    assert (bounds["theoretical_occupancy"], occupancy_limiter(bounds)) == (occupancy, limiter)


def test_occupancy_is_unknown_without_registers_or_on_a_cpu():
    assert "theoretical_occupancy" not in occupancy_bounds({"group_size": 64, "local_mem_bytes": 0}, H100)
    assert (
        occupancy_bounds({"group_size": 64, "registers": 8, "local_mem_bytes": 0}, Device("cpu", "cpu", wave_width=8))
        == {}
    )


def test_a_pipelines_counters():
    launches = [
        {"instructions": 10, "busy": 1.0, "registers": 8, "barriers": 1},
        {"instructions": 5, "busy": 0.0, "registers": 9},
    ]
    assert combined(launches, [1, 3]) == {"instructions": 15, "busy": 0.25, "registers": 9}
