import mmap

import pyopencl as cl
import pytest

from autotune.counters.perf import EVENTS, Perf, parse_report
from autotune.counters.sources import UnavailableError

REPORT = """Events disabled
800,,cpu_core/instructions/u,750,75.00,,
400,,cpu_atom/instructions/u,250,25.00,,
900,,cycles:u,1000,100.00,1.2,GHz
77,,cache-misses:u,400,40.00,,
<not supported>,,branch-misses:u,0,100.00,,
"""


def test_only_fully_counted_events_are_kept():
    assert parse_report(REPORT, EVENTS) == {"instructions": 700, "cycles": 900}


@pytest.fixture
def software_perf(device):
    """With software events, since hardware ones are rare in virtual machines."""
    if device.kind != "cpu":
        pytest.skip("perf counts only a CPU device")
    try:
        return Perf({"task-clock": "cycles", "page-faults": "faults"})
    except UnavailableError as error:
        pytest.skip(str(error))


def test_it_counts_the_runtimes_threads(software_perf, make_instance):
    """They touch each page of a new buffer first, while this thread only waits."""
    instance, pages = make_instance("transpose", sizes={"n": 64}), 4096
    assert software_perf.read(instance).counters["cycles"] > 0
    source = f"__kernel void touch(__global char *at) {{ at[get_global_id(0) * {mmap.PAGESIZE}] = 1; }}"
    touch = cl.Program(instance.runtime.queue.context, source).build().touch
    memory = mmap.mmap(-1, pages * mmap.PAGESIZE, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    buffer = cl.Buffer(instance.runtime.queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=memory)

    def faults():
        return software_perf.count(lambda: touch(instance.runtime.queue, (pages,), (64,), buffer).wait())["faults"]

    assert faults() >= pages > faults()
