"""Options that several commands share, and the parsing of their text."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import fields
from enum import StrEnum
from pathlib import Path
from typing import Any

import click
from click import Choice, Context, argument, option

from autotune.config import Value
from autotune.counters import Coverage
from autotune.errors import InputError
from autotune.options import COMPILE_TIMEOUT_S, Objective, TuneOptions
from autotune.search import Strategy

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
PATH = click.Path(path_type=Path)


def repeated(*names: str, **settings: Any) -> Decorator:
    """An option whose value is a list, or None if it is never given."""
    return option(*names, multiple=True, callback=lambda _context, _option, values: list(values) or None, **settings)


def one_of(*names: str, default: StrEnum, help: str) -> Decorator:
    return option(*names, type=Choice(type(default), case_sensitive=False), default=default.value, help=help)


def counters(default: Coverage) -> Decorator:
    return one_of("--counters", default=default, help="Which configurations get the costly counters.")


SPACE = argument("space", help="A .toml file, a bundled name such as transpose, or a recording.")
SPACE_OR_FOLDER = argument(
    "space", help="A .toml file, a folder of them, a bundled name such as transpose, or a recording."
)
STUDY_NAME = argument("study", required=False, help="By default the one last worked on.")
STUDY_OPTION = option("--study", "named", metavar="NAME", help="The same as STUDY.")
DB = option("--db", type=PATH, metavar="PATH", help="The database. [default: AUTOTUNE_DB, or studies/autotune.db]")
DEVICE = option(
    "--device", envvar="AUTOTUNE_DEVICE", help="An index or part of a name. [default: the first GPU, else CPU]"
)
SIZES = repeated("--size", "sizes", metavar="NAME=VALUE", help="Override one of the space's sizes.")
DEFINES = repeated("--define", "defines", metavar="NAME=VALUE", help="Override one of its defines.")
REWRITES = option(
    "--rewrites", metavar="all|none|NAME,NAME", help="The rewrites to try. [default: the space's `rewrites`]"
)
TIMEOUT = option(
    "--timeout", type=float, metavar="SECONDS", help="The limit for one launch. [default: from the default's time]"
)
COMPILE_TIMEOUT = option(
    "--compile-timeout", type=float, default=COMPILE_TIMEOUT_S, metavar="SECONDS", help="The limit for one build."
)
SOURCES = repeated(
    "--source", "sources", metavar="NAME", help="Use only this counter source: trace, nvidia, amd or perf."
)
TRIALS = option("--trials", type=int, help="The study's total. [default: until further gain is unlikely]")
TIME = option("--time", metavar="90s", help="End the whole command within this time.")
SEED = option("--seed", default=0, help="Seeds the search.")
STUDY_TO_RUN = option("--study", metavar="NAME", help="The study to run or resume.")
ORIGINS = repeated("--from", "origins", metavar="STUDY", help="Warm-start from this study or recording.")
SEARCH_STRATEGY = one_of("--strategy", default=Strategy.COUNTERS, help="How to choose trials.")
OBJECTIVE = one_of("--objective", default=Objective.TIME, help="What the winner takes least of, for one launch.")
FORCE = option("--force", is_flag=True, help="Replace the output even if autotune did not write it.")
HEADER_NAME = option("--name", help="Prefixes the header's names. [default: the space's name]")
JSON = option("--json", is_flag=True, help="Print JSON.")
VERBOSE = option("--verbose", "-v", is_flag=True, help="Log every trial.")
QUIET = option("--quiet", "-q", is_flag=True, help="Show no progress, and log only warnings.")

_LOADED = time.monotonic()  # which is within a tenth of a second of the command's start
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


def workers_for(context: Context, space: str = "") -> Callable[[], None]:
    """They start now, while the command loads its modules. The function that it returns lets them end early."""
    if Path(space).suffix not in ("", ".toml") or context.params.get("cluster"):  # a recording needs none
        return lambda: None
    from autotune.source.files import language_of_space
    from autotune.workers.forks import fork_server

    language = language_of_space(Path(space))
    context.with_resource(fork_server()).start(f"autotune.backends.{language}")
    from autotune.device.selection import surveying

    wanted = context.params.get("device") or next(iter(context.params.get("devices") or ()), None)
    return context.with_resource(surveying(wanted, language)).dismiss


def assignments(texts: list[str] | None, option: str) -> dict[str, str]:
    """From "A=1,B=2". A comma starts a new assignment only before a name and an equals sign."""
    pairs = [part for text in texts or () for part in re.split(r"[,\s]\s*(?=\w+\s*=(?!=))", text.strip(" ,")) if part]
    for pair in pairs:
        if not re.fullmatch(r"\w+\s*=.*", pair.strip()):
            raise InputError(f"{option} {pair}: write it as NAME=VALUE")
    return {name.strip(): value.strip(" ,") for name, _, value in (pair.partition("=") for pair in pairs)}


def size_lists(texts: list[str] | None) -> dict[str, list[str]]:
    """From "n=1024,4096"."""
    return {name: re.split(r",(?![^(]*\))", values) for name, values in assignments(texts, "--size").items()}


def one_size(texts: list[str] | None) -> dict[str, Value]:
    lists = size_lists(texts)
    for name, values in lists.items():
        if len(values) > 1:
            raise InputError(f"--size {name}: this command takes one value; run it once for each size")
    return {name: values[0] for name, values in lists.items()}


def seconds(text: str | None) -> float | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(s|m|min|h|)", text.strip())):
        raise InputError(f"--time {text}: write a duration such as 90s, 5m or 1h")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def tune_options(given: Mapping[str, Any]) -> TuneOptions:
    """From a command's parsed options, most of which have their field's name."""
    if given["origins"] and given.get("cold"):
        raise InputError("--from and --no-warm-start contradict each other; give one")
    return TuneOptions(
        **{field.name: given[field.name] for field in fields(TuneOptions) if field.name in given},
        time_s=seconds(given["time"]),
        started=_LOADED,
        warm_start=given["origins"] or not given.get("cold"),
        timeout_s=given["timeout"],
        compile_timeout_s=given["compile_timeout"],
    )
