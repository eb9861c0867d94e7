"""Giving verdicts, and taking them back."""

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response

from flowvane.console.context import Message, current_store, go_back, tell
from flowvane.console.incident_page import incident_or_404, url_after
from flowvane.console.paging import whole_number
from flowvane.errors import FlowvaneError
from flowvane.schema.verdicts import Judgement
from flowvane.store.inbox import StoredIncident, count_by_state
from flowvane.store.states import INBOX
from flowvane.store.verdicts import judge, verdicts_on, withdraw
from flowvane.wording import counted

views = Blueprint("judging", __name__)

_JUDGEMENTS: dict[str, Judgement] = {"attack": "attack", "benign": "benign"}


@views.post("/verdicts")
def give() -> Response:
    store, judgement = current_store(), _JUDGEMENTS.get(request.form.get("verdict", ""))
    if judgement is None:
        raise FlowvaneError("a verdict is 'attack' or 'benign'")
    with store.transaction():
        incidents = [incident_or_404(each) for each in dict.fromkeys(request.form.getlist("id"))]
        if not incidents:
            tell(Message("Select an incident first."))
            return go_back()
        others = count_by_state(store)[INBOX] - sum(each.state == INBOX for each in incidents)
        ids = [each.record["id"] for each in incidents]
        numbers = judge(store, ids, judgement, request.form.get("note", "").strip())
        gone = others - count_by_state(store)[INBOX]
    text = f"Marked {_named(incidents)} as {judgement}."
    if gone:
        text += f" {counted(abs(gone), 'like incident')} {'left the inbox too' if gone > 0 else 'came back'}."
    fields: list[tuple[str, object]] = [("number", number) for number in numbers]
    tell(Message(text, url_for(".undo"), [*fields, ("back", request.form.get("back", "/"))]))
    return redirect(url_after(incidents[0]), 303) if "onward" in request.form else go_back()


@views.post("/verdicts/undo")
def undo() -> Response:
    numbers = [whole_number(text, "a verdict's number") for text in request.form.getlist("number")]
    _withdraw(numbers)
    return go_back()


@views.post("/verdicts/reopen")
def reopen() -> Response:
    """Unlike `undo`, it leaves no earlier verdict to stand again."""
    incident = incident_or_404(request.form.get("incident", ""))
    _withdraw([verdict.number for verdict in verdicts_on(current_store(), incident.record["id"])])
    return go_back()


def _withdraw(numbers: list[int]) -> None:
    store = current_store()
    with store.transaction():
        before = count_by_state(store)[INBOX]
        withdraw(store, numbers)
        back = count_by_state(store)[INBOX] - before
    text = "Withdrew the verdict." if len(numbers) == 1 else f"Withdrew {counted(len(numbers), 'verdict')}."
    tell(Message(f"{text} {counted(back, 'incident')} came back to the inbox." if back > 0 else text))


def _named(incidents: list[StoredIncident]) -> str:
    record = incidents[0].record
    return f"{record['kind']} on {record['host']}" if len(incidents) == 1 else counted(len(incidents), "incident")
