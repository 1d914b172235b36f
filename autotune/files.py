"""The one writer of users' files. It writes whole or not at all, and replaces only its own earlier output."""

import contextlib
import gzip
import hashlib
import os
import re
import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from autotune.errors import InputError

_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class OutputKind:
    """A kind of output. One that a person could just as well have written is known by a receipt, not by its text."""

    name: str
    recognises: Callable[[Path], bool] | None = None
    fix: str = "name another file with --output, or replace it with --force"


def starts_like(pattern: str) -> Callable[[Path], bool]:
    def recognises(path: Path) -> bool:
        try:
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                return bool(re.match(pattern, file.read(_HEAD_BYTES).decode("utf-8-sig", "replace"), re.DOTALL))
        except (OSError, EOFError, zlib.error):
            return False

    return recognises


def require_replaceable(path: Path, kind: OutputKind, force: bool = False) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    real_path(path)
    if force or not (path.is_file() and path.stat().st_size):
        return
    if not (kind.recognises(path) if kind.recognises else _receipt(path, kind).exists()):
        raise InputError(f"{path} exists already, and is not {kind.name} that autotune wrote; {kind.fix}")


def write_file(path: Path, content: bytes, kind: OutputKind, force: bool = False) -> None:
    try:
        if not (path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content):
            require_replaceable(path, kind, force)
        if path.is_char_device() or path.is_fifo():  # such as /dev/stdout, which must not be replaced
            path.write_bytes(content)
            return
        _replace(real_path(path), content)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}); name another place") from None
    if not kind.recognises:
        leave_receipt(_receipt(path, kind))


def real_path(path: Path) -> Path:
    """Where its links lead. The file need not exist."""
    target = Path(os.path.realpath(path))
    if any(part.is_symlink() for part in (target, *target.parents)):
        raise InputError(f"{path} leads into a loop of links; remove the link, or name another file")
    return target


def database_path(given: str | Path | None) -> Path:
    return Path(given or os.environ.get("AUTOTUNE_DB") or "studies/autotune.db").expanduser()


def require_not_database(output: Path, db: str | Path | None) -> None:
    """Not even --force may replace it."""
    database = database_path(db)
    if real_path(output) == real_path(database) or (
        output.exists() and database.exists() and output.samefile(database)
    ):
        raise InputError(f"{output} is the database itself; name another file")


def receipt(*facts: object) -> Path:
    """An empty file in the user's state folder, whose presence says that these facts were once established."""
    from platformdirs import user_state_path

    return user_state_path("autotune") / "receipts" / hashlib.sha256(repr(facts).encode()).hexdigest()


def leave_receipt(path: Path) -> None:
    with contextlib.suppress(OSError):  # without it, the work is refused or done again
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _receipt(path: Path, kind: OutputKind) -> Path:
    return receipt(str(real_path(path)), kind.name, file_digest(path))


def _replace(target: Path, content: bytes) -> None:
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a plain file; name another")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".autotune-{os.urandom(8).hex()}")
    try:
        partial.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, partial)  # a private file stays private
        partial.write_bytes(content)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
