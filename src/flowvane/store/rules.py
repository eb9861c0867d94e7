"""The allow rules in a store."""

import time
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from flowvane.incidents.allow import AllowRule, parse_rule
from flowvane.store.database import Store, as_json, time_of
from flowvane.store.lessons import POLICY_CHANGES
from flowvane.store.states import AMONG, HIDDEN, INBOX, INCIDENT_CHANGES, MERGED, decide
from flowvane.store.verdicts import check_note

_WHERE = "the rule"


@dataclass(frozen=True, kw_only=True)
class StoredRule:
    number: int
    text: str
    note: str
    added_at: datetime
    expires_at: datetime | None
    hidden: int
    """How many incidents it keeps out of the inbox."""

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at.timestamp() <= time.time()


def rules(store: Store) -> list[StoredRule]:
    """The latest first, with those that have expired."""
    hidden = dict(store.run("SELECT hidden_by_rule, count(*) FROM incidents WHERE state = ? GROUP BY 1", HIDDEN))
    return [
        StoredRule(
            **{name: row[name] for name in ("number", "text", "note")},
            added_at=time_of(row["added_at"]),
            expires_at=row["expires_at"] and time_of(row["expires_at"]),
            hidden=hidden.get(row["number"], 0),
        )
        for row in store.run("SELECT * FROM rules ORDER BY number DESC")
    ]


def would_hide(store: Store, text: str, kinds: list[str]) -> list[int]:
    """The numbers of all the incidents that the rule covers, judged or not. It may name any of these `kinds`."""
    return _covered(store, parse_rule(text, kinds, _WHERE))


def add_rule(store: Store, text: str, kinds: list[str], note: str = "", expires_at: datetime | None = None) -> int:
    """It hides what it covers in the inbox, and a running detector takes it up. Returns its number."""
    rule = parse_rule(text, kinds, _WHERE)
    check_note(note)
    with store.transaction():
        number = store.insert(
            "INSERT INTO rules (text, kinds, note, added_at, expires_at) VALUES (?, ?, ?, ?, ?)",
            *(" ".join(text.split()), as_json(rule.kinds), note, time.time(), expires_at and expires_at.timestamp()),
        )
        hide = (
            f"UPDATE incidents SET state = ?, hidden_by_rule = ?, came_back = NULL WHERE +state = ? AND number {AMONG}"
        )
        store.run(hide, HIDDEN, number, INBOX, as_json(_covered(store, rule)))
        store.count_change(INCIDENT_CHANGES)
        store.count_change(POLICY_CHANGES)
    return number


def remove_rule(store: Store, number: int) -> None:
    """What it hid comes back. What a rule hid before it expired stays hidden until it is reported again."""
    with store.transaction():
        store.run("DELETE FROM rules WHERE number = ?", number)
        decide(store, store.column("SELECT number FROM incidents WHERE hidden_by_rule = ?", number))
        store.count_change(POLICY_CHANGES)


def _covered(store: Store, rule: AllowRule) -> list[int]:
    conditions, values = ["state != ?"], [MERGED]
    if rule.kinds:
        conditions.append(f"kind {AMONG}")
        values.append(as_json(rule.kinds))
    # The first host and server of an incident that is covered must be, and those are quick to look for.
    host_words = [_beginning(str(network.network_address), network.prefixlen) for network in rule.hosts]
    target_words = [_beginning(str(network.network_address), network.prefixlen) for network in rule.targets]
    for words in (host_words, target_words + rule.domains):
        if words:
            conditions.append(
                "EXISTS (SELECT 1 FROM json_each(?) WHERE instr(addresses, value) OR instr(names, value))"
            )
            values.append(as_json(words))
    # As one text, since a row of Python for each would take most of the time.
    line = """'{"number":' || number || ',"kind":' || json_quote(kind) || ',' || substr(footprint, 2)"""
    select = (
        f"SELECT CAST(group_concat({line}, char(10)) AS BLOB) FROM incidents CROSS JOIN footprints ON incident = number"
    )
    lines = store.value(f"{select} WHERE {' AND '.join(conditions)}", *values)
    if not lines:
        return []
    found = pl.read_ndjson(lines, schema={"number": pl.Int64, "kind": pl.String, **rule.ends})
    return found["number"].filter(rule.covers(found)).to_list()


def _beginning(address: str, prefix_length: int) -> str:
    """The text that every address in the network has, in a list with spaces around each."""
    if ":" in address:
        return ":"
    octets = address.split(".")[: prefix_length // 8]
    return " " + "".join(f"{octet}." for octet in octets[:3]) + "".join(f"{octet} " for octet in octets[3:])
