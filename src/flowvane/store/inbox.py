"""Finds and reads incidents."""

import json
import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from flowvane.schema.incidents import Incident, Severity
from flowvane.schema.severity import LEAST_SCORES
from flowvane.schema.verdicts import Figures, Footprint, Verdict
from flowvane.store.database import Store, as_json, time_of
from flowvane.store.footprints import footprint_of
from flowvane.store.lessons import read_verdicts
from flowvane.store.states import AMONG, INBOX, MERGED

_WORST_FIRST = "score DESC, last_seen DESC, number"


@dataclass(frozen=True, kw_only=True)
class Filter:
    state: str | None = INBOX
    """None is any but MERGED."""
    least_severity: Severity = "low"
    kind: str | None = None
    host: str | None = None
    """An address at either end."""
    name: str | None = None
    """Any part of one."""
    since: datetime | None = None
    until: datetime | None = None
    numbers: Sequence[int] | None = None


@dataclass(frozen=True, kw_only=True)
class StoredIncident:
    number: int
    record: Incident
    state: str
    arrived_at: datetime
    verdict: Verdict | None
    came_back: str | None
    """Why it is in the inbox in spite of its verdict."""
    hidden_by_rule: int | None
    hidden_by_verdict: Verdict | None
    """One that is HIDDEN by neither is on the detector's own allow-list."""


def find(store: Store, wanted: Filter, limit: int, offset: int = 0) -> list[StoredIncident]:
    """Worst first."""
    where, values = _where(wanted)
    order = f"ORDER BY {_WORST_FIRST}"
    page = f"SELECT number FROM incidents WHERE {where} {order} LIMIT ? OFFSET ?"
    return _read(store, f"number IN ({page}) {order}", *values, limit, offset)


def count_by_severity(store: Store, wanted: Filter) -> dict[Severity, int]:
    where, values = _where(wanted)
    cases = " ".join(f"WHEN score >= {least} THEN '{severity}'" for severity, least in LEAST_SCORES.items())
    sums = ", ".join(f"count(*) FILTER (WHERE severity = '{severity}')" for severity in LEAST_SCORES)
    row = store.run(f"SELECT {sums} FROM (SELECT CASE {cases} END AS severity FROM incidents WHERE {where})", *values)
    return dict(zip(LEAST_SCORES, row.fetchone(), strict=True))


def count_by_state(store: Store, numbers: Sequence[int] | None = None) -> Counter[str]:
    """Of all incidents, or of these."""
    where, values = ("", []) if numbers is None else (f"WHERE number {AMONG}", [as_json(list(numbers))])
    return Counter(dict(store.run(f"SELECT state, count(*) FROM incidents {where} GROUP BY state", *values)))


def id_beside(store: Store, wanted: Filter, number: int, backwards: bool = False) -> str | None:
    """Of the incident that `find` lists after this one, which need not be among the wanted itself."""
    where, values = _where(wanted)
    beyond, order = (">", "score, last_seen, number DESC") if backwards else ("<", _WORST_FIRST)
    place = "SELECT score, last_seen, -number FROM incidents WHERE number = ?"
    select = f"SELECT id FROM incidents WHERE {where} AND (score, last_seen, -number) {beyond} ({place})"
    return store.value(f"{select} ORDER BY {order} LIMIT 1", *values, number)


def kinds_in(store: Store) -> list[str]:
    return store.column("SELECT DISTINCT kind FROM incidents ORDER BY kind")


def rule_texts(store: Store, numbers: Sequence[int]) -> dict[int, str]:
    return dict(store.run(f"SELECT number, text FROM rules WHERE number {AMONG}", as_json(list(numbers))))


def incident_by_id(store: Store, incident_id: str) -> StoredIncident | None:
    return next(iter(_read(store, "id = ?1 OR reported_as = ?1", incident_id)), None)


def details_of(store: Store, number: int) -> tuple[Footprint, Figures]:
    row = store.run(
        "SELECT footprint, figures FROM details JOIN footprints USING (incident) WHERE incident = ?", number
    ).fetchone()
    return footprint_of(row["footprint"]), json.loads(row["figures"])


def _where(wanted: Filter) -> tuple[str, list[object]]:
    # To look for a few rows in the order of the index would jump all over the table. The plus turns the index off.
    is_narrow = wanted.kind or wanted.host or wanted.name or wanted.since or wanted.until or wanted.numbers is not None
    state = "+state" if is_narrow else "state"
    conditions = {
        f"{state} = ?" if wanted.state else "state != ?": wanted.state or MERGED,
        "score >= ?": LEAST_SCORES[wanted.least_severity] or None,
        "kind = ?": wanted.kind,
        "instr(addresses, ?)": wanted.host and f" {wanted.host} ",
        "instr(names, ?)": wanted.name and wanted.name.lower(),
        "last_seen >= ?": wanted.since and wanted.since.timestamp(),
        "first_seen < ?": wanted.until and wanted.until.timestamp(),
        f"number {AMONG}": None if wanted.numbers is None else as_json(list(wanted.numbers)),
    }
    given = {condition: value for condition, value in conditions.items() if value not in (None, "")}
    return " AND ".join(given), list(given.values())


def _read(store: Store, condition: str, *values: object) -> list[StoredIncident]:
    select = "SELECT incidents.*, record FROM incidents JOIN details ON incident = number"
    rows = store.run(f"{select} WHERE {condition}", *values).fetchall()
    numbers = as_json([row[name] for row in rows for name in ("verdict", "hidden_by_verdict") if row[name]])
    verdicts = {each.number: each for each in read_verdicts(store, f"WHERE verdicts.number {AMONG}", numbers)}
    return [_stored(row, verdicts) for row in rows]


def _stored(row: sqlite3.Row, verdicts: dict[int, Verdict]) -> StoredIncident:
    return StoredIncident(
        **{name: row[name] for name in ("number", "state", "came_back", "hidden_by_rule")},
        record=json.loads(row["record"]),
        arrived_at=time_of(row["arrived_at"]),
        verdict=verdicts.get(row["verdict"]),
        hidden_by_verdict=verdicts.get(row["hidden_by_verdict"]),
    )
