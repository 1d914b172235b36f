"""The folder of captured spaces. It is private, git ignores it, and only files that nobody edited are replaced."""

import contextlib
import itertools
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from autotune.capture import Capture, CapturedKernel
from autotune.errors import InputError

PROFILE = "capture.json"
_CHECKSUMS = ".checksums"
_NEW = ".new"
_SPARE_BYTES = 2**20  # held back, so that the spaces can be written once the disk is full


class CaptureFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._stems: set[str] = set()

    @contextlib.contextmanager
    def recording(self) -> Iterator[Path]:
        """A folder for the layer's copies. They are on the same disk as the spaces, and so need only be renamed."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; name a folder with --output")
        is_new = not self.path.exists()
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        if not any(self.path.iterdir()):
            _private(self.path / ".gitignore", b"*\n")
        if (self.path / PROFILE).exists() and read_profile(self.path) is None:
            raise InputError(f"{self.path / PROFILE} is not one that autotune wrote; name another folder with --output")
        data = self.path / ".recording"
        data.mkdir(0o700, exist_ok=True)
        with (data / "lock").open("wb") as lock:
            _require_sole_writer(lock.fileno(), self.path)
            try:
                for stale in filter(Path.is_dir, data.iterdir()):  # of a capture that was killed
                    shutil.rmtree(stale)
                _private(data / ".gitignore", b"*\n")
                with contextlib.suppress(OSError):
                    _private(data / "spare", bytes(_SPARE_BYTES))
                yield data
            finally:
                is_unused = is_new and {path.name for path in self.path.iterdir()} == {".gitignore", data.name}
                shutil.rmtree(self.path if is_unused else data, ignore_errors=True)

    def free_spare_room(self) -> None:
        (self.path / ".recording" / "spare").unlink(missing_ok=True)

    def add(self, kernel: str, write: Callable[[Path], str]) -> tuple[Path, str | None]:
        """`write` fills a new folder, and returns the space's text. Returns the space's file, and a note."""
        name = re.sub(r"\W", "_", kernel)[:200]
        stem = next(s for s in (name, *(f"{name}-{n}" for n in range(2, len(self._stems) + 2))) if s not in self._stems)
        self._stems.add(stem)
        space = self.path / f"{stem}.toml"
        while not (old := self._own_data(space)) and space.exists():
            space = space.with_stem(space.stem + _NEW)
        folders = (self.path / (f"{stem}.{n}" if n > 1 else stem) for n in itertools.count(1))
        (folder := next(path for path in folders if not path.exists() and not path.is_symlink())).mkdir(0o700)
        try:
            _private(folder / ".gitignore", b"*\n")
            text = write(folder).encode()
            _private(folder / _CHECKSUMS, _checksums(text, folder))
            _private(space, text)
        except BaseException:
            shutil.rmtree(folder)
            raise
        if old and not any(
            f"{old.name}/".encode() in path.read_bytes() for path in _spaces(self.path) if path != space
        ):
            shutil.rmtree(old)
        return (
            space,
            f"{stem}.toml was edited, so it is kept; rename this one to use it" if space.stem != stem else None,
        )

    def _own_data(self, space: Path) -> Path | None:
        """The folder of a space that is still as a capture wrote it."""
        text = space.read_bytes() if space.is_file() else b""
        if not (named := re.search(rb'^source = "([\w.-]+)/', text, re.MULTILINE)):
            return None
        folder = self.path / named[1].decode()
        is_intact = (folder / _CHECKSUMS).is_file() and (folder / _CHECKSUMS).read_bytes() == _checksums(text, folder)
        return folder if is_intact else None

    def save_profile(self, capture: Capture) -> None:
        kernels = [replace(kernel, space=kernel.space and Path(kernel.space).name) for kernel in capture.kernels]
        _private(self.path / PROFILE, msgspec.json.format(msgspec.json.encode(replace(capture, kernels=kernels))))


@dataclass(frozen=True)
class FolderSpace:
    path: Path
    kernel: CapturedKernel | None  # as the last capture saw it


def read_profile(folder: Path) -> Capture | None:
    try:
        profile = msgspec.json.decode((folder / PROFILE).read_bytes(), type=Capture)
    except (OSError, msgspec.MsgspecError):
        return None
    return profile if profile.wall_ms is not None else None


def folder_spaces(folder: Path) -> list[FolderSpace]:
    """The largest share first. An edited space stands in for the newer capture beside it."""
    paths, profile = _spaces(folder), read_profile(folder) or Capture()
    spaces = [
        path for path in paths if _original(path.stem) == path.stem or not path.with_stem(_original(path.stem)).exists()
    ]
    if not (spaces := [path for path in spaces if path.name != "pyproject.toml"]):
        raise InputError(f"{folder} holds no space file; write some with: autotune capture -- ./your_program")
    kernels = {_original(Path(kernel.space).stem): kernel for kernel in profile.kernels if kernel.space}
    found = [FolderSpace(path, kernels.get(_original(path.stem))) for path in spaces]
    return sorted(found, key=lambda space: -((space.kernel and space.kernel.share) or 0))


def _require_sole_writer(lock: int, folder: Path) -> None:
    import fcntl  # capture runs only on Linux, but any system may read its folder

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"another capture is writing to {folder}; wait, or name another with --output") from None


def _original(stem: str) -> str:
    return re.sub(f"({re.escape(_NEW)})+$", "", stem)


def _spaces(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*.toml") if path.is_file())


def _checksums(space: bytes, folder: Path) -> bytes:
    lines = [f"{zlib.crc32(space):08x}"]
    for path in sorted(path for path in folder.rglob("*") if path.is_file() and path.name != _CHECKSUMS):
        checksum = 0
        with path.open("rb") as file:
            while chunk := file.read(2**20):
                checksum = zlib.crc32(chunk, checksum)
        lines.append(f"{checksum:08x} {path.relative_to(folder)}")
    return "\n".join(lines).encode(errors="replace")


def _private(path: Path, content: bytes) -> None:
    """Whole or not at all, and for its owner alone."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        (partial := Path(folder, path.name)).touch(0o600)
        partial.write_bytes(content)
        partial.replace(path)
