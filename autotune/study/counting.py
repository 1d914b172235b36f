"""Which configurations get the costly counters, and from which sources."""

import functools
import time
from collections.abc import Sequence
from dataclasses import replace

from autotune.calibration import PEAKS, Calibration, SourceTrust
from autotune.calibration.kept import keep_calibration, kept_calibration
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
from autotune.measure import SOURCE_FORMS, Evaluator, Form
from autotune.measurement import Measurement
from autotune.store import Store
from autotune.study.budget import Budget

# Rough costs before the first reading, so that a short search is not held up by them.
_OPENING_S = 0.5
_CALIBRATING_S = 6.0
_HARDWARE_S, _HARDWARE_EACH_S = 1.0, 0.2
_SHARE_OF_SEARCH = 0.05  # a short search gains less from counters than they cost

Measured = tuple[Config, Measurement]


class Counting:
    def __init__(
        self,
        evaluator: Evaluator,
        device: Device,
        store: Store,
        coverage: Coverage,
        wanted: Sequence[str] | None,
        budget: Budget | None = None,
    ) -> None:
        for name in set(wanted or ()) - SOURCES.keys():
            raise InputError(f"--source {name}: no such counter source; {suggestion(name, SOURCES)}")
        self._evaluator, self._device, self._store = evaluator, device, store
        self.coverage, self._wanted = coverage, wanted
        self._is_off = coverage is Coverage.NONE or device.kind == "recording"
        self.faults: dict[str, str] = {}  # why a source is not in use
        self._opened: set[str] = set()
        self._spent_s = 0.0
        self._budget = budget or Budget()
        known = filter(None, [kept_calibration(device), store.calibration(device)] * (device.kind != "recording"))
        self._stored = min(known, key=lambda one: (one.was_busy, one.quick), default=None)
        self._set_up_s = _OPENING_S if self._stored else _CALIBRATING_S

    @property
    def known_peaks(self) -> dict[str, float]:
        """Without measuring any."""
        return self._stored.sure_peaks if self._stored else {}

    @property
    def candidates(self) -> list[str]:
        """The sources that it will use if they open."""
        names = [] if self._is_off else sources_for(self._device)
        return [name for name in names if not self._wanted or name in self._wanted]

    @property
    def known_to_work(self) -> list[str]:
        """The candidates that a calibration has opened, and read with."""
        trusts = self._stored.sources if self._stored else {}
        return [name for name in self.candidates if name in trusts and not trusts[name].failure]

    @functools.cached_property
    def calibration(self) -> Calibration:
        """Measured in its quick form, the first time that this user meets the device or one of its sources."""
        if self._is_off:
            return Calibration()
        stored = self._stored
        # A source that gave nothing is tried again, since the user may have mended it.
        trust = {name: trust for name, trust in (stored.sources if stored else {}).items() if not trust.failure}
        unchecked = [name for name in self.candidates if name not in trust and self._opens(name)]
        there = self._evaluator.beside_device
        has_time = self._budget.spare_s > 3 * _CALIBRATING_S
        if stored and stored.was_busy and has_time and not there(is_busy):
            stored = self._with_new_peaks(stored, "they were taken on a busy machine")
        if stored and not unchecked:
            return self._saved(stored)
        if not has_time:
            logger.info("there is no time to calibrate {}; `autotune calibrate` does that once", self._device.name)
            self.faults |= {name: "it is not calibrated" for name in unchecked if not SOURCES[name].modelled}
            return self._saved(stored) if stored else Calibration()
        logger.info("calibrating {} (once; `autotune calibrate` is more thorough)", self._device.name)
        try:
            calibration = stored or there(functools.partial(measure_peaks, quick=True))
            calibration = replace(
                calibration, sources=trust | there(functools.partial(check_sources, sources=unchecked))
            )
        except AutotuneError as error:
            logger.warning("the calibration failed, so counters are unchecked and peaks unknown: {}", error)
            return stored or Calibration()
        return self._saved(calibration)

    def _saved(self, calibration: Calibration) -> Calibration:
        self._stored = calibration
        return saved_calibration(self._device, calibration, self._store)

    def check_peaks(self, measurement: Measurement, is_warm: bool) -> None:
        """Nothing is faster than a true peak, so one that has been beaten is measured again."""
        peak = beaten_peak(counters(measurement, self._device), measurement.time_ms, self.calibration.peaks, is_warm)
        if peak and self._budget.spare_s > _CALIBRATING_S:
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
        return self._saved(calibration)

    def _opens(self, name: str) -> bool:
        if name not in self._opened:
            self._opened.add(name)
            if fault := self._evaluator.source_fault(name):
                self._do_without(name, fault, "WARNING" if self._wanted else "DEBUG")
        return name not in self.faults

    def _works(self, name: str) -> bool:
        if name not in self.candidates or not self._opens(name):
            return False
        if failure := self.calibration.sources.get(name, SourceTrust()).failure:
            self._do_without(name, failure, "WARNING")
        return name not in self.faults

    def _do_without(self, name: str, fault: str, level: str) -> None:
        self.faults[name] = fault
        logger.log(level, "no {} counters: {}", name, fault)

    @functools.cached_property
    def sources(self) -> list[str]:
        if self._is_off:
            return []
        for name in (name for name in self._wanted or () if name not in self.candidates):
            self._do_without(name, f"it is not for {self._device.name}", "WARNING")
        return list(filter(self._works, self.candidates))

    def in_full(self, measured: Sequence[Measured]) -> list[Measurement]:
        """Each with a reading from every source. With a time limit, only as many of the first as it allows."""
        budget, measured = self._budget, list(measured)
        if not budget.limit_s:
            return self._counted(measured, self.sources)
        done = 0
        while done < len(measured) and budget.affords(budget.trace_s):
            some = measured[done : done + int(budget.spare_s / (budget.trace_s or 1))] or measured[done : done + 1]
            measured[done : done + len(some)] = zip((config for config, _ in some), self.traced(some), strict=True)
            done += len(some)
        has_time = self.sources != ["trace"] and budget.affords(
            _HARDWARE_S + done * (_HARDWARE_EACH_S + budget.trial_s)
        )
        counted = self._counted(measured[:done], self.sources) if has_time else []
        return [*counted, *(measurement for _, measurement in measured[len(counted) :])]

    def in_one_batch(self, measured: Sequence[Measured]) -> list[Measurement]:
        """Only from sources that read many configurations at the cost of one."""
        has_time = self._budget.affords(_HARDWARE_S + self._set_up_s)
        sources = [name for name in self.sources if SOURCES[name].batch > 1] if has_time else []
        self.prebuild([config for config, _ in measured] if sources else [], Form.REPLAYED)
        return self._counted(measured, sources)

    def prebuild(self, configs: Sequence[Config], *forms: Form) -> None:
        for form in (form for name, form in SOURCE_FORMS.items() if form in forms and name in self.candidates):
            self._evaluator.prebuild(configs, form)

    def traced(self, measured: Sequence[Measured]) -> list[Measurement]:
        sources = ["trace"] * self._works("trace")
        new = sum(known.ok and "trace" not in known.readings for _, known in measured) * len(sources)
        with self._budget.timing("trace", new):
            return self._counted(measured, sources)

    def can_afford(self, search_s: float) -> bool:
        cost_s = self._set_up_s + self._budget.trial_s
        is_due = self.coverage is Coverage.ALL or self._spent_s + cost_s <= _SHARE_OF_SEARCH * search_s
        return is_due and self._budget.search_s(0) > self._budget.trace_s + _HARDWARE_S

    def due(self, waiting: int, search_s: float) -> int:
        """How many of the trials that wait for counters to count now, during the search."""
        if not (self.can_afford(search_s) and self.sources):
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


def saved_calibration(device: Device, calibration: Calibration, store: Store) -> Calibration:
    """The database has a copy, so that its studies can be explained anywhere."""
    if kept_calibration(device) != calibration:
        keep_calibration(device, calibration)
    if store.calibration(device) != calibration:
        store.save_calibration(device, calibration)
    return calibration


def certain_fault(measurement: Measurement) -> str | None:
    """The fault that bars a configuration from winning although its output was right."""
    findings = (finding for reading in measurement.readings.values() for finding in reading.findings)
    return next((str(finding) for finding in findings if finding.certain), None)


def failed_if_faulty(measurement: Measurement) -> Measurement:
    """A trial with a certain fault is wrong, although its output happened to be right."""
    return measurement.as_wrong(fault) if (fault := certain_fault(measurement)) else measurement
