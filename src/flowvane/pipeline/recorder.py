"""Writes what an engine reads and finds to a store."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import Self

import polars as pl

from flowvane.compute.frames import detached
from flowvane.errors import FlowvaneError, notices
from flowvane.history.connections import HAS_A_CLOCK
from flowvane.history.contacts import BY_DESTINATION, BY_HOST, DAY, callers_in, contacts_in
from flowvane.history.records import connection_records, name_records
from flowvane.history.samples import MOST_FLOWS, flows_among, sample_of, wanted_by
from flowvane.schema.verdicts import Case
from flowvane.store import history, incidents, runs
from flowvane.store.database import Store
from flowvane.store.layers import add_layers, layers_of, remove_layers

_RECORDS_SUMMED_AT_ONCE = 300_000
_MOST_WAITING_ROWS = 1_000_000
_RECENT_RECORDS = 300_000
_MOST_SUSPECT_FLOWS = 100_000
_MOST_PARTS = 50
_LONGEST_LEAD_SECONDS = 86_400


class Recorder:
    def __init__(self, store: Store, source: str, is_following: bool, state: Path | None = None) -> None:
        self.store = store
        state_file = str(state.resolve()) if state else None
        resumes = state is not None and state.exists()
        self.run, self.status = runs.begin_run(store, source, is_following, state_file, resumes)
        self._position = self._records = 0
        """How many records were read before those that wait, and with them."""
        self._unsummed: dict[bool, list[pl.DataFrame]] = {False: [], True: []}
        self._contacts: list[pl.DataFrame] = []
        self._recent: list[pl.DataFrame] = []
        self._suspect: list[pl.DataFrame] = []
        self._days: set[int] = set()
        self._log_time = 0.0
        self._sampled: set[str] = set()
        self._has_told_of_age = False
        self._next_heartbeat = 0.0

    def resume(self, position: int) -> None:
        """What came after this many records will be read again."""
        self._position = self._records = position
        remove_layers(self.store, "run = ? AND position >= ?", self.run, position)

    def note_connections(self, connections: pl.DataFrame, suspect_rows: pl.Series) -> None:
        """`suspect_rows` are those with a finding."""
        records = connection_records(connections)
        if suspect_rows.len():
            self._keep_suspect(records[suspect_rows])
        self.status.flows += records.height
        self._note(records.filter(~connections["reply"]), records.height, has_names=False)

    def note_names(self, events: pl.DataFrame) -> None:
        self.status.names += events.height
        self._note(name_records(events), events.height, has_names=True)

    def _note(self, records: pl.DataFrame, count: int, has_names: bool) -> None:
        self._records += count
        self.status.last_flow_came = time.time()
        if records.is_empty():
            return
        self._note_time(records["time"])
        self._unsummed[has_names].append(records)
        self._recent.append(records.drop("answers", strict=False))
        while sum(part.height for part in self._recent[1:]) >= _RECENT_RECORDS:
            del self._recent[0]
        if len(self._recent) > _MOST_PARTS:
            self._recent = _joining_small(self._recent)
        if sum(part.height for part in self._unsummed[has_names]) >= _RECORDS_SUMMED_AT_ONCE:
            self._sum_up(has_names)
            if sum(part.height for part in self._contacts) >= _MOST_WAITING_ROWS:
                self.write_history()
        self.beat()

    def _note_time(self, times: pl.Series) -> None:
        """No single wild time may expire the history."""
        seconds = times.tail(1_001).dt.epoch("s").sort()
        self._log_time = max(self._log_time, seconds[(len(seconds) - 1) // 2])
        latest = seconds.filter(seconds <= self._log_time + _LONGEST_LEAD_SECONDS)[-1]
        self.status.last_flow_time = max(self.status.last_flow_time or 0, latest)

    def _keep_suspect(self, records: pl.DataFrame) -> None:
        self._suspect.append(_few_of_each(records))
        if len(self._suspect) > _MOST_PARTS or sum(part.height for part in self._suspect) > 2 * _MOST_SUSPECT_FLOWS:
            self._suspect = [_few_of_each(pl.concat(self._suspect)).tail(_MOST_SUSPECT_FLOWS)]

    def _sum_up(self, has_names: bool) -> None:
        if parts := self._unsummed[has_names]:
            self._unsummed[has_names] = []
            self._contacts.append(contacts_in(pl.concat(parts).filter(HAS_A_CLOCK), self.run))

    def write_history(self) -> None:
        for has_names in self._unsummed:
            self._sum_up(has_names)
        if self._contacts:
            first_day = history.expire(self.store, self._log_time)
            everything = pl.concat(self._contacts)
            contacts, self._contacts = everything.filter(first_day <= DAY), []
            if 2 * contacts.height < everything.height and not self._has_told_of_age:
                self._has_told_of_age = True
                notices.info(
                    f"the store keeps the hosts' history of its latest {history.days_kept(self.store)} days, and some "
                    "of these flows are older; see --history-days"
                )
            layers = layers_of(BY_HOST, contacts) + layers_of(BY_DESTINATION, callers_in(contacts))
            add_layers(self.store, layers, self._position)
            self._days.update(layer.day for layer in layers)
        self._position = self._records

    def tidy(self, is_finished: bool = False) -> None:
        """A follower calls it only after a checkpoint, as what is merged can no longer be taken back."""
        if self._days:
            history.tidy(self.store, sorted(self._days), self.run if is_finished else None)
            self._days = set()

    def write_incidents(self, cases: Sequence[Case]) -> dict[str, str]:
        """Returns what `incidents.put` does."""
        return incidents.put(self.store, self.run, cases, self._samples(cases)) if cases else {}

    def _samples(self, cases: Sequence[Case]) -> dict[str, pl.DataFrame]:
        """From the latest records and those with a finding, and for the time before those from the history."""
        wanted = wanted_by(cases)
        found = (
            [flows_among(pl.concat([*self._recent, *self._suspect]), wanted)] if self._recent or self._suspect else []
        )
        first_time = wanted.filter(~pl.col("id").is_in(list(self._sampled)))
        if first_time.height and self._records > sum(part.height for part in self._recent):
            since, until = first_time["since"].min(), first_time["until"].max()
            assert isinstance(since, datetime) and isinstance(until, datetime)
            examples = history.examples_of(self.store, first_time["host"].explode().unique(), since, until)
            found += [] if examples is None else [flows_among(examples, first_time)]
        self._sampled = {*self._sampled, *wanted["id"]} if len(self._sampled) < _MOST_SUSPECT_FLOWS else set()
        if not found:
            return {}
        return {
            id_: flows
            for (id_,), flows in sample_of(pl.concat(found)).partition_by("id", as_dict=True, include_key=False).items()
        }

    def beat(self, force: bool = False) -> None:
        """Tells the console that this run is alive."""
        if force or time.monotonic() >= self._next_heartbeat:
            runs.note_status(self.store, self.run, self.status)
            self._next_heartbeat = time.monotonic() + runs.HEARTBEAT_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.status.ended_at = time.time()
        if error is None:
            self.beat(force=True)
            return
        self.status.failure = str(error) if isinstance(error, FlowvaneError | OSError) else type(error).__name__
        with suppress(sqlite3.Error):  # The store may be what has failed.
            self.beat(force=True)


def _joining_small(parts: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """A follower's batches are of a few records each."""
    large = list(takewhile(lambda part: part.height * _MOST_PARTS >= 4 * _RECENT_RECORDS, parts))
    return [*large, detached(pl.concat(parts[len(large) :]))]


def _few_of_each(records: pl.DataFrame) -> pl.DataFrame:
    place = pl.int_range(pl.len()).over("host", pl.col("time").dt.truncate("1h"))
    return detached(records.filter(place < MOST_FLOWS))
