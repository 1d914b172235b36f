import pytest

from autotune.counters.perf import EVENTS, Perf, parse_report
from autotune.counters.source import UnavailableError

REPORT = """Events disabled
800,,cpu_core/instructions/u,750,75.00,,
400,,cpu_atom/instructions/u,250,25.00,,
900,,cycles:u,1000,100.00,1.2,GHz
77,,cache-misses:u,400,40.00,,
<not supported>,,branch-misses:u,0,100.00,,
"""


def test_only_fully_counted_events_are_kept():
    assert parse_report(REPORT, EVENTS) == {"instructions": 700, "cycles": 900}


def test_it_counts_the_runtimes_threads(make_rig, device):
    """With a software event, since hardware ones are rare in virtual machines."""
    if device.kind != "cpu":
        pytest.skip("perf counts only a CPU device")
    try:
        perf = Perf({"task-clock": "cycles"})
    except UnavailableError as error:
        pytest.skip(str(error))
    rig = make_rig("matmul", sizes={"n": 512})
    idle_ms, busy_ms = perf.count(lambda: None)["cycles"], perf.read(rig).counters["cycles"]
    assert busy_ms > 5 * idle_ms  # this thread only waits, so the work is in the others
