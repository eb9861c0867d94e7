"""What the store knows of a host or a destination, and for how long."""

import time
from collections.abc import Sequence
from datetime import datetime

import polars as pl

from flowvane.errors import FlowvaneError
from flowvane.history.contacts import BY_DESTINATION, BY_HOST, examples_in, keys_of, with_names, zone_of
from flowvane.reputation.domains import IS_ADDRESS
from flowvane.store.database import Store, time_of
from flowvane.store.layers import merge_small_layers, remove_layers, rows_with, settle

HISTORY_DAYS = 30
_DAY = 86_400
_DAYS_KEPT, _LATEST_DAY = "history_days", "latest_day"
_MOST_LAYERS_OF_A_PAST_DAY = 3
_LEAST_SHARE_TO_SETTLE = 0.25


def contacts_of(store: Store, host: str) -> pl.DataFrame | None:
    """A row for each `hour`, `peer`, `port`, `protocol`, `seen_in` and `name`, or None if it has spoken to nobody.

    Each has its `flows`, how many `failed`, `bytes_sent`, `bytes_received`, `first_seen` and `last_seen`. The flows of
    rows that are not seen in `conn` are look-ups and requests, which have their connections too.
    """
    rows = rows_with(store, BY_HOST, keys_of(pl.Series([host])).to_list())
    contacts = None if rows is None else rows.filter(host=host).drop("^example_.*$").collect()
    return None if contacts is None or contacts.is_empty() else with_names(contacts)


def callers_of(store: Store, destination: str) -> pl.DataFrame | None:
    """Of an address, or of a name with those under it: rows like those of `contacts_of`, by `host` and day."""
    name = pl.col("name")
    subject = pl.when(name.str.contains(IS_ADDRESS)).then(name).otherwise(zone_of(name))
    asked = pl.DataFrame({"name": [destination]})
    rows = rows_with(store, BY_DESTINATION, keys_of(asked.select(subject).to_series()).to_list())
    if rows is None:
        return None
    is_wanted = (pl.col("peer") == destination) | (name == destination) | name.str.ends_with(f".{destination}")
    callers = rows.filter(is_wanted).drop("key", "run").collect()
    return callers if callers.height else None


def examples_of(store: Store, hosts: pl.Series, since: datetime, until: datetime) -> pl.DataFrame | None:
    """The largest flow of each hour of each of these hosts' pairs."""
    rows = rows_with(
        store, BY_HOST, keys_of(hosts).to_list(), (day_of(since.timestamp()), day_of(until.timestamp())), False
    )
    return None if rows is None else examples_in(rows.drop("answers").collect())


def span_of(store: Store) -> tuple[datetime, datetime] | None:
    """The start of its first day, and the end of its last."""
    first, last = store.run("SELECT min(day), max(day) FROM layers WHERE ledger = ?", BY_HOST.name).fetchone()
    return None if first is None else (time_of(first * _DAY), time_of((last + 1) * _DAY))


def days_before(store: Store, moment: datetime) -> int:
    """How many days in a row have history, up to the one before this."""
    day = day_of(moment.timestamp())
    select = "SELECT DISTINCT day FROM layers WHERE ledger = ? AND day < ? ORDER BY day DESC"
    return sum(each == day - back for back, each in enumerate(store.column(select, BY_HOST.name, day), 1))


def day_of(second: float) -> int:
    return int(second // _DAY)


def days_kept(store: Store) -> int:
    return store.setting(_DAYS_KEPT) or HISTORY_DAYS


def keep_days(store: Store, days: int) -> None:
    """The store remembers it, so that no later run without the option cuts the history short."""
    if days < 1:
        raise FlowvaneError(f"--history-days is {days}; give 1 or more")
    store.set(_DAYS_KEPT, days)


def expire(store: Store, log_time: float) -> int:
    """Returns the first day that is kept. Days count by the logs' own times, so that old logs can be hunted in."""
    with store.transaction():
        latest = max(store.setting(_LATEST_DAY) or 0, day_of(min(log_time, time.time())))
        store.set(_LATEST_DAY, latest)
        remove_layers(store, "day < ?", latest - days_kept(store))
    return latest - days_kept(store)


def tidy(store: Store, days: Sequence[int], finished_run: int | None = None) -> None:
    """Keeps the layers of these days few. A `finished_run` may have read again what the store had."""
    for ledger in (BY_HOST, BY_DESTINATION):
        for day in days:
            select = "SELECT total(height) FROM layers WHERE ledger = ? AND day = ?"
            whole = store.value(select, ledger.name, day)
            own = store.value(f"{select} AND run = ?", ledger.name, day, finished_run)
            if _LEAST_SHARE_TO_SETTLE * whole <= own < whole:
                settle(store, ledger, day)
            else:
                merge_small_layers(store, ledger, day)
        # A follower, or a run every few minutes, leaves a day in many layers. Late flows have come by now.
        untidy = (
            "SELECT day FROM layers WHERE ledger = ? AND day < ? GROUP BY day HAVING count(run) < count(*) "
            "OR count(DISTINCT run) > 1 AND count(*) > 2 OR count(*) > ? AND max(run) IS NOT ? LIMIT 1"
        )
        before = (store.setting(_LATEST_DAY) or 0) - 1
        for day in store.column(untidy, ledger.name, before, _MOST_LAYERS_OF_A_PAST_DAY, finished_run):
            settle(store, ledger, day)
