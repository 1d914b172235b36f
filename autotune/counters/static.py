"""Counters that cost no launch: from a configuration's launch sizes, and from the compiler's log."""

import re

from autotune.device import Device
from autotune.measurement import Reading
from autotune.space.plan import Plan, geometry

_PTXAS = {
    "registers": r"Used (\d+) registers",
    "spill_store_bytes": r"(\d+) bytes spill stores",
    "spill_load_bytes": r"(\d+) bytes spill loads",
    "private_mem_bytes": r"(\d+) bytes stack frame",
}


def launch_reading(plan: Plan, device: Device) -> Reading:
    counters = geometry([(launch.global_size, launch.local_size or ()) for launch in plan.launches], device.wave_width)
    floats = [buffer.element.dtype for buffer in plan.buffers.values() if buffer.element.dtype.kind == "f"]
    float_bits = max((8 * dtype.itemsize for dtype in floats), default=None)
    counters |= {"problem_bytes": plan.bytes, "problem_flops": plan.flops, "float_bits": float_bits}
    return Reading({name: float(value) for name, value in counters.items() if value is not None})


def log_counters(log: str, kernel: str) -> dict[str, float]:
    """Reads NVIDIA's -cl-nv-verbose and Intel's CPU compiler. Other logs give nothing."""
    counters: dict[str, float] = {}
    name = re.escape(kernel)
    if entry := re.search(rf"Compiling entry function '{name}'(.*?)(?=Compiling entry function|\Z)", log, re.DOTALL):
        counters = {key: int(match[1]) for key, pattern in _PTXAS.items() if (match := re.search(pattern, entry[1]))}
    if vectorised := re.search(rf'Kernel ["<]{name}[">] was (?:successfully vectorized \((\d+)\)|not vectorized)', log):
        counters["vector_width"] = int(vectorised[1] or 1)
    return counters | _gathers(log, kernel)


def _gathers(log: str, kernel: str) -> dict[str, float]:
    """Intel's remarks name no kernel. There is one for each that it tried to vectorise, in its verdicts' order."""
    untried = re.findall(r'kernel "(\w+)": Kernel can.t be vectorized', log)
    tried = [name for name in re.findall(r'Kernel "(\w+)" was \w+ vectorized', log) if name not in untried]
    remarks = re.findall(r"Kernel was \d+-way vectorized(?:(\d+) gathers)?(?:(\d+) scatters)?", log)
    if kernel not in tried or len(remarks) != len(tried):
        return {}
    gathers, scatters = remarks[tried.index(kernel)]
    return {"compiled_gathers": int(gathers or 0), "compiled_scatters": int(scatters or 0)}
