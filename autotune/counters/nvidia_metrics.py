"""NVIDIA's metric names, and what they are in the catalogue."""

from collections.abc import Mapping

SECTOR_BYTES = 32
DURATION_NS = "gpu__time_duration.sum"

_WAVE_INSTRUCTIONS = "smsp__inst_executed.sum"
_LOCAL_PASSES = "l1tex__data_pipe_lsu_wavefronts_mem_shared"
_BANK_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared"

# metric -> (counter, factor)
_SCALED = {
    "dram__bytes_read.sum": ("dram_read_bytes", 1),
    "dram__bytes_write.sum": ("dram_write_bytes", 1),
    "lts__t_sectors_op_read.sum": ("l2_read_bytes", SECTOR_BYTES),
    "lts__t_sectors_op_write.sum": ("l2_write_bytes", SECTOR_BYTES),
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum": ("global_load_requests", 1),
    "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum": ("global_store_requests", 1),
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum": ("global_load_sectors", 1),
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum": ("global_store_sectors", 1),
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld_lookup_hit.sum": ("l1_hit_sectors", 1),
    "l1tex__t_sectors_pipe_lsu_mem_global_op_atom.sum": ("atomic_sectors", 1),
    "l1tex__t_sectors_pipe_lsu_mem_global_op_red.sum": ("atomic_sectors", 1),
    f"{_LOCAL_PASSES}_op_atom.sum": ("local_atomic_passes", 1),
    "lts__t_sectors_lookup_hit.sum": ("cache_hits", 1),
    "lts__t_sectors_lookup_miss.sum": ("cache_misses", 1),
    # NVIDIA's "local" is OpenCL's private, and its "shared" is OpenCL's local.
    "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum": ("private_load_bytes", SECTOR_BYTES),
    "l1tex__data_pipe_lsu_wavefronts.sum": ("l1_passes", 1),
    f"{_LOCAL_PASSES}_op_ld.sum": ("local_passes", 1),
    f"{_LOCAL_PASSES}_op_st.sum": ("local_passes", 1),
    # Of the same accesses as the passes; the total has atomics' too.
    f"{_BANK_CONFLICTS}_op_ld.sum": ("bank_conflicts", 1),
    f"{_BANK_CONFLICTS}_op_st.sum": ("bank_conflicts", 1),
    _WAVE_INSTRUCTIONS: ("wave_instructions", 1),
    "smsp__thread_inst_executed.sum": ("instructions", 1),
    "smsp__inst_executed_pipe_fma.sum": ("fma_instructions", 1),
    "smsp__inst_executed_pipe_alu.sum": ("alu_instructions", 1),
    "smsp__inst_executed_pipe_lsu.sum": ("memory_instructions", 1),
    "smsp__inst_executed_pipe_xu.sum": ("special_instructions", 1),
    "smsp__inst_executed_pipe_fp64.sum": ("double_instructions", 1),
    "sm__warps_active.avg.pct_of_peak_sustained_active": ("occupancy", 0.01),
    "smsp__issue_active.avg.pct_of_peak_sustained_active": ("busy", 0.01),
}

# Other tools' recordings hold these in place of some above.
_SCALED_IN_RECORDINGS = {
    "dram__sectors_read.sum": ("dram_read_bytes", SECTOR_BYTES),
    "dram__sectors_write.sum": ("dram_write_bytes", SECTOR_BYTES),
    f"{_LOCAL_PASSES}.sum": ("local_passes", 1),  # with a few for each work-group and barrier
    f"{_BANK_CONFLICTS}.sum": ("bank_conflicts", 1),
    "smsp__sass_thread_inst_executed_op_fp32_pred_on.sum": ("fma_instructions", 1 / 32),
    "smsp__sass_thread_inst_executed_op_integer_pred_on.sum": ("alu_instructions", 1 / 32),
    "smsp__sass_thread_inst_executed_op_memory_pred_on.sum": ("memory_instructions", 1 / 32),
    "sm__ctas_launched.sum": ("work_groups", 1),
}

_STALLS = {
    "long_scoreboard": "stall_global_memory",
    "lg_throttle": "stall_global_memory",
    "short_scoreboard": "stall_local_memory",
    "mio_throttle": "stall_local_memory",
    "barrier": "stall_barrier",
    "math_pipe_throttle": "stall_math",
    "wait": "stall_math",
    "not_selected": "stall_not_selected",
}
_STALL_METRICS = {
    f"smsp__average_warps_issue_stalled_{reason}_per_issue_active.ratio": name for reason, name in _STALLS.items()
}
_WAVE_CYCLES_PER_ISSUE = "smsp__average_warp_latency_per_inst_issued.ratio"

METRICS = [DURATION_NS, *_SCALED, *_STALL_METRICS, _WAVE_CYCLES_PER_ISSUE]


def from_nvidia(metrics: Mapping[str, float]) -> dict[str, float]:
    """The catalogue counters that these metrics give. Other names are ignored."""
    counters: dict[str, float] = {}
    for table in (_SCALED_IN_RECORDINGS, _SCALED):
        counters |= _summed([(name, metrics[m] * factor) for m, (name, factor) in table.items() if m in metrics])
    if (lanes := metrics.get("smsp__thread_inst_executed_per_inst_executed.ratio")) and _WAVE_INSTRUCTIONS in metrics:
        counters.setdefault("instructions", lanes * metrics[_WAVE_INSTRUCTIONS])
    if counters.get("wave_instructions") and "instructions" in counters:
        counters["divergence"] = max(0.0, 1 - counters["instructions"] / (32 * counters["wave_instructions"]))
    stalls = _summed([(name, metrics[m]) for m, name in _STALL_METRICS.items() if m in metrics])
    # A wave's time per instruction is at least its listed stalls and the one cycle of issue.
    cycles = max(metrics.get(_WAVE_CYCLES_PER_ISSUE, 0), sum(stalls.values()) + 1)
    return counters | {name: stalled / cycles for name, stalled in stalls.items()}


def _summed(parts: list[tuple[str, float]]) -> dict[str, float]:
    return {name: sum(value for other, value in parts if other == name) for name, _ in parts}
