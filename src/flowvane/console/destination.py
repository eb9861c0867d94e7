"""How common and how new an incident's destination is."""

from datetime import datetime
from typing import NamedTuple

import polars as pl

from flowvane.console.typed import DAY, address_in
from flowvane.reputation.domains import DYNAMIC, KNOWN, POPULAR, UNKNOWN, standing_of
from flowvane.schema.incidents import Incident
from flowvane.schema.verdicts import Footprint
from flowvane.store.database import Store
from flowvane.store.history import callers_of, days_before
from flowvane.wording import counted, span

_FEWEST_DAYS_BEFORE = 2  # The history may begin in the last minute of its first day.
_STANDINGS = {
    POPULAR: "Among the Internet's most popular domains",
    KNOWN: "Among the Internet's top million domains",
    UNKNOWN: "Not among the Internet's top million domains",
    DYNAMIC: "A dynamic DNS name, which anybody can have",
}


class Destination(NamedTuple):
    subject: str
    others: int
    """How many more the incident has."""
    standing: str | None
    hosts: int = 0
    """That have contacted it. None have where the history has expired."""
    first_seen: datetime | None = None
    is_new: bool = False
    age: str = ""


def destination_of(store: Store, record: Incident, footprint: Footprint) -> Destination | None:
    """The most telling one. A resolver or a proxy is none."""
    subjects = dict.fromkeys(
        each.domain or each.name or (None if footprint.is_indirect else each.peer) for each in footprint.servers
    )
    subjects.pop(None, None)
    subject = next(iter(subjects), None)
    if subject is None:
        return None
    is_public = not address_in(subject) and any(each.domain == subject for each in footprint.servers)
    standing = _STANDINGS[standing_of(pl.Series([subject])).item()] if is_public else None
    callers = callers_of(store, subject)
    if callers is None:
        return Destination(subject, len(subjects) - 1, standing)
    hosts, first_seen = callers.select(pl.n_unique("host"), pl.min("first_seen")).row(0)
    is_new, age = _age(first_seen, datetime.fromisoformat(record["first_seen"]), days_before(store, first_seen))
    return Destination(subject, len(subjects) - 1, standing, hosts, first_seen, is_new, age)


def _age(first_seen: datetime, incident_began: datetime, earlier_days: int) -> tuple[bool, str]:
    lead = incident_began - first_seen
    if lead >= DAY:
        at_least = "at least " if earlier_days < _FEWEST_DAYS_BEFORE else ""
        return False, f"In use for {at_least}{span(lead.total_seconds())} before this incident"
    if earlier_days < _FEWEST_DAYS_BEFORE or lead <= -DAY:
        return False, "The history does not reach back far enough to tell whether it is new"
    return True, f"Nobody contacted it in the {counted(earlier_days, 'day')} before"
