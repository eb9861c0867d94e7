"""Whether an incident is in the inbox: by its own verdict, then by the allow rules, then by the other verdicts."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable

from flowvane.incidents.allow import AllowRule, parse_rule, wholly_allowed
from flowvane.incidents.lessons import Lessons
from flowvane.schema.severity import LEAST_SCORES, MEDIUM, severity_of
from flowvane.schema.verdicts import Footprint, Verdict
from flowvane.store.database import Store, as_json
from flowvane.store.footprints import footprint_of
from flowvane.store.lessons import lessons_in, read_verdicts

INBOX, ATTACK, BENIGN, HIDDEN, MERGED = "inbox", "attack", "benign", "hidden", "merged"
INCIDENT_CHANGES = "incident_changes"
"""The setting that counts changes to the incidents."""
AMONG = "IN (SELECT value FROM json_each(?))"

_STILL_GOING_SECONDS = 86_400


def rules_in_force(store: Store) -> dict[int, AllowRule]:
    """By their numbers."""
    rows = store.run("SELECT * FROM rules WHERE expires_at IS NULL OR expires_at > ? ORDER BY number", time.time())
    return {row["number"]: parse_rule(row["text"], json.loads(row["kinds"]), "a rule in the store") for row in rows}


def next_expiry(store: Store) -> float:
    return store.value("SELECT min(expires_at) FROM rules WHERE expires_at > ?", time.time()) or float("inf")


def decide(store: Store, numbers: Iterable[int], allowed_by_detector: Collection[int] = ()) -> None:
    """Sets the state of these incidents afresh. The detector may have an allow-list of its own."""
    rows = store.run(
        f"SELECT number, kind, score, last_seen, verdict, footprint FROM incidents "
        f"JOIN footprints ON incident = number WHERE number {AMONG}",
        as_json(list(numbers)),
    ).fetchall()
    footprints = [footprint_of(row["footprint"]) for row in rows]
    judged = as_json([row["verdict"] for row in rows if row["verdict"]])
    verdicts = {each.number: each for each in read_verdicts(store, f"WHERE verdicts.number {AMONG}", judged)}
    rules, lessons = rules_in_force(store), lessons_in(store)
    by_rule = wholly_allowed([row["kind"] for row in rows], footprints, rules)
    changes = []
    for row, footprint, rule in zip(rows, footprints, by_rule, strict=True):
        verdict, is_allowed = verdicts.get(row["verdict"]), row["number"] in allowed_by_detector
        changes.append((*_state(row, footprint, verdict, rule, lessons, is_allowed), row["number"]))
    store.connection.executemany(
        "UPDATE incidents SET state = ?, hidden_by_rule = ?, hidden_by_verdict = ?, came_back = ? WHERE number = ?",
        changes,
    )
    store.count_change(INCIDENT_CHANGES)


def _state(
    row: sqlite3.Row, footprint: Footprint, verdict: Verdict | None, rule: int | None, lessons: Lessons, allowed: bool
) -> tuple[str, int | None, int | None, str | None]:
    news = _news_since(verdict, row, footprint) if verdict else None
    if verdict and not news:
        return verdict.judgement, None, None, None
    like = None if rule else lessons.benign_like(footprint, row["score"])
    if not (rule or like or allowed):
        return INBOX, None, None, news
    if verdict and verdict.judgement == BENIGN:
        return BENIGN, None, None, None
    return HIDDEN, rule, like.number if like else None, None


def _news_since(verdict: Verdict, row: sqlite3.Row, footprint: Footprint) -> str | None:
    """Why the incident is no longer the one that was judged. An id stays the same while an incident grows."""
    severity, before = severity_of(row["score"]), severity_of(verdict.score)
    if LEAST_SCORES[severity] > LEAST_SCORES[before]:
        return f"it has risen from {before} to {severity}"
    if verdict.judgement == ATTACK:
        is_still_going = row["last_seen"] > verdict.last_seen.timestamp() + _STILL_GOING_SECONDS
        return "it has gone on for another day" if is_still_going else None
    if row["score"] >= MEDIUM or footprint.is_of_service:
        judged = {server.destination for server in verdict.footprint.servers}
        if any(server.destination not in judged for server in footprint.servers):
            return "it has reached other servers"
    return None
