"""An incident's times and lists in words. The terminal, the report and notices use these, so their counts agree.

Each list names its first `most` members, and is empty if it has none.
"""

from collections.abc import Sequence
from datetime import datetime

from flowvane.schema.incidents import MOST_LISTED, Incident
from flowvane.schema.severity import severity_of
from flowvane.wording import counted, span

MOST_HOSTS = 10
"""In a ranking."""


def first_seen(incident: Incident) -> str:
    return f"{datetime.fromisoformat(incident['first_seen']):%Y-%m-%d %H:%M:%S}"


def duration(incident: Incident) -> str:
    """Empty for less than a second."""
    length = datetime.fromisoformat(incident["last_seen"]) - datetime.fromisoformat(incident["first_seen"])
    return span(length.total_seconds()) if length.total_seconds() >= 1 else ""


def targets(incident: Incident, most: int) -> str:
    return _listed(incident["targets"], most, "host", incident["target_count"])


def ports(incident: Incident, most: int) -> str:
    numbers, count = incident["ports"], incident["port_count"]
    if count > min(most, len(numbers)):
        return counted(count, "port")
    return f"{'port' if count == 1 else 'ports'} {', '.join(map(str, numbers))}" if count else ""


def names(incident: Incident, most: int) -> str:
    return _listed(incident["names"], most, "name")


def hosts(incident: Incident, most: int) -> str:
    """Those of an incident that accuses no single one."""
    return _listed(incident.get("hosts") or [], most, "host")


def _listed(members: Sequence[str], most: int, noun: str, count: int | None = None) -> str:
    first = members[:most]
    if (count or len(members)) <= len(first):
        return ", ".join(first)
    is_cut = count is None and len(members) >= MOST_LISTED  # An incident keeps no count of its further names and hosts.
    total = f"{len(members)} or more {noun}s" if is_cut else counted(count or len(members), noun)
    return f"{total} ({', '.join(first)}, ...)" if first else total


def score(value: float) -> str:
    """With one decimal, and never rounded up into the next severity."""
    shown = round(value, 1)
    return f"{shown if severity_of(shown) == severity_of(value) else shown - 0.1:.1f}"
