"""Every counter's name, unit and meaning. The names are the same on every vendor's hardware.

Counts are totals over the whole launch, summed over a pipeline. A wave is the work-items that run in
lockstep, and a request is one memory instruction of one wave.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum


class Resource(StrEnum):
    COMPUTE = "compute"
    GLOBAL_LOAD = "global_load"
    GLOBAL_STORE = "global_store"
    LOCAL_MEMORY = "local_memory"
    BARRIERS = "barriers"
    OCCUPANCY = "occupancy"
    SPILLS = "spills"
    LAUNCH = "launch"
    ATOMICS = "atomics"
    LATENCY = "latency"


@dataclass(frozen=True)
class Counter:
    name: str
    unit: str
    meaning: str
    resource: Resource | None = None
    work: bool = False  # an amount of work, which adds up over launches and can predict time; a rate cannot
    modelled: bool = False  # whatever its source; all that the tracer gives is modelled too
    is_detail: bool = False  # the tracer works it out for explanations; the search does without it


def _work(resource: Resource, name: str, unit: str, meaning: str) -> Counter:
    return Counter(name, unit, meaning, resource, work=True)


def _detail(resource: Resource, name: str, unit: str, meaning: str) -> Counter:
    return Counter(name, unit, meaning, resource, work=True, is_detail=True)


_COMPUTE = Resource.COMPUTE
_LOAD = Resource.GLOBAL_LOAD
_STORE = Resource.GLOBAL_STORE
_LOCAL = Resource.LOCAL_MEMORY
_BARRIERS = Resource.BARRIERS
_OCCUPANCY = Resource.OCCUPANCY
_SPILLS = Resource.SPILLS
_LAUNCH = Resource.LAUNCH
_ATOMICS = Resource.ATOMICS
_LATENCY = Resource.LATENCY

_COUNTERS = [
    _work(_LAUNCH, "launches", "count", "kernel launches in the pipeline"),
    _work(_LAUNCH, "work_items", "count", "work-items launched"),
    _work(_LAUNCH, "work_groups", "count", "work-groups launched"),
    _work(_LAUNCH, "waves", "count", "waves launched, part-filled ones included"),
    Counter("group_size", "work-items", "size of a work-group", _OCCUPANCY),
    Counter("group_width", "work-items", "first dimension of a work-group", _OCCUPANCY),
    Counter("registers", "count", "registers per work-item", _OCCUPANCY),
    Counter("local_mem_bytes", "B", "local memory per work-group", _OCCUPANCY),
    Counter("private_mem_bytes", "B", "private memory per work-item, outside registers", _SPILLS),
    Counter("spill_store_bytes", "B", "spill stores in the kernel's code", _SPILLS),
    Counter("spill_load_bytes", "B", "spill loads in the kernel's code", _SPILLS),
    Counter("vector_width", "work-items", "work-items that the CPU compiler packs into one instruction", _COMPUTE),
    Counter("compiled_gathers", "count", "gathers in the kernel's code, by the CPU compiler's log", _LOAD),
    Counter("compiled_scatters", "count", "scatters in the kernel's code, by the CPU compiler's log", _STORE),
    _work(_LOAD, "global_loads", "count", "loads from global memory by work-items"),
    _work(_LOAD, "global_load_bytes", "B", "bytes those loads asked for, before caches"),
    _work(_LOAD, "global_load_requests", "count", "global load instructions of waves"),
    _work(_LOAD, "global_load_sectors", "count", "32-byte sectors that those requests touch (GPU)"),
    _work(_LOAD, "global_load_lines", "count", "cache lines that those requests touch"),
    _work(_LOAD, "constant_load_bytes", "B", "bytes loaded from constant memory"),
    _detail(_LOAD, "constant_turns", "count", "reads of constant memory, which serves one address at a time (GPU)"),
    _work(_STORE, "global_stores", "count", "stores to global memory by work-items"),
    _work(_STORE, "global_store_bytes", "B", "bytes those stores asked for, before caches"),
    _work(_STORE, "global_store_requests", "count", "global store instructions of waves"),
    _work(_STORE, "global_store_sectors", "count", "32-byte sectors that those requests touch (GPU)"),
    _work(_STORE, "global_store_lines", "count", "cache lines that those requests touch"),
    _detail(_LOAD, "merged_loads", "count", "global loads whose value a compiler has in a register already"),
    _detail(_STORE, "merged_stores", "count", "global stores that a compiler moves out of their loop"),
    _work(_LOAD, "load_footprint_bytes", "B", "distinct global bytes that a work-group loads, summed over groups"),
    _work(_STORE, "store_footprint_bytes", "B", "distinct global bytes that a work-group stores, summed over groups"),
    _detail(_LOAD, "load_fresh_bytes", "B", "sectors or cache lines that a group loads and the one before it did not"),
    _detail(_STORE, "store_fresh_bytes", "B", "the same for stores"),
    _detail(_LOAD, "load_pages", "count", "4 KiB pages that a group loads from and the one before it did not"),
    _detail(_STORE, "store_pages", "count", "the same for stores"),
    _detail(_LOAD, "load_jumps", "count", "loads in a loop from a page that the work-item has not used lately"),
    _detail(_STORE, "store_jumps", "count", "the same for stores"),
    _work(_LOAD, "l2_read_bytes", "B", "bytes read from the L2 cache"),
    _work(_STORE, "l2_write_bytes", "B", "bytes written to the L2 cache"),
    _work(_LOAD, "dram_read_bytes", "B", "bytes read from device memory, after caches"),
    _work(_STORE, "dram_write_bytes", "B", "bytes written to device memory, after caches"),
    _work(_LOAD, "l1_passes", "count", "passes through the L1 data path, local memory's included"),
    _work(_LOAD, "l1_hit_sectors", "count", "global load sectors that L1 served"),
    _work(_LOAD, "cache_hits", "count", "accesses that the last-level cache served"),
    _work(_LOAD, "cache_misses", "count", "accesses that missed the last-level cache"),
    _work(_LOCAL, "local_loads", "count", "loads from local memory by work-items"),
    _work(_LOCAL, "local_load_bytes", "B", "bytes those loads asked for"),
    _work(_LOCAL, "local_stores", "count", "stores to local memory by work-items"),
    _work(_LOCAL, "local_store_bytes", "B", "bytes those stores asked for"),
    _detail(_LOCAL, "merged_local_accesses", "count", "local loads and stores that a compiler keeps in registers"),
    _work(_LOCAL, "local_requests", "count", "local memory instructions of waves"),
    _work(_LOCAL, "local_passes", "count", "passes over the banks that those requests need (GPU)"),
    _work(_LOCAL, "bank_conflicts", "count", "passes beyond the fewest possible (GPU)"),
    _work(_ATOMICS, "global_atomics", "count", "atomic operations on global memory"),
    _work(_ATOMICS, "local_atomics", "count", "atomic operations on local memory"),
    _detail(_ATOMICS, "global_atomic_turns", "count", "turns that waves need, as lanes with one address go singly"),
    _detail(_ATOMICS, "local_atomic_turns", "count", "the same in local memory"),
    _work(_ATOMICS, "atomic_sectors", "count", "32-byte sectors that the global atomics of waves touch (GPU)"),
    _work(_ATOMICS, "local_atomic_passes", "count", "passes over the banks that local atomics need (GPU)"),
    _detail(_ATOMICS, "atomics_per_line", "count", "atomics of other work-groups on an atomic's cache line"),
    _detail(_LATENCY, "round_trips", "count", "times that a work-item waits for global loads that go out together"),
    _detail(_LATENCY, "reloads", "count", "loads of what the work-item has just stored"),
    _detail(_LATENCY, "chased_loads", "count", "global loads whose address comes from the iteration before"),
    _detail(_LATENCY, "chain_cycles", "count", "cycles of arithmetic that waits for the iteration before"),
    _work(_SPILLS, "private_load_bytes", "B", "bytes of spills and private arrays read back from memory"),
    _work(_SPILLS, "indexed_private_accesses", "count", "accesses to private arrays at a run-time index"),
    _work(_BARRIERS, "barriers", "count", "barriers passed by work-items"),
    _work(_COMPUTE, "float_ops", "count", "floating-point operations in the source; a multiply-add is two"),
    _work(_COMPUTE, "double_ops", "count", "floating-point and special operations in double precision"),
    _work(_COMPUTE, "integer_ops", "count", "integer operations in the source, index arithmetic included"),
    _work(_COMPUTE, "special_ops", "count", "divisions, roots and transcendental functions in the source"),
    _work(_COMPUTE, "wave_ops", "count", "those operations, counted once for each wave that runs them"),
    _detail(_COMPUTE, "special_steps", "count", "instructions that the special operations usually take"),
    _detail(_COMPUTE, "conversions", "count", "conversions between integers and floating point, or between precisions"),
    _detail(_COMPUTE, "loop_turns", "count", "jumps back to the start of a loop, after unrolling"),
    _work(_COMPUTE, "instructions", "count", "machine instructions executed by work-items"),
    _work(_COMPUTE, "wave_instructions", "count", "machine instructions issued for waves"),
    _work(_COMPUTE, "fma_instructions", "count", "wave instructions on the multiply-add pipe"),
    _work(_COMPUTE, "alu_instructions", "count", "wave instructions on the integer and logic pipe"),
    _work(
        _COMPUTE, "special_instructions", "count", "wave instructions on the pipe for transcendentals and conversions"
    ),
    _work(_COMPUTE, "double_instructions", "count", "wave instructions on the double-precision pipe"),
    _work(_COMPUTE, "scalar_instructions", "count", "wave instructions on AMD's scalar unit"),
    _work(_COMPUTE, "vector_instructions", "count", "wave instructions on AMD's vector unit"),
    _work(_LOAD, "memory_instructions", "count", "wave instructions on the load and store pipe"),
    _work(_COMPUTE, "branch_misses", "count", "mispredicted branches (CPU)"),
    Counter("cycles", "count", "processor cycles, summed over threads (CPU)"),
    Counter("divergence", "share", "lanes that sit idle while their wave works", _COMPUTE),
    Counter("occupancy", "share", "resident waves over the most possible; the bound, unless measured", _OCCUPANCY),
    Counter("busy", "share", "cycles in which an instruction is issued", _COMPUTE),
    Counter("stall_global_memory", "share", "wave time spent waiting for global memory", _LOAD),
    Counter("stall_local_memory", "share", "wave time spent waiting for local memory or a special function", _LOCAL),
    Counter("stall_barrier", "share", "wave time spent waiting at a barrier", _BARRIERS),
    Counter("stall_math", "share", "wave time spent waiting for an arithmetic pipe or result", _COMPUTE),
    Counter("stall_not_selected", "share", "wave time spent ready while another wave issues"),
    Counter("replay_time_ratio", "ratio", "time of the counted launch over that of the OpenCL launch"),
    Counter("problem_bytes", "B", "the space's `bytes`: the traffic that the problem needs"),
    Counter("problem_flops", "count", "the space's `flops`: the arithmetic that the problem needs"),
    Counter("float_bits", "bits", "widest floating-point type in the buffers, which picks the arithmetic peak"),
    Counter("gb_per_s", "GB/s", "problem_bytes over time"),
    Counter("gflop_per_s", "GFLOP/s", "problem_flops, or else float_ops, over time"),
    Counter("dram_gb_per_s", "GB/s", "device memory traffic over time"),
    Counter("l2_gb_per_s", "GB/s", "L2 traffic over time"),
    Counter("requested_gb_per_s", "GB/s", "global loads and stores over time, before caches"),
    Counter("local_gb_per_s", "GB/s", "local memory traffic over time"),
    Counter("instructions_per_item", "count", "instructions of one work-item", _COMPUTE),
    Counter("fetches_per_item", "count", "global loads of one work-item", _LOAD),
    Counter("writes_per_item", "count", "global stores of one work-item", _STORE),
    Counter("barriers_per_item", "count", "barriers of one work-item", _BARRIERS),
    Counter("alu_fetch_ratio", "ratio", "arithmetic operations per global load", _COMPUTE),
    Counter("load_sectors_per_request", "ratio", "4 for coalesced 4-byte loads by 32 lanes, 32 at worst", _LOAD),
    Counter("store_sectors_per_request", "ratio", "4 for coalesced 4-byte stores by 32 lanes, 32 at worst", _STORE),
    Counter("load_lines_per_request", "ratio", "cache lines that one load request touches", _LOAD),
    Counter("store_lines_per_request", "ratio", "cache lines that one store request touches", _STORE),
    Counter("bank_conflict_ways", "ratio", "passes needed over the fewest possible; 1 is no conflict", _LOCAL),
    Counter("footprint_bytes_per_group", "B", "distinct global bytes that one work-group loads and stores", _LOAD),
    Counter("load_reuse", "ratio", "times that a work-group loads each byte it loads", _LOAD),
    Counter("l1_hit_rate", "share", "global load sectors that L1 serves", _LOAD),
    Counter("l2_hit_rate", "share", "accesses that the last-level cache serves", _LOAD),
    Counter(
        "arithmetic_intensity",
        "FLOP/B",
        "floating-point operations per byte of device memory traffic, or else per byte requested",
    ),
    Counter("waves_per_compute_unit", "count", "waves that each compute unit works through", _OCCUPANCY),
    _work(_COMPUTE, "issued_float_ops", "count", "floating-point instructions that a CPU issues"),
    _work(
        _COMPUTE, "issued_integer_ops", "count", "integer instructions that a CPU issues, before its compiler drops any"
    ),
    _work(_COMPUTE, "issued_special_ops", "count", "divisions, roots and transcendentals that a CPU issues"),
    _work(_LOAD, "issued_loads", "count", "global loads that a CPU issues"),
    _work(_STORE, "issued_stores", "count", "global stores that a CPU issues"),
    _work(_LOCAL, "issued_local_accesses", "count", "local loads and stores that a CPU issues"),
    _detail(_LAUNCH, "vector_rows", "count", "rows of work-groups that a CPU runs as vector loops"),
    _detail(_LOAD, "strided_loads", "count", "global loads that are not next to the next work-item's (CPU)"),
    _detail(_STORE, "strided_stores", "count", "the same for stores"),
    _detail(_LOCAL, "strided_local_accesses", "count", "the same for local loads and stores"),
    _detail(_LOCAL, "gathered_local_accesses", "count", "elements of local memory that a CPU gathers or scatters"),
    _work(_LOAD, "gathered_loads", "count", "elements that a CPU gathers across work-items"),
    _work(_STORE, "scattered_stores", "count", "elements that a CPU scatters across work-items"),
    Counter("theoretical_occupancy", "share", "the lowest of the three bounds below", _OCCUPANCY, modelled=True),
    Counter("occupancy_by_registers", "share", "occupancy that the registers allow", _OCCUPANCY, modelled=True),
    Counter("occupancy_by_local_mem", "share", "occupancy that local memory allows", _OCCUPANCY, modelled=True),
    Counter("occupancy_by_group_size", "share", "occupancy that the group's size allows", _OCCUPANCY, modelled=True),
]

CATALOGUE = {counter.name: counter for counter in _COUNTERS}


# What explanations and the dashboard call a counter, where that is not just its name.
_LABELS = {
    "load_sectors_per_request": "sectors per load", "load_lines_per_request": "cache lines per load",
    "store_sectors_per_request": "sectors per store", "store_lines_per_request": "cache lines per store",
    "constant_load_bytes": "constant loads", "barriers": "barriers passed", "float_ops": "float operations",
    "integer_ops": "integer operations", "special_ops": "divisions, roots and transcendentals",
    "indexed_private_accesses": "run-time indexing of private arrays", "divergence": "idle lanes",
    "wave_instructions": "instructions issued", "wave_ops": "operations issued",
    "special_instructions": "special-function instructions", "double_instructions": "double-precision instructions",
    "alu_instructions": "integer instructions", "global_load_sectors": "sectors loaded",
    "global_load_requests": "load instructions", "global_load_lines": "cache lines that loads touch",
    "global_store_lines": "cache lines that stores touch", "l2_read_bytes": "reads from L2",
    "dram_read_bytes": "reads from memory", "l2_write_bytes": "writes to L2", "dram_write_bytes": "writes to memory",
    "global_store_sectors": "sectors stored", "load_footprint_bytes": "data that work-groups fetch",
    "store_footprint_bytes": "data that work-groups store", "local_passes": "passes through local memory",
    "local_requests": "local memory instructions", "private_load_bytes": "reads of spills and private arrays",
    "private_mem_bytes": "private memory per work-item", "work_groups": "work-groups to schedule",
    "waves": "waves to launch", "problem_bytes": "the traffic needed", "double_ops": "double-precision operations",
    "issued_float_ops": "floating-point instructions", "issued_integer_ops": "integer instructions",
    "issued_special_ops": "divisions, roots and transcendentals", "issued_loads": "load instructions",
    "issued_stores": "store instructions", "issued_local_accesses": "local memory instructions",
    "gathered_loads": "elements gathered across work-items", "scattered_stores": "elements scattered across work-items",
    "gathered_local_accesses": "local elements moved singly", "loop_turns": "loop iterations",
    "load_fresh_bytes": "the data fetched into the cache",
    "store_fresh_bytes": "the data written back from the cache",
    "load_pages": "visits to memory pages by loads", "store_pages": "visits to memory pages by stores",
    "load_jumps": "loads that jump to another page", "store_jumps": "stores that jump to another page",
    "global_atomic_turns": "atomics that waves issue one after another", "atomic_sectors": "sectors that atomics touch",
    "local_atomic_turns": "local atomics that waves issue one after another",
    "local_atomic_passes": "passes of local atomics, which take turns at an address",
    "atomics_per_line": "atomics that contend for one cache line",
    "round_trips": "waits for memory, one after another", "reloads": "loads of what was just stored",
    "chased_loads": "loads that wait for the load before", "chain_cycles": "cycles in chains of dependent arithmetic",
    "vector_rows": "rows of work-items, each of which starts and ends a vector loop",
    "constant_turns": "reads of constant memory, which serves one address at a time",
    "special_steps": "instructions for divisions, roots and transcendentals",
}  # fmt: skip


def label(counter: str) -> str:
    return _LABELS.get(counter, counter.replace("_", " "))


def work_counts(counters: Mapping[str, float]) -> dict[str, float]:
    """The counters that are amounts of work."""
    return {name: value for name, value in counters.items() if name in CATALOGUE and CATALOGUE[name].work}


def search_counters(counters: Mapping[str, float]) -> dict[str, float]:
    """What a search may see. Rates and stall shares are the time in disguise, so they predict nothing."""
    static = ("registers", "local_mem_bytes", "spill_store_bytes", "private_mem_bytes")
    work = {name: value for name, value in work_counts(counters).items() if not CATALOGUE[name].is_detail}
    return work | {name: counters[name] for name in static if name in counters}


def combined(launches: Sequence[Mapping[str, float]], durations: Sequence[float]) -> dict[str, float]:
    """Work adds up, shares are averaged over time, and the rest is the longest launch's. What one lacks is unknown."""
    longest = launches[durations.index(max(durations))]
    counters, total = {}, float(sum(durations))
    for name in [name for name in longest if all(name in launch for launch in launches)]:
        values = [launch[name] for launch in launches]
        if CATALOGUE[name].work:
            counters[name] = sum(values)
        elif CATALOGUE[name].unit == "share" and total:
            counters[name] = sum(value * time for value, time in zip(values, durations, strict=True)) / total
        else:
            counters[name] = longest[name]
    return counters
