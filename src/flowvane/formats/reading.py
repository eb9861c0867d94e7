"""The way in: paths or frames to batches of flows."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import polars as pl

from flowvane.errors import InputError, listed
from flowvane.formats import csv_table, parquet_table
from flowvane.formats.account import ROW, Account
from flowvane.formats.columns import find
from flowvane.formats.frames import is_frame, to_polars
from flowvane.formats.options import ReadOptions
from flowvane.formats.source import Source, open_source
from flowvane.formats.table import table_flows

# A path, several paths, or a Polars or pandas frame.
Flows: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | pl.DataFrame | Any


class Format(Protocol):
    """What each format's module offers."""

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source, account: Account, options: ReadOptions) -> Iterator[pl.DataFrame]: ...


FORMATS: tuple[Format, ...] = (parquet_table, csv_table)


class Reader:
    """One pass over some input. `accounts` fills as the batches go by; the last one belongs to the current batch."""

    def __init__(self, flows: Flows, options: ReadOptions | None = None) -> None:
        self.flows = flows
        self.options = options or ReadOptions()
        self.accounts: list[Account] = []

    def batches(self) -> Iterator[pl.DataFrame]:
        """Flows in input order. Those from files have a ROW column."""
        if is_frame(self.flows):
            frame = to_polars(self.flows)
            self.accounts.append(account := Account("the table", rows=frame.height))
            yield from table_flows([frame], "table", account, self.options)
            return
        paths = _paths(self.flows)
        for path in paths:
            with open_source(path) as source:
                yield from self._file_batches(source)
        if not any(account.rows for account in self.accounts):
            raise InputError(f"{listed(paths)}: no flows; there is a header but no row below it")

    def collect(self) -> pl.DataFrame:
        frames: list[pl.DataFrame] = []
        for frame in self.batches():
            frames.append(_spelled_like(frames[0], frame) if frames else frame)
        whole = frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal_relaxed")
        return whole.drop(ROW, strict=False)

    def _file_batches(self, source: Source) -> Iterator[pl.DataFrame]:
        if not source.head.strip():
            raise InputError(f"{source.name}: the file is empty")
        format_ = _format_of(source)
        if format_ is None:
            raise InputError(
                f"{source.name}: not a format that flowvane reads; give it a Parquet file or a CSV file in UTF-8"
            )
        self.accounts.append(account := Account(source.name))
        for frame in format_.read(source, account, self.options):
            frame = account.number(frame)
            if frame.height:
                yield frame
        account.close()


def _format_of(source: Source) -> Format | None:
    return next((format_ for format_ in FORMATS if format_.recognises(source)), None)


def _paths(flows: Any) -> list[Path]:
    given = [flows] if isinstance(flows, str | os.PathLike) else flows
    if not isinstance(given, list | tuple) or not given or not all(isinstance(p, str | os.PathLike) for p in given):
        raise InputError(f"flows must be a path, a list of paths, or a Polars or pandas frame, not {flows!r:.60}")
    return [Path(path) for path in given]


def _spelled_like(first: pl.DataFrame, frame: pl.DataFrame) -> pl.DataFrame:
    """Files may spell one column in different ways."""
    lacking = [name for name in first.columns if name not in frame.columns]
    others = [name for name in frame.columns if name not in first.columns]
    return frame.rename({other: name for name in lacking if (other := find(others, name))})


def table_layout(path: Path) -> str | None:
    """Which data set a CSV or Parquet file belongs to, by its first rows. None for any other file."""
    try:
        with open_source(path) as source:
            format_ = _format_of(source)
            if format_ is None or format_ not in (csv_table, parquet_table):
                return None
            account = Account(source.name)
            for _ in format_.read(source, account, ReadOptions()):
                break
            return account.format
    except InputError:
        return None


def read(flows: Flows, *, label: str | None = None) -> pl.DataFrame:
    """Read flows from one file or several, recognised by content. Their class, if any, is in `label`."""
    return Reader(flows, ReadOptions(label)).collect()
