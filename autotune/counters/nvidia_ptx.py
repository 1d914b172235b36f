"""Edit the PTX of an OpenCL program so that the CUDA driver launches it the same way."""

import re
from collections.abc import Mapping
from functools import partial

from autotune.counters.sources import UnavailableError

LOCAL_ALIGNMENT = 128  # that of OpenCL's widest type
_LOCAL_ARRAY = re.compile(r"\.shared \.align ([1248]) \.b8 ([\w$]+)\[(\d+)\]")
_DYNAMIC = "autotune_local_arguments"


def cuda_ptx(binary: bytes, kernel: str, local_offsets: Mapping[int, int]) -> bytes:
    """`local_offsets` places each `__local` argument, by its position, in the launch's dynamic shared memory."""
    ptx = binary.rstrip(b"\0").decode(errors="replace")
    if ".entry" not in ptx:
        raise UnavailableError("this driver's program binaries are not PTX")
    ptx = ptx.replace(", texmode_independent", "")
    # OpenCL's driver passes offsets (all zero here) and group counts in registers that CUDA leaves unset.
    ptx = re.sub(r"%envreg(\d+)", lambda match: _launch_register(int(match[1])), ptx)
    if ".ptr .const" in ptx:  # CUDA has no constant pointers, so constant tables move to global memory with them
        ptx = re.sub(r"\.const\b", ".global", ptx.replace("ld.const", "ld.global.nc"))
    return _with_dynamic_local_memory(_as_aligned_as_declared(ptx), kernel, local_offsets).encode() + b"\0"


def _as_aligned_as_declared(ptx: str) -> str:
    """OpenCL's driver keeps the first byte of local memory, and CUDA's does not.

    There, an array would start on a wider boundary, and the assembler would merge accesses that OpenCL makes singly.
    """
    shifts = {name: int(alignment) for alignment, name, _ in _LOCAL_ARRAY.findall(ptx)}
    for name, shift in shifts.items():
        ptx = re.sub(rf"(?<![\w$]){re.escape(name)}(?![\w$\[])(?:\+(-?\d+))?", partial(_moved, name, shift), ptx)
    return _LOCAL_ARRAY.sub(lambda array: f".shared .align 16 .b8 {array[2]}[{int(array[3]) + int(array[1])}]", ptx)


def _moved(name: str, shift: int, use: re.Match[str]) -> str:
    return f"{name}+{int(use[1] or 0) + shift}"


def _launch_register(number: int) -> str:
    if number > 8:
        raise UnavailableError(f"the kernel reads launch state (%envreg{number}) that a replay cannot set")
    return "0" if number < 6 else f"%nctaid.{'xyz'[number - 6]}"


def _with_dynamic_local_memory(ptx: str, kernel: str, local_offsets: Mapping[int, int]) -> str:
    """Only the assembler knows where dynamic memory starts, so the kernel takes its address in place of an argument."""
    for position, offset in local_offsets.items():
        load = rf"ld\.param\.[ub](\d+)\s+(%\w+), \[{re.escape(kernel)}_param_{position}\];"
        ptx = re.sub(load, rf"mov.u\1 \2, {_DYNAMIC}; add.u\1 \2, \2, {offset};", ptx)
    ptx = re.sub(r"\.ptr \.shared \.align \d+ ", "", ptx)  # CUDA refuses a module with such a parameter
    declaration = f"\n.extern .shared .align {LOCAL_ALIGNMENT} .b8 {_DYNAMIC}[];" if local_offsets else ""
    return re.sub(r"\.address_size \d+", lambda match: match[0] + declaration, ptx, count=1)
