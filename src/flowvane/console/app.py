"""Puts the console together."""

import os
import sqlite3
from pathlib import Path

import polars as pl
from flask import Flask, g, render_template
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, ServiceUnavailable

from flowvane.console import context, host_page, inbox_page, incident_page, judging, rules_page, search_page, status
from flowvane.console.guards import guards
from flowvane.console.site import Site
from flowvane.console.templating import prepare_templates
from flowvane.errors import FlowvaneError, notices
from flowvane.incidents.allow import ENDS, parse_rule
from flowvane.reputation.domains import domains_of, standing_of
from flowvane.store.history import callers_of, contacts_of

MOST_REQUEST_BYTES = 131_072


def create_app(store: str | os.PathLike[str], site: Site | None = None) -> Flask:
    app = Flask(__name__)
    app.config.update(STORE=Path(store).absolute(), SITE=site or Site(), MESSAGES={})
    app.config["MAX_CONTENT_LENGTH"] = MOST_REQUEST_BYTES
    app.url_map.merge_slashes = False  # Its redirects would name this server, and not the proxy.
    prepare_templates(app.jinja_env)
    app.register_blueprint(guards)
    for module in (inbox_page, incident_page, host_page, search_page, rules_page, judging, status):
        app.register_blueprint(module.views)
    app.teardown_request(context.close_store)
    app.register_error_handler(HTTPException, _refusal)
    app.register_error_handler(FlowvaneError, _mistake)
    app.register_error_handler(sqlite3.OperationalError, _store_failure)
    return app


def warm_up(app: Flask) -> None:
    """Loads the kernels, lists and templates that the first pages would have to wait for."""
    for name in app.jinja_env.list_templates():
        app.jinja_env.get_template(name)
    standing_of(domains_of(pl.Series(["www.flowvane.example"])))
    ends = {"kind": "", "hosts": ["192.0.2.1"], "servers": [{"peer": "192.0.2.2", "name": None}], "ports": [1]}
    parse_rule("192.0.2.1 to 192.0.2.2", [], "").covers(pl.DataFrame([ends], {"kind": pl.String, **ENDS}))
    with app.test_request_context():
        contacts_of(context.current_store(), "192.0.2.1")
        callers_of(context.current_store(), "flowvane.example")


def _refusal(error: HTTPException) -> ResponseReturnValue:
    code = error.code or 500
    if cause := getattr(error, "original_exception", None):
        notices.error(f"the console failed to make a page: {cause!r}")
    has_frame = "session" in g and code < 500  # The frame reads the store, which may be what has failed.
    return render_template("error.html", title=error.name, text=error.description, has_frame=has_frame), code


def _mistake(error: FlowvaneError) -> ResponseReturnValue:
    return render_template("error.html", title="That did not work", text=str(error), has_frame="session" in g), 400


def _store_failure(error: sqlite3.OperationalError) -> ResponseReturnValue:
    notices.warning(f"cannot use the store: {error}")
    return _refusal(ServiceUnavailable(context.STORE_FAILED))
