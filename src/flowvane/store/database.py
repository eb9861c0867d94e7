"""The store file: its tables, its format version, and transactions."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from flowvane.errors import FlowvaneError
from flowvane.files import check_output
from flowvane.scratch import PRIVATE

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"flvn")
_WAIT_SECONDS = 60
_PAGE_BYTES = 16_384
_MOST_IDLE_LOG_BYTES = 2**24

# Times are epoch seconds. docs/store.md says what each table holds.
_TABLES = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT NOT NULL, state_file TEXT, is_following INTEGER NOT NULL,
    heard_at REAL NOT NULL, status TEXT NOT NULL
);
CREATE TABLE incidents (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, reported_as TEXT NOT NULL, run INTEGER NOT NULL,
    kind TEXT NOT NULL, host TEXT NOT NULL, addresses TEXT NOT NULL, names TEXT NOT NULL,
    score REAL NOT NULL, first_seen REAL NOT NULL, last_seen REAL NOT NULL, arrived_at REAL NOT NULL,
    state TEXT NOT NULL, verdict INTEGER, hidden_by_rule INTEGER, hidden_by_verdict INTEGER, came_back TEXT
);
CREATE INDEX incidents_by_state ON incidents (state, score DESC, last_seen DESC);
CREATE INDEX incidents_by_host ON incidents (host, kind);
CREATE INDEX incidents_by_kind ON incidents (kind);
CREATE INDEX incidents_as_reported ON incidents (reported_as);
CREATE TABLE footprints (incident INTEGER PRIMARY KEY, footprint TEXT NOT NULL);
CREATE TABLE details (
    incident INTEGER PRIMARY KEY, record TEXT NOT NULL, sightings TEXT NOT NULL, figures TEXT NOT NULL
);
CREATE TABLE subjects (subject TEXT, incident INTEGER, PRIMARY KEY (subject, incident)) WITHOUT ROWID;
CREATE TABLE samples (incident INTEGER PRIMARY KEY, flows BLOB NOT NULL);
CREATE TABLE verdicts (
    number INTEGER PRIMARY KEY AUTOINCREMENT, incident INTEGER NOT NULL, judgement TEXT NOT NULL, note TEXT NOT NULL,
    given_at REAL NOT NULL, withdrawn_at REAL, kind TEXT NOT NULL, score REAL NOT NULL, first_seen REAL NOT NULL,
    last_seen REAL NOT NULL, footprint TEXT NOT NULL
);
CREATE INDEX verdicts_by_incident ON verdicts (incident);
CREATE TABLE lessons (subject TEXT, verdict INTEGER, PRIMARY KEY (subject, verdict)) WITHOUT ROWID;
CREATE TABLE rules (
    number INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, kinds TEXT NOT NULL, note TEXT NOT NULL,
    added_at REAL NOT NULL, expires_at REAL
);
CREATE TABLE layers (
    number INTEGER PRIMARY KEY AUTOINCREMENT, ledger TEXT NOT NULL, day INTEGER NOT NULL, run INTEGER,
    position INTEGER NOT NULL, height INTEGER NOT NULL
);
CREATE INDEX layers_by_day ON layers (ledger, day);
CREATE TABLE pages (layer INTEGER NOT NULL, low INTEGER NOT NULL, high INTEGER NOT NULL, parquet BLOB NOT NULL);
CREATE INDEX pages_by_key ON pages (layer, high, low)
"""


@dataclass(frozen=True)
class Store:
    """One connection, for one thread at a time."""

    path: Path
    connection: sqlite3.Connection

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self.connection.execute(sql, values)

    def insert(self, sql: str, *values: object) -> int:
        """The new row's number. RETURNING is too new for the SQLite of RHEL 9."""
        return self.run(sql, *values).lastrowid or 0

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.run(sql, *values)]

    def value(self, sql: str, *values: object) -> Any:
        """Of the first row, or None."""
        row = self.run(sql, *values).fetchone()
        return row and row[0]

    @contextmanager
    def transaction(self, writes: bool = True) -> Iterator[None]:
        """All of it or none is on the disk when the outermost one ends. A reader sees one state throughout."""
        if self.connection.in_transaction:
            yield
            return
        self.run("BEGIN IMMEDIATE" if writes else "BEGIN")
        with self.connection:
            yield

    def setting(self, name: str) -> Any:
        return json.loads(self.value("SELECT value FROM settings WHERE name = ?", name) or "null")

    def set(self, name: str, value: object) -> None:
        self.run("REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def count_change(self, name: str) -> None:
        """So that another process can tell at a glance that it has to look again."""
        self.set(name, (self.setting(name) or 0) + 1)


@contextmanager
def open_store(path: str | os.PathLike[str], create: bool = False) -> Iterator[Store]:
    path = Path(path)
    if create:
        check_output(path)
        # Not `touch`: to close a descriptor of a database ends the locks that this process holds on it.
        with suppress(FileExistsError):
            os.close(os.open(path.resolve(), os.O_CREAT | os.O_EXCL | os.O_WRONLY, PRIVATE))
    if not path.is_file():
        raise FlowvaneError(f"{path}: there is no such store; 'hunt' or 'detect' makes one with --store")
    try:
        uri = f"{path.absolute().as_uri()}?mode=rw"
        connection = sqlite3.connect(uri, _WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        with closing(connection):
            connection.row_factory = sqlite3.Row
            store = Store(path, connection)
            _check(store, create)
            store.run("PRAGMA synchronous = FULL")
            store.run(f"PRAGMA journal_size_limit = {_MOST_IDLE_LOG_BYTES}")
            yield store
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        raise FlowvaneError(f"{path}: cannot use it as a store ({error})") from None


def _check(store: Store, create: bool) -> None:
    if create and _is_blank(store):
        store.path.chmod(PRIVATE)
        store.run(f"PRAGMA page_size = {_PAGE_BYTES}")
        store.run("PRAGMA journal_mode = WAL")
        with store.transaction():
            if _is_blank(store):  # Another process may have been quicker.
                for statement in _TABLES.split(";"):
                    store.run(statement)
                store.run(f"PRAGMA application_id = {_APPLICATION_ID}")
                store.run(f"PRAGMA user_version = {FORMAT_VERSION}")
    if store.value("PRAGMA application_id") != _APPLICATION_ID:
        raise FlowvaneError(f"{store.path}: is not a flowvane store; name another file")
    if store.value("PRAGMA user_version") > FORMAT_VERSION:
        raise FlowvaneError(f"{store.path}: written by a newer flowvane; upgrade, or name another file")


def _is_blank(store: Store) -> bool:
    return not store.value("SELECT count(*) FROM sqlite_master")


def time_of(second: float) -> datetime:
    return datetime.fromtimestamp(second, UTC)


def as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
