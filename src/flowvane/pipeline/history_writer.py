"""Sums up records by the hour and writes them to a store. The work runs beside the engine, on a thread of its own."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

from flowvane.errors import notices
from flowvane.history.connections import HAS_A_CLOCK
from flowvane.history.contacts import BY_DESTINATION, BY_HOST, DAY, callers_in, contacts_in
from flowvane.store import history
from flowvane.store.database import Store
from flowvane.store.layers import Layer, add_layers, layers_of, remove_layers

_RECORDS_SUMMED_AT_ONCE = 200_000
_RECORDS_OF_A_LAYER = 800_000
_MOST_WAITING_TASKS = 4


class HistoryWriter:
    def __init__(self, store: Store, run: int) -> None:
        self._store, self._run = store, run
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="flowvane-store")
        self._position = self._records = 0
        """How many records were read before those that wait, and with them."""
        self._unsummed: dict[bool, list[pl.DataFrame]] = {False: [], True: []}
        """By whether they are name events."""
        self._summed: list[Future[pl.DataFrame]] = []
        self._tasks: deque[Future] = deque()
        self._unwritten: deque[tuple[int, Future[list[Layer]]]] = deque()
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
        while len(self._tasks) > _MOST_WAITING_TASKS:
            self._tasks.popleft().result()
        self._write(waits=False)

    def flush(self, log_time: float) -> None:
        self.end_layer(log_time)
        self._write(waits=True)
        self._tasks.clear()

    def tidy(self, is_finished: bool) -> None:
        """A follower calls it only after a checkpoint, as what is merged can no longer be taken back."""
        if self._days:
            history.tidy(self._store, sorted(self._days), self._run if is_finished else None)
            self._days = set()

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _sum_up(self, has_names: bool) -> None:
        if parts := self._unsummed[has_names]:
            self._unsummed[has_names] = []
            self._summed.append(
                self._worker.submit(lambda: contacts_in(pl.concat(parts).filter(HAS_A_CLOCK), self._run))
            )
            self._tasks.append(self._summed[-1])

    def end_layer(self, log_time: float) -> None:
        for has_names in self._unsummed:
            self._sum_up(has_names)
        if self._summed:
            first_day = history.expire(self._store, log_time)
            layers = self._worker.submit(self._layers, self._summed, first_day, history.days_kept(self._store))
            self._unwritten.append((self._position, layers))
            self._tasks.append(layers)
        self._summed, self._position = [], self._records

    def _layers(self, summed: list[Future[pl.DataFrame]], first_day: int, days_kept: int) -> list[Layer]:
        everything = pl.concat(each.result() for each in summed)
        contacts = everything.filter(first_day <= DAY)
        if 2 * contacts.height < everything.height and not self._has_told_of_age:
            self._has_told_of_age = True
            notices.info(
                f"the store keeps the hosts' history of its latest {days_kept} days, and some of these flows are "
                "older; see --history-days"
            )
        return layers_of(BY_HOST, contacts) + layers_of(BY_DESTINATION, callers_in(contacts))

    def _write(self, waits: bool) -> None:
        while self._unwritten and (waits or self._unwritten[0][1].done()):
            position, layers = self._unwritten.popleft()
            add_layers(self._store, layers.result(), position)
            self._days.update(layer.day for layer in layers.result())
