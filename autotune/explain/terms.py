"""The kinds of work that take time, each with a first guess at its price from the device's peaks.

Work is an amount, never a rate or a stall share: those are the time in disguise.
"""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum

from autotune.counters.catalogue import Resource
from autotune.counters.occupancy import compute_unit
from autotune.counters.vectors import issue_share
from autotune.device import Device

Counters = Mapping[str, float]
Formula = Callable[[Counters], float]

# Only the ratios matter: without a calibration, the fit finds the device's overall speed.
_TYPICAL_GPU = {
    "read_gb_per_s": 1000, "cache_gb_per_s": 3000, "local_gb_per_s": 10_000, "float_gflop_per_s": 20_000,
    "double_gflop_per_s": 2500, "launch_us": 3,
}  # fmt: skip
_TYPICAL_CPU = {
    "read_gb_per_s": 30,
    "cache_gb_per_s": 200,
    "float_gflop_per_s": 300,
    "launch_us": 5,
}
USUAL_DOUBT = 0.7  # of a price, as a standard deviation of its logarithm
_TYPICAL_RESIDENT_WAVES = 3000
_CPU_GROUP_MS = 20e-6  # of one core: an empty group takes 10 to 40 ns. A vaguer price gets the blame for cache effects
_CPU_ROW_MS = 6e-6  # for the parts before and after its whole, aligned vectors


class Part(Enum):
    """Work on one part of a device adds up. Different parts work at the same time."""

    ISSUE = "issue"
    SPECIAL = "special"
    L1 = "l1"
    L2 = "l2"
    MEMORY = "memory"
    SCHEDULER = "scheduler"
    ONE_LINE = "one_line"
    LATENCY = "latency"  # what one wave waits for, shared out among the waves that are resident


PER_COMPUTE_UNIT = (Part.ISSUE, Part.SPECIAL, Part.L1)


@dataclass(frozen=True)
class Term:
    resource: Resource
    part: Part
    counter: str  # the one to show as evidence
    price_ms: float
    formula: Formula | None = None  # by default the counter itself
    doubt: float = USUAL_DOUBT
    waits_for: tuple[Resource, Formula] | None = None  # the work behind a latency

    def work(self, counters: Counters) -> float | None:
        try:
            evidence = counters[self.counter]
            return max(0.0, self.formula(counters)) if self.formula else evidence
        except (KeyError, ZeroDivisionError):
            return None


Choices = list[list[Term]]  # of each inner list, the first whose counters are known is used


def _first_loads(c: Counters) -> float:
    return c.get("global_loads", 0) - c.get("merged_loads", 0) - c.get("reloads", 0)


def _arithmetic(c: Counters) -> float:
    return c.get("float_ops", 0) + c.get("special_steps", 0) or c.get("integer_ops", 0)


def terms_for(device: Device, peaks: Counters, pair: list[Counters]) -> list[Term]:
    choices = (
        _cpu_terms(device, _TYPICAL_CPU | dict(peaks))
        if device.kind == "cpu"
        else _gpu_terms(device, _TYPICAL_GPU | dict(peaks))
    )
    known = ([term for term in terms if all(term.work(counters) is not None for counters in pair)] for terms in choices)
    return [terms[0] for terms in known if terms]


def _gpu_terms(device: Device, peaks: Counters) -> Choices:
    wave = device.wave_width or 32
    issue = 2 * wave / peaks["float_gflop_per_s"] / 1e6  # ms for one wave's instruction, with the whole device at work
    one_pass, l2_byte, memory_byte = (
        n / peaks[f"{p}_gb_per_s"] / 1e6 for n, p in ((128, "local"), (1, "cache"), (1, "read"))
    )
    cycle = issue * 4 * device.limits.get("max_compute_units", 48)
    double = issue * peaks["float_gflop_per_s"] / peaks["double_gflop_per_s"]

    def arithmetic(c: Counters) -> float:
        return c["wave_instructions"] - c.get("memory_instructions", 0)

    def loaded(counter: str, most: float = 1) -> Formula:
        """Reads beyond what the loads touch come from spills, or from stores that fill only part of a sector."""
        return lambda c: min(c[counter], most * 32 * c.get("global_load_sectors", math.inf))

    def stored(c: Counters) -> float:
        return min(c["dram_write_bytes"], 32 * c.get("global_store_sectors", math.inf))

    def load_passes(c: Counters) -> float:
        """Hardware counts passes through L1 for all accesses together."""
        sectors = c["global_load_sectors"] + c["global_store_sectors"] + c.get("private_load_bytes", 0) / 32
        passes = c["l1_passes"] - c["local_passes"] - c.get("local_atomic_passes", 0)
        most = max(c["global_load_sectors"], 4 * c.get("global_load_requests", math.inf))  # barriers pass through too
        return min(most, passes * c["global_load_sectors"] / max(1, sectors + c.get("atomic_sectors", 0)))

    def past_l1(c: Counters) -> float:
        """What a group touches, if its repeated loads hit in L1."""
        return 32 * c["global_load_sectors"] * c["load_footprint_bytes"] / max(1, c["global_load_bytes"])

    def issued(part: Part, price: float, doubt: float) -> list[Term]:
        return [
            Term(Resource.COMPUTE, part, "wave_instructions", price, arithmetic, doubt),
            Term(Resource.COMPUTE, part, "wave_ops", 0.5 * price, doubt=doubt + 0.3),  # many are fused or hoisted
        ]

    def wait(counter: str, cycles: float, *behind: tuple[Resource, Formula]) -> Term:
        return _wait(
            counter, cycles * cycle, USUAL_DOUBT, lambda c: 1 / max(1, wave - wave * c.get("divergence", 0)), *behind
        )

    return [
        issued(Part.ISSUE, issue, 0.3),
        issued(Part.LATENCY, 2 * cycle, 0.7),
        [wait("chain_cycles", 1, (Resource.COMPUTE, _arithmetic))],
        [wait("reloads", 30)],
        [wait("chased_loads", 300)],
        [
            wait("round_trips", 300, (Resource.GLOBAL_LOAD, _first_loads)),
            Term(Resource.GLOBAL_LOAD, Part.LATENCY, "global_load_requests", 100 * cycle, doubt=1.2),
        ],
        [
            Term(Resource.COMPUTE, Part.SPECIAL, "special_instructions", 8 * issue),
            Term(Resource.COMPUTE, Part.SPECIAL, "special_steps", 1.5 * issue / wave),
            Term(Resource.COMPUTE, Part.SPECIAL, "special_ops", 12 * issue / wave),
        ],
        [
            Term(Resource.COMPUTE, Part.SPECIAL, "double_instructions", double),
            Term(Resource.COMPUTE, Part.SPECIAL, "double_ops", double / wave / 1.5),
        ],
        [Term(Resource.COMPUTE, Part.SPECIAL, "alu_instructions", 2 * issue)],
        [
            Term(Resource.GLOBAL_LOAD, Part.L1, "global_load_sectors", one_pass, load_passes),
            Term(Resource.GLOBAL_LOAD, Part.L1, "global_load_sectors", one_pass / 6),
        ],
        [Term(Resource.GLOBAL_LOAD, Part.L1, "global_load_requests", one_pass)],
        [Term(Resource.GLOBAL_LOAD, Part.L1, "constant_turns", one_pass, doubt=1.0)],
        [
            Term(Resource.GLOBAL_LOAD, Part.L2, "l2_read_bytes", l2_byte, loaded("l2_read_bytes", 2)),
            Term(Resource.GLOBAL_LOAD, Part.L2, "global_load_sectors", 1.5 * l2_byte, past_l1, 1.0),
        ],
        [
            Term(Resource.GLOBAL_LOAD, Part.MEMORY, "dram_read_bytes", memory_byte, loaded("dram_read_bytes", 2), 0.2),
            Term(Resource.GLOBAL_LOAD, Part.MEMORY, "problem_bytes", memory_byte, doubt=0.3),
            Term(Resource.GLOBAL_LOAD, Part.MEMORY, "load_fresh_bytes", memory_byte / 3, doubt=1.0),
        ],
        [Term(Resource.GLOBAL_STORE, Part.L1, "global_store_sectors", one_pass / 2)],
        [
            Term(Resource.GLOBAL_STORE, Part.L2, "global_store_sectors", 32 * 2 * l2_byte, doubt=1.0),
            Term(Resource.GLOBAL_STORE, Part.L2, "l2_write_bytes", l2_byte),
        ],
        [Term(Resource.GLOBAL_STORE, Part.MEMORY, "dram_write_bytes", memory_byte, stored, 0.3)],
        [
            Term(Resource.ATOMICS, Part.L2, "atomic_sectors", 100 * l2_byte, doubt=1.0),
            Term(Resource.ATOMICS, Part.L2, "global_atomics", 64 * l2_byte, doubt=1.5),
        ],
        [Term(Resource.ATOMICS, Part.L2, "global_atomic_turns", 100 * l2_byte, doubt=1.2)],
        [Term(Resource.ATOMICS, Part.ONE_LINE, "atomics_per_line", 2 * cycle, doubt=1.5)],
        [
            Term(Resource.LOCAL_MEMORY, Part.L1, "local_passes", one_pass, doubt=0.3),
            Term(Resource.LOCAL_MEMORY, Part.L1, "local_requests", one_pass),
        ],
        [Term(Resource.LOCAL_MEMORY, Part.LATENCY, "local_passes", 4 * cycle, doubt=1.0)],
        [
            Term(Resource.ATOMICS, Part.L1, "local_atomic_passes", 2 * one_pass),
            Term(Resource.ATOMICS, Part.L1, "local_atomic_turns", 2 * one_pass, doubt=1.2),
            Term(Resource.ATOMICS, Part.L1, "local_atomics", one_pass / 8, doubt=1.5),
        ],
        [Term(Resource.BARRIERS, Part.SCHEDULER, "barriers", 2 * one_pass / wave, doubt=1.0)],
        [Term(Resource.BARRIERS, Part.LATENCY, "barriers", 40 * cycle / wave, doubt=1.0)],
        [
            Term(Resource.SPILLS, Part.L2, "private_load_bytes", l2_byte, doubt=1.2),
            Term(Resource.SPILLS, Part.L2, "private_mem_bytes", 8 * l2_byte, _private_bytes, 2.0),
        ],
        [Term(Resource.LAUNCH, Part.SCHEDULER, "launches", peaks["launch_us"] / 1000, _later_launches)],
        [Term(Resource.LAUNCH, Part.SCHEDULER, "work_groups", cycle)],
        [Term(Resource.LAUNCH, Part.SCHEDULER, "waves", 4 * one_pass, doubt=0.4)],
        [
            Term(Resource.LAUNCH, Part.LATENCY, "waves", 600 * cycle)
        ],  # however little it loads, each waits for memory once
    ]


def _cpu_terms(device: Device, peaks: Counters) -> Choices:
    """A processor has no banks, sectors or occupancy. Its prices vary widely with what the compiler vectorises."""
    operation = 2 / peaks["float_gflop_per_s"] / 1e6
    cache_byte, memory_byte = (1 / peaks[f"{level}_gb_per_s"] / 1e6 for level in ("cache", "read"))
    lanes, line = device.wave_width or 1, device.limits.get("global_mem_cacheline_size") or 64

    instruction = lanes * operation

    cycle, cores = 2 * instruction, device.limits.get("max_compute_units", 1)

    def issued(counter: str, price: float, doubt: float, formula: Formula | None = None) -> Term:
        """Hardware's count of instructions, where there is one, stands for them all."""
        work = formula or operator.itemgetter(counter)
        return Term(
            Resource.COMPUTE, Part.ISSUE, counter, price, lambda c: 0 if "instructions" in c else work(c), doubt
        )

    def packed(counter: str) -> Formula:
        return lambda c: c[counter] * issue_share(c)

    def far_lines(kind: str) -> Formula:
        return lambda c: c[f"{kind}_jumps"] * c[f"global_{kind}_lines"] / max(1, c[f"global_{kind}s"])

    def contended(c: Counters) -> float:
        """A line that few others share may stay with one core."""
        return c["global_atomics"] * c["atomics_per_line"] / max(1, c["atomics_per_line"] + 1e-4 * c["global_atomics"])

    def in_memory(c: Counters) -> float:
        """The compiler has the last word, where it says how much it keeps outside registers."""
        return c["indexed_private_accesses"] if c.get("private_mem_bytes") != 0 else 0

    return [
        [Term(Resource.COMPUTE, Part.ISSUE, "instructions", instruction / 2)],
        [issued("issued_float_ops", instruction / 2, 0.7)],
        [issued("issued_integer_ops", instruction / 4, 1.2)],  # many are hoisted, or the same for every lane
        [
            issued("special_steps", instruction, 1.0, packed("special_steps")),
            issued("issued_special_ops", 10 * instruction, 1.2),
        ],
        [issued("conversions", instruction, 1.0, packed("conversions"))],
        [issued("loop_turns", instruction, 0.7, packed("loop_turns"))],
        [_wait("chain_cycles", 0.8 * cycle, 0.4, issue_share, (Resource.COMPUTE, _arithmetic))],
        [_wait("reloads", 8 * cycle, 0.8, issue_share)],
        [_wait("chased_loads", 40 * cycle, 1.2, issue_share)],
        [Term(Resource.COMPUTE, Part.ISSUE, "double_ops", operation / 2, doubt=1.2)],  # half as many fit in a vector
        [Term(Resource.GLOBAL_LOAD, Part.L1, "issued_loads", instruction, doubt=1.0)],
        [Term(Resource.GLOBAL_LOAD, Part.L1, "gathered_loads", 3 * instruction, doubt=1.0)],
        [Term(Resource.GLOBAL_STORE, Part.L1, "issued_stores", 2 * instruction, doubt=1.0)],
        [Term(Resource.GLOBAL_STORE, Part.L1, "scattered_stores", 5 * instruction, doubt=1.0)],
        [Term(Resource.GLOBAL_LOAD, Part.L1, "global_load_lines", 2 * line * cache_byte, doubt=1.4)],
        [
            Term(Resource.GLOBAL_LOAD, Part.MEMORY, "load_fresh_bytes", memory_byte / 2, doubt=1.0),
            Term(Resource.GLOBAL_LOAD, Part.MEMORY, "load_footprint_bytes", memory_byte / 2, doubt=1.0),
        ],
        [Term(Resource.GLOBAL_LOAD, Part.L2, "load_pages", 30 * cycle, doubt=1.2)],
        [Term(Resource.GLOBAL_LOAD, Part.L2, "load_jumps", 10 * cycle, far_lines("load"), 1.2)],
        [Term(Resource.GLOBAL_STORE, Part.L1, "global_store_lines", 3 * line * cache_byte, doubt=1.4)],
        [
            Term(Resource.GLOBAL_STORE, Part.MEMORY, "store_fresh_bytes", memory_byte / 2, doubt=1.0),
            Term(Resource.GLOBAL_STORE, Part.MEMORY, "store_footprint_bytes", memory_byte / 2, doubt=1.0),
        ],
        [Term(Resource.GLOBAL_STORE, Part.L2, "store_pages", 30 * cycle, doubt=1.2)],
        [Term(Resource.GLOBAL_STORE, Part.L2, "store_jumps", 10 * cycle, far_lines("store"), 1.2)],
        [Term(Resource.ATOMICS, Part.L1, "global_atomics", 12 * cycle)],
        [Term(Resource.ATOMICS, Part.L1, "atomics_per_line", 40 * cycle, contended, 1.2)],
        [Term(Resource.ATOMICS, Part.L1, "local_atomics", 10 * cycle)],
        [Term(Resource.LAUNCH, Part.MEMORY, "launches", peaks["launch_us"] / 1000, _later_launches, 1.0)],
        [Term(Resource.LOCAL_MEMORY, Part.L1, "issued_local_accesses", 2 * instruction, doubt=1.0)],
        [Term(Resource.LOCAL_MEMORY, Part.L1, "gathered_local_accesses", 3 * instruction, doubt=1.0)],
        [Term(Resource.SPILLS, Part.L2, "private_mem_bytes", cache_byte, _private_bytes, 1.5)],
        [Term(Resource.SPILLS, Part.L1, "indexed_private_accesses", 3 * instruction, in_memory, 1.2)],  # as a gather
        [Term(Resource.LAUNCH, Part.ISSUE, "vector_rows", _CPU_ROW_MS / cores, doubt=0.5)],
        [Term(Resource.BARRIERS, Part.ISSUE, "barriers", instruction, doubt=1.5)],
        [Term(Resource.LAUNCH, Part.ISSUE, "work_groups", _CPU_GROUP_MS / cores, doubt=0.4)],
    ]


def _wait(counter: str, price_ms: float, doubt: float, share: Formula, *behind: tuple[Resource, Formula]) -> Term:
    """Work-items that run together wait together: `share` is the part of a wait that each one bears."""

    def shared(amount: Formula) -> Formula:
        return lambda c: amount(c) * share(c)

    work = next(((resource, shared(amount)) for resource, amount in behind), None)
    return Term(Resource.LATENCY, Part.LATENCY, counter, price_ms, shared(operator.itemgetter(counter)), doubt, work)


def _private_bytes(c: Counters) -> float:
    """A CPU compiler gives the size for all the work-items that it packs together."""
    return c["private_mem_bytes"] * c["work_items"] / c.get("vector_width", 1)


def _later_launches(counters: Counters) -> float:
    return counters["launches"] - 1


def resident_waves(counters: Counters, device: Device) -> float:
    """How many waves are at work together. It uses the bound on occupancy, where that is known."""
    unit, share = compute_unit(device), counters.get("theoretical_occupancy", counters.get("occupancy", 1))
    most = unit.waves * device.limits["max_compute_units"] if unit else _TYPICAL_RESIDENT_WAVES
    return max(1.0, min(counters.get("waves", math.inf), share * most))


def imbalance(counters: Counters, device: Device) -> float:
    """The busiest compute unit's share of the work-groups, over a fair share."""
    if "work_groups" not in counters or "max_compute_units" not in device.limits:
        return 1.0
    fair = counters["work_groups"] / device.limits["max_compute_units"]
    return math.ceil(fair) / fair
