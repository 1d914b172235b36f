import os
import sys
from dataclasses import replace

import pytest

from autotune.counters.amd import Rocprof, from_amd, read_dispatches
from autotune.counters.derived import counters
from autotune.counters.sources import UnavailableError
from autotune.measurement import Measurement, Reading, Status

# Takes rocprofv3's command line, runs the child, and writes what the profiler would.
STAND_IN = """#!{python}
import csv, os, pathlib, subprocess, sys
arguments, mode = sys.argv[1:], os.environ["MODE"]
names = arguments[1 : arguments.index("--output-format")]
if mode == "broken" or (mode == "no writes" and "WRITE_SIZE" in names):
    sys.exit("error: no such counter")
if mode == "run":
    subprocess.run(arguments[arguments.index("--") + 1 :], check=True)
folder = pathlib.Path(arguments[arguments.index("-d") + 1], "host")
folder.mkdir()
kernels = ["other"] if mode == "blind" else ["sweep", "partial_sums.kd", "__amd_rocclr_copyBuffer", "final_sum"]
with open(folder / "run_counter_collection.csv", "w") as file:
    rows = csv.writer(file)
    rows.writerow(["Dispatch_Id", "Kernel_Name", "VGPR_Count", "Counter_Name", "Counter_Value"])
    rows.writerows([at, k, 8, n, 0 if mode == "zeros" else 10**at] for at, k in enumerate(kernels) for n in names)
"""


@pytest.fixture
def read(make_instance, device, tmp_path, monkeypatch):
    def with_mode(mode):
        (tmp_path / "rocprofv3").write_text(STAND_IN.format(python=sys.executable))
        (tmp_path / "rocprofv3").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("MODE", mode)
        return Rocprof(replace(device, architecture="gfx90a")).read(make_instance("reduction", sizes={"n": 4096}))

    return with_mode


def test_passes_are_joined_and_a_pipeline_summed(read):
    reading = read("run")
    assert (reading.counters["dram_read_bytes"], reading.counters["dram_write_bytes"]) == (1024 * 1010, 1024 * 1010)
    assert (reading.counters["registers"], reading.note) == (8, "")


def test_a_failed_pass_costs_only_its_own_counters(read):
    reading = read("no writes")
    assert "dram_read_bytes" in reading.counters
    assert "dram_write_bytes" not in reading.counters
    assert "no such counter" in reading.note


@pytest.mark.parametrize(
    ("mode", "message"), [("zeros", "stable_std"), ("broken", "status 1"), ("blind", "did not see")]
)
def test_no_counters_rather_than_false_ones(read, mode, message):
    with pytest.raises(UnavailableError, match=message):
        read(mode)


def test_rocprofv3s_real_output(shared):
    dispatches = read_dispatches(shared / "samples/amd/rocprofv3_counter_collection.csv")
    assert "FillFunctor<unsigned int>, std::array" in dispatches[0].kernel
    assert dispatches[1].kernel == "micro_tk(micro_globals)"
    assert from_amd(dispatches[1].values) == {
        "local_requests": 1,
        "bank_conflicts": 60,
        "registers": 4,
        "private_mem_bytes": 0,
    }
    [first, *_] = read_dispatches(shared / "samples/amd/rocprofv3_kernel_trace.csv")
    assert first.values["end_ns"] - first.values["start_ns"] == 12800


def test_rocprofs_real_output(shared):
    counted = read_dispatches(shared / "samples/amd/rocprof_v1_counters.csv")
    timed = read_dispatches(shared / "samples/amd/rocprof_v1_results.csv")
    assert (len(counted), len(timed)) == (11, 11)  # of 12 rows, one is the runtime's own kernel
    assert from_amd(counted[0].values)["dram_write_bytes"] == 1044480 * 1024
    assert timed[0].values["end_ns"] - timed[0].values["start_ns"] == 1130883
    assert "dram_write_bytes" not in from_amd(timed[0].values)


def test_derived_figures_match_amds_own_formulas(shared, device):
    copy = read_dispatches(shared / "samples/amd/rocprof_compute_pmc_perf.csv")[0].values
    readings = {"amd": Reading(from_amd(copy | {"work_items": 2**20}) | {"work_items": 2**20})}
    found = counters(
        Measurement(Status.OK, time_ms=(copy["end_ns"] - copy["start_ns"]) / 1e6, readings=readings), device
    )
    assert (found["dram_read_bytes"], found["dram_write_bytes"]) == (8192.875 * 1024, 8192 * 1024)
    assert found["vector_instructions"] / found["waves"] == found["alu_fetch_ratio"] == 10
    assert found["l2_hit_rate"] == pytest.approx(0.3575, abs=1e-4)
    assert found["dram_gb_per_s"] == pytest.approx(819.2, rel=1e-3)
    assert found["divergence"] == 0


def test_a_file_of_another_kind_is_refused(tmp_path):
    (tmp_path / "agents.csv").write_text("Node_Id,Name\n1,gfx950\n")
    with pytest.raises(UnavailableError, match="not a profiler's CSV"):
        read_dispatches(tmp_path / "agents.csv")
