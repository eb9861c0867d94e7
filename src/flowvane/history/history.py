"""All that the detections can look back on."""

from collections.abc import Iterable, Mapping

import polars as pl

from flowvane.compute.frames import stacked
from flowvane.history import channels
from flowvane.history.channels import ANSWERS, CHANNELS, SESSIONS
from flowvane.history.contact_times import ContactTimes
from flowvane.history.destinations import Destinations
from flowvane.history.name_batch import NameBatch
from flowvane.history.naming import routes_of
from flowvane.history.tables import GrowingTable, Table
from flowvane.history.windows import Windows
from flowvane.schema.names import DNS, SEEN_IN

_CONTACT_TIMES = "contact_times"
_CALLS_SUMMED_AT_ONCE = 300_000
_CONNECTIONS_SUMMED_AT_ONCE = 100_000
_MOST_SMALL_BATCHES = 200
_MOST_WAITING_BATCHES = 20  # Each keeps the text of its whole batch in memory.


class History:
    """The running counts, and those tables that are asked for: each costs time and memory."""

    def __init__(self, tables: Iterable[Table] = (), known_destinations: pl.DataFrame | None = None) -> None:
        self.windows = Windows()
        self.contact_times = ContactTimes()
        self.has_lookups = self.has_response_codes = False
        """In this run."""
        self._tables = {table: GrowingTable(table) for table in tables}
        if CHANNELS in self._tables:
            self._tables[ANSWERS] = GrowingTable(ANSWERS)
        self._known_destinations = known_destinations
        self._destinations: Destinations | None = None
        self._is_stale = False
        self._calls: list[pl.DataFrame] = []
        self._connections: list[pl.DataFrame] = []

    def adopt(self, other: "History") -> None:
        """Takes over the further tables of an empty history, and what its model knows."""
        self._tables = other._tables | self._tables
        if other._known_destinations is not self._known_destinations:
            self._known_destinations, self._is_stale = other._known_destinations, True

    def record(self, connections: pl.DataFrame) -> None:
        if any(table.rows_of for table in self._tables):
            self._record_connections(connections)
        if CHANNELS in self._tables:
            self._record_calls(channels.calls_in(connections))
        self.record_sessions(connections)

    def _record_connections(self, connections: pl.DataFrame) -> None:
        """A follower's batches are too small to be worth a query each."""
        waiting = self._connections
        waiting.append(connections)
        if sum(each.height for each in waiting) >= _CONNECTIONS_SUMMED_AT_ONCE or len(waiting) >= _MOST_SMALL_BATCHES:
            self._sum_up_connections()

    def _sum_up_connections(self) -> None:
        if self._connections:
            connections, self._connections = stacked(self._connections), []
            for table, growing in self._tables.items():
                if table.rows_of and (rows := table.rows_of(connections)).height:
                    growing.add(rows)

    def record_sessions(self, connections: pl.DataFrame) -> None:
        """This alone is for connections that are still open, and so will come again."""
        if SESSIONS in self._tables:
            self.add(SESSIONS, channels.sessions_in(connections))

    def record_names(self, names: NameBatch) -> None:
        self.has_lookups = self.has_lookups or DNS in names.events[SEEN_IN]
        self.has_response_codes |= names.events["response_code"].count() > 0
        if CHANNELS in self._tables:
            self._record_calls(channels.name_calls_in(names.public))
            self.add(ANSWERS, channels.answers_in(names.public))

    def _record_calls(self, calls: pl.LazyFrame) -> None:
        """A batch seldom has a channel twice, so it pays to sum up several at once."""
        self._calls.append(calls.collect())
        self._is_stale = True
        if (
            sum(each.height for each in self._calls) >= _CALLS_SUMMED_AT_ONCE
            or len(self._calls) >= _MOST_WAITING_BATCHES
        ):
            self._sum_up_calls()

    def _sum_up_calls(self) -> None:
        if self._calls:
            rows, times = channels.summed(pl.concat(self._calls, how="vertical_relaxed").lazy())
            self._calls = []
            self.add(CHANNELS, rows)
            self.contact_times.add(times)

    def add(self, table: Table, rows: pl.DataFrame) -> None:
        self._tables[table].add(rows)
        self._is_stale = True

    def _catch_up(self, table: Table) -> None:
        if table is CHANNELS:
            self._sum_up_calls()
        elif table.rows_of:
            self._sum_up_connections()

    def has(self, table: Table) -> bool:
        self._catch_up(table)
        return table in self._tables and not self._tables[table].is_unused

    def read(self, table: Table, where: pl.Expr | None = None) -> pl.DataFrame:
        """A condition on the table's keys, such as on `hour` or `host`, saves merging all the other rows."""
        self._catch_up(table)
        return self._tables[table].rows(where)

    def destinations(self, may_be_stale: bool = False) -> Destinations:
        """It needs CHANNELS."""
        if self._destinations is None or (self._is_stale and not may_be_stale):
            answers = self.read(ANSWERS) if self.has(ANSWERS) else channels.NO_ANSWERS
            self._destinations = Destinations(routes_of(self.read(CHANNELS), answers), self._known_destinations)
            self._is_stale = False
        return self._destinations

    def snapshot(self) -> dict[str, pl.DataFrame]:
        """The tables by name, for `merge`."""
        self._sum_up_calls()
        self._sum_up_connections()
        tables = {table.name: growing.rows() for table, growing in self._tables.items() if not growing.is_unused}
        return tables | ({_CONTACT_TIMES: self.contact_times.rows()} if self.has(CHANNELS) else {})

    def merge(self, snapshot: Mapping[str, pl.DataFrame]) -> None:
        """Add the tables of an earlier run, or of another part of the input."""
        for table in self._tables:
            if table.name in snapshot:
                self.add(table, snapshot[table.name])
        if _CONTACT_TIMES in snapshot:
            self.contact_times.add(snapshot[_CONTACT_TIMES])
