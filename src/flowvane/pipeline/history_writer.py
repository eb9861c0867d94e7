"""Sums up records by the hour and writes them to a store, on threads of its own."""

from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

from flowvane.compute.frames import used_up
from flowvane.errors import notices
from flowvane.history.connections import HAS_A_CLOCK
from flowvane.history.contacts import BY_DESTINATION, BY_HOST, DAY, callers_in, contacts_in
from flowvane.store import history
from flowvane.store.database import Store, open_store
from flowvane.store.layers import add_layers, layers_of, remove_layers

_RECORDS_SUMMED_AT_ONCE = 100_000
_RECORDS_OF_A_LAYER = 800_000
_MOST_WAITING_SUMS = 4


class HistoryWriter:
    def __init__(self, store: Store, run: int) -> None:
        self._store, self._run = store, run
        self._summer, self._writer = (ThreadPoolExecutor(1, thread_name_prefix="flowvane-store") for _ in range(2))
        self._position = self._records = 0
        """How many records were read before those that wait, and with them."""
        self._unsummed: dict[bool, list[pl.DataFrame]] = {False: [], True: []}
        """By whether they are name events."""
        self._summed: list[Future[pl.DataFrame]] = []
        self._writing: Future[None] | None = None
        self._days: set[int] = set()
        self._has_told_of_age = False

    def resume(self, position: int) -> None:
        """What came after this many records will be read again."""
        self._position = self._records = position
        remove_layers(self._store, "run = ? AND position >= ?", self._run, position)

    def add(self, records: pl.DataFrame, records_read: int, log_time: float) -> None:
        self._records += records_read
        has_names = "answers" in records.columns
        self._unsummed[has_names].append(records)
        if sum(part.height for part in self._unsummed[has_names]) >= _RECORDS_SUMMED_AT_ONCE:
            self._sum_up(has_names)
        if self._records - self._position >= _RECORDS_OF_A_LAYER:
            self.end_layer(log_time)

    def end_layer(self, log_time: float) -> None:
        for has_names in self._unsummed:
            self._sum_up(has_names)
        if self._summed:
            self._wait()
            self._writing = self._writer.submit(self._write, self._summed, self._position, log_time)
        self._summed, self._position = [], self._records

    def flush(self, log_time: float) -> None:
        self.end_layer(log_time)
        self._wait()

    def tidy(self, is_finished: bool) -> None:
        """After `flush`. A follower calls it only after a checkpoint, as what is merged cannot be taken back."""
        if self._days:
            history.tidy(self._store, sorted(self._days), self._run if is_finished else None)
            self._days = set()

    def close(self) -> None:
        for pool in (self._summer, self._writer):
            pool.shutdown()

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _sum_up(self, has_names: bool) -> None:
        if parts := self._unsummed[has_names]:
            self._unsummed[has_names] = []
            if len(self._summed) >= _MOST_WAITING_SUMS:
                self._summed[-_MOST_WAITING_SUMS].result()
            records = pl.concat(parts)
            self._summed.append(self._summer.submit(lambda: contacts_in(records.filter(HAS_A_CLOCK), self._run)))

    def _write(self, summed: list[Future[pl.DataFrame]], position: int, log_time: float) -> None:
        contacts = used_up(pl.concat(summed.pop().result() for _ in range(len(summed))), pl.Series.rechunk)
        with open_store(self._store.path) as store:
            count, contacts = contacts.height, contacts.filter(history.expire(store, log_time) <= DAY)
            if 2 * contacts.height < count and not self._has_told_of_age:
                self._has_told_of_age = True
                notices.info(
                    f"the store keeps the hosts' history of its latest {history.days_kept(store)} days, and some of "
                    "these flows are older; see --history-days"
                )
            layers = layers_of(BY_HOST, contacts) + layers_of(BY_DESTINATION, callers_in(contacts))
            add_layers(store, layers, position)
        self._days.update(layer.day for layer in layers)
