"""Writes incidents, so that the same one is never there twice."""

import io
import json
import sqlite3
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import polars as pl

from flowvane.compute.frames import as_parquet
from flowvane.history.records import FLOW_COLUMNS
from flowvane.history.samples import combined_sample
from flowvane.incidents.lessons import subjects_of
from flowvane.schema.incidents import VARIOUS_HOSTS, Incident
from flowvane.schema.verdicts import Case
from flowvane.store.database import Store, as_json
from flowvane.store.footprints import footprint_of, footprint_text
from flowvane.store.states import AMONG, INBOX, INCIDENT_CHANGES, MERGED, decide

_MOST_SEARCHED = 20
_MOST_SIGHTINGS = 400
_MARGIN_SECONDS = 4_200


class _Sighting(NamedTuple):
    """What one run saw. A beacon has the same id in the logs of every day."""

    first_seen: str
    last_seen: str
    flows: int
    score: float

    def overlaps(self, other: "_Sighting") -> bool:
        return self.first_seen <= other.last_seen and other.first_seen <= self.last_seen

    def holds(self, other: "_Sighting") -> bool:
        is_around = self.first_seen <= other.first_seen and other.last_seen <= self.last_seen
        return is_around and self.flows > other.flows


def put(store: Store, run: int, cases: Sequence[Case], samples: Mapping[str, pl.DataFrame]) -> dict[str, str]:
    """Adds each incident, or brings it up to date. `samples` are some of their flows, by their ids.

    For those that are in the inbox, it returns the id that each has in the store.
    """
    ids = {case.incident["id"] for case in cases}
    numbers, allowed = [], []
    with store.transaction():
        for case in cases:
            numbers.append(_put(store, run, case, _same_as(store, run, case, ids)))
            allowed += numbers[-1:] * case.is_allowed
            if (flows := samples.get(case.incident["id"])) is not None:
                flows = combined_sample([sample_of(store, numbers[-1]), flows])
                store.run("REPLACE INTO samples VALUES (?, ?)", numbers[-1], as_parquet(flows))
        decide(store, numbers, set(allowed))
        return dict(
            store.run(
                f"SELECT reported_as, id FROM incidents WHERE number {AMONG} AND +state = ?", as_json(numbers), INBOX
            )
        )


def known_among(store: Store, ids: Sequence[str]) -> set[str]:
    return set(store.column(f"SELECT reported_as FROM incidents WHERE reported_as {AMONG}", as_json(list(ids))))


def close(store: Store, records: Iterable[Incident]) -> None:
    """For incidents that the detector no longer has. One that proved to be part of another leaves the inbox."""
    with store.transaction():
        for record in records:
            store.run(
                "UPDATE details SET record = json_set(record, '$.status', 'close') "
                "WHERE incident IN (SELECT number FROM incidents WHERE reported_as = ?)",
                record["id"],
            )
            if record.get("merged") and _has_a_successor(store, record):
                # What an earlier run saw of it is no part of another.
                store.run(
                    "UPDATE incidents SET state = ? WHERE reported_as = ? AND +state = ? "
                    "AND (SELECT json_array_length(sightings) FROM details WHERE incident = number) = 1",
                    *(MERGED, record["id"], INBOX),
                )
        store.count_change(INCIDENT_CHANGES)


def _has_a_successor(store: Store, record: Incident) -> bool:
    """A detector that has lost its findings, as to a new model, also takes them for part of another."""
    return bool(
        store.value(
            "SELECT 1 FROM incidents WHERE reported_as != ? AND state != ? AND first_seen <= ? AND last_seen >= ? "
            "AND (host = ? OR instr(addresses, ?))",
            *(record["id"], MERGED, _second(record["last_seen"]) + _MARGIN_SECONDS),
            *(_second(record["first_seen"]) - _MARGIN_SECONDS, VARIOUS_HOSTS, f" {record['host']} "),
        )
    )


def sample_of(store: Store, number: int) -> pl.DataFrame:
    """In FLOW_COLUMNS, in order of time."""
    parquet = store.value("SELECT flows FROM samples WHERE incident = ?", number)
    return pl.read_parquet(io.BytesIO(parquet)) if parquet else pl.DataFrame(schema=FLOW_COLUMNS)


def _same_as(store: Store, run: int, case: Case, ids: set[str]) -> sqlite3.Row | None:
    """Its row. A run that starts at another place in the logs, or with another model, gives it another id."""
    incident = case.incident
    select = "SELECT * FROM incidents JOIN details ON details.incident = number JOIN footprints USING (incident) WHERE"
    if row := store.run(f"{select} id = ?1 OR reported_as = ?1", incident["id"]).fetchone():
        return row
    destinations = {server.destination for server in case.footprint.servers}
    for row in store.run(
        f"{select} host = ? AND kind = ? AND run != ? AND first_seen <= ? AND last_seen >= ?",
        *(incident["host"], incident["kind"], run, _second(incident["last_seen"]), _second(incident["first_seen"])),
    ).fetchall():
        earlier = footprint_of(row["footprint"])
        has_its_ends = not destinations.isdisjoint(server.destination for server in earlier.servers)
        if has_its_ends and not set(earlier.ports).isdisjoint(case.footprint.ports) and row["reported_as"] not in ids:
            return row
    return None


def _put(store: Store, run: int, case: Case, row: sqlite3.Row | None) -> int:
    incident = case.incident
    new = _Sighting(incident["first_seen"], incident["last_seen"], incident["flows"], incident["score"])
    earlier = [_Sighting(*each) for each in json.loads(row["sightings"])] if row else []
    if row and row["run"] != run and any(each.holds(new) for each in earlier):
        store.run("UPDATE incidents SET reported_as = ? WHERE number = ?", incident["id"], row["number"])
        return row["number"]
    apart = [each for each in earlier if not each.overlaps(new)]
    sightings = sorted([*apart, new])[-_MOST_SIGHTINGS:]
    if row and any(each.score > new.score for each in apart) and not _has_other_servers(case, row):
        case = Case(json.loads(row["record"]), footprint_of(row["footprint"]), json.loads(row["figures"]))
    record: Incident = {
        **case.incident,
        "id": row["id"] if row else incident["id"],
        "status": incident["status"],
        "first_seen": min(each.first_seen for each in [*earlier, new]),
        "last_seen": max(each.last_seen for each in [*earlier, new]),
        "flows": sum(each.flows for each in sightings),
    }
    footprint = case.footprint
    servers = footprint.servers[:_MOST_SEARCHED]
    columns = {
        "id": record["id"],
        "reported_as": incident["id"],
        "run": run,
        "kind": record["kind"],
        "host": record["host"],
        "addresses": _words([record["host"], *footprint.hosts[:_MOST_SEARCHED], *(each.peer for each in servers)]),
        "names": _words([*record["names"], *(each.name for each in servers if each.name)]),
        "score": record["score"],
        "first_seen": _second(record["first_seen"]),
        "last_seen": _second(record["last_seen"]),
    }
    inserted = store.insert(
        f"INSERT INTO incidents ({', '.join(columns)}, arrived_at, state) VALUES ({'?, ' * len(columns)}?, ?) "
        f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in columns)}",
        *(*columns.values(), time.time(), INBOX),
    )
    number = row["number"] if row else inserted
    store.run("REPLACE INTO footprints VALUES (?, ?)", number, footprint_text(footprint))
    details = (as_json(record), as_json(sightings), as_json(case.figures))
    store.run("REPLACE INTO details VALUES (?, ?, ?, ?)", number, *details)
    store.run(
        "INSERT OR IGNORE INTO subjects SELECT value, ? FROM json_each(?)", number, as_json(subjects_of(footprint))
    )
    return number


def _has_other_servers(case: Case, row: sqlite3.Row) -> bool:
    known = {server.destination for server in footprint_of(row["footprint"]).servers}
    return any(server.destination not in known for server in case.footprint.servers[:1])


def _words(words: Iterable[str]) -> str:
    return f" {' '.join(dict.fromkeys(words))} "


def _second(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
