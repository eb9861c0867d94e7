"""Allow rules: the list, and a new one with what it would have hidden."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from flowvane.console.context import Message, current_store, go_back, tell
from flowvane.console.filters import filters_in
from flowvane.console.incident_page import incident_or_404, url_after
from flowvane.console.paging import page_of, whole_number
from flowvane.console.typed import period_in
from flowvane.detections.registry import kind_names
from flowvane.errors import FlowvaneError
from flowvane.incidents.proposals import narrowest_rule
from flowvane.store.inbox import Filter, StoredIncident, count_by_state, details_of, find, kinds_in
from flowvane.store.rules import add_rule, remove_rule, rules, would_hide
from flowvane.store.states import ATTACK, INBOX
from flowvane.wording import counted

views = Blueprint("rules", __name__)

_EXPIRIES = {"": "Never", "1": "In a day", "7": "In a week", "30": "In 30 days", "90": "In 90 days", "365": "In a year"}
_LONGEST_RULE = 2_500
_PAGE_SIZE, _MOST_PREVIEWED = 50, 10


class Preview(NamedTuple):
    counts: Counter[str]
    attacks: list[StoredIncident]
    worst: list[StoredIncident]
    misses_incident: bool


@views.get("/rules")
def listing() -> str:
    stored = rules(current_store())
    page = page_of(len(stored), _PAGE_SIZE)
    return render_template("rules.html", rules=stored[page.offset : page.end], page=page)


@views.route("/rules/new", methods=["GET", "POST"])
def new() -> ResponseReturnValue:
    store = current_store()
    incident = incident_or_404(request.args["incident"]) if "incident" in request.args else None
    proposed = narrowest_rule(incident.record["kind"], details_of(store, incident.number)[0]) if incident else ""
    text = " ".join(request.form.get("text", proposed).split())
    preview = mistake = None
    try:
        if text or request.method == "POST":
            preview = _preview(text, incident)
        # Nobody allows a known attack without having seen the warning.
        if preview and "add" in request.form and (not preview.attacks or request.form.get("previewed") == text):
            _add(text)
            return redirect(url_after(incident) if incident else url_for(".listing"), 303)
    except FlowvaneError as error:
        mistake = str(error)
    facts = {"incident": incident, "text": text, "preview": preview, "mistake": mistake, "expiries": _EXPIRIES}
    page = render_template("new_rule.html", **facts, given=filters_in(request.args), longest=_LONGEST_RULE)
    return page, 400 if mistake and "X-Refresh" not in request.headers else 200


@views.post("/rules/remove")
def remove() -> Response:
    store, number = current_store(), whole_number(request.form.get("rule", ""), "the rule's number")
    with store.transaction():
        rule = next((each for each in rules(store) if each.number == number), None)
        if rule is None:
            tell(Message("That rule is gone already."))
            return go_back()
        before = count_by_state(store)[INBOX]
        remove_rule(store, number)
        back = count_by_state(store)[INBOX] - before
    until = rule.expires_at.isoformat() if rule.expires_at else ""
    fields = {"text": rule.text, "previewed": rule.text, "note": rule.note, "until": until, "add": "1"}
    text = f"Removed the rule. {counted(back, 'incident')} came back to the inbox."
    tell(Message(text, url_for(".new"), list(fields.items())))
    return go_back()


def _kinds() -> list[str]:
    return list(dict.fromkeys(kind_names() + kinds_in(current_store())))


def _preview(text: str, incident: StoredIncident | None) -> Preview:
    if len(text) > _LONGEST_RULE:
        raise FlowvaneError(f"the rule has {len(text):,} characters; the most is {_LONGEST_RULE:,}")
    store = current_store()
    numbers = would_hide(store, text, _kinds())
    counts = count_by_state(store, numbers)
    return Preview(
        counts,
        find(store, Filter(state=ATTACK, numbers=numbers), _MOST_PREVIEWED) if counts[ATTACK] else [],
        find(store, Filter(state=None, numbers=numbers), _MOST_PREVIEWED),
        incident is not None and incident.number not in numbers,
    )


def _add(text: str) -> None:
    store, note, expires_at = current_store(), request.form.get("note", "").strip(), _expiry()
    with store.transaction():
        before = count_by_state(store)[INBOX]
        number = add_rule(store, text, _kinds(), note, expires_at)
        gone = before - count_by_state(store)[INBOX]
    incident = request.args.get("incident")
    back = url_for("incident.incident", incident_id=incident) if incident else url_for(".listing")
    text = f"Added the rule. {counted(gone, 'incident')} left the inbox."
    tell(Message(text, url_for(".remove"), [("rule", number), ("back", back)]))


def _expiry() -> datetime | None:
    if until := request.form.get("until"):
        return period_in(until, "the expiry")[1]
    days = request.form.get("days", "")
    if days not in _EXPIRIES:
        raise FlowvaneError(f"the expiry is {days!r}; choose one from the list")
    return datetime.now(UTC) + timedelta(days=int(days)) if days else None
