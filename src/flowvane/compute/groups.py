"""Merges the rows that have equal keys, and leaves the rest where they are.

Most rows have no equal, and most of their bytes are text. To filter text in order is many times as fast as to gather it
in the order of a `group_by`.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from flowvane.compute.frames import used_up
from flowvane.compute.kernels import kernel
from flowvane.compute.vectors import prefetch

Fold = Literal["sum", "min", "max"]

_UFUNCS = {"sum": np.add, "min": np.fmin, "max": np.fmax}
_ROWS_AHEAD = 8


class Groups(NamedTuple):
    leaders: np.ndarray
    """For each row, the one that stands for its group."""
    is_leader: np.ndarray

    @classmethod
    def of(cls, hashes: pl.Series, order: pl.Series | None = None) -> "Groups":
        """A group's leader is its least row by `order`, and among equals its first."""
        ranks = np.zeros(len(hashes)) if order is None else order.to_physical().cast(pl.Float64).to_numpy()
        leaders = _leaders(hashes.to_numpy(writable=True), np.require(ranks, requirements="W"))
        return cls(leaders, leaders == np.arange(len(leaders)))

    @property
    def places(self) -> np.ndarray:
        """Each row's place among the merged ones."""
        return (self.is_leader.cumsum(dtype=np.int32) - 1)[self.leaders]

    def merged(self, rows: pl.DataFrame, folds: Mapping[str, Fold]) -> pl.DataFrame:
        """The leaders, in which these columns take in their whole group, and keep their types. It uses `rows` up."""
        followers = np.flatnonzero(~self.is_leader)
        if not len(followers):
            return rows
        places, is_leader = self.places, pl.Series(self.is_leader)
        into = places[followers]

        def merge(column: pl.Series) -> pl.Series:
            fold, dtype = folds.get(column.name), column.dtype
            if fold is None:
                return column.filter(is_leader)
            assert fold != "sum" or dtype != pl.Boolean
            if column.has_nulls() or not (dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean):
                grouped = pl.LazyFrame({"place": places, "value": column}).group_by("place")
                return grouped.agg(_folded(pl.col("value"), fold)).sort("place").collect()["value"].alias(column.name)
            values = column.to_physical().to_numpy()
            totals = values[self.is_leader]
            _UFUNCS[fold].at(totals, into, values[followers])
            return pl.Series(column.name, totals).cast(dtype)

        return used_up(rows, merge)


def _folded(column: pl.Expr, fold: Fold) -> pl.Expr:
    return pl.when(column.count() > 0).then(column.sum()) if fold == "sum" else getattr(column, fold)()


@kernel
def _leaders(hashes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    count = len(hashes)
    size = 16
    while size < 2 * count:
        size *= 2
    mask, shift = np.uint64(size - 1), np.uint64(32)
    slots = np.full(size, -1, np.int32)
    leaders = np.empty(count, np.int32)
    for row in range(count):
        if row + _ROWS_AHEAD < count:
            prefetch(slots, np.int64((hashes[row + _ROWS_AHEAD] ^ hashes[row + _ROWS_AHEAD] >> shift) & mask))
        slot = (hashes[row] ^ hashes[row] >> shift) & mask
        while slots[slot] >= 0 and hashes[slots[slot]] != hashes[row]:
            slot = (slot + np.uint64(1)) & mask
        if slots[slot] < 0 or ranks[row] < ranks[slots[slot]]:
            slots[slot] = row
        leaders[row] = slot
    for row in range(count):
        leaders[row] = slots[leaders[row]]
    return leaders


def hashed(rows: pl.DataFrame, *columns: str) -> pl.Series:
    """To compare within one run. It must not be stored, as it differs between versions of Polars."""
    return rows.select(columns).hash_rows()


def are_among(hashes: pl.Series, others: pl.Series) -> pl.Series:
    return places_among(hashes, others).is_not_null()


def places_among(hashes: pl.Series, others: pl.Series, order: pl.Series | None = None) -> pl.Series:
    """For each, the place of the equal one among the `others` that is least by `order`, or null."""
    if order is not None:
        order = pl.concat([order.cast(pl.Float64), pl.repeat(np.inf, len(hashes), eager=True)])
    places = pl.Series(Groups.of(pl.concat([others, hashes]), order).leaders[len(others) :])
    return places.set(places >= len(others), None)
