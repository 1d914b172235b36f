"""A kernel's source with everything it includes, read once so that an edit cannot change a running study."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.errors import InputError

MAX_SOURCE_BYTES = 16 * 2**20
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include\b[ \t]*(?:["<]([^">\n]+)[">])?', re.MULTILINE)
_HEADER_SUFFIXES = (".h", ".cl", ".clh", ".inc", ".hpp", ".opencl")


@dataclass(frozen=True)
class KernelSource:
    name: str
    files: dict[str, str]  # by path relative to the kernel's folder; `name` is among them
    include_folders: tuple[str, ...] = ()  # relative to the same

    @property
    def text(self) -> str:
        return self.files[self.name]

    def write(self, folder: Path) -> Path:
        """Lay the files out under `folder` as they were found, and return the kernel's path."""
        levels_up = max(Path(path).parts.count("..") for path in [*self.files, *self.include_folders])
        home = folder.joinpath(*["_"] * levels_up)
        home.mkdir(parents=True, exist_ok=True)
        for name, text in self.files.items():
            (home / name).resolve().parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text, encoding="utf-8")
        return home / self.name


def read_source(path: Path, include_folders: Sequence[Path], where: str, text: str | None = None) -> KernelSource:
    """`text` stands in for the file at `path`, for a kernel given in code."""
    path = _absolute(path)
    folders = [path.parent, *map(_absolute, include_folders)]
    files = {path: read_kernel_text(path, where) if text is None else text}
    unscanned = [path]
    while unscanned:
        file = unscanned.pop()
        for included in _included(files[file], [file.parent, *folders]):
            if included not in files:
                files[included] = read_kernel_text(included, where)
                unscanned.append(included)

    def relative(other: Path) -> str:
        return Path(os.path.relpath(other, path.parent)).as_posix()

    return KernelSource(path.name, {relative(p): t for p, t in files.items()}, tuple(map(relative, folders[1:])))


def read_kernel_text(path: Path, where: str) -> str:
    require_file(path, where, MAX_SOURCE_BYTES)
    text = path.read_text(encoding="utf-8-sig", errors="replace")  # only comments hold anything but ASCII
    if "\0" in text:
        raise InputError(f"{where}: {path} is not UTF-8 text; save it as UTF-8")
    return text


def require_file(path: Path, where: str, max_bytes: int | None = None) -> None:
    if not path.is_file():
        raise InputError(f"{where}: there is no file {path}; check the path")
    if max_bytes and path.stat().st_size > max_bytes:
        raise InputError(f"{where}: {path} is larger than the limit of {max_bytes // 2**20} MiB")


def _absolute(path: Path) -> Path:
    """Links stay as they are, so that includes are looked for where the user sees the file."""
    return Path(os.path.normpath(path.absolute()))


def _included(text: str, folders: Sequence[Path]) -> Iterator[Path]:
    """Every file that the text might include, whichever way its conditions go."""
    for name in _INCLUDE.findall(text):
        if name:
            paths = [folder / name for folder in folders]
        else:  # a macro names the file
            paths = [path for folder in folders for path in sorted(folder.glob("*")) if path.suffix in _HEADER_SUFFIXES]
        yield from (_absolute(path) for path in paths if path.is_file())
