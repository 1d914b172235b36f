"""A configuration: one value for each parameter."""

import json
from collections.abc import Mapping

Value = bool | int | float | str
Config = dict[str, Value]


def config_key(config: Mapping[str, Value]) -> str:
    """Equal for equal configurations, whatever their order."""
    return json.dumps(config, sort_keys=True)


def macro_text(value: Value) -> str:
    """The value as the kernel sees it."""
    return str(int(value)) if isinstance(value, bool) else str(value)


def config_text(config: Mapping[str, Value]) -> str:
    """The form that `--config` reads."""
    return ",".join(f"{name}={macro_text(value)}" for name, value in config.items())
