"""Each program that was built, as files that can move to another machine."""

import contextlib
import hashlib
import os
import re
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from autotune.capture import UncapturableError
from autotune.capture.winners import hashed
from autotune.errors import InputError
from autotune.source.files import KernelSource, read_source, split_include_folders

_NO_SOURCE = "it was built from a binary, so there is no source; turn off any cache of built kernels in the program"


@dataclass(frozen=True)
class Unit:
    """What one call compiled."""

    text: str
    includes: dict[str, str]  # by path from its folder
    options: str  # without -I
    found_at: dict[str, int] = field(default_factory=dict, repr=False)  # as `BuiltKernel.includes`

    def write(self, folder: Path, name: str) -> Path:
        for relative, text in {**self.includes, name: self.text}.items():
            (folder / relative).parent.mkdir(0o700, parents=True, exist_ok=True)
            (folder / relative).touch(0o600)
            (folder / relative).write_text(text, encoding="utf-8")
        return folder / name


class Programs:
    def __init__(self, log: Path) -> None:
        self._log = log
        self._built: dict[int, Unit | list[int] | str] = {}  # a unit, the programs that were linked, or a reason

    def read_new(self) -> None:
        """A build that may have includes waits for this, and is then known by a hash that covers them."""
        for file in self._log.glob("*.program"):
            record = file.read_bytes()
            file.unlink()
            self._built[int(file.stem.partition("-")[0])] = built = self._read(record)
            if b"include" in record:
                digest = hashlib.sha256(repr(built).encode()).digest()[:8]
                self._built[int.from_bytes(digest, sys.byteorder)] = built
                with contextlib.suppress(OSError):
                    (answer := file.with_suffix(".partial")).write_bytes(digest)
                    answer.rename(f"{file}.read")

    def units(self, program: int) -> list[Unit]:
        built = self._built.get(program, "there was no room to keep its source" if program else _NO_SOURCE)
        if isinstance(built, str):
            raise UncapturableError(built)
        return [built] if isinstance(built, Unit) else [unit for part in built for unit in self.units(part)]

    def _read(self, record: bytes) -> Unit | list[int] | str:
        kind, folder, options, text, *headers = record.decode(errors="surrogateescape").split("\0")[:-1]
        if kind == "link":
            return list(map(int, text.split()))
        rest, given = split_include_folders(" ".join(options.splitlines()))
        try:
            with tempfile.TemporaryDirectory(dir=self._log) as scratch:
                home = Path(scratch)
                embedded = {name: _valid(header) for name, header in zip(headers[::2], headers[1::2], strict=True)}
                inside = {name: text for name, text in embedded.items() if (home / name).resolve().is_relative_to(home)}
                path = Unit(_valid(text), inside, "").write(home, "program.source")
                folders = [Path(folder), *(Path(folder, name) for name in given)]
                source = read_source(path, folders, "its source")
                files, found_at = source.gathered(), _found_at(source, Path(folder), given)
        except (InputError, OSError) as error:
            return str(error)
        return Unit(files.pop(path.name), files, _valid(rest), found_at)


def _found_at(source: KernelSource, working: Path, folders: list[str]) -> dict[str, int]:
    """A file that the program may have found in two ways is listed under both."""
    files = (Path(os.path.normpath(source.home / name)) for name in source.files)
    hashes = dict.fromkeys(source.shadows, 0) | {file: hashed(file.read_bytes()) for file in files}
    found: dict[str, int] = {}
    for file in (file for file in hashes if not file.is_relative_to(source.home)):
        ways = {
            Path(name).is_absolute()
            for name in (".", *folders)
            if file.is_relative_to(os.path.normpath(working / name))
        }
        found |= {str(file) if way else os.path.relpath(file, working): hashes[file] for way in sorted(ways or {True})}
    return found


def _valid(text: str) -> str:
    return re.sub("[\ud800-\udfff]", "\ufffd", text)  # only comments hold anything but ASCII
