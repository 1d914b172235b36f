"""A measurement's counters, from just the sources that a comparison can use."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from autotune.counters.derived import figures
from autotune.measurement import LineCounters, Measurement
from autotune.study.record import Study


@dataclass(frozen=True)
class Sample:
    time_ms: float
    counters: dict[str, float]
    modelled: frozenset[str]
    lines: list[LineCounters]
    main_file: str | None

    def place(self, line: LineCounters) -> str:
        return f"line {line.line}" + ("" if line.file == self.main_file else f" of {line.file}")


def counted_by(measurement: Measurement) -> set[str]:
    """The sources that gave it counters. A distrusted replay gives only its time ratio."""
    return {name for name, reading in measurement.readings.items() if reading.counters.keys() - {"replay_time_ratio"}}


def sample(study: Study, measurement: Measurement, sources: Collection[str]) -> Sample:
    """A traced figure on one side and a measured one on the other would differ for no reason in the kernel."""
    readings = {name: reading for name, reading in measurement.readings.items() if name in sources}
    counted = figures(replace(measurement, readings=readings), study.device)
    return Sample(
        time_ms=measurement.time_ms or 0.0,
        counters={name: figure.value for name, figure in counted.items()},
        modelled=frozenset(name for name, figure in counted.items() if figure.modelled),
        lines=[line for reading in readings.values() for line in reading.lines],
        main_file=study.description.source,
    )
