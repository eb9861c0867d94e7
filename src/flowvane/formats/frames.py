"""Tables that callers hold in memory."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from flowvane.errors import InputError
from flowvane.formats.columns import find, is_selector, tidy_names

_PIECE_CELLS, _PIECE_ROWS = 4_000_000, 131_072


def is_frame(flows: object) -> bool:
    return isinstance(flows, pl.DataFrame | pl.LazyFrame) or hasattr(flows, "iloc")


def to_polars(flows: Any) -> pl.DataFrame:
    if isinstance(flows, pl.LazyFrame):
        flows = flows.collect()
    if isinstance(flows, pl.DataFrame):
        if any(map(is_selector, flows.columns)):
            return pl.DataFrame(
                [column.alias(name) for column, name in zip(flows, tidy_names(flows.columns), strict=True)]
            )
        return flows
    if flows.ndim != 2:
        raise InputError("flows must be a table, not a single pandas column or row")
    names = tidy_names(map(str, flows.columns))
    return pl.DataFrame([_from_pandas(name, column) for name, (_, column) in zip(names, flows.items(), strict=True)])


def without(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    """`drop`, without the query planner, which takes long over a frame of many chunks."""
    return pl.DataFrame([column for column in frame if column.name not in names])


def spelled_like(first: pl.DataFrame, frame: pl.DataFrame) -> pl.DataFrame:
    """Files may spell one column in different ways."""
    lacking = [name for name in first.columns if name not in frame.columns]
    others = [name for name in frame.columns if name not in first.columns]
    return frame.rename({other: name for name in lacking if (other := find(others, name))})


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """One below the other, with the columns and types of them all."""
    alike = all(frame.schema == frames[0].schema for frame in frames[1:])
    return pl.concat(frames, how="vertical" if alike else "diagonal_relaxed", rechunk=False)


def in_pieces(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Cut at fixed counts, so that no sum depends on how the flows were divided into files."""
    waiting: list[pl.DataFrame] = []
    shape, held = None, 0
    for batch in batches:
        shape = batch.clear() if shape is None else shape
        size = min(_PIECE_ROWS, _PIECE_CELLS // shape.width)
        waiting.append(spelled_like(shape, batch))
        if (held := held + batch.height) >= size:
            flows, held = stacked(waiting), held % size
            yield from flows[: flows.height - held].iter_slices(size)
            waiting = [flows[flows.height - held :]]
    if held:
        yield stacked(waiting)


def _from_pandas(name: str, column: Any) -> pl.Series:
    # pl.from_pandas needs pyarrow, and refuses the mixed columns that pandas.read_csv makes of '52.5 M'.
    if column.dtype.kind == "M":
        times = column.dt.tz_convert(None) if column.dt.tz else column
        return pl.Series(name, times.to_numpy("datetime64[us]")).dt.replace_time_zone("UTC" if column.dt.tz else None)
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(np.float64, na_value=np.nan) if column.hasnans else column.to_numpy()
        return pl.Series(name, numbers, nan_to_null=True)
    codes, values = column.factorize()
    return pl.Series(name, [*map(str, values), None], pl.String).gather(codes)
