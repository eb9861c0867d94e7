"""Keeps the rows of a ledger. A row of SQL for each would take longer than finding the incidents does.

A day has some layers, each written at once. A layer is sorted by `key` and cut into pages of Parquet, so that one host
or destination is on a page or two of each.
"""

import io
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from flowvane.history.contacts import DAY, Ledger
from flowvane.store.database import Store, as_json
from flowvane.store.states import AMONG

_LAYERS_MERGED_AT_ONCE = 6
_ALIKE_IN_HEIGHT = 4


class Layer(NamedTuple):
    ledger: Ledger
    day: int
    run: int | None
    """None where it has rows of several."""
    height: int
    pages: list[tuple[int, int, bytes]]
    """The lowest and the highest key of each, and its rows."""


def layers_of(ledger: Ledger, rows: pl.DataFrame) -> list[Layer]:
    """One for each day. The rows have their `run`."""
    if rows.is_empty():
        return []
    rows = rows.rechunk()  # To gather text from several chunks takes five times as long.
    if "key" not in rows.columns:
        rows = rows.with_columns(ledger.keys_in(rows))
    order = pl.DataFrame([rows.select(DAY).to_series(), rows["key"]]).with_row_index().sort("key")
    layers = []
    for (day,), places in order.partition_by("day", as_dict=True).items():
        own = rows[places["index"]]
        run = own["run"][0] if own["run"].min() == own["run"].max() else None
        layers.append(Layer(ledger, day, run, own.height, list(map(_page, own.iter_slices(ledger.page_rows)))))
    return layers


def _page(rows: pl.DataFrame) -> tuple[int, int, bytes]:
    parquet = io.BytesIO()
    rows.write_parquet(parquet, compression="zstd", compression_level=1, statistics=False)
    return rows["key"][0], rows["key"][-1], parquet.getvalue()


def add_layers(store: Store, layers: Iterable[Layer], position: int = 0) -> None:
    """`position` is how many records the run had read before these."""
    with store.transaction():
        for ledger, day, run, height, pages in layers:
            insert = "INSERT INTO layers VALUES (NULL, ?, ?, ?, ?, ?)"
            number = store.insert(insert, ledger.name, day, run, position, height)
            store.connection.executemany("INSERT INTO pages VALUES (?, ?, ?, ?)", ((number, *page) for page in pages))


def remove_layers(store: Store, condition: str, *values: object) -> None:
    with store.transaction():
        store.run(f"DELETE FROM pages WHERE layer IN (SELECT number FROM layers WHERE {condition})", *values)
        store.run(f"DELETE FROM layers WHERE {condition}", *values)


def rows_with(
    store: Store, ledger: Ledger, keys: Sequence[int], days: tuple[int, int] = (-(2**31), 2**31), settles: bool = True
) -> pl.LazyFrame | None:
    """Those with these keys, from the first of the days to the last, or None where there is no page to look on."""
    pages = store.run(
        "SELECT day, run, parquet FROM layers CROSS JOIN pages ON layer = number WHERE ledger = ? "
        "AND day BETWEEN ? AND ? AND high >= ? AND low <= ? "
        "AND EXISTS (SELECT 1 FROM json_each(?) WHERE value BETWEEN low AND high)",
        *(ledger.name, *days, min(keys), max(keys), as_json(list(keys))),
    ).fetchall()
    runs: dict[int, set[int | None]] = {}
    for day, run, _ in pages:
        runs.setdefault(day, set()).add(run)
    is_mixed = {day: settles and (len(own) > 1 or None in own) for day, own in runs.items()}
    parts = []
    for mixed in set(is_mixed.values()):
        rows = pl.scan_parquet([parquet for day, _, parquet in pages if is_mixed[day] == mixed])
        rows = rows.filter(pl.col("key").is_in(keys) if len(keys) > 1 else pl.col("key") == keys[0])
        parts.append(ledger.settled(rows.collect()).lazy() if mixed else rows)
    return pl.concat(parts) if parts else None


def merge_small_layers(store: Store, ledger: Ledger, day: int) -> None:
    """As each row is merged only with as many others, it is written a few times in all."""
    layers = store.run("SELECT * FROM layers WHERE ledger = ? AND day = ? ORDER BY height", ledger.name, day).fetchall()
    alike, total = 0, 0
    for count, layer in enumerate(layers, 1):
        total += layer["height"]
        if count >= _LAYERS_MERGED_AT_ONCE and layer["height"] <= max(total / _ALIKE_IN_HEIGHT, ledger.page_rows):
            alike = count
    if alike:
        _rewrite(store, ledger, [layer["number"] for layer in layers[:alike]], settles=False)


def settle(store: Store, ledger: Ledger, day: int) -> None:
    """Makes one layer of a day's, without what several runs have read."""
    _rewrite(
        store, ledger, store.column("SELECT number FROM layers WHERE ledger = ? AND day = ?", ledger.name, day), True
    )


def _rewrite(store: Store, ledger: Ledger, numbers: list[int], settles: bool) -> None:
    with store.transaction(writes=False):
        pages = store.column(f"SELECT parquet FROM pages WHERE layer {AMONG}", as_json(numbers))
        position = store.value(f"SELECT min(position) FROM layers WHERE number {AMONG}", as_json(numbers))
    if not pages:
        return
    rows = pl.scan_parquet(pages).collect()
    rows = ledger.settled(rows) if settles else ledger.summed_unless_settled(rows)
    layers = layers_of(ledger, rows)
    with store.transaction():
        # Another process may have rewritten some meanwhile.
        if store.value(f"SELECT count(*) FROM layers WHERE number {AMONG}", as_json(numbers)) == len(numbers):
            remove_layers(store, f"number {AMONG}", as_json(numbers))
            add_layers(store, layers, position)
