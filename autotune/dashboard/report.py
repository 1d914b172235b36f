"""The dashboard as one file that needs no server and no network."""

from pathlib import Path

from autotune.dashboard.rendering import single_file
from autotune.dashboard.views import overview, study_view
from autotune.errors import InputError
from autotune.files import write_file
from autotune.study.record import Study
from autotune.study.store import Store


def write_report(output: Path, study: str | None = None, db: str | Path | None = None) -> None:
    """A named study comes with the others of its space. With no name it holds all, and opens on the latest."""
    with Store(db) as store:
        if output.exists() and store.path.exists() and output.samefile(store.path):
            raise InputError(f"--output {output} is the database itself; name another file")
        studies = _studies(store, study)
    views = [study_view(each) for each in studies]
    views.append(overview(studies, link="#"))
    write_file(output, single_file(views[0], others=views[1:]).encode())


def _studies(store: Store, name: str | None) -> list[Study]:
    if name is None:
        return [store.study(summary.name) for summary in store.summaries()] or [store.study()]  # which says why not
    first = store.study(name)
    others = [s.name for s in store.summaries() if s.description.space == first.description.space and s.name != name]
    return [first, *map(store.study, others)]
