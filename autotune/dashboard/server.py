"""Serve the views on the loopback address. Every route only reads, in short transactions of its own."""

import functools
import gc
import hashlib
import logging
import os
import socket
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from flask import Flask, Response, request, send_file
from waitress.server import create_server

from autotune.dashboard.rendering import OVERVIEW, PLOTLY, View, render, served_page
from autotune.dashboard.views import overview, study_view
from autotune.errors import AutotuneError, InputError
from autotune.store import Store

USUAL_PORT = 8377
_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def serve(db: Path | None, study: str | None, port: int | None, ready: Callable[[str], None]) -> None:
    """Runs until Ctrl-C. `ready` is given the URL once connections are accepted."""
    gc.freeze()  # a large study makes millions of objects, and each collection would walk every library's too
    app = create_app(db, study)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page's scripts come all at once, which is no fault
    listener = _listen(port)
    server = create_server(app, sockets=[listener])
    ready(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/")
    server.run()


def create_app(db: Path | None, opening: str | None = None) -> Flask:
    app, views = Flask(__name__), _Views(db, opening)
    views.view(*views.asked_for({}))  # a wrong file or name is an error here and not in the browser, which waits less
    app.config["TRUSTED_HOSTS"] = [_LOOPBACK, "localhost"]  # or a web page could read studies by rebinding its name

    @app.get("/")
    def page() -> str:
        return served_page(views.view(*views.asked_for(request.args)))

    @app.get("/view")
    def update() -> Response:
        """What a page polls. It is built only when the tuner has stored something new."""
        name, revision = views.asked_for(request.args)
        if revision in request.if_none_match:
            return Response(status=304)
        response = Response(render("view.html", view=views.view(name, revision)))
        response.set_etag(revision)
        return response

    @app.get("/plotly.js")
    def plotly() -> Response:
        return send_file(PLOTLY)

    @app.errorhandler(AutotuneError)
    def problem(error: AutotuneError) -> tuple[str, int]:
        view = View("", "Cannot be shown", render("problem.html", message=str(error)))
        return served_page(view), 404 if isinstance(error, InputError) else 500

    @app.after_request
    def guarded(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


class _Views:
    def __init__(self, db: Path | None, opening: str | None) -> None:
        self._db, self._opening = db, opening
        self.view = functools.lru_cache(maxsize=4)(self._built)

    def asked_for(self, query: Mapping[str, str]) -> tuple[str | None, str]:
        """The request's study, or None for the list, and a hash that changes when what it shows does."""
        with Store(self._db) as store:
            summaries = store.summaries()
            latest = summaries[0].name if summaries else None
            name = None if OVERVIEW in query else query.get("study", self._opening or latest)
            state = [
                (s.name, s.updated, s.trials, store.calibration(s.device)) for s in summaries if name in (None, s.name)
            ]
        return name, hashlib.sha256(repr((name, state)).encode()).hexdigest()

    def _built(self, name: str | None, revision: str) -> View:
        with Store(self._db) as store:
            studies = [store.study(s.name) for s in store.summaries()] if name is None else [store.study(name)]
        view = overview(studies, link="?") if name is None else study_view(studies[0])
        return replace(view, revision=revision)


def _listen(port: int | None) -> socket.socket:
    """With no port given, the usual one if it is free, and otherwise any."""
    try:
        return socket.create_server((_LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        cause = os.strerror(error.errno or 0)
        raise InputError(f"--port {port} cannot be used ({cause}); name another, or 0 for any free one") from None
