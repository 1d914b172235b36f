"""The dashboard as one file that needs no server and no network."""

from pathlib import Path

from autotune.dashboard.rendering import single_file
from autotune.dashboard.views import overview, study_view
from autotune.errors import InputError
from autotune.files import Role, starts_like, write_file
from autotune.study.record import Description, Study
from autotune.study.store import Store

_REPORT = Role("a report", starts_like(r"<!doctype html>.{0,2000}<title>[^<]* · autotune</title>"))


def write_report(output: Path, study: str | None = None, db: str | Path | None = None, force: bool = False) -> None:
    """A named study comes with the others of its space. With no name it holds all, and opens on the latest."""
    with Store(db) as store:
        if output.exists() and store.path.exists() and output.samefile(store.path):
            raise InputError(f"--output {output} is the database itself; name another file")
        studies = _studies(store, study)
    views = [study_view(each) for each in studies]
    views.append(overview(studies, link="#"))
    write_file(output, single_file(views[0], others=views[1:]).encode(), _REPORT, force)


def _studies(store: Store, name: str | None) -> list[Study]:
    if name is None:
        return [store.study(summary.name) for summary in store.summaries()] or [store.study()]  # which says why not
    first = store.study(name)
    others = [s.name for s in store.summaries() if s.name != name and _same_space(s.description, first.description)]
    return [first, *map(store.study, others)]


def _same_space(one: Description, other: Description) -> bool:
    """A file's name says nothing of its project. Its whole path does, and so does its source."""
    if one.space != other.space:
        return False
    return bool(one.files and one.files == other.files) or (one.path == other.path and bool(one.path or not one.files))
