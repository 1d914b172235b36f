"""A model of the instructions that a CPU issues for traced work, which depends on what its compiler packs together."""

from collections.abc import Mapping

from autotune.device import Device

Counters = Mapping[str, float]

_FEW_GATHERS = 3  # so many may all lie outside the loops; even the plainest kernel can have one
_ADJACENT_LINES = 2  # a request of adjacent elements touches two lines if it is not aligned


def issued_work(counters: Counters, device: Device) -> dict[str, float]:
    """Nothing unless the device is a CPU and the counters hold a trace."""
    if device.kind != "cpu":
        return {}
    try:
        work = _packed(counters) if is_packed(counters) else _one_by_one(counters)
    except KeyError:
        return {}
    if "group_width" in counters:
        work["vector_rows"] = is_packed(counters) * counters["work_items"] / counters["group_width"]
    return {name: float(round(amount)) for name, amount in work.items()}


def is_packed(counters: Counters) -> bool:
    """Whether work-items share instructions. If the compiler does not say, they do unless the kernel has vectors."""
    return counters["vector_width"] > 1 if "vector_width" in counters else own_lanes(counters) < 2


def own_lanes(counters: Counters) -> float:
    """How wide the kernel's own vector types are, going by its widest kind of global access."""
    return max(_lanes(counters, "load"), _lanes(counters, "store"))


def _lanes(c: Counters, kind: str) -> float:
    return max(1.0, 8 * c[f"global_{kind}_bytes"] / max(1, c[f"global_{kind}s"]) / c.get("float_bits", 32))


def _kept(c: Counters, kind: str) -> float:
    return c[f"global_{kind}s"] - c.get(f"merged_{kind}s", 0)


def issue_share(c: Counters) -> float:
    """Instructions for each operation of a work-item."""
    return c["wave_ops"] / max(1, c["float_ops"] + c["integer_ops"] + c["special_ops"]) if is_packed(c) else 1.0


def _one_by_one(c: Counters) -> dict[str, float]:
    """Only the kernel's own vector types fill an instruction."""
    return {
        "issued_float_ops": c["float_ops"] / own_lanes(c),
        "issued_integer_ops": c["integer_ops"],
        "issued_special_ops": c["special_ops"] / own_lanes(c),
        "issued_loads": _kept(c, "load"),
        "issued_stores": _kept(c, "store"),
        "issued_local_accesses": c["local_loads"] + c["local_stores"] - c.get("merged_local_accesses", 0),
        "gathered_local_accesses": 0,
        "gathered_loads": 0,
        "scattered_stores": 0,
    }


def _packed(c: Counters) -> dict[str, float]:
    share = issue_share(c)
    local_elements = 8 * (c["local_load_bytes"] + c["local_store_bytes"]) / c.get("float_bits", 32)
    return {
        **{f"issued_{kind}_ops": share * c[f"{kind}_ops"] for kind in ("float", "integer", "special")},
        "issued_loads": c["global_load_requests"],
        "issued_stores": c["global_store_requests"],
        "issued_local_accesses": c["local_requests"] if own_lanes(c) < 2 else local_elements,
        "gathered_local_accesses": _as_compiled(c, c.get("strided_local_accesses", 0), 0, "gathers", "scatters"),
        "gathered_loads": _moved_singly(c, "load"),
        "scattered_stores": _moved_singly(c, "store"),
    }


def _moved_singly(c: Counters, kind: str) -> float:
    """Packing takes a kernel's own vectors apart, and cannot move elements together that lie apart."""
    lines = c[f"global_{kind}_lines"] / max(1, c[f"global_{kind}_requests"])
    apart = c.get(f"strided_{kind}s", _kept(c, kind) * min(1.0, max(0.0, lines - _ADJACENT_LINES)))
    apart = _kept(c, kind) * lanes if (lanes := _lanes(c, kind)) >= 2 else apart
    return _as_compiled(c, apart, _kept(c, kind), "gathers" if kind == "load" else "scatters")


def _as_compiled(c: Counters, apart: float, accesses: float, *kinds: str) -> float:
    """A compiler also gathers what it cannot prove adjacent. Its log says how often, but not where."""
    if not all(f"compiled_{kind}" in c for kind in kinds):
        return apart
    in_code = sum(c[f"compiled_{kind}"] for kind in kinds)
    return max(apart, accesses * (in_code - 1) / (in_code + _FEW_GATHERS)) if in_code else 0.0
