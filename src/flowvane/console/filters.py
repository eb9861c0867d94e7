"""The inbox's filters, as the URL holds them."""

from collections.abc import Mapping
from typing import Any

from flowvane.console.typed import address_in, period_in, subject_in
from flowvane.errors import FlowvaneError, listed
from flowvane.schema.severity import LEAST_SCORES
from flowvane.store.inbox import Filter
from flowvane.store.states import ATTACK, BENIGN, HIDDEN, INBOX

VIEWS = {INBOX: "Inbox", ATTACK: "Attacks", BENIGN: "Benign", HIDDEN: "Hidden", "all": "All"}
_ARGUMENTS = ("view", "severity", "kind", "host", "name", "since", "until")


def filters_in(arguments: Mapping[str, str]) -> dict[str, Any]:
    """Those that were given, as text."""
    return {name: text for name in _ARGUMENTS if (text := arguments.get(name, "").strip())}


def filter_of(given: Mapping[str, Any]) -> Filter:
    view, severity = given.get("view", INBOX), given.get("severity", "low").lower()
    if view not in VIEWS:
        raise FlowvaneError(f"the view is {view!r}; give one of {listed(VIEWS)}")
    if severity not in LEAST_SCORES:
        raise FlowvaneError(f"the severity is {severity!r}; give one of {listed(LEAST_SCORES)}")
    host = address_in(subject_in(given["host"])) if "host" in given else None
    if "host" in given and not host:
        raise FlowvaneError(f"the host is {given['host']!r}; give one whole address, or put a domain under Name")
    since = period_in(given["since"], "'since'")[0] if "since" in given else None
    until = period_in(given["until"], "'until'")[1] if "until" in given else None
    if since and until and until < since:
        raise FlowvaneError("'until' is before 'since'")
    return Filter(
        state=None if view == "all" else view,
        least_severity=severity,
        kind=given.get("kind"),
        host=host,
        name=subject_in(given["name"]) or given["name"] if "name" in given else None,
        since=since,
        until=until,
    )
