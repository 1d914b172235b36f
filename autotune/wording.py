"""Numbers as people read them."""

import math
from collections.abc import Sequence

_PREFIXES = ("", " k", " M", " G", " T", " P")
_BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")


def digits(value: float, count: int = 3) -> str:
    """At least that many significant digits, and never an exponent."""
    places = max(0, count - 1 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{min(places, 9)}f}"


def amount(value: float) -> str:
    if abs(value) < 100_000:
        return f"{value:,.0f}" if value % 1 == 0 else digits(value)
    power = min(int(math.log10(abs(value))) // 3, len(_PREFIXES) - 1)
    return digits(value / 1000**power) + _PREFIXES[power]


def quantity(value: float, unit: str) -> tuple[str, str]:
    """A counter's value and unit."""
    if unit == "share":
        return f"{100 * value:.0f}", "%"
    if unit == "B" and value >= 10_000:
        power = min(int(math.log2(value)) // 10, len(_BYTE_UNITS) - 1)
        return digits(value / 1024**power), _BYTE_UNITS[power]
    return digits(value) if "/" in unit else amount(value), "" if unit in ("count", "ratio") else unit


def milliseconds(time_ms: float, interval: tuple[float, float] | None = None) -> str:
    return _within(time_ms, "ms", interval)


def millijoules(energy_mj: float, interval: tuple[float, float] | None = None) -> str:
    return _within(energy_mj, "mJ", interval)


def _within(value: float, unit: str, interval: tuple[float, float] | None) -> str:
    return f"{digits(value)} {unit}" + (f" ({digits(interval[0])} to {digits(interval[1])})" if interval else "")


def factor(value: float, interval: tuple[float, float] | None = None) -> str:
    return f"{value:.2f}x" + (f" ({interval[0]:.2f} to {interval[1]:.2f})" if interval else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percentages(shares: Sequence[float]) -> list[str]:
    """Whole numbers that add up to 100, as the shares do to 1."""
    whole = [math.floor(100 * share + 1e-9) for share in shares]
    for at in sorted(range(len(shares)), key=lambda at: whole[at] - 100 * shares[at])[: 100 - sum(whole)]:
        whole[at] += 1
    return [f"{percent}%" for percent in whole]


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
