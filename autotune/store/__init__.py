"""The record of every study: one transaction for each trial."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, cast

import msgspec

from autotune.calibration import Calibration
from autotune.config import Config, config_key
from autotune.device import Device
from autotune.errors import InputError, suggestion
from autotune.files import database_path
from autotune.measurement import Measurement, Status
from autotune.store.database import explained, open_database, transaction
from autotune.store.records import Comparison, Description, Ending, Settings, Study, Trial

Row = dict[str, Any]


@dataclass(frozen=True)
class Summary:
    """A study without its trials."""

    name: str
    identity: str
    device: Device
    description: Description
    settings: Settings
    ending: Ending | None
    trials: int
    updated: str
    id: int


class Store:
    def __init__(self, path: str | Path | None = None, writable: bool = False) -> None:
        self.path = database_path(path)
        self._db = open_database(self.path, writable)
        self._followed: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def summaries(self) -> list[Summary]:
        """The one last worked on comes first."""
        counted = "select count(*) from trials where study = studies.id and in_space"
        return list(map(_summary, self._query(f"select *, ({counted}) as trials from studies order by updated desc")))

    def follow(self, study: Summary) -> None:
        """From now on its name means this very study here, even if another tuner takes the name for a new one."""
        self._followed[study.name] = study.id

    def summary(self, name: str | None = None) -> Summary:
        summaries = {summary.name: summary for summary in self.summaries()}
        if name in self._followed:
            name = next((summary.name for summary in summaries.values() if summary.id == self._followed[name]), name)
        if not summaries:
            raise InputError(f"{self.path} holds no study; run `autotune tune`, or name another file with --db")
        if name is not None and name not in summaries:
            raise InputError(f"{self.path} holds no study {name!r}; {suggestion(name, summaries)}")
        return summaries[name or next(iter(summaries))]

    def study(self, name: str | None = None) -> Study:
        found = self.summary(name)
        parts = self._trials(found.id), found.ending, self.calibration(found.device), found.updated
        return Study(found.name, found.identity, found.device, found.description, found.settings, *parts)

    def trials(self, study: str) -> list[Trial]:
        return self._trials(self._id(study))

    def _trials(self, study_id: int) -> list[Trial]:
        [row] = self._query("select description from studies where id = ?", study_id)
        names = list(json.loads(row["description"])["parameters"])
        rows = self._query("select * from trials where study = ? and in_space order by number", study_id)
        return [_trial(trial, names) for trial in rows]

    def create(
        self, name: str | None, identity: str, device: Device, description: Description, settings: Settings
    ) -> str:
        """A study that already has the name is kept, as NAME.1 or the like."""
        with self._writing():
            taken = {row["name"] for row in self._query("select name from studies")}
            stem = f"{name}." if name else f"{description.space}-"
            free = next(f"{stem}{n}" for n in itertools.count(1) if f"{stem}{n}" not in taken)
            self._db.execute("update studies set name = ? where name = ?", [free, name])
            row = {"name": name or free, "identity": identity, "space": description.space, "device": _json(device)}
            inserted = self._db.table("studies").insert(row | _revision(description, settings))
        self._followed[name or free] = cast(int, inserted.last_pk)
        return name or free

    def revise(
        self, study: str, description: Description, settings: Settings, in_space: Callable[[Config], bool]
    ) -> None:
        """Trials outside the space as it now stands are kept, and count again if it widens."""
        with self._writing():
            self._db.table("studies").update(self._id(study), _revision(description, settings))
            for row in self._query("select rowid, config, in_space from trials where study = ?", self._id(study)):
                if (valid := in_space(json.loads(row["config"]))) != row["in_space"]:
                    self._db.execute("update trials set in_space = ? where rowid = ?", [valid, row["rowid"]])

    def save_files_read(self, study: str, files_read: dict[str, str]) -> None:
        with self._writing():
            about = self.summary(study).description
            about = replace(about, files_read=about.files_read | files_read)
            self._db.table("studies").update(self._id(study), {"description": _json(about)})

    def next_number(self, study: str) -> int:
        [row] = self._query("select coalesce(max(number) + 1, 0) as next from trials where study = ?", self._id(study))
        return int(row["next"])

    def save_trial(self, study: str, trial: Trial) -> None:
        """A configuration that is already there keeps its number and takes the new measurement."""
        measured = trial.measurement
        result = [measured.status.value, measured.time_ms, _json(measured)]
        with self._writing():  # plain SQL, since the library's `insert` reads the whole schema each time
            key = [self._id(study), config_key(trial.config)]
            update = "update trials set status = ?, time_ms = ?, measurement = ? where study = ? and config = ?"
            if self._db.execute(update, [*result, *key]).rowcount:
                return
            is_taken = self._query("select 1 from trials where study = ? and number = ?", key[0], trial.number)
            number = self.next_number(study) if is_taken else trial.number  # by another tuner
            columns = "status, time_ms, measurement, study, config, number, elapsed_s, in_space"
            insert = f"insert into trials ({columns}) values (?, ?, ?, ?, ?, ?, ?, 1)"
            self._db.execute(insert, [*result, *key, number, trial.elapsed_s])

    def forget_timeouts(self, study: str) -> None:
        with self._writing():
            self._db.table("trials").delete_where("study = ? and status = ?", [self._id(study), Status.TIMEOUT.value])

    def save_ending(self, study: str, ending: Ending | None) -> None:
        with self._writing():
            self._db.table("studies").update(self._id(study), {"ending": _json(ending), "updated": _now()})

    def comparison(self, study: str, best: Config, other: Config) -> Comparison | None:
        key = self._id(study), config_key(best), config_key(other)
        rows = self._query("select comparison from comparisons where study = ? and best = ? and other = ?", *key)
        return msgspec.json.decode(rows[0]["comparison"], type=Comparison) if rows else None

    def save_comparison(self, study: str, comparison: Comparison) -> None:
        with self._writing():
            pair = {"best": config_key(comparison.best.config), "other": config_key(comparison.other.config)}
            row = {"study": self._id(study), **pair, "comparison": _json(comparison)}
            self._db.table("comparisons").insert(row, replace=True)

    def calibration(self, device: Device) -> Calibration | None:
        rows = self._query("select calibration from calibrations where device = ?", device.identity)
        return msgspec.json.decode(rows[0]["calibration"], type=Calibration) if rows else None

    def save_calibration(self, device: Device, calibration: Calibration) -> None:
        with self._writing():
            row = {"device": device.identity, "calibration": _json(calibration)}
            self._db.table("calibrations").insert(row, replace=True)

    def _id(self, study: str) -> int:
        if study in self._followed:
            return self._followed[study]
        if not (rows := self._query("select id from studies where name = ?", study)):
            raise InputError(f"study {study} has gone from {self.path}; run the command again")
        return int(rows[0]["id"])

    def _query(self, sql: str, *values: object) -> list[Row]:
        with explained(self.path):
            return list(self._db.query(sql, values))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with explained(self.path), transaction(self._db):
            yield


def _json(value: object) -> str:
    return msgspec.json.encode(value, enc_hook=lambda number: number.item()).decode()  # numpy's scalars


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def _revision(description: Description, settings: Settings) -> Row:
    return {"description": _json(description), "settings": _json(settings), "updated": _now()}


def _summary(row: Row) -> Summary:
    return Summary(
        name=row["name"],
        identity=row["identity"],
        device=msgspec.json.decode(row["device"], type=Device),
        description=msgspec.json.decode(row["description"], type=Description),
        settings=msgspec.json.decode(row["settings"], type=Settings),
        ending=msgspec.json.decode(row["ending"] or "null", type=Ending | None),
        trials=row["trials"],
        updated=row["updated"],
        id=row["id"],
    )


def _trial(row: Row, parameter_order: list[str]) -> Trial:
    config, measurement = json.loads(row["config"]), msgspec.json.decode(row["measurement"], type=Measurement)
    return Trial(row["number"], {name: config[name] for name in parameter_order}, measurement, row["elapsed_s"])
