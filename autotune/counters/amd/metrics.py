"""AMD's counter names: which to ask each architecture for, and what they are in the catalogue."""

from collections.abc import Callable, Mapping

Values = Mapping[str, float]

_ISSUED = ["SQ_WAVES", "SQ_INSTS_VALU", "SQ_INSTS_SALU", "SQ_INSTS_LDS"]


def passes(architecture: str) -> list[list[str]]:
    """Each list fits the hardware's counter slots, and costs one run of the program."""
    if architecture.startswith("gfx9"):
        requests = ["SQ_INSTS_VMEM_RD", "SQ_INSTS_VMEM_WR", "SQ_LDS_BANK_CONFLICT", "SQ_LDS_IDX_ACTIVE"]
        cycles = ["SQ_THREAD_CYCLES_VALU", "SQ_ACTIVE_INST_VALU"]
        occupancy = [] if architecture in ("gfx900", "gfx906", "gfx908") else ["OccupancyPercent"]
        return [
            [*_ISSUED, *requests, "FETCH_SIZE"],
            ["WRITE_SIZE", "VALUBusy", "MemUnitStalled"],
            ["TCC_HIT_sum", "TCC_MISS_sum", *cycles, *occupancy],
        ]
    if architecture.startswith("gfx12"):
        return [_ISSUED, ["FETCH_SIZE"], ["L2CacheHit"]]
    return [_ISSUED, ["FETCH_SIZE"], ["WRITE_SIZE"], ["L2CacheHit", "OccupancyPercent"]]


def _read_bytes(v: Values) -> float:
    if "FETCH_SIZE" in v:
        return 1024 * v["FETCH_SIZE"]
    return 64 * v["TCC_EA_RDREQ_sum"] - 32 * v["TCC_EA_RDREQ_32B_sum"]  # AMD's formula, for raw counters


def _written_bytes(v: Values) -> float:
    if "WRITE_SIZE" in v:
        return 1024 * v["WRITE_SIZE"]
    return 32 * v["TCC_EA_WRREQ_sum"] + 32 * v["TCC_EA_WRREQ_64B_sum"]


def _wave_instructions(v: Values) -> float:
    """The kinds that every architecture counts, and memory instructions where it counts those."""
    memory = v.get("SQ_INSTS_VMEM_RD", 0) + v.get("SQ_INSTS_VMEM_WR", 0)
    return v["SQ_INSTS_VALU"] + v["SQ_INSTS_SALU"] + v["SQ_INSTS_LDS"] + memory


_FORMULAS: dict[str, Callable[[Values], float]] = {
    "waves": lambda v: v["SQ_WAVES"],
    "vector_instructions": lambda v: v["SQ_INSTS_VALU"],
    "scalar_instructions": lambda v: v["SQ_INSTS_SALU"],
    "wave_instructions": _wave_instructions,
    "instructions": lambda v: _wave_instructions(v) / v["SQ_WAVES"] * v["work_items"],
    "global_load_requests": lambda v: v["SQ_INSTS_VMEM_RD"],
    "global_store_requests": lambda v: v["SQ_INSTS_VMEM_WR"],
    "local_requests": lambda v: v["SQ_INSTS_LDS"],
    "local_passes": lambda v: v["SQ_LDS_IDX_ACTIVE"],
    "bank_conflicts": lambda v: v["SQ_LDS_BANK_CONFLICT"],
    "dram_read_bytes": _read_bytes,
    "dram_write_bytes": _written_bytes,
    "cache_hits": lambda v: v["TCC_HIT_sum"],
    "cache_misses": lambda v: v["TCC_MISS_sum"],
    "l2_hit_rate": lambda v: v["L2CacheHit"] / 100,
    "divergence": lambda v: 1 - v["SQ_THREAD_CYCLES_VALU"] / (64 * v["SQ_ACTIVE_INST_VALU"]),
    "occupancy": lambda v: v["OccupancyPercent"] / 100,
    "busy": lambda v: v["VALUBusy"] / 100,
    "stall_global_memory": lambda v: v["MemUnitStalled"] / 100,
    "registers": lambda v: v["vgprs"] + v.get("accum_vgprs", 0),
    "private_mem_bytes": lambda v: v["scratch_bytes"],
}


def from_amd(values: Values) -> dict[str, float]:
    """A counter whose inputs are missing stays unknown."""
    counters = {}
    for name, formula in _FORMULAS.items():
        try:
            counters[name] = formula(values)
        except (KeyError, ZeroDivisionError):
            continue
    return counters
