from autotune.calibration import PEAKS
from autotune.calibration.known_answers import FETCHES, ITEMS, judge
from autotune.measurement import LineCounters, Reading
from autotune.study.store import Store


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
