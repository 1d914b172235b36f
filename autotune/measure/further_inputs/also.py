"""Hold configurations to a space's [[also]] tables: the same kernel on other sizes or data."""

from collections.abc import Sequence

from autotune.config import Config, config_key
from autotune.device import Device
from autotune.errors import InputError
from autotune.measurement import TrialError
from autotune.space.enumeration import Enumeration
from autotune.space.model import Space
from autotune.workers.parent import Worker


class AlsoTables:
    def __init__(self, runner: Worker, space: Space, device: Device, default: Config | None, timeout_s: float) -> None:
        """`default` is None if it does not run."""
        self._runner, self._tables, self._device = runner, space.also, device
        self._default, self._timeout_s = default, timeout_s
        self._known: dict[tuple[str, int], str | None] = {}

    def faults(self, configs: Sequence[Config], found: Sequence[str | None]) -> list[str | None]:
        """For each that has none `found`, its fault on the first table that it fails. Each table is loaded once."""
        for at in range(len(self._tables)):
            found = [fault or self._fault(config, at) for config, fault in zip(configs, found, strict=True)]
        return list(found)

    def _fault(self, config: Config, at: int) -> str | None:
        if (key := (config_key(config), at)) not in self._known:
            try:
                self._verify(config, at)
                self._known[key] = None
            except (TrialError, InputError) as error:
                self._known[key] = f"on also[{at}]: {error}"
        return self._known[key]

    def _verify(self, config: Config, at: int) -> None:
        table, default = self._tables[at], self._default
        configs = [config] if default is None or default == config else [default, config]
        enumeration = Enumeration(table, self._device)
        plans = [table.plan(enumeration.completed(one, "there"), self._device) for one in configs]
        self._runner.call("verify_also", at, plans, self._timeout_s)
