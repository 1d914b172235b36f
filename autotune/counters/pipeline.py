"""Combine the counters of a pipeline's launches."""

from collections.abc import Mapping, Sequence

from autotune.counters.catalogue import CATALOGUE


def combined(launches: Sequence[Mapping[str, float]], durations: Sequence[float]) -> dict[str, float]:
    """Work adds up, shares are averaged over time, and the rest is the longest launch's. What one lacks is unknown."""
    longest = launches[durations.index(max(durations))]
    counters, total = {}, float(sum(durations))
    for name in [name for name in longest if all(name in launch for launch in launches)]:
        values = [launch[name] for launch in launches]
        if CATALOGUE[name].work:
            counters[name] = sum(values)
        elif CATALOGUE[name].unit == "share" and total:
            counters[name] = sum(value * time for value, time in zip(values, durations, strict=True)) / total
        else:
            counters[name] = longest[name]
    return counters
