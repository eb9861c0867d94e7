"""The runs that write to a store, and how each is doing."""

import json
import time
from dataclasses import asdict, dataclass, field

from flowvane.store.database import Store, as_json

HEARTBEAT_SECONDS = 5
_SILENT_AFTER_SECONDS = 60  # Judging a large history keeps a follower busy for a while.
_FORGOTTEN_AFTER_SECONDS = 30 * 86_400


@dataclass(kw_only=True)
class Status:
    """Times are epoch seconds."""

    started_at: float = field(default_factory=time.time)
    ended_at: float | None = None
    failure: str | None = None
    """Why it ended, if that was not as it should."""
    flows: int = 0
    names: int = 0
    skipped: int = 0
    last_flow_came: float | None = None
    """By the clock on the wall."""
    last_flow_time: float | None = None
    """By the log's own times."""
    blind_spots: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What the user can mend, such as a file that could not be loaded again."""


@dataclass(frozen=True, kw_only=True)
class Run:
    source: str
    """Its inputs, as they were given."""
    is_following: bool
    heard_at: float
    status: Status

    @property
    def is_lost(self) -> bool:
        """It was killed, or it hangs."""
        return self.status.ended_at is None and time.time() - self.heard_at > _SILENT_AFTER_SECONDS


def begin_run(
    store: Store, source: str, is_following: bool, state_file: str | None, resumes: bool
) -> tuple[int, Status]:
    """Its number, and its status so far. A follower that `resumes` from its state file is the same run."""
    with store.transaction():
        store.run("DELETE FROM runs WHERE heard_at < ? AND state_file IS NULL", time.time() - _FORGOTTEN_AFTER_SECONDS)
        last = store.run("SELECT * FROM runs WHERE state_file = ? ORDER BY number DESC", state_file).fetchone()
        if resumes and last:
            store.run("UPDATE runs SET source = ? WHERE number = ?", source, last["number"])
            before = Status(**json.loads(last["status"]))
            return last["number"], Status(last_flow_came=before.last_flow_came, last_flow_time=before.last_flow_time)
        insert = "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)"
        return store.insert(insert, source, state_file, is_following, time.time(), as_json(asdict(Status()))), Status()


def note_status(store: Store, run: int, status: Status) -> None:
    store.run("UPDATE runs SET heard_at = ?, status = ? WHERE number = ?", time.time(), as_json(asdict(status)), run)


def current_runs(store: Store) -> list[Run]:
    """The latest run, and beside it each other sensor's follower that has not been stopped on purpose."""
    latest_of_each = store.run(
        "SELECT *, max(heard_at) FROM runs GROUP BY is_following, iif(is_following, source, '') ORDER BY heard_at DESC"
    )
    runs = [
        Run(
            source=row["source"],
            is_following=bool(row["is_following"]),
            heard_at=row["heard_at"],
            status=Status(**json.loads(row["status"])),
        )
        for row in latest_of_each
    ]
    is_recent = [time.time() - run.heard_at < _FORGOTTEN_AFTER_SECONDS for run in runs]
    others = [run for run, recent in zip(runs[1:], is_recent[1:], strict=True) if recent and run.is_following]
    return runs[:1] + [run for run in others if run.status.ended_at is None or run.status.failure]
