"""Read the CSV files that AMD's profilers write."""

import csv
import re
from dataclasses import dataclass, field
from pathlib import Path

from autotune.counters.source import UnavailableError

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
