"""A configuration: one value for each parameter."""

import json
import re
from collections.abc import Mapping

Value = bool | int | float | str
Config = dict[str, Value]
PLACEHOLDER = re.compile(r"\{(\w+)\}")


def config_key(config: Mapping[str, Value]) -> str:
    """Equal for equal configurations, whatever their order."""
    return json.dumps(config, sort_keys=True)


def macro_text(value: Value) -> str:
    """The value as the kernel sees it."""
    return str(int(value)) if isinstance(value, bool) else str(value)


def config_text(config: Mapping[str, Value]) -> str:
    """The form that `--config` reads."""
    return ",".join(f"{name}={macro_text(value)}" for name, value in config.items())


def substituted(template: str, scope: Mapping[str, Value]) -> str:
    """Each {NAME} takes its value. Those that the scope does not name stay."""
    return PLACEHOLDER.sub(lambda match: macro_text(scope.get(match[1], match[0])), template)


def define_options(macros: Mapping[str, str]) -> list[str]:
    return [f"-D{name}={quoted(text)}" for name, text in macros.items()]


def quoted(text: str) -> str:
    """OpenCL splits its options at spaces, except between double quotes."""
    return f'"{text}"' if " " in text else text
