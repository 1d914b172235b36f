"""The two views, one study and the list of studies, and the report that holds them as one file."""

from collections.abc import Sequence
from pathlib import Path

from autotune.dashboard import standing
from autotune.dashboard.listing import listings
from autotune.dashboard.plot_data import overview_data, plot_data
from autotune.dashboard.provenance import provenance, source_hash
from autotune.dashboard.rendering import OVERVIEW, View, render, single_file, study_route
from autotune.explain.explanation import explain
from autotune.export.source import source_diff
from autotune.files import OutputKind, require_not_database, starts_like, write_file
from autotune.store import Store
from autotune.store.records import Description, Study

_REPORT = OutputKind("a report", starts_like(r"<!doctype html>.{0,2000}<title>[^<]* · autotune</title>"))


def study_view(study: Study) -> View:
    explanation, now = explain(study) if study.ending else None, standing(study)
    html = render(
        "study.html",
        study=study,
        explanation=explanation,
        standing=now,
        listings=listings(study, now, explanation.causes if explanation else []),
        diff=source_diff(study) if study.ending else [],
        provenance=provenance(study),
        data=plot_data(study, now, explanation),
    )
    return View(study_route(study.name), study.name, html)


def overview(studies: Sequence[Study], link: str) -> View:
    """`link` is what starts a link to a study: ? on a server, # in a report."""
    rows = [(study, standing(study), source_hash(study)) for study in studies]
    return View(OVERVIEW, "Studies", render("overview.html", rows=rows, data=overview_data(studies), link=link))


def write_report(output: Path, study: str | None = None, db: str | Path | None = None, force: bool = False) -> None:
    """A named study comes with the others of its space. With no name it holds all, and opens on the latest."""
    with Store(db) as store:
        require_not_database(output, db)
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
