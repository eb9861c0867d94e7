"""Tables that merge: the rows are the same however the input was cut into batches, files or partitions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from flowvane.compute.frames import used_up, with_own_text
from flowvane.compute.groups import Fold, Groups, hashed

_MOST_PARTS = 100
_FEWEST_ROWS_TO_MERGE = 100_000


@dataclass(frozen=True, eq=False)
class Table:
    """Rows with equal `keys` merge into one, by the sum, the least or the greatest of each other column."""

    name: str
    keys: tuple[str, ...]
    sums: tuple[str, ...] = ()
    minima: tuple[str, ...] = ()
    maxima: tuple[str, ...] = ()
    earliest: tuple[str, ...] = ()
    """These come from the row with the least `first_seen`."""
    most_rows: int | None = None
    keep_highest: tuple[pl.Expr | str, ...] = ()
    """Past `most_rows`, the rows that are highest by these stay."""
    rows_of: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    """Makes its rows from connections. Without it, whoever needs the table fills it."""

    def merge(self, parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """A total of values that are all unknown is unknown, and not zero."""
        return self._within_limit(self.grouped(pl.concat(parts).clone())[0])

    def part_of(self, rows: pl.DataFrame) -> pl.DataFrame:
        """For `GrowingTable.add_part`."""
        return with_own_text(self.merge([rows]))

    def grouped(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, Groups]:
        """All the merged rows, and what each was made from. It uses `rows` up."""
        groups = Groups.of(hashed(rows, *self.keys), rows["first_seen"] if self.earliest else None)
        kinds: dict[Fold, tuple[str, ...]] = {"sum": self.sums, "min": self.minima, "max": self.maxima}
        folds = {name: fold for fold, names in kinds.items() for name in names}
        wanted = pl.DataFrame([rows.drop_in_place(name) for name in (*self.keys, *folds, *self.earliest)])
        return groups.merged(wanted, folds), groups

    def _within_limit(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.most_rows or rows.height <= self.most_rows:
            return rows
        by = [*self.keep_highest, *self.keys]
        criteria = rows.select(**{f"by {n}": each for n, each in enumerate(by)})
        first = criteria.to_series()
        first = first.rank("dense") if first.dtype == pl.String else first.to_physical()
        worth = first.cast(pl.Float64).fill_nan(None).fill_null(-np.inf).to_numpy()
        least = np.partition(worth, -self.most_rows)[-self.most_rows]
        stays = worth > least
        # Only the rows at the limit need the further criteria, which are dear.
        tied = criteria.with_row_index().filter(worth == least)
        stays[tied.top_k(self.most_rows - int(stays.sum()), by=criteria.columns)["index"].to_numpy()] = True
        del criteria
        mask = pl.Series(stays)
        return used_up(rows, lambda column: column.filter(mask))


class GrowingTable:
    """Takes rows batch by batch, and merges them only when enough have gathered."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._parts: list[pl.DataFrame] = []

    @property
    def is_unused(self) -> bool:
        return not self._parts

    @property
    def parts(self) -> list[pl.DataFrame]:
        return self._parts

    def add(self, rows: pl.DataFrame) -> None:
        self.add_part(self._table.part_of(rows))

    def add_part(self, part: pl.DataFrame) -> None:
        self._parts.append(part)
        waiting_rows = sum(part.height for part in self._parts[1:])
        if len(self._parts) > _MOST_PARTS or waiting_rows > max(self._parts[0].height // 2, _FEWEST_ROWS_TO_MERGE):
            self._merge()

    def _merge(self) -> None:
        handed_over = (self._parts.pop(0) for _ in range(len(self._parts)))
        self._parts = [with_own_text(self._table.merge(handed_over))]

    def rows(self, where: pl.Expr | None = None) -> pl.DataFrame:
        """All the rows, or those whose keys meet `where`."""
        if where is not None:
            return self._table.merge(part.filter(where) for part in self._parts)
        if len(self._parts) > 1:
            self._merge()
        return self._parts[0]
