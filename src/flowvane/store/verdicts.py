"""Giving and withdrawing verdicts."""

import time
from collections.abc import Iterable, Sequence

from flowvane.errors import FlowvaneError
from flowvane.incidents.lessons import subjects_of
from flowvane.schema.verdicts import Judgement, Verdict
from flowvane.store.database import Store, as_json
from flowvane.store.footprints import footprint_of
from flowvane.store.lessons import POLICY_CHANGES, read_verdicts
from flowvane.store.states import AMONG, ATTACK, BENIGN, INBOX, decide

LONGEST_NOTE = 2_000


def judge(store: Store, incident_ids: Iterable[str], judgement: Judgement, note: str = "") -> list[int]:
    """Returns the verdicts' numbers, for `withdraw`. They are on the disk by then."""
    if judgement not in (ATTACK, BENIGN):
        raise FlowvaneError(f"a verdict is {ATTACK!r} or {BENIGN!r}, and not {judgement!r}")
    check_note(note)
    with store.transaction():
        incidents = list(dict.fromkeys(_number_of(store, incident_id) for incident_id in incident_ids))
        numbers = [
            store.insert(
                "INSERT INTO verdicts (incident, judgement, note, given_at, kind, score, first_seen, last_seen, "
                "footprint) SELECT number, ?, ?, ?, kind, score, first_seen, last_seen, footprint "
                "FROM incidents JOIN footprints ON incident = number WHERE number = ?",
                *(judgement, note, time.time(), incident),
            )
            for incident in incidents
        ]
        _learn(store, incidents)
    return numbers


def withdraw(store: Store, numbers: Iterable[int]) -> None:
    """The verdict before each of these stands again, if there was one."""
    with store.transaction():
        standing, chosen = f"withdrawn_at IS NULL AND number {AMONG}", as_json(list(numbers))
        incidents = store.column(f"SELECT DISTINCT incident FROM verdicts WHERE {standing}", chosen)
        store.run(f"UPDATE verdicts SET withdrawn_at = ? WHERE {standing}", time.time(), chosen)
        _learn(store, incidents)


def verdicts(store: Store) -> list[Verdict]:
    """Those that stand, the oldest first."""
    return read_verdicts(store, "WHERE verdicts.number IN (SELECT verdict FROM lessons) ORDER BY verdicts.number")


def verdicts_on(store: Store, incident_id: str) -> list[Verdict]:
    """All that were not withdrawn, the latest first."""
    return read_verdicts(store, "WHERE id = ? AND withdrawn_at IS NULL ORDER BY verdicts.number DESC", incident_id)


def check_note(note: str) -> None:
    if len(note) > LONGEST_NOTE:
        raise FlowvaneError(f"the note has {len(note):,} characters; the most is {LONGEST_NOTE:,}")


def _number_of(store: Store, incident_id: str) -> int:
    number = store.value("SELECT number FROM incidents WHERE id = ?1 OR reported_as = ?1", incident_id)
    if number is None:
        raise FlowvaneError(f"{store.path}: has no incident {incident_id!r}")
    return number


def _learn(store: Store, incidents: Sequence[int]) -> None:
    """After these incidents' verdicts have changed."""
    subjects: set[str] = set()
    for incident in incidents:
        latest, judged = None, set[str]()
        for verdict in store.run("SELECT * FROM verdicts WHERE incident = ? ORDER BY number DESC", incident).fetchall():
            own = subjects_of(footprint_of(verdict["footprint"]))
            subjects.update(own)
            store.run(f"DELETE FROM lessons WHERE subject {AMONG} AND verdict = ?", as_json(own), verdict["number"])
            if verdict["withdrawn_at"] is None:
                # An incident that came back with other servers has not undone what was said of the first ones.
                standing = as_json([subject for subject in own if subject not in judged])
                store.run("INSERT INTO lessons SELECT value, ? FROM json_each(?)", verdict["number"], standing)
                latest, judged = latest or verdict["number"], judged.union(own)
        store.run("UPDATE incidents SET verdict = ? WHERE number = ?", latest, incident)
    alike = store.column(
        f"SELECT DISTINCT number FROM subjects JOIN incidents ON number = incident WHERE subject {AMONG} "
        "AND (+state = ? OR hidden_by_verdict IS NOT NULL)",
        *(as_json(list(subjects)), INBOX),
    )
    decide(store, [*incidents, *alike])
    store.count_change(POLICY_CHANGES)
