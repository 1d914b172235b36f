"""Counters that a compiler's build log gives away."""

import re

_PTXAS = {
    "registers": r"Used (\d+) registers",
    "spill_store_bytes": r"(\d+) bytes spill stores",
    "spill_load_bytes": r"(\d+) bytes spill loads",
    "private_mem_bytes": r"(\d+) bytes stack frame",
}


def log_counters(log: str, kernel: str) -> dict[str, float]:
    """Reads NVIDIA's -cl-nv-verbose and Intel's CPU compiler. Other logs give nothing."""
    counters: dict[str, float] = {}
    name = re.escape(kernel)
    if entry := re.search(rf"Compiling entry function '{name}'(.*?)(?=Compiling entry function|\Z)", log, re.DOTALL):
        counters = {key: int(match[1]) for key, pattern in _PTXAS.items() if (match := re.search(pattern, entry[1]))}
    if vectorised := re.search(rf'Kernel ["<]{name}[">] was (?:successfully vectorized \((\d+)\)|not vectorized)', log):
        counters["vector_width"] = int(vectorised[1] or 1)
    return counters
