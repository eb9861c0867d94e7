"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from flowvane.errors import InputError
from flowvane.formats.account import LINE, Account
from flowvane.formats.columns import tidy_names
from flowvane.formats.options import ReadOptions
from flowvane.formats.source import Source
from flowvane.formats.table import check_width, table_flows

_BATCH_ROWS = 262_144


def recognises(source: Source) -> bool:
    return source.head.startswith(b"PAR1")


def read(source: Source, account: Account, options: ReadOptions) -> Iterator[pl.DataFrame]:
    with source.on_disk() as path:
        yield from table_flows(_batches(path, source.name), "parquet", account, options)


def _batches(path: Path, name: str) -> Iterator[pl.DataFrame]:
    try:
        table = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        columns = table.collect_schema().names()
        check_width(name, len(columns))
        table = table.rename(dict(zip(columns, tidy_names(columns), strict=True)))
        for start in range(0, table.select(pl.len()).collect().item(), _BATCH_ROWS):
            yield table.slice(start, _BATCH_ROWS).collect().with_row_index(LINE, start + 1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{name}: the Parquet file is truncated or damaged ({cause}); copy it again") from None
