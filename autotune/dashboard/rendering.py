"""The templates, and the page that holds a view with its styles and scripts."""

import base64
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from autotune import wording
from autotune.config import config_text, macro_text
from autotune.measure.samples import interval_of_few, median_interval

STATIC = Path(__file__).with_name("static")
PLOTLY = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
OVERVIEW = "studies"  # the route of the list of studies


@dataclass(frozen=True)
class View:
    route: str  # what follows ? in the server's links, and # in a report's
    title: str
    html: Markup
    revision: str = ""  # of the database, when a server built it


def study_route(name: str) -> str:
    return urlencode({"study": name})


def render(template: str, **values: object) -> Markup:
    return Markup(_templates.get_template(template).render(values))


def served_page(view: View) -> str:
    modules = {script.stem: f"/static/{script.name}" for script in _static("js")}
    return _page(view, modules=modules, plotly=None, others=[])


def single_file(view: View, others: Sequence[View]) -> str:
    """The scripts stay modules: the import map gives each name its text."""
    encoded = {script.stem: base64.b64encode(script.read_bytes()).decode() for script in _static("js")}
    modules = {name: f"data:text/javascript;base64,{text}" for name, text in encoded.items()}
    return _page(view, modules=modules, plotly=Markup(PLOTLY.read_text("utf-8")), others=others)


def _page(view: View, **parts: object) -> str:
    styles = Markup("".join(sheet.read_text("utf-8") for sheet in _static("css")))
    return str(render("page.html", view=view, styles=styles, nonce=secrets.token_urlsafe(16), **parts))


def _static(suffix: str) -> list[Path]:
    return sorted(STATIC.glob(f"*.{suffix}"))


def _embedded(data: object) -> Markup:
    """JSON that cannot end its script element. Jinja's `tojson` is ten times slower, and writes NaN."""
    text = msgspec.json.encode(data, enc_hook=lambda number: number.item()).decode()  # numpy's scalars
    return Markup(text.replace("<", "\\u003c"))


_templates = Environment(
    loader=PackageLoader("autotune.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(embedded=_embedded, study_route=study_route)
_templates.filters.update(config_text=config_text, macro_text=macro_text, digits=wording.digits)
_templates.globals.update(
    wording=wording, median_interval=median_interval, interval_of_few=interval_of_few, OVERVIEW=OVERVIEW
)
