"""Run one configuration: make its inputs, verify its output and time it.

A study sees only the `Evaluator` protocol. `evaluator.DeviceEvaluator` is the one for a real device.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from enum import Enum, auto
from typing import Protocol

from autotune.config import Config
from autotune.device import Device
from autotune.measurement import Depth, Measurement, Reading


class Form(Enum):
    """What a configuration is built for."""

    PLAIN = auto()
    TRACED = auto()
    COVERAGE = auto()  # the trace of a whole launch, which a winner gets
    REPLAYED = auto()  # for NVIDIA's counters


SOURCE_FORMS = {"trace": Form.TRACED, "nvidia": Form.REPLAYED}  # what each counter source runs


class Evaluator(Protocol):
    repeats: bool  # whether timing a configuration again gives a new sample
    shares_cores: bool  # whether the caller's own work disturbs a trial

    @property
    def capacity(self) -> int:
        """How many configurations to keep submitted."""

    def start(self, trials: int) -> None:
        """Set up in the background for about that many trials. A fault shows at the next call that needs it."""

    def prepare_sources(self, names: Sequence[str]) -> None:
        """Open them in the background. They must be known to work, since a crash would be laid at some trial."""

    def prebuild(self, configs: Sequence[Config], form: Form) -> None:
        """They are likely to be wanted soon."""

    def submit(self, config: Config, best_ms: float | None = None) -> Future[Measurement]:
        """Verify and time it. It may be cut short if it is clearly slower than `best_ms`."""

    def abandon(self, configs: Sequence[Config]) -> None:
        """Nobody is waiting for these submitted ones any more."""

    def retime(self, config: Config) -> Measurement:
        """Verify it again and take one more sample."""

    def read_energy(self, config: Config) -> Measurement:
        """Verify it again and take one reading of its energy. Raises NoResultError where there is no sensor."""

    def cross_check(self, configs: Sequence[Config], depth: Depth) -> list[str | None]:
        """What is wrong with each on further inputs; None for one that is right."""

    def count(self, configs: Sequence[Config], source: str) -> list[Reading]:
        """A source that fails gives a note in place of counters."""

    def source_fault(self, name: str) -> str | None:
        """Why that counter source does not open; None if it does."""

    def beside_device[Result](self, job: Callable[[Device], Result]) -> Result:
        """Call `job` on the machine that has the device."""

    def require_usable_default(self) -> None:
        """Raises NoAnswerError if the default's failure leaves nothing to hold the others to."""

    def require_proof(self) -> None:
        """The same, and also if on every input the answer is one that a wrong configuration would give too."""

    def files_read(self) -> dict[str, str]:
        """The hashes of the modules and data files that the space's functions have read, by path from its folder."""

    def close(self) -> None: ...
