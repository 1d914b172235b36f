"""Which configurations get the costly counters, and from which sources."""

import functools
import time
from collections.abc import Sequence
from dataclasses import replace

from autotune.calibration import PEAKS, Calibration, SourceTrust
from autotune.calibration.known_answers import check_sources
from autotune.calibration.peaks import beaten_peak, measure_peaks
from autotune.config import Config
from autotune.counters import Coverage
from autotune.counters.derived import counters
from autotune.counters.sources import SOURCES, sources_for
from autotune.device import Device
from autotune.device.sharing import is_busy
from autotune.errors import AutotuneError, InputError, suggestion
from autotune.log import logger
from autotune.measure import Evaluator
from autotune.measurement import Measurement
from autotune.store import Store

# Rough costs before the first reading, so that a short search is not held up by them.
_OPENING_S = 0.5
_CALIBRATING_S = 6.0
_SHARE_OF_SEARCH = 0.2  # the ending counts too, which brings a whole study to about a third

Measured = tuple[Config, Measurement]


class Counting:
    def __init__(
        self, evaluator: Evaluator, device: Device, store: Store, coverage: Coverage, wanted: Sequence[str] | None
    ) -> None:
        for name in set(wanted or ()) - SOURCES.keys():
            raise InputError(f"--source {name}: no such counter source; {suggestion(name, SOURCES)}")
        self._evaluator, self._device, self._store = evaluator, device, store
        self.coverage, self._wanted = coverage, wanted
        self.faults: dict[str, str] = {}  # why a source is not in use
        self._spent_s = 0.0
        self._set_up_s = _OPENING_S if store.calibration(device) else _CALIBRATING_S

    @functools.cached_property
    def calibration(self) -> Calibration:
        """Measured in its quick form, the first time that this database meets the device or one of its sources."""
        if self.coverage is Coverage.NONE or self._device.kind == "recording":
            return Calibration()
        stored = self._store.calibration(self._device)
        # A source that gave nothing is tried again, since the user may have mended it.
        trust = {name: trust for name, trust in (stored.sources if stored else {}).items() if not trust.failure}
        unchecked = [name for name in self._open_sources if name not in trust]
        there = self._evaluator.beside_device
        if stored and stored.was_busy and not there(is_busy):
            stored = self._with_new_peaks(stored, "they were taken on a busy machine")
        if stored and not unchecked:
            return stored
        logger.info("calibrating {} (once; `autotune calibrate` is more thorough)", self._device.name)
        try:
            calibration = stored or there(functools.partial(measure_peaks, quick=True))
            calibration = replace(
                calibration, sources=trust | there(functools.partial(check_sources, sources=unchecked))
            )
        except AutotuneError as error:
            logger.warning("the calibration failed, so counters are unchecked and peaks unknown: {}", error)
            return stored or Calibration()
        self._store.save_calibration(self._device, calibration)
        return calibration

    def check_peaks(self, measurement: Measurement, is_warm: bool) -> None:
        """Nothing is faster than a true peak, so one that has been beaten is measured again."""
        if peak := beaten_peak(
            counters(measurement, self._device), measurement.time_ms, self.calibration.peaks, is_warm
        ):
            self.calibration = self._with_new_peaks(self.calibration, f"a kernel beat the one for {PEAKS[peak][0]}")

    def _with_new_peaks(self, old: Calibration, why: str) -> Calibration:
        logger.info("measuring {}'s peaks again, since {}", self._device.name, why)
        try:
            calibration = old.bettered_by(
                self._evaluator.beside_device(functools.partial(measure_peaks, quick=old.quick))
            )
        except AutotuneError as error:
            logger.warning("the calibration failed, so the old peaks stay: {}", error)
            return old
        self._store.save_calibration(self._device, calibration)
        return calibration

    @functools.cached_property
    def _open_sources(self) -> list[str]:
        names = [name for name in sources_for(self._device) if not self._wanted or name in self._wanted]
        self.faults = {name: f"it is not for {self._device.name}" for name in self._wanted or () if name not in names}
        self.faults |= {name: fault for name in names if (fault := self._evaluator.source_fault(name))}
        for name, fault in self.faults.items():
            logger.log("WARNING" if self._wanted else "DEBUG", "no {} counters: {}", name, fault)
        return [name for name in names if name not in self.faults]

    @functools.cached_property
    def sources(self) -> list[str]:
        if self.coverage is Coverage.NONE or self._device.kind == "recording":
            return []
        for name, trust in self.calibration.sources.items():
            if trust.failure and name in self._open_sources:
                self.faults[name] = trust.failure
                logger.warning("no {} counters: {}", name, trust.failure)
        return [name for name in self._open_sources if name not in self.faults]

    def in_full(self, measured: Sequence[Measured]) -> list[Measurement]:
        """Each with a reading from every source."""
        return self._counted(measured, self.sources)

    def traced(self, measured: Measured) -> Measurement:
        return self._counted([measured], [name for name in self.sources if name == "trace"])[0]

    def _can_afford(self, search_s: float) -> bool:
        return self._spent_s + self._set_up_s <= _SHARE_OF_SEARCH * search_s

    def due(self, waiting: int, search_s: float) -> int:
        """How many of the trials that wait for counters to count now, during the search."""
        if not ((self.coverage is Coverage.ALL or self._can_afford(search_s)) and self.sources):
            return 0
        batch = SOURCES[self.sources[-1]].batch
        return 0 if waiting < batch else waiting if self.coverage is Coverage.ALL else batch

    def during_search(self, measured: Sequence[Measured]) -> list[Measurement]:
        """Hardware counters alone where there are some, since they cost less than a trace."""
        return self._counted(measured, self.sources if self.coverage is Coverage.ALL else self.sources[-1:])

    def _counted(self, measured: Sequence[Measured], sources: Sequence[str]) -> list[Measurement]:
        measurements, started = [measurement for _, measurement in measured], time.monotonic()
        for source in sources:
            trust = self.calibration.sources.get(source, SourceTrust())
            missing = [at for at, known in enumerate(measurements) if known.ok and source not in known.readings]
            readings = self._evaluator.count([measured[at][0] for at in missing], source) if missing else []
            for at, reading in zip(missing, map(trust.applied, readings), strict=True):
                measurements[at] = replace(measurements[at], readings=measurements[at].readings | {source: reading})
        self._spent_s += time.monotonic() - started
        return measurements


def certain_fault(measurement: Measurement) -> str | None:
    """The fault that bars a configuration from winning although its output was right."""
    findings = (finding for reading in measurement.readings.values() for finding in reading.findings)
    return next((str(finding) for finding in findings if finding.certain), None)


def failed_if_faulty(measurement: Measurement) -> Measurement:
    """A trial with a certain fault is wrong, although its output happened to be right."""
    return measurement.as_wrong(fault) if (fault := certain_fault(measurement)) else measurement
