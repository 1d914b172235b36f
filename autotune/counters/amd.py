"""AMD's hardware counters: run under rocprofv3, read its CSV files, and translate to the catalogue's names."""

import csv
import math
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autotune.counters.catalogue import combined
from autotune.counters.sources import Launchable, UnavailableError
from autotune.device import Device
from autotune.measurement import Reading
from autotune.space.plan import LaunchPlan

Values = Mapping[str, float]

_ISSUED = ["SQ_WAVES", "SQ_INSTS_VALU", "SQ_INSTS_SALU", "SQ_INSTS_LDS"]
_ALL_ZERO = (
    "rocprofv3 counted no instructions, so its other zeros mean nothing; on RDNA 3 and later, set a stable power"
    " state with: sudo amd-smi set -g N -l stable_std (and afterwards -l auto)"
)
# What each tool calls a dispatch's own properties: rocprofv3, rocprof, rocprof-compute.
_COLUMNS = {
    "id": ("Dispatch_Id", "Index", "Dispatch_ID"),
    "kernel": ("Kernel_Name", "KernelName"),
    "start_ns": ("Start_Timestamp", "BeginNs"),
    "end_ns": ("End_Timestamp", "EndNs"),
    "vgprs": ("VGPR_Count", "arch_vgpr", "Arch_VGPR"),
    "accum_vgprs": ("Accum_VGPR_Count", "accum_vgpr", "Accum_VGPR"),
    "scratch_bytes": ("Scratch_Size", "scr", "Scratch_Per_Workitem"),
}
_COUNTER_COLUMN = re.compile(r"[A-Z][A-Z0-9]*_[A-Z0-9_]+(_sum)?")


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


class Rocprof:
    def __init__(self, device: Device) -> None:
        if not (executable := shutil.which("rocprofv3") or shutil.which("rocprofv3", path="/opt/rocm/bin")):
            raise UnavailableError("rocprofv3 is missing; install ROCm's rocprofiler-sdk package")
        self._executable, self._passes = executable, passes(device.architecture)

    def read(self, instance: Launchable) -> Reading:
        """The worker's deadline covers the profiler, which dies with the worker's process group."""
        launches = instance.plan.launches
        values: list[dict[str, float]] = [{"work_items": math.prod(launch.global_size)} for launch in launches]
        failures, command = [], instance.command()
        for counters in self._passes:
            try:
                for launch, counted in zip(values, self._run_pass(counters, command, launches), strict=True):
                    launch |= counted
            except UnavailableError as error:
                if counters is self._passes[0]:
                    raise
                failures.append(f"no {', '.join(counters)}: {error}")
            if not all(launch.get("SQ_INSTS_VALU") for launch in values):
                raise UnavailableError(_ALL_ZERO)
        durations = [launch.get("end_ns", 0) - launch.get("start_ns", 0) or launch["work_items"] for launch in values]
        return Reading(combined(list(map(from_amd, values)), durations), note="; ".join(failures))

    def _run_pass(
        self, counters: list[str], command: list[str], launches: Sequence[LaunchPlan]
    ) -> list[dict[str, float]]:
        """One pass to a run, so that a counter which this chip lacks costs only its own pass."""
        with tempfile.TemporaryDirectory(prefix="autotune-rocprof-") as folder:
            options = ["--pmc", *counters, "--output-format", "csv", "-d", folder, "-o", "run", "--"]
            run = subprocess.run(
                [self._executable, *options, *command], capture_output=True, text=True, errors="replace"
            )
            files = sorted(Path(folder).rglob("*counter_collection.csv"))
            if run.returncode or not files:
                last_words = "".join(run.stderr.strip().splitlines()[-1:]) or "it wrote no counters"
                raise UnavailableError(f"rocprofv3 ended with status {run.returncode}: {last_words}")
            # The child's last launches are the pipeline's. Those before them fill the buffers and sweep the cache.
            counted = [dispatch for file in files for dispatch in read_dispatches(file)][-len(launches) :]
        if [dispatch.kernel for dispatch in counted] != [launch.kernel for launch in launches]:
            raise UnavailableError("rocprofv3 did not see the kernel's launches; it needs ROCm's own OpenCL runtime")
        return [dispatch.values for dispatch in counted]


def open_source(device: Device) -> Rocprof:
    return Rocprof(device)


@dataclass
class Dispatch:
    kernel: str
    values: dict[str, float] = field(default_factory=dict)  # AMD's counters, and the properties above


def read_dispatches(path: Path) -> list[Dispatch]:
    """In the order launched, without the runtime's own kernels."""
    dispatches: dict[int, Dispatch] = {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                own = {key: next((row[n] for n in names if row.get(n)), "") for key, names in _COLUMNS.items()}
                dispatch = dispatches.setdefault(int(own.pop("id")), Dispatch(_bare_name(own.pop("kernel"))))
                dispatch.values |= {name: float(value) for name, value in (own | _counters(row)).items() if value}
    except (ValueError, csv.Error) as error:
        raise UnavailableError(f"{path.name} is not a profiler's CSV file ({error})") from None
    return [dispatch for _, dispatch in sorted(dispatches.items()) if not dispatch.kernel.startswith("__amd_rocclr_")]


def _counters(row: dict[str, str]) -> dict[str, str]:
    """rocprofv3 has a row for each counter, and the others a column."""
    if "Counter_Name" in row:
        return {row["Counter_Name"]: row["Counter_Value"]}
    return {name: value for name, value in row.items() if _COUNTER_COLUMN.fullmatch(name or "")}


def _bare_name(symbol: str) -> str:
    return symbol.removesuffix(" [clone .kd]").removesuffix(".kd")
