"""A layout is what a table's columns mean, whatever holds them: CSV, Parquet or a frame in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from flowvane.formats.columns import key


@dataclass(frozen=True)
class Layout:
    name: str
    signature: tuple[str, ...]
    """Columns that together only this layout has."""
    labels: tuple[str, ...] = ()
    """Where its class may be, best first."""
    text: tuple[str, ...] = ()
    """Columns that are text even where their first values look like numbers."""
    headerless: Callable[[Sequence[str]], Sequence[str] | None] | None = None
    """The column names, if these cells are a row of the publisher's file without a header."""
    classes: Callable[[pl.DataFrame, str], pl.DataFrame] | None = None
    """Rewrites the given label column, in place, to the layout's default classes."""
    derived: tuple[str, ...] = ()
    """Further label columns that `classes` adds."""

    def matches(self, columns: Sequence[str]) -> bool:
        return set(map(key, self.signature)) <= set(map(key, columns))


PLAIN = Layout("table", ())
