"""What a notice and a digest say."""

from collections.abc import Sequence
from typing import NamedTuple

from flowvane.notifications.defanging import defanged
from flowvane.outputs import incident_wording as wording
from flowvane.schema.incidents import VARIOUS_HOSTS, Incident
from flowvane.wording import counted

MOST_IN_DIGEST = 10
_MOST_LISTED = 3
_MOST_REASONS = 4
_LONGEST_NAME = 60
_LONGEST_LINE = 400
_SHORTEST_CUT_LINE = 30


class Message(NamedTuple):
    title: str
    body: str
    is_critical: bool


def notice(incident: Incident, room: int) -> Message:
    """`room` is for the title and the body together, in characters."""
    title = _headline(incident)
    length = wording.duration(incident)
    facts = [
        *(("Why", reason) for reason in incident["reasons"][:1]),
        ("Hosts", wording.hosts(incident, _MOST_LISTED)),
        ("Targets", wording.targets(incident, _MOST_LISTED)),
        ("Names", wording.names(incident, _MOST_LISTED)),
        ("When", f"{wording.first_seen(incident)} UTC" + (f", for {length}" if length else "")),
        (
            "Traffic",
            ", ".join(filter(None, [counted(incident["flows"], "flow"), wording.ports(incident, _MOST_LISTED)])),
        ),
        *(("Also", reason) for reason in incident["reasons"][1:_MOST_REASONS]),
    ]
    ending = f"Incident {_shown(incident['id'], _LONGEST_NAME)}, score {wording.score(incident['score'])}"
    room -= len(title) + len(ending)
    lines = []
    for label, text in facts:
        longest = min(_LONGEST_LINE, room - len(f"{label}: \n"))
        if text and longest >= _SHORTEST_CUT_LINE:
            lines.append(f"{label}: {_shown(text, longest)}")
            room -= len(lines[-1]) + 1
    return Message(title, "\n".join([*lines, ending]), incident["severity"] == "critical")


def digest(worst: Sequence[Incident], critical: int, high: int, room: int) -> Message:
    """`worst` are the first of all the critical and high incidents that it stands for."""
    total = critical + high
    counts = [f"{count:,} {severity}" for count, severity in ((critical, "critical"), (high, "high")) if count]
    title = f"{counted(total, 'incident')}: {', '.join(counts)}"
    room -= len(title) + len(f"and {total:,} more")
    lines = []
    for incident in worst:
        line = _digest_line(incident)
        room -= len(line) + 1
        if room < 0:
            break
        lines.append(line)
    if len(lines) < total:
        lines.append(f"and {total - len(lines):,} more")
    return Message(title, "\n".join(lines), critical > 0)


def _headline(incident: Incident) -> str:
    host = "various hosts" if incident["host"] == VARIOUS_HOSTS else _shown(incident["host"], _LONGEST_NAME)
    return f"{incident['severity'].capitalize()}: {_shown(incident['kind'], _LONGEST_NAME)} from {host}"


def _digest_line(incident: Incident) -> str:
    whom = wording.names(incident, 1) if incident["target_count"] == 1 else ""
    whom = whom or wording.targets(incident, 1)
    line = _headline(incident) + (f" to {_shown(whom, _LONGEST_NAME)}" if whom else "")
    return f"{line}, {wording.first_seen(incident)} UTC, incident {_shown(incident['id'], _LONGEST_NAME)}"


def _shown(text: str, longest: int) -> str:
    safe = defanged(text[: longest + 1])
    return safe if len(safe) <= longest else safe[: longest - 3].rstrip("[.:") + "..."
