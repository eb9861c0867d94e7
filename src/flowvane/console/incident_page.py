"""An incident's page, and the same as a file."""

import re
from base64 import b64encode
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from flask import Blueprint, abort, redirect, render_template, request, url_for
from markupsafe import Markup
from werkzeug import Response

from flowvane.console.context import current_store
from flowvane.console.destination import destination_of
from flowvane.console.evidence import Evidence, drawings_of
from flowvane.console.filters import filter_of, filters_in
from flowvane.detections.registry import guide_of
from flowvane.schema.incidents import VARIOUS_HOSTS
from flowvane.store.history import contacts_of
from flowvane.store.inbox import Filter, StoredIncident, details_of, find, id_beside, incident_by_id, rule_texts
from flowvane.store.incidents import sample_of
from flowvane.store.verdicts import verdicts_on

views = Blueprint("incident", __name__)

_MOST_RELATED = 6
_STYLE = Path(__file__).with_name("static") / "console.css"


@views.get("/incidents/<incident_id>")
def incident(incident_id: str) -> str:
    facts = _facts(incident_or_404(incident_id))
    return render_template("incident.html", **facts, given=filters_in(request.args), is_saved=False)


@views.get("/incidents/<incident_id>/save")
def save(incident_id: str) -> Response:
    stored = incident_or_404(incident_id)
    style = Markup(_STYLE.read_text(encoding="utf-8"))
    style_hash = b64encode(sha256(style.encode()).digest()).decode()
    page = render_template(
        "saved.html", **_facts(stored), is_saved=True, style=style, style_hash=style_hash, saved_at=datetime.now(UTC)
    )
    name = re.sub(r"[^a-z0-9]+", "-", f"{stored.record['kind'][:30]} {stored.record['id'][:32]}".lower()).strip("-")
    return Response(page, mimetype="text/html", headers={"Content-Disposition": f'attachment; filename="{name}.html"'})


@views.get("/incidents/<incident_id>/<any(next, previous):way>")
def step(incident_id: str, way: str) -> Response:
    given = filters_in(request.args)
    found = id_beside(current_store(), filter_of(given), incident_or_404(incident_id).number, way == "previous")
    return redirect(url_for(".incident", incident_id=found, **given) if found else url_for("inbox.inbox", **given))


def incident_or_404(incident_id: str) -> StoredIncident:
    return incident_by_id(current_store(), incident_id) or abort(404, "The store has no such incident.")


def url_after(done: StoredIncident) -> str:
    """The next one in the list that the analyst came from, or else the first that they skipped, or else the list."""
    store, given = current_store(), filters_in(request.args)
    wanted = filter_of(given)
    found = id_beside(store, wanted, done.number)
    if not found and wanted.state == done.state:
        found = next((each.record["id"] for each in find(store, wanted, 1) if each.number != done.number), None)
    return url_for("incident.incident", incident_id=found, **given) if found else url_for("inbox.inbox", **given)


def _facts(stored: StoredIncident) -> dict[str, Any]:
    store, record = current_store(), stored.record
    footprint, figures = details_of(store, stored.number)
    guide, sample, host = guide_of(record["kind"]), sample_of(store, stored.number), record["host"]
    has_host = host != VARIOUS_HOSTS
    evidence = Evidence(record, footprint, figures, sample, lambda: contacts_of(store, host) if has_host else None)
    related = find(store, Filter(state=None, host=host), _MOST_RELATED + 1) if has_host else []
    return {
        "incident": stored,
        "record": record,
        "checks": guide.checks,
        "drawings": drawings_of(guide.chart, evidence),
        "destination": destination_of(store, record, footprint),
        "flows": sample.rows(named=True),
        "has_names": sample["name"].is_not_null().any(),
        "has_ids": sample["flow_id"].is_not_null().any(),
        "has_sizes": sample["bytes_sent"].is_not_null().any(),
        "verdicts": verdicts_on(store, record["id"]),
        "related": [each for each in related if each.number != stored.number][:_MOST_RELATED],
        "rules": rule_texts(store, [stored.hidden_by_rule] if stored.hidden_by_rule else []),
    }
