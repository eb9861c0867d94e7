"""What one batch adds to the history. It depends on no other batch, so any thread or worker can make it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import polars as pl

from flowvane.history import channels
from flowvane.history.channels import ANSWERS, CHANNELS, SESSIONS
from flowvane.history.name_batch import NameBatch
from flowvane.history.tables import Table
from flowvane.schema.names import DNS, SEEN_IN


@dataclass
class Digest:
    parts: list[tuple[str, pl.DataFrame]] = field(default_factory=list)
    """Each with the name of its table."""
    contact_times: pl.DataFrame | None = None
    has_lookups: bool = False
    has_response_codes: bool = False

    def add(self, table: Table, rows: pl.DataFrame) -> None:
        self.parts.append((table.name, table.part_of(rows)))

    def add_calls(self, calls: pl.LazyFrame) -> None:
        part, self.contact_times = channels.summed(calls)
        self.parts.append((CHANNELS.name, part))


@dataclass(frozen=True)
class Digester:
    tables: Collection[Table]
    name_takers: Sequence[Callable[[NameBatch, Digest], None]] = ()
    """Each adds the rows of its own tables."""

    def of_connections(self, connections: pl.DataFrame) -> Digest:
        digest = Digest()
        for table in self.tables:
            if table.rows_of and (rows := table.rows_of(connections)).height:
                digest.add(table, rows)
        if self._has(CHANNELS):
            digest.add_calls(channels.calls_in(connections))
        if self._has(SESSIONS):
            digest.add(SESSIONS, channels.sessions_in(connections))
        return digest

    def of_names(self, events: pl.DataFrame) -> Digest:
        """From `name_events_of`."""
        names = NameBatch(events)
        digest = Digest(has_lookups=DNS in events[SEEN_IN], has_response_codes=events["response_code"].count() > 0)
        if self._has(CHANNELS):
            digest.add_calls(channels.name_calls_in(names.public))
            digest.add(ANSWERS, channels.answers_in(names.public))
        for take in self.name_takers:
            take(names, digest)
        return digest

    def _has(self, table: Table) -> bool:
        """By name, as a worker has copies."""
        return any(each.name == table.name for each in self.tables)
