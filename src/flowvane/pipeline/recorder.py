"""Writes what an engine reads and finds to a store, and how the run is doing."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import polars as pl

from flowvane.errors import FlowvaneError
from flowvane.history.records import connection_records, name_records
from flowvane.pipeline.history_writer import HistoryWriter
from flowvane.pipeline.sampler import Sampler
from flowvane.schema.verdicts import Case
from flowvane.store import incidents, runs
from flowvane.store.database import Store

_TIMES_JUDGED = 1_001
_LONGEST_LEAD_SECONDS = 86_400


class Recorder:
    def __init__(self, store: Store, source: str, is_following: bool, state: Path | None = None) -> None:
        self.store = store
        state_file = str(state.resolve()) if state else None
        resumes = state is not None and state.exists()
        self._run, self.status = runs.begin_run(store, source, is_following, state_file, resumes)
        self._history = HistoryWriter(store, self._run)
        self._sampler = Sampler(store)
        self._log_time = 0.0
        self._next_heartbeat = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._history.close()
        self.status.ended_at = time.time()
        if error is None:
            self.beat(force=True)
            return
        self.status.failure = str(error) if isinstance(error, FlowvaneError | OSError) else "it was interrupted"
        with suppress(sqlite3.Error):  # The store may be what has failed.
            self.beat(force=True)

    def resume(self, records_read: int) -> None:
        self._history.resume(records_read)
        self._sampler.has_all = not records_read

    def note_connections(self, connections: pl.DataFrame, suspect_rows: pl.Series) -> None:
        """`suspect_rows` are those with a finding."""
        records = connection_records(connections)
        if suspect_rows.len():
            self._sampler.add_suspect(records[suspect_rows])
        self.status.flows += records.height
        self._note_time(records["time"])
        self._note(records.filter(~connections["reply"]), records.height)

    def note_names(self, events: pl.DataFrame) -> None:
        self.status.names += events.height
        if not self.status.flows:  # A conn log that has stopped must not hide behind a DNS log.
            self._note_time(events["time"])
        self._note(name_records(events), events.height)

    def _note(self, records: pl.DataFrame, records_read: int) -> None:
        self._history.add(records, records_read, self._log_time)
        self._sampler.add(records)
        self.beat()

    def _note_time(self, times: pl.Series) -> None:
        """No single wild time may expire the history."""
        seconds = times.tail(_TIMES_JUDGED).dt.epoch("s").drop_nulls().sort()
        if seconds.len():
            self._log_time = max(self._log_time, seconds[(len(seconds) - 1) // 2])
            latest = seconds.filter(seconds <= self._log_time + _LONGEST_LEAD_SECONDS)[-1]
            self.status.last_flow_time = max(self.status.last_flow_time or 0, latest)
            self.status.last_flow_came = time.time()

    def end_input(self) -> None:
        """So that the rest of the history is made ready while the engine judges."""
        self._history.end_layer(self._log_time)

    def write_history(self) -> None:
        self._history.flush(self._log_time)

    def tidy(self, is_finished: bool) -> None:
        self._history.tidy(is_finished)

    def write_incidents(self, cases: Sequence[Case]) -> dict[str, str]:
        """Returns what `incidents.put` does."""
        return incidents.put(self.store, self._run, cases, self._sampler.samples(cases)) if cases else {}

    def beat(self, force: bool = False) -> None:
        """Tells the console that this run is alive."""
        if force or time.monotonic() >= self._next_heartbeat:
            runs.note_status(self.store, self._run, self.status)
            self._next_heartbeat = time.monotonic() + runs.HEARTBEAT_SECONDS
