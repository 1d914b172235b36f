"""Which configurations are checked beyond the space's own inputs, and how far. Every winner is checked in full."""

import contextlib
from collections.abc import Iterator, Sequence

from autotune.config import Config, config_key, config_text
from autotune.errors import NoResultError
from autotune.log import logger
from autotune.measure import Evaluator
from autotune.measurement import Depth, Finding, Measurement
from autotune.study.budget import Budget
from autotune.study.counting import Measured
from autotune.study.problem import Problem

_LEAP = 1.2  # times faster than any checked so far; a smaller false lead does not mislead the search
_CONTENDS = 1.05


class Verifier:
    """Once a configuration is rejected, all that come near the lead are checked as deeply as it was."""

    def __init__(self, evaluator: Evaluator, default: Config, budget: Budget | None = None) -> None:
        self._evaluator, self._default, self.budget = evaluator, default, budget or Budget()
        self._traced: dict[str, list[Finding]] = {}
        self._rejected_at: Depth | None = None
        self._fastest_checked_ms: float | None = None
        self.rejected: list[tuple[float, Config]] = []  # with the time that each had

    def screened(self, config: Config, measurement: Measurement) -> Measurement:
        """A trial, before the search learns from it."""
        if not measurement.time_ms:
            return measurement
        known_ms = self._fastest_checked_ms
        if known_ms and measurement.time_ms > (known_ms * _CONTENDS if self._rejected_at else known_ms / _LEAP):
            return measurement
        with self.budget.timing("check", config != self._default):  # which is its own answer, and so costs nothing
            return self.checked([(config, measurement)], Depth.LEADER)[0]

    def in_full(self, config: Config) -> Measurement:
        """Run it, and check it as a winner is checked."""
        return self.checked([(config, self._evaluator.retime(config))], Depth.WINNER)[0]

    def checked(self, measured: Sequence[Measured], depth: Depth) -> list[Measurement]:
        """Each measurement as it was, or as a wrong result."""
        depth = max(depth, self._rejected_at or depth)
        running = [(config, measurement) for config, measurement in measured if measurement.ok]
        if not (running and self._evaluator.repeats):
            return [measurement for _, measurement in measured]
        faults: dict[str, str] = {}
        for step in dict.fromkeys([min(depth, Depth.FINALIST), depth]):
            running = [(config, measurement) for config, measurement in running if config_key(config) not in faults]
            reasons = self._evaluator.cross_check([config for config, _ in running], step)
            for (config, measurement), reason in zip(running, reasons, strict=True):
                if fault := reason or (self._traced_fault(config, measurement) if step is Depth.WINNER else None):
                    faults[config_key(config)] = fault
                    self.reject(config, measurement, fault, step)
        passed_ms = [m.time_ms for config, m in running if m.time_ms and config_key(config) not in faults]
        self._fastest_checked_ms = min(filter(None, [*passed_ms, self._fastest_checked_ms]), default=None)
        return [m.as_wrong(faults[key]) if (key := config_key(config)) in faults else m for config, m in measured]

    def reject(self, config: Config, measurement: Measurement, fault: str, depth: Depth) -> None:
        logger.log(
            "DEBUG" if self.rejected else "INFO", "{} passed its trial but is wrong: {}", config_text(config), fault
        )
        self.rejected.append((measurement.time_ms or 0, config))
        self._rejected_at = max(depth, self._rejected_at or depth)

    def _traced_fault(self, config: Config, measurement: Measurement) -> str | None:
        """A data race or a stray access. One that is only likely counts if the default has none of its kind."""
        for finding in self._findings(config, measurement):
            if finding.certain:
                return str(finding)
            if finding.likely and not any(
                other.kind == finding.kind and (other.certain or other.likely)
                for other in self._findings(self._default)
            ):
                return f"{finding}, but the default has no such fault"
        return None

    def _findings(self, config: Config, measurement: Measurement | None = None) -> list[Finding]:
        """Whatever counters were asked for."""
        if (key := config_key(config)) not in self._traced:
            known = measurement.readings.get("trace") if measurement else None
            self._traced[key] = (known or self._evaluator.count([config], "trace")[0]).findings
        return self._traced[key]


@contextlib.contextmanager
def verifying(problem: Problem) -> Iterator[Verifier]:
    """Outside any study."""
    with problem.lock(), contextlib.closing(problem.evaluator()) as evaluator:
        yield Verifier(evaluator, problem.default)


def first_correct(problem: Problem, verifier: Verifier, configs: Sequence[Config]) -> Config:
    """The first that is valid for the problem and passes every check."""
    faults = []
    for config in (config for config in configs if config in problem.candidates):
        if (measurement := verifier.in_full(config)).ok:
            return config
        faults.append(f"{config_text(config)} gives {measurement.status}: {measurement.reason}")
    raise NoResultError("; ".join(faults) or "the space's constraints rule each one out")
