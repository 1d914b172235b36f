import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from autotune.calibration import PEAKS
from autotune.calibration import peaks as peaks_module
from autotune.calibration.known_answers import FETCHES, ITEMS, judge
from autotune.counters import Coverage
from autotune.device.sharing import is_busy, other_processes
from autotune.measurement import LineCounters, Measurement, Reading, Status
from autotune.store import Store
from autotune.study import counting as counting_module
from autotune.study.counting import Counting


def test_this_device_meets_the_known_answers(calibrated, device):
    with Store(calibrated) as store:
        calibration = store.calibration(device)
    assert calibration.peaks.keys() == PEAKS.keys()
    assert all(peak > 0 for peak in calibration.peaks.values())
    for source in ["trace", "nvidia"] if device.is_nvidia else ["trace"]:
        assert (calibration.sources[source].untrusted, calibration.sources[source].failure) == ({}, None)
    read = {(check.kernel, check.counter): check.value for check in calibration.sources["trace"].checks}
    assert read["fetch", "global_load_bytes"] == 40960 * 1024


def test_wrong_stuck_and_copied_counters_are_not_used(device):
    loaded = 4 * ITEMS * FETCHES
    fetch = {
        "global_load_bytes": loaded,
        "l2_write_bytes": loaded,
        "dram_read_bytes": loaded / 2,
        "busy": 0,
        "cache_hits": 5,
    }
    mixture = {"global_load_bytes": 77, "l2_write_bytes": 77, "dram_read_bytes": 9, "busy": 0, "cache_hits": 0}
    trust = judge({"fetch": Reading(fetch), "mixture": Reading(mixture)}, device)
    assert trust.untrusted.keys() == {"l2_write_bytes", "dram_read_bytes", "busy"}
    assert (trust.untrusted["l2_write_bytes"], trust.untrusted["busy"]) == (
        "a copy of global_load_bytes",
        "stuck at zero",
    )
    reading = trust.applied(Reading(fetch, [LineCounters("k.cl", 1, fetch)]))
    assert reading.counters.keys() == reading.lines[0].counters.keys() == {"global_load_bytes", "cache_hits"}


def test_a_source_that_gives_nothing_says_why(device):
    assert judge({"fetch": Reading(note="not permitted")}, device).failure == "not permitted"


@pytest.fixture
def counting(calibrated_db, device, monkeypatch):
    """With a stored calibration whose peaks are changed, on a machine that is idle or not."""

    def make(is_idle, **changes):
        monkeypatch.setattr(counting_module, "is_busy", lambda _: not is_idle)
        monkeypatch.setattr(peaks_module, "is_busy", lambda _: not is_idle)
        store.save_calibration(device, replace(store.calibration(device), **changes))
        evaluator = SimpleNamespace(beside_device=lambda job: job(device), source_fault=lambda name: name != "trace")
        return Counting(evaluator, device, store, Coverage.SOME, None)

    with Store(writable=True) as store:
        yield make


def test_peaks_from_a_busy_machine_give_no_share_and_are_measured_again_once_it_is_idle(counting):
    low = dict.fromkeys(PEAKS, 1e-3)
    assert counting(False, peaks=low, was_busy=True).calibration.sure_peaks == {}
    assert counting(True).calibration.sure_peaks["copy_gb_per_s"] > 1e-3


def test_a_beaten_peak_is_measured_again(counting, device):
    made = counting(True, peaks=dict.fromkeys(PEAKS, 1e-3))
    for gb_per_s, is_measured in (0.9e-3, False), (2e-3, True):
        made.check_peaks(
            Measurement(Status.OK, None, 1, [1], {"launch": Reading({"problem_bytes": 1e6 * gb_per_s})}), False
        )
        with Store() as store:
            assert (store.calibration(device).peaks["read_gb_per_s"] > 1e-3) == is_measured


@pytest.mark.gpu
def test_another_process_on_the_gpu_is_seen(device):
    script = f"""from autotune.backends import Survey, open_runtime
import numpy as np
runtime = open_runtime(Survey().devices()[{device.index}])
runtime.fill(runtime.allocate(4), np.ones(1, np.uint8)).wait()
print(flush=True), input()"""
    before = other_processes(device)
    # Its parent ends at once, so that it is no worker of ours.
    command = ["setsid", "--fork", sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert (before, other_processes(device), is_busy(device)) == (0, 1, True)
