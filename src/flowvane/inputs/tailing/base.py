"""What every feed offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import NamedTuple

import polars as pl

from flowvane.errors import notices
from flowvane.inputs.options import ReadOptions
from flowvane.inputs.stats import INTERIM, ReadStats
from flowvane.inputs.tailing.checkpoint import Checkpoint
from flowvane.schema.names import holds_names

POLL_SECONDS = 0.1
"""How long to wait after a poll that found nothing. Feeds measure time in polls, which no clock step can upset."""

NO_FLOWS_AFTER_POLLS = 30
"""A feed that has given no flow by then says so."""

Check = Callable[[ReadStats, pl.DataFrame], None]
"""It may refuse a batch of flows by raising InputError."""


class Records(NamedTuple):
    """Flows, one-way records that have yet to be paired or, under `with_names`, interim rows or name events."""

    frame: pl.DataFrame
    one_way: bool
    has_answers_apart: bool = False
    """See `ReadStats.logs_answers_apart`."""

    @property
    def are_flows(self) -> bool:
        return not holds_names(self.frame) and INTERIM not in self.frame.columns


def records_in(batch: pl.DataFrame, stats: ReadStats) -> list[Records]:
    """What a reader gave, in batches of one kind each. None of them is empty."""
    if holds_names(batch):
        parts = [Records(batch, one_way=False, has_answers_apart=stats.logs_answers_apart)]
    elif INTERIM in batch.columns:
        # A connection that is still open will be written again when it ends, and counts then.
        is_interim = pl.col(INTERIM).fill_null(False)
        parts = [
            Records(batch.filter(~is_interim).drop(INTERIM), stats.one_way),
            Records(batch.filter(is_interim), False),
        ]
    else:
        parts = [Records(batch, stats.one_way)]
    return [part for part in parts if part.frame.height]


def ends_in(columns: Collection[str]) -> pl.Expr:
    """When records with these columns ended, in epoch seconds."""
    start = pl.col("time").to_physical() / 1e6
    return start + pl.col("duration").fill_null(0) if "duration" in columns else start


class Tally:
    """What a feed has left out. Each kind of notice is given once, as a follower runs for months."""

    def __init__(self) -> None:
        self.skipped = 0
        self._told: set[str] = set()

    def skip(self, name: str, records: int) -> None:
        if records:
            self.skipped += records
            message = f"{name}: skipping malformed records; they are counted in the summary and the metrics"
            self.tell(message, topic="malformed")

    def note(self, stats: ReadStats) -> None:
        for kind in stats.notes:
            self.tell(f"{stats.name}: not flows: {kind}", topic=kind)

    def tell(self, message: str, topic: str | None = None) -> None:
        topic = topic or message
        if topic not in self._told:
            self._told.add(topic)
            notices.warning(message)


class Feed(ABC):
    blocks_its_writer = False
    """Whether the sensor has to wait if it is not read."""

    def __init__(self, options: ReadOptions, check: Check) -> None:
        self.options = options
        self.check = check
        self.tally = Tally()
        self.busy = False
        """Whether the last poll found anything."""
        self.ended = False
        """Whether nothing more can come, which only a pipe can tell."""

    @property
    def skipped(self) -> int:
        return self.tally.skipped

    @abstractmethod
    def poll(self) -> list[pl.DataFrame]:
        """The flows that have come since the last poll.

        Under `with_names`, other batches hold name events, and others the INTERIM rows of open connections.
        """

    @abstractmethod
    def flush(self) -> list[pl.DataFrame]:
        """The flows that still wait for their other direction. Call it when no later run will go on."""

    @abstractmethod
    def checkpoint(self) -> Checkpoint:
        """Where another run would go on."""

    @abstractmethod
    def close(self) -> None:
        """Let go of all open files."""
