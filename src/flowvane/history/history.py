"""All that the detections can look back on."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import polars as pl

from flowvane.compute.frames import stacked
from flowvane.history import channels
from flowvane.history.channels import ANSWERS, CHANNELS, SESSIONS
from flowvane.history.contact_times import ContactTimes
from flowvane.history.destinations import Destinations
from flowvane.history.digest import Digest, Digester
from flowvane.history.name_batch import NameBatch
from flowvane.history.naming import routes_of
from flowvane.history.tables import GrowingTable, Table
from flowvane.history.windows import Windows

_CONTACT_TIMES = "contact_times"
LARGE_BATCH = 20_000
"""Smaller ones, such as a follower's, are not worth their own queries, and wait for others."""
_MOST_WAITING_BATCHES = 200


class History:
    """The running counts, and those tables that are asked for: each costs time and memory."""

    def __init__(
        self,
        tables: Iterable[Table] = (),
        known_destinations: pl.DataFrame | None = None,
        name_takers: Sequence[Callable[[NameBatch, Digest], None]] = (),
    ) -> None:
        self.windows = Windows()
        self.contact_times = ContactTimes()
        self._has_lookups = self._has_response_codes = False
        wanted = list(dict.fromkeys(tables))
        self.digester = Digester([*wanted, ANSWERS] if CHANNELS in wanted else wanted, name_takers)
        self._tables = {table.name: GrowingTable(table) for table in self.digester.tables}
        self._known_destinations = known_destinations
        self._destinations: Destinations | None = None
        self._is_stale = False
        self._connections: list[pl.DataFrame] = []
        self._names: list[pl.DataFrame] = []

    def adopt(self, other: "History") -> None:
        """Goes on with the tables that an empty history was asked for, and with what its model knows."""
        self._catch_up()
        self.digester = other.digester
        self._tables = {name: self._tables.get(name, new) for name, new in other._tables.items()}
        if other._known_destinations is not self._known_destinations:
            self._known_destinations, self._is_stale = other._known_destinations, True

    @property
    def has_lookups(self) -> bool:
        """In this run."""
        self._catch_up()
        return self._has_lookups

    @property
    def has_response_codes(self) -> bool:
        self._catch_up()
        return self._has_response_codes

    def record(self, connections: pl.DataFrame) -> None:
        self._wait(self._connections, connections)

    def record_names(self, events: pl.DataFrame) -> None:
        self._wait(self._names, events)

    def _wait(self, waiting: list[pl.DataFrame], records: pl.DataFrame) -> None:
        waiting.append(records)
        self._is_stale = True
        if sum(each.height for each in waiting) >= LARGE_BATCH or len(waiting) >= _MOST_WAITING_BATCHES:
            self._catch_up()

    def _catch_up(self) -> None:
        for waiting, digest_of in (
            (self._connections, self.digester.of_connections),
            (self._names, self.digester.of_names),
        ):
            if waiting:
                self.absorb(digest_of(stacked(waiting).rechunk()))
                waiting.clear()

    def absorb(self, digest: Digest) -> None:
        for name, part in digest.parts:
            self._tables[name].add_part(part)
        if digest.contact_times is not None:
            self.contact_times.add(digest.contact_times)
        self._has_lookups |= digest.has_lookups
        self._has_response_codes |= digest.has_response_codes
        self._is_stale = True

    def record_sessions(self, connections: pl.DataFrame) -> None:
        """For connections that are still open, and so will come again."""
        if SESSIONS.name in self._tables:
            self.add(SESSIONS, channels.sessions_in(connections))

    def add(self, table: Table, rows: pl.DataFrame) -> None:
        self._tables[table.name].add(rows)
        self._is_stale = True

    def has(self, table: Table) -> bool:
        if table.name in self._tables and self._tables[table.name].is_unused:
            self._catch_up()
        return table.name in self._tables and not self._tables[table.name].is_unused

    def read(self, table: Table, where: pl.Expr | None = None) -> pl.DataFrame:
        """A condition on the table's keys, such as on `hour` or `host`, saves merging all the other rows."""
        self._catch_up()
        return self._tables[table.name].rows(where)

    def destinations(self, may_be_stale: bool = False) -> Destinations:
        """It needs CHANNELS."""
        if self._destinations is None or (self._is_stale and not may_be_stale):
            answers = self.read(ANSWERS) if self.has(ANSWERS) else channels.NO_ANSWERS
            self._destinations = Destinations(routes_of(self.read(CHANNELS), answers), self._known_destinations)
            self._is_stale = False
        return self._destinations

    def snapshot(self) -> dict[str, pl.DataFrame]:
        """The tables by name, for `merge`."""
        self._catch_up()
        tables = {name: growing.rows() for name, growing in self._tables.items() if not growing.is_unused}
        return tables | ({_CONTACT_TIMES: self.contact_times.rows()} if self.has(CHANNELS) else {})

    def merge(self, snapshot: Mapping[str, pl.DataFrame]) -> None:
        """Add the tables of an earlier run, or of another part of the input."""
        for table in self.digester.tables:
            if table.name in snapshot:
                self.add(table, snapshot[table.name])
        if _CONTACT_TIMES in snapshot:
            self.contact_times.add(snapshot[_CONTACT_TIMES])
