"""The lock file: each kernel's winner for each device and size, in TOML that is meant to be committed.

A winner is kept as a formula, a function of the sizes alone, from which a header is made.
"""

import contextlib
import hashlib
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from autotune.config import Config, Value
from autotune.device import DeviceKind
from autotune.errors import InputError
from autotune.files import OutputKind, real_path, require_replaceable, starts_like, write_file
from autotune.rewritten import RewrittenKernel
from autotune.space.expression import evaluate

WHERE = "the lock file"

Sizes = dict[str, int | float]
Term = int | float | str  # a number, or an expression over the sizes and the defines
NAME = "autotune.lock"
VERSION = 1
_HEADING = "# Written by `autotune build`. Commit this file, and do not edit it.\n"
_WAIT_S = 60
LOCK = OutputKind(
    "a lock file", starts_like(r"# Written by `autotune build`|.*\[kernels\.files\]"), "name another file with --lock"
)


class LaunchFormula(Struct, frozen=True, omit_defaults=True):
    kernel: str
    global_size: list[Term] = field(name="global")
    local_size: list[Term] = field(name="local", default=[])
    shared_bytes: Term | None = None  # the dynamic shared memory of a CUDA launch


class Formula(Struct, frozen=True, omit_defaults=True):
    """In `options` and a kernel's name, {NAME} stands for a size or a define."""

    config: Config
    defines: dict[str, Term] = {}
    options: str = ""
    requires: list[Term] = []
    launches: list[LaunchFormula] = []
    rewrites: Config = {}  # the rest of the configuration, which is no macros
    rewritten: RewrittenKernel | None = None  # for the winner's own sizes only
    in_templates: list[str] = []  # parameters and defines that reach the kernel through its name, and are no macros

    @property
    def macro_names(self) -> list[str]:
        return [name for name in (*self.config, *self.defines) if name not in self.in_templates]

    @property
    def whole_config(self) -> Config:
        return self.config | self.rewrites

    def scope(self, sizes: Sizes) -> dict[str, Value]:
        scope: dict[str, Value] = {**sizes, **self.config}
        for name, term in self.defines.items():
            scope[name] = value_of(term, scope)
        return scope


def value_of(term: Term, scope: Mapping[str, Value]) -> Value:
    return evaluate(term, WHERE, scope) if isinstance(term, str) else term


def distance(one: Sizes, other: Sizes) -> float:
    """The product of the sizes' ratios, so 1000 is as far from 500 as from 2000. lookup.h has the same rule."""
    total = 1.0
    for low, high in (sorted((size, other[name])) for name, size in one.items()):
        total *= high / low if low > 0 else 1 + high - low
    return total


class Winner(Struct, kw_only=True, omit_defaults=True):
    device: str
    kind: DeviceKind
    platform: str
    driver: str
    sizes: Sizes
    time_ms: float
    noise: float  # how far the time's 95% interval reaches above it, as a share
    default_ms: float | None = None  # None if the default is wrong or does not run
    trials: int
    budget: int = 0  # the most trials asked for, which a small space may not have
    also_verified: list[Sizes] = []  # other sizes, at which it is correct but was not tuned
    default_verified: list[Sizes] = []  # those of them at which the default is correct too
    rewrites_option: list[str] | None = None  # what overrode the space's `rewrites`
    objective: str = "time"
    checksum: str = ""
    formula: Formula


class LockedKernel(Struct, kw_only=True, omit_defaults=True):
    space: str  # a bundled name, or a path from the lock file's folder
    defines: dict[str, str] = {}  # those overridden
    sizes: dict[str, Term] = {}  # as the space declares them
    files: dict[str, str]  # their hashes, by path from the space file's folder
    default: Formula
    winners: list[Winner] = []

    def checksum(self, winner: Winner) -> str:
        """Ties a winner to the files that it was verified with, and shows an edit by hand."""
        verified = [
            self.files,
            self.defines,
            winner.device,
            winner.sizes,
            msgspec.structs.replace(winner.formula, rewritten=None),
            *map(asdict, filter(None, [winner.formula.rewritten])),  # with the defaults that the file leaves out
            *winner.also_verified,
            *winner.default_verified,
        ]
        return digest(msgspec.json.encode(verified, order="deterministic"))

    def is_current(self, winner: Winner) -> bool:
        return winner.checksum == self.checksum(winner)

    def add_files(self, hashes: dict[str, str]) -> None:
        """For files that a later study was the first to read. They make no current winner stale."""
        current = list(filter(self.is_current, self.winners))
        self.files = dict(sorted((hashes | self.files).items()))
        for winner in current:
            winner.checksum = self.checksum(winner)

    def winner(self, device: str, sizes: Sizes) -> Winner | None:
        return next((winner for winner in self.winners if (winner.device, winner.sizes) == (device, sizes)), None)


class Lock(Struct):
    version: int = VERSION
    kernels: list[LockedKernel] = []

    def kernel(self, space: str, defines: dict[str, str]) -> LockedKernel | None:
        return next((kernel for kernel in self.kernels if (kernel.space, kernel.defines) == (space, defines)), None)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def read_lock(path: Path) -> Lock:
    """A missing file reads as empty."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig")) if real_path(path).exists() else {}
        if document.keys() - {"version", "kernels"} and "kernels" not in document:
            raise InputError(f"{path} is not an autotune lock file; name another with --lock")
        if document and (version := document.get("version")) != VERSION:
            raise InputError(f"{path} has format {version}, and this autotune reads {VERSION}; upgrade it")
        require_replaceable(path, LOCK)
        return msgspec.convert(document, Lock)
    except (ValueError, RecursionError, IsADirectoryError) as error:
        fix = "resolve any merge conflict, restore it from version control, or delete it to tune again"
        raise InputError(f"{path} is not a sound lock file ({error}); {fix}") from None


@contextlib.contextmanager
def editing(path: Path) -> Iterator[Lock]:
    """One process at a time reads, changes and replaces the file, so parallel builds lose nothing."""
    from filelock import SoftFileLock, Timeout  # the kind that leaves no file in the source tree

    guard = real_path(path).with_name(f".{path.name}.writing")
    try:
        with SoftFileLock(guard, timeout=_WAIT_S):
            lock = read_lock(path)
            yield lock
            write_file(path, _text(lock).encode(), LOCK)
    except Timeout:
        raise InputError(f"{guard} blocks the lock file; if no other build is running, delete it") from None


def _text(lock: Lock) -> str:
    lines = [f"{_HEADING}version = {VERSION}"]
    for kernel in sorted(lock.kernels, key=lambda kernel: (kernel.space, sorted(kernel.defines.items()))):
        fields = msgspec.to_builtins(kernel)
        files, default, winners = fields.pop("files"), fields.pop("default"), fields.pop("winners", [])
        lines += [_table("[[kernels]]", fields), _table("[kernels.files]", files), _table("[kernels.default]", default)]
        for winner in sorted(winners, key=lambda winner: (winner["device"], sorted(winner["sizes"].items()))):
            formula = winner.pop("formula")
            rewritten = formula.pop("rewritten", None)
            lines += [_table("[[kernels.winners]]", winner), _table("[kernels.winners.formula]", formula)]
            lines += [_table("[kernels.winners.formula.rewritten]", rewritten)] if rewritten else []
    return "\n\n".join(lines) + "\n"


def _table(heading: str, fields: dict[str, Any]) -> str:
    import tomlkit

    return f"{heading}\n{tomlkit.dumps({key: _inline(value) for key, value in fields.items()})}".rstrip()


def _inline(value: Any) -> Any:
    """One line for each value, so that a diff shows a whole configuration."""
    import tomlkit

    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(item) for key, item in value.items() if item is not None})
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array.multiline(len(array.as_string()) > 100)
    return tomlkit.string(value, multiline=True) if isinstance(value, str) and value.endswith("\n") else value
