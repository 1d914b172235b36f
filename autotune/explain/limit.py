"""The winner on the device's measured roofline."""

from autotune.counters.catalogue import Resource
from autotune.counters.derived import memory_peak
from autotune.explain import Limit
from autotune.explain.terms import Counters, Part, terms_for
from autotune.store.records import Study
from autotune.wording import digits

_IMPOSSIBLE = 1.1  # of a peak
_NEAR_A_PEAK = 0.6
_WORTH_NAMING = 0.05
_FAR_UNDER = 20  # times; a roofline this far off says nothing of what can be reached
_NEAR_MEMORY = "L1 and local memory bandwidth"


def limit(study: Study, counters: Counters, time_ms: float) -> Limit | None:
    """None without a calibration, or without any count of the work done."""
    peaks = study.calibration.peaks if study.calibration else {}
    if not {"read_gb_per_s", "copy_gb_per_s", "cache_gb_per_s", "local_gb_per_s", "float_gflop_per_s"} <= peaks.keys():
        return None
    rooflines = _roofline_shares(study, counters, peaks, time_ms)
    loads = _other_shares(study, counters, peaks, time_ms) | rooflines
    if not loads:
        return None
    time_shares = _time_shares(loads, _traced_issue_share(study, counters, peaks, time_ms))
    bound = max(loads, key=lambda part: loads[part])
    if study.calibration and study.calibration.was_busy:
        fix = "The next study on an idle device measures them again, as does `autotune calibrate`."
        text = f"The peaks were measured while other programs used the device, so the winner's limit is unknown. {fix}"
        return Limit(text, bound, None, None, time_shares)
    if loads[bound] > _IMPOSSIBLE:
        doubt = "Run `autotune calibrate` on an idle device, and check the space's `bytes` and `flops`."
        text = f"The winner seems to reach {loads[bound]:.0%} of the peak for {bound}, so its limit is unknown. {doubt}"
        return Limit(text, bound, loads[bound], None, time_shares)
    most_speedup = max(1.0, 1 / max(rooflines.values())) if rooflines else None
    text = _bound_text(bound, loads[bound]) + _gain_text(rooflines, most_speedup, counters, bound)
    return Limit(text, bound, loads[bound], most_speedup, time_shares)


def _roofline_shares(study: Study, counters: Counters, peaks: Counters, time_ms: float) -> dict[str, float]:
    """Of the peaks that the problem itself needs: by the space's `bytes` and `flops`, or else by the counters."""
    shares: dict[str, float] = {}
    traffic = counters.get("problem_bytes") or counters.get("dram_read_bytes", 0) + counters.get("dram_write_bytes", 0)
    if traffic:
        rate, memory = traffic / time_ms / 1e6, memory_peak(counters, peaks)
        is_cached = study.description.cache == "warm" and rate > memory
        shares |= (
            {"cache bandwidth": rate / peaks["cache_gb_per_s"]} if is_cached else {"memory bandwidth": rate / memory}
        )
    elif fetched := counters.get("load_footprint_bytes", 0) + counters.get("store_footprint_bytes", 0):
        # A trace cannot tell which cache serves a group, and a nearer one may beat this peak.
        shares["cache bandwidth"] = min(1.0, fetched / time_ms / 1e6 / peaks["cache_gb_per_s"])
    precision = "double" if counters.get("float_bits") == 64 and "double_gflop_per_s" in peaks else "float"
    if flops := counters.get("problem_flops") or counters.get("float_ops"):
        shares[f"{precision} arithmetic"] = flops / time_ms / 1e6 / peaks[f"{precision}_gflop_per_s"]
    return shares


def _other_shares(study: Study, counters: Counters, peaks: Counters, time_ms: float) -> dict[str, float]:
    """Of the peaks that this configuration's way of working loads."""
    is_gpu, wave = study.device.kind != "cpu", study.device.wave_width or 32
    near_bytes = (
        counters.get("local_load_bytes", 0)
        + counters.get("local_store_bytes", 0)
        + counters.get("global_load_bytes", 0)
    )
    passes = counters.get("l1_passes", counters.get("local_passes", 0))
    loads = {
        "instruction issue": (2 * wave * counters.get("wave_instructions", 0), "float_gflop_per_s"),
        "L2 bandwidth": (counters.get("l2_read_bytes", 0) + counters.get("l2_write_bytes", 0), "cache_gb_per_s"),
        _NEAR_MEMORY: (128 * passes if is_gpu else near_bytes, "local_gb_per_s"),
    }
    shares = {part: work / time_ms / 1e6 / peaks[peak] for part, (work, peak) in loads.items() if work}
    if "l1_passes" not in counters and shares.get(_NEAR_MEMORY, 0) > 1:
        del shares[_NEAR_MEMORY]  # the source's count, so the compiler has dropped or merged accesses
    return shares


def _traced_issue_share(study: Study, counters: Counters, peaks: Counters, time_ms: float) -> float:
    """Index arithmetic and transcendentals take time too. The source's counts are too rough to name a bound by."""
    terms = terms_for(study.device, peaks, [counters]) if "wave_instructions" not in counters else []
    issued = [term for term in terms if term.resource is Resource.COMPUTE and term.part is not Part.LATENCY]
    return min(1.0, sum((term.work(counters) or 0) * term.price_ms for term in issued) / time_ms)


def _bound_text(bound: str, share: float) -> str:
    if share >= _NEAR_A_PEAK:
        return f"The winner is bound by {bound}, at {share:.0%} of the measured peak."
    closest = f"; the closest is {bound}, at {share:.0%}" if share >= _WORTH_NAMING else ""
    return f"The winner is near no measured peak{closest}."


def _gain_text(rooflines: Counters, most_speedup: float | None, counters: Counters, bound: str) -> str:
    if most_speedup is None:
        return " Give `bytes` or `flops` in the space file to see how much is left to gain."
    roof = max(rooflines, key=lambda part: rooflines[part])
    is_stated = ("problem_flops" if "arithmetic" in roof else "problem_bytes") in counters
    if most_speedup > _FAR_UNDER:
        return " The roofline is too far off to say what is left to gain."
    basis = "" if is_stated else ", for the work that it does now"
    ceiling = "That" if roof == bound else f"The roofline's limit, {roof},"
    return f" {ceiling} leaves at most {digits(most_speedup)}x to gain{basis}."


def _time_shares(loads: Counters, traced_issue: float) -> dict[str, float]:
    """Busy is the share of the nearest peak. Compute and memory overlap, so they split it in proportion."""
    compute = max((share for part, share in loads.items() if "bandwidth" not in part), default=0.0)
    memory = max((share for part, share in loads.items() if "bandwidth" in part), default=0.0)
    compute = max(compute, traced_issue)
    busy = min(1.0, max(compute, memory))
    return {
        "compute": busy * compute / (compute + memory),
        "memory": busy * memory / (compute + memory),
        "waiting": 1 - busy,
    }
