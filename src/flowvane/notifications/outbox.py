"""The SQLite tables that say what each receiver has been told, and what waits for it."""

import json
import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

from flowvane.errors import FlowvaneError
from flowvane.schema.incidents import Incident
from flowvane.scratch import PRIVATE, locked_file

TABLES = (
    "CREATE TABLE IF NOT EXISTS notice_salt (id INTEGER PRIMARY KEY CHECK (id = 1), salt BLOB NOT NULL)",
    """CREATE TABLE IF NOT EXISTS notice_ledger (
        incident TEXT NOT NULL,
        receiver TEXT NOT NULL,
        level INTEGER NOT NULL,  -- the highest queued since it last resumed: 0 none, 1 high, 2 critical
        last_seen REAL NOT NULL,  -- by the log's clock
        paused_at REAL,  -- its last_seen before it last resumed
        touched REAL NOT NULL,  -- by the machine's clock
        PRIMARY KEY (incident, receiver)
    ) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS notice_ledger_by_age ON notice_ledger (touched)",
    """CREATE TABLE IF NOT EXISTS notice_queue (
        id INTEGER PRIMARY KEY,
        receiver TEXT NOT NULL,
        incident TEXT NOT NULL,
        level INTEGER NOT NULL,
        score REAL NOT NULL,
        record TEXT NOT NULL
    )""",
    "CREATE INDEX IF NOT EXISTS notice_queue_by_receiver ON notice_queue (receiver, incident, level, score)",
)
MOST_REMEMBERED = 200_000
"""Rows of the ledger. Past that, those untouched for longest give way."""

_HIGH, _CRITICAL = 1, 2
_LEVELS = {"high": _HIGH, "critical": _CRITICAL}
_SILENCE_SECONDS = 7 * 86_400
_PER_TRANSACTION = 500
_BUSY_SECONDS = 60.0
_BUSY_PAUSE_SECONDS = 0.005
_NOT_IN_NOTICES = ("examples", "evidence")

_Result = TypeVar("_Result")


class Parcel(NamedTuple):
    """The queued notices that one message stands for."""

    worst: list[Incident]
    critical: int
    high: int
    first_id: int
    last_id: int


class Outbox:
    """Any thread may use it, and other processes may use the file."""

    def __init__(self, path: Path | None) -> None:
        self._path = path.resolve() if path else None
        self._lock = threading.Lock()
        try:
            if self._path:
                # Only a new file is opened: closing one that SQLite has open would end this process's locks on it.
                with suppress(FileExistsError):
                    os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE))
            self._db = sqlite3.connect(
                self._path or ":memory:", timeout=0, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from None
        try:
            self.salt = self._transact(self._prepare, writes=True)
        except FlowvaneError:
            self.close()
            raise

    def post(self, incidents: Sequence[Incident], receivers: Sequence[str]) -> bool:
        """Queues each incident for the receivers to which it is news, and returns whether there was any."""
        queued = 0
        for start in range(0, len(incidents), _PER_TRANSACTION):
            queued += self._post_some(incidents[start : start + _PER_TRANSACTION], receivers)
        if queued:
            self._transact(self._forget_oldest, writes=True)
        return queued > 0

    def count(self, receivers: Sequence[str], busy_seconds: float = _BUSY_SECONDS) -> int:
        query = f"SELECT count(*) FROM notice_queue WHERE receiver IN ({_marks(receivers)})"
        return self._transact(lambda: self._db.execute(query, receivers).fetchone()[0], busy_seconds=busy_seconds)

    def turn(self, receiver: str) -> AbstractContextManager[None]:
        """The sole right to send to a receiver. Entering raises BlockingIOError if another process has it.

        Unlike a claim in a table, a lock ends with a killed process, and lasts as long as a slow receiver takes.
        """
        return locked_file(self._path.with_name(f".{self._path.name}.{receiver}.lock")) if self._path else nullcontext()

    def next_one(self, receiver: str) -> Parcel | None:
        """The oldest notice of the worst incident."""
        query = """SELECT id, level, record FROM notice_queue WHERE receiver = ?1 AND incident = (
            SELECT incident FROM notice_queue WHERE receiver = ?1 ORDER BY level DESC, score DESC, id LIMIT 1
        ) ORDER BY id LIMIT 1"""
        row = self._transact(lambda: self._db.execute(query, [receiver]).fetchone())
        if row is None:
            return None
        number, level, record = row
        return Parcel([json.loads(record)], int(level == _CRITICAL), int(level == _HIGH), number, number)

    def everything(self, receiver: str, most_listed: int) -> Parcel | None:
        """An incident with several notices counts once, as its latest."""

        def read() -> Parcel | None:
            latest = """SELECT max(id) AS newest, level, score FROM notice_queue WHERE receiver = ?
                GROUP BY incident ORDER BY level DESC, score DESC, newest"""
            rows = self._db.execute(latest, [receiver]).fetchall()
            if not rows:
                return None
            record = "SELECT record FROM notice_queue WHERE id = ?"
            worst = [json.loads(self._db.execute(record, row[:1]).fetchone()[0]) for row in rows[:most_listed]]
            critical = sum(level == _CRITICAL for _, level, _ in rows)
            return Parcel(worst, critical, len(rows) - critical, 0, max(row[0] for row in rows))

        return self._transact(read)

    def remove(self, receiver: str, parcel: Parcel) -> None:
        statement = "DELETE FROM notice_queue WHERE receiver = ? AND id BETWEEN ? AND ?"
        self._transact(lambda: self._db.execute(statement, [receiver, parcel.first_id, parcel.last_id]), writes=True)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _prepare(self) -> bytes:
        for statement in TABLES:
            self._db.execute(statement)
        self._db.execute("INSERT OR IGNORE INTO notice_salt VALUES (1, ?)", [secrets.token_bytes(16)])
        return self._db.execute("SELECT salt FROM notice_salt").fetchone()[0]

    def _post_some(self, incidents: Sequence[Incident], receivers: Sequence[str]) -> int:
        # A lesser record matters only as a sign that a known incident is not silent. Most need no write.
        lesser = [incident["id"] for incident in incidents if incident["severity"] not in _LEVELS]
        query = f"SELECT incident FROM notice_ledger WHERE incident IN ({_marks(lesser)})"
        known = self._transact(lambda: {row[0] for row in self._db.execute(query, lesser)}) if lesser else set()
        notable = [incident for incident in incidents if incident["severity"] in _LEVELS or incident["id"] in known]
        if not notable:
            return 0
        return self._transact(
            lambda: sum(self._enter(incident, receiver) for incident in notable for receiver in receivers), writes=True
        )

    def _enter(self, incident: Incident, receiver: str) -> bool:
        """Returns whether it was queued."""
        key = (incident["id"], receiver)
        level = _LEVELS.get(incident["severity"], 0)
        seen = datetime.fromisoformat(incident["last_seen"]).timestamp()
        query = "SELECT level, last_seen, paused_at FROM notice_ledger WHERE incident = ? AND receiver = ?"
        told, last_seen, paused_at = self._db.execute(query, key).fetchone() or (0, seen, None)
        if paused_at is not None and seen <= paused_at:  # The logs from before its silence, read again.
            return False
        if seen - last_seen > _SILENCE_SECONDS:
            told, paused_at = 0, last_seen
        self._db.execute(
            "INSERT OR REPLACE INTO notice_ledger VALUES (?, ?, ?, ?, ?, ?)",
            (*key, max(level, told), max(seen, last_seen), paused_at, time.time()),
        )
        if level <= told:
            return False
        record = json.dumps({name: value for name, value in incident.items() if name not in _NOT_IN_NOTICES})
        self._db.execute(
            "INSERT INTO notice_queue (incident, receiver, level, score, record) VALUES (?, ?, ?, ?, ?)",
            (*key, level, incident["score"], record),
        )
        return True

    def _forget_oldest(self) -> None:
        oldest_kept = "SELECT touched FROM notice_ledger ORDER BY touched DESC LIMIT 1 OFFSET ?"
        self._db.execute(f"DELETE FROM notice_ledger WHERE touched < ({oldest_kept})", [MOST_REMEMBERED - 1])

    def _transact(
        self, work: Callable[[], _Result], writes: bool = False, busy_seconds: float = _BUSY_SECONDS
    ) -> _Result:
        # Waits here and not in SQLite, so that a thread which waits to write does not keep the others from reading.
        deadline = time.monotonic() + busy_seconds
        while True:
            try:
                with self._lock, self._db:
                    self._db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                    return work()
            except sqlite3.Error as error:
                is_busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                if not is_busy or time.monotonic() > deadline:
                    raise self._failure(error) from None
            time.sleep(_BUSY_PAUSE_SECONDS)

    def _failure(self, error: Exception) -> FlowvaneError:
        cause = error.strerror if isinstance(error, OSError) else error
        return FlowvaneError(f"{self._path or 'memory'}: cannot keep notices there ({cause})")


def _marks(values: Sequence[str]) -> str:
    return ", ".join("?" * len(values))
