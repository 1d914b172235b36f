"""Open the SQLite file, and make sure that it is ours and of a version that we can read."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from autotune.errors import AutotuneError, InputError
from autotune.files import real_path

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = 0x4F434C54  # "OCLT"
VERSION = 1
_BUSY_TIMEOUT_S = 60


def open_database(path: Path, writable: bool) -> Database:
    """A missing file reads as empty, and is made only for writing."""
    from sqlite_utils import Database  # it loads pandas, if that is installed

    with explained(path, InputError):
        if writable:
            real_path(path).parent.mkdir(parents=True, exist_ok=True)
        db = Database(_connect(path, writable)) if real_path(path).exists() or writable else Database(memory=True)
        if _is_new(db, path):
            if not writable:
                db.close()
                db = Database(memory=True)
            _create(db)
        elif writable:
            with transaction(db):  # so that a read-only file is refused now, and not after the first trial
                db.execute(f"pragma user_version = {VERSION}")
            _leave_write_ahead_log(db)
        return db


def _leave_write_ahead_log(db: Database) -> None:
    """Its index is shared memory, so two machines on one network folder would corrupt the file."""
    with contextlib.suppress(sqlite3.OperationalError):  # another process has it open, and the next will try again
        db.disable_wal()


def _connect(path: Path, writable: bool) -> sqlite3.Connection:
    # Reading a write-ahead log makes files beside it. In a folder where nobody can, there is no log to read.
    frozen = not writable and not os.access(path.parent, os.W_OK) and _has_empty_log(path)
    uri = f"{path.resolve().as_uri()}?{'mode=ro&immutable=1' if frozen else 'mode=rwc' if writable else 'mode=rw'}"
    return sqlite3.connect(uri, uri=True, timeout=_BUSY_TIMEOUT_S, isolation_level=None)


def _has_empty_log(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(19)[18:] == b"\x02" and not Path(f"{path}-wal").exists()


def _is_new(db: Database, path: Path) -> bool:
    query = "select * from pragma_application_id, pragma_user_version, (select count(*) from sqlite_master)"
    application, version, entries = db.execute(query).fetchone()
    if application != APPLICATION_ID and (application or entries):
        raise InputError(f"{path} is another program's database; name a different file with --db")
    if version > VERSION:
        raise InputError(f"{path} has format {version}, from a newer autotune; upgrade, or name another file with --db")
    if not entries and path.is_file() and path.stat().st_size == 1:  # which SQLite takes for an empty database
        raise InputError(f"{path} is not a sound autotune database; name another file with --db")
    return not entries


def _create(db: Database) -> None:
    with transaction(db):
        study = {"name": str, "identity": str, "space": str, "updated": str}
        documents = dict.fromkeys(["device", "description", "settings", "ending"], str)
        db.table("studies").create({"id": int, **study, **documents}, pk="id", if_not_exists=True)
        db.table("studies").create_index(["name"], unique=True, if_not_exists=True)
        trial = {"study": int, "config": str, "number": int, "status": str, "time_ms": float, "elapsed_s": float}
        db.table("trials").create(
            {**trial, "in_space": int, "measurement": str},
            pk=("study", "config"),
            foreign_keys=[("study", "studies", "id")],
            if_not_exists=True,
        )
        db.table("trials").create_index(["study", "number"], unique=True, if_not_exists=True)
        pair = {"study": int, "best": str, "other": str}
        db.table("comparisons").create({**pair, "comparison": str}, pk=tuple(pair), if_not_exists=True)
        db.table("calibrations").create({"device": str, "calibration": str}, pk="device", if_not_exists=True)
        db.execute(f"pragma application_id = {APPLICATION_ID}")
        db.execute(f"pragma user_version = {VERSION}")


@contextlib.contextmanager
def transaction(db: Database) -> Iterator[None]:
    """Takes the write lock at once, so that what is read inside still holds when it is written."""
    with db.conn:
        db.conn.execute("begin immediate")
        yield


@contextlib.contextmanager
def explained(path: Path, kind: type[AutotuneError] = AutotuneError) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        code = getattr(error, "sqlite_errorname", "")
        if code in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            raise InputError(
                f"{path} is not a sound autotune database ({error}); name another file with --db"
            ) from None
        fix = "free some space" if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")) else "check its permissions"
        fix = "end the program that holds it locked" if code.startswith("SQLITE_BUSY") else fix
        raise kind(f"the database {path} cannot be used ({error}); {fix}, or name another file with --db") from None
