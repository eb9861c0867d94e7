"""Search for an address or a domain."""

import polars as pl
from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from flowvane.console.callers import callers_page
from flowvane.console.context import current_store
from flowvane.console.typed import address_in, subject_in
from flowvane.reputation.domains import domains_of
from flowvane.store.history import span_of
from flowvane.store.inbox import Filter, find

views = Blueprint("search", __name__)

_MOST_INCIDENTS = 10


@views.get("/search")
def search() -> ResponseReturnValue:
    # A link has the name as it is in the logs, where it may look like a URL.
    store, name = current_store(), request.args.get("name") or subject_in(request.args.get("q", ""))
    if address_in(name):
        return redirect(url_for("host.host", address=name))
    if not name:
        return render_template("search.html", name="")
    incidents = find(store, Filter(state=None, name=name), _MOST_INCIDENTS + 1)
    domain = domains_of(pl.Series([name])).item()
    return render_template(
        "search.html",
        name=name,
        domain=domain if domain != name else None,
        callers=callers_page(store, name),
        incidents=incidents[:_MOST_INCIDENTS],
        has_more=len(incidents) > _MOST_INCIDENTS,
        history=span_of(store),
    )
