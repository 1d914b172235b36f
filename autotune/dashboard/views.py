"""The two views: one study, and the list of studies with their comparison."""

from collections.abc import Sequence

from autotune.dashboard.listing import listings
from autotune.dashboard.overview import overview_data
from autotune.dashboard.plot_data import plot_data
from autotune.dashboard.provenance import provenance, source_hash
from autotune.dashboard.rendering import OVERVIEW, View, render, study_route
from autotune.dashboard.standing import standing
from autotune.explain.explanation import explain
from autotune.study.record import Study


def study_view(study: Study) -> View:
    explanation, now = explain(study) if study.ending else None, standing(study)
    html = render(
        "study.html",
        study=study,
        explanation=explanation,
        standing=now,
        listings=listings(study, now, explanation.causes if explanation else []),
        provenance=provenance(study),
        data=plot_data(study, now, explanation),
    )
    return View(study_route(study.name), study.name, html)


def overview(studies: Sequence[Study], link: str) -> View:
    """`link` is what starts a link to a study: ? on a server, # in a report."""
    rows = [(study, standing(study), source_hash(study)) for study in studies]
    return View(OVERVIEW, "Studies", render("overview.html", rows=rows, data=overview_data(studies), link=link))
