"""The inbox, and the lists of what has left it."""

from dataclasses import replace

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from flowvane.console.context import current_store
from flowvane.console.filters import VIEWS, filter_of, filters_in
from flowvane.console.paging import page_of, whole_number
from flowvane.console.status import revision
from flowvane.errors import FlowvaneError
from flowvane.store.inbox import Filter, StoredIncident, count_by_severity, find, kinds_in, rule_texts
from flowvane.store.states import INBOX

views = Blueprint("inbox", __name__)

_PAGE_SIZE = 50


@views.get("/")
def inbox() -> ResponseReturnValue:
    store, given = current_store(), filters_in(request.args)
    if "" in request.args.values():  # A form sends its empty fields too, and the URL is for sharing.
        return redirect(url_for(".inbox", **given))
    view = given["view"] if given.get("view") in VIEWS else INBOX
    # The revision is read first, so that a change during this request is fetched again.
    frame = {"listed_at": revision(), "given": given, "view": view, "title": VIEWS[view], "kinds": kinds_in(store)}
    try:
        wanted = filter_of(given)
        counts = count_by_severity(store, wanted)
        page = page_of(sum(counts.values()), _PAGE_SIZE)
    except FlowvaneError as error:
        return render_template("inbox.html", **frame, mistake=str(error)), 400
    incidents = find(store, wanted, page.size, page.offset)
    incidents += _pushed_off(wanted, incidents)
    rules = rule_texts(store, [each.hidden_by_rule for each in incidents if each.hidden_by_rule])
    return render_template(
        "inbox.html", **frame, mistake=None, counts=counts, page=page, incidents=incidents, rules=rules
    )


def _pushed_off(wanted: Filter, listed: list[StoredIncident]) -> list[StoredIncident]:
    """What the analyst has selected stays on the page when worse incidents arrive."""
    kept = {whole_number(text, "an incident's number") for text in request.args.getlist("keep")}
    missing = list(kept - {each.number for each in listed})
    return find(current_store(), replace(wanted, numbers=missing), 2 * _PAGE_SIZE) if missing else []
