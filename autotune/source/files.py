"""A kernel's source with everything it includes, read once so that an edit cannot change a running study."""

import contextlib
import functools
import itertools
import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.device import Language
from autotune.errors import InputError
from autotune.source.cuda.files import device_code, template_parameters

MAX_SOURCE_BYTES = 16 * 2**20
_BLANK = r"(?:[ \t]|\\\n|/\*[^\n]*?\*/)*"
_INCLUDE = re.compile(rf'^({_BLANK}#{_BLANK}include\b{_BLANK})(?:(["<])([^">\n]+)[">])?', re.MULTILINE)
_NAMED_BY_MACRO = re.compile(r'^[ \t]*#[ \t]*define[ \t]+\w+[ \t]+(["<])([^">\n]+)[">]', re.MULTILINE)
_HAS_INCLUDE = re.compile(r'\b__has_include\s*\(\s*(["<])([^">\n]+)[">]')
_INCLUDE_OPTION = re.compile(r'(?:^|\s)-I\s*(?:"([^"]+)"|(.+?)(?=\s+[-{]|\s*$))')
_HEADER_SUFFIXES = (".h", ".cl", ".clh", ".inc", ".hpp", ".opencl", ".cu", ".cuh")
SUFFIXES: dict[Language, str] = {"opencl": ".cl", "cuda": ".cu"}


@dataclass(frozen=True)
class KernelSource:
    name: str
    files: dict[str, str]  # by path relative to the kernel's folder; `name` is among them
    include_folders: tuple[str, ...] = ()  # relative to the same
    home: Path = Path()  # the kernel's folder
    shadows: tuple[Path, ...] = ()  # where a new file would be found in place of one of these
    language: Language = "opencl"
    may_have_host_code: bool = False

    @property
    def text(self) -> str:
        return self.files[self.name]

    @functools.cached_property
    def template_parameters(self) -> frozenset[str]:
        return template_parameters(self.files.values()) if self.language == "cuda" else frozenset()

    @functools.cached_property
    def _compiled_texts(self) -> list[str]:
        texts = list(self.files.values())
        return [device_code(text, texts) for text in texts] if self.may_have_host_code else texts

    def write(self, folder: Path) -> Path:
        """Lay the files out under `folder` as they were found, and return the kernel's path.

        Each include names its copy in full, since compilers would look in the working folder first.
        """
        levels_up = max(Path(path).parts.count("..") for path in [*self.files, *self.include_folders])
        home = folder.absolute().joinpath(*["_"] * levels_up)
        copies = {_absolute(self.home / name): _absolute(home / name) for name in self.files}
        folders = [_absolute(self.home / name) for name in (".", *self.include_folders)]
        for (original, copy), text in zip(copies.items(), self._compiled_texts, strict=True):
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(_INCLUDE.sub(_pinning(original, folders, copies), text), encoding="utf-8")
        return home / self.name

    def gathered(self) -> dict[str, str]:
        """The files by their paths in one folder, which needs no -I. Each include leads to its file there."""
        folders = [_absolute(self.home / name) for name in (".", *self.include_folders)]
        places: dict[Path, Path] = {}
        for file in (_absolute(self.home / name) for name in self.files):
            inside = [file.relative_to(folder) for folder in folders if file.is_relative_to(folder)]
            place = min(inside, key=lambda path: len(path.parts), default=Path(file.name))
            places[file] = Path(str(len(places)), place) if place in places.values() else place
        texts = {}
        for (file, place), text in zip(places.items(), self.files.values(), strict=True):
            from_here = {other: Path(os.path.relpath(to, place.parent)) for other, to in places.items()}
            texts[place.as_posix()] = _INCLUDE.sub(_pinning(file, folders, from_here), text)
        return texts


def _pinning(file: Path, folders: Sequence[Path], copies: dict[Path, Path]) -> Callable[[re.Match[str]], str]:
    def pinned(include: re.Match[str]) -> str:
        places = _places(file, folders, include[2], include[3]) if include[3] else []
        return next((f'{include[1]}"{copies[place].as_posix()}"' for place in places if place in copies), include[0])

    return pinned


def split_include_folders(options: str) -> tuple[str, list[str]]:
    """The compiler's other options, and the folders given with -I."""
    folders = [in_quotes or bare for in_quotes, bare in _INCLUDE_OPTION.findall(options)]
    return _INCLUDE_OPTION.sub("", options).strip(), folders


def language_of(path: Path) -> Language:
    return "cuda" if path.suffix.lower() in (".cu", ".cuh") else "opencl"


def language_of_space(path: Path) -> Language:
    """Without loading it, or numpy. Whoever does load it says what is wrong with a file that this cannot read."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        text = path.read_text(encoding="utf-8-sig") if path.is_file() and path.stat().st_size < 2**20 else ""
        if path.suffix.lower() == ".json":
            return "cuda" if json.loads(text)["KernelSpecification"]["Language"].lower() == "cuda" else "opencl"
        keys = tomllib.loads(text)
        return "cuda" if keys.get("language", language_of(Path(keys.get("source", "")))) == "cuda" else "opencl"
    return "opencl"


def read_source(
    path: Path, include_folders: Sequence[Path], where: str, text: str | None = None, language: Language | None = None
) -> KernelSource:
    """`text` stands in for the file at `path`, for a kernel given in code. The working folder is the last resort."""
    path = _absolute(path)
    folders, shadows = [path.parent, *map(_absolute, include_folders)], set[Path]()
    files = {path: read_kernel_text(path, where) if text is None else text}
    unscanned = [path]
    while unscanned:
        file = unscanned.pop()
        optional = _HAS_INCLUDE.findall(files[file])
        for mark, name in itertools.chain(optional, _included(files[file], files.values(), [file.parent, *folders])):
            if not any(map(Path.is_file, _places(file, folders, mark, name))) and Path(name).is_file():
                folders.append(Path.cwd())
            places = _places(file, folders, mark, name)
            found = [place for place in places if place.is_file()]
            shadows.update(places[: places.index(found[0])] if found else places * ((mark, name) in optional))
            unscanned += [included for included in found if included not in files]
            files |= {included: read_kernel_text(included, where) for included in found if included not in files}
    if any(not include[2] for text in files.values() for include in _INCLUDE.findall(text)):
        _require_unshadowed(files, folders, where)

    def relative(other: Path) -> str:
        return Path(os.path.relpath(other, path.parent)).as_posix()

    texts = {relative(file): text for file, text in files.items()}
    others, language = tuple(map(relative, folders[1:])), language or language_of(path)
    return KernelSource(path.name, texts, others, path.parent, tuple(sorted(shadows)), language)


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


def _places(file: Path, folders: Sequence[Path], mark: str, name: str) -> list[Path]:
    """Where an include is looked for, in order."""
    ordered = [file.parent, *folders] if mark == '"' else [*folders, file.parent]
    return list(dict.fromkeys(_absolute(folder / name) for folder in ordered))


def _included(text: str, all_texts: Iterable[str], folders: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """The opening mark and name of every file that the text might include, whichever way its conditions go."""
    for _, mark, name in _INCLUDE.findall(text):
        if name:
            yield mark, name
            continue
        # A macro names the file.
        beside = [path for folder in folders for path in sorted(folder.glob("*")) if path.suffix in _HEADER_SUFFIXES]
        yield from [('"', path.name) for path in beside]
        yield from [named for other in list(all_texts) for named in _NAMED_BY_MACRO.findall(other)]


def _require_unshadowed(files: dict[Path, str], folders: Sequence[Path], where: str) -> None:
    """An include that a macro names cannot be pinned to its copy, so the working folder must not hold another."""
    for file in list(files)[1:]:
        for rival in (Path.cwd() / file.relative_to(folder) for folder in folders if file.is_relative_to(folder)):
            if rival not in files and rival.is_file() and read_kernel_text(rival, where) != files[file]:
                fix = "rename one, or work in another folder"
                raise InputError(f"{where}: a macro names an include, which could be {file} or {rival}; {fix}")
