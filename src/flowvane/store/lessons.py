"""Reads verdicts back."""

import sqlite3
from functools import cache

from flowvane.incidents.lessons import Lessons
from flowvane.schema.verdicts import Verdict
from flowvane.store.database import Store, time_of
from flowvane.store.footprints import footprint_of

POLICY_CHANGES = "policy_changes"
"""The setting that counts changes to verdicts and rules."""
_MOST_VERDICTS_ON_A_SUBJECT = 100
_SELECT = "SELECT verdicts.*, incidents.id FROM verdicts JOIN incidents ON incidents.number = verdicts.incident"


def read_verdicts(store: Store, condition: str, *values: object) -> list[Verdict]:
    return list(map(_verdict, store.run(f"{_SELECT} {condition}", *values)))


def lessons_in(store: Store, with_subjects: bool = False) -> Lessons:
    """They are read when they are needed, so the store must stay open."""

    @cache
    def verdicts_on(subject: str) -> list[Verdict]:
        # No number of benign ones may push out an attack.
        latest = (
            "SELECT verdict FROM lessons JOIN verdicts ON verdict = number WHERE subject = ? "
            "ORDER BY judgement, verdict DESC LIMIT ?"
        )
        condition = f"WHERE verdicts.number IN ({latest}) ORDER BY verdicts.number DESC"
        return read_verdicts(store, condition, subject, _MOST_VERDICTS_ON_A_SUBJECT)

    return Lessons(store.column("SELECT DISTINCT subject FROM lessons") if with_subjects else (), verdicts_on)


def _verdict(row: sqlite3.Row) -> Verdict:
    return Verdict(
        **{name: row[name] for name in ("number", "judgement", "note", "kind", "score")},
        given_at=time_of(row["given_at"]),
        first_seen=time_of(row["first_seen"]),
        last_seen=time_of(row["last_seen"]),
        incident_id=row["id"],
        footprint=footprint_of(row["footprint"]),
    )
