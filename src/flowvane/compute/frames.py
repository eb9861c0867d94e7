"""Cutting, joining and copying Polars frames."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl

from flowvane.compute.threads import in_order

_BATCH_CELLS = 4_000_000  # rows times columns, so that a wide table gets shorter batches
_BATCH_ROWS = 131_072
_FEWEST_ROWS_FOR_THREADS = 200_000


def without(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    """`drop`, without the query planner, which takes long over a frame of many chunks."""
    return pl.DataFrame([column for column in frame if column.name not in names])


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """One below the other, with the columns and types of them all."""
    alike = all(frame.schema == frames[0].schema for frame in frames[1:])
    return pl.concat(frames, how="vertical" if alike else "diagonal_relaxed", rechunk=False)


def runs_of(frame: pl.DataFrame, keys: pl.Series) -> Iterator[tuple[Any, pl.DataFrame]]:
    """Each run of rows with the same key, after that key."""
    start = 0
    for rows, key in keys.rle().struct.unnest().rows():
        yield key, frame.slice(start, rows)
        start += rows


def rebatched(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same rows in batches of one size, so that no sum depends on how the flows were divided into files."""
    waiting: list[pl.DataFrame] = []
    size = waiting_rows = 0
    for batch in batches:
        size = size or min(_BATCH_ROWS, _BATCH_CELLS // batch.width)
        waiting.append(batch)
        waiting_rows += batch.height
        if waiting_rows >= size:
            flows = stacked(waiting)
            waiting_rows %= size
            cut = flows.height - waiting_rows
            yield from flows[:cut].iter_slices(size)
            waiting = [flows[cut:]]
    if waiting_rows:
        yield stacked(waiting)


def as_parquet(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer, compression="lz4", statistics=False)
    return buffer.getvalue()


def detached(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy. Strings point into their whole batch, which a few kept rows would otherwise keep alive."""
    return pl.read_parquet(as_parquet(frame))


def used_up(frame: pl.DataFrame, change: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    """With each column changed. It empties `frame` as it goes, so that a large one is never in memory twice."""
    spread = in_order if frame.height >= _FEWEST_ROWS_FOR_THREADS else map
    columns = {name: frame.drop_in_place(name) for name in frame.columns}
    return pl.DataFrame(list(spread(lambda name: change(columns.pop(name)), list(columns))))


def with_own_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Like `detached`, but far quicker, for a flat frame that is no slice of another. It uses the frame up."""
    return used_up(frame, lambda column: (column + "" if column.dtype == pl.String else column).rechunk())
