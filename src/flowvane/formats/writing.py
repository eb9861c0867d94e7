"""Tables back to files, whole or not at all."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from flowvane.blocks.spool import Spool
from flowvane.errors import FlowvaneError
from flowvane.formats.frames import stacked

# Spreadsheets run a cell that starts with one of these. A lone '-' and plain numbers are harmless.
_FORMULA = r"^\s*([=@]|[-+].)"
_HARMLESS = r"^\s*[-+]?[\d.]*([eE][-+]?\d+)?$|^-+$"
_CONTROL = r"[\p{Cc}\u202a-\u202e\u2066-\u2069]"


def check_output(path: Path, inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse a hopeless destination before the work that fills it."""
    if path.is_dir():
        raise FlowvaneError(f"{path}: is a folder; name a file to write")
    if not path.absolute().parent.is_dir():
        raise FlowvaneError(f"{path}: its folder does not exist; create it first")
    if path.exists() and any(Path(given).exists() and path.samefile(given) for given in inputs):
        raise FlowvaneError(f"{path}: is also an input; write to another file")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` only if the block ends well."""
    check_output(path)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        yield path
        return
    target = path.resolve()
    scratch = target.with_name(f".flowvane-{secrets.token_hex(6)}.tmp")
    try:
        scratch.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise FlowvaneError(f"{path}: cannot write it ({error.strerror or error})") from None
    finally:
        scratch.unlink(missing_ok=True)


def write_table(batches: Iterable[pl.DataFrame], path: Path, metadata: Callable[[], dict[str, str]] = dict) -> int:
    """Write batches as Parquet or CSV, by the suffix of `path`, and count the rows.

    `metadata` is asked for after the last batch, and kept in a Parquet file.
    """
    kind = path.suffix.lower()
    if kind not in (".parquet", ".csv"):
        raise FlowvaneError(f"{path}: the output's name must end in .parquet or .csv")
    with atomic(path) as scratch:
        # Later batches may bring new columns or wider types, so the schema is known only at the end.
        shapes: list[pl.DataFrame] = []

        def noted(batch: pl.DataFrame) -> pl.DataFrame:
            shapes[:] = [stacked([*shapes, batch.clear()])]
            return batch

        spool = Spool(map(noted, batches), scratch.parent if scratch.is_file() else None)
        table = register_io_source(
            lambda *_: (stacked([*shapes, batch]) for batch in spool.frames("Writing")), schema=shapes[0].schema
        )
        if kind == ".parquet":
            table.sink_parquet(scratch, metadata=metadata() or None)
        else:
            _inert(table).sink_csv(scratch, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")
    return spool.rows


def inert_text(text: pl.Expr) -> pl.Expr:
    """Text that neither a terminal nor a spreadsheet will act on."""
    text = text.cast(pl.String).str.replace_all(_CONTROL, "\ufffd")
    return pl.when(text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)).then("'" + text).otherwise(text)


def _inert(table: pl.LazyFrame) -> pl.LazyFrame:
    schema = table.collect_schema()
    if nested := [name for name, dtype in schema.items() if dtype.is_nested() or dtype == pl.Binary]:
        raise FlowvaneError(f"the column {nested[0]} does not fit in a CSV cell; write .parquet instead")
    names = pl.DataFrame({"name": schema.names()}).select(inert_text(pl.col("name"))).to_series()
    return table.select(
        (inert_text(pl.nth(place)) if dtype in (pl.String, pl.Categorical, pl.Enum) else pl.nth(place)).alias(name)
        for place, (name, dtype) in enumerate(zip(names, schema.dtypes(), strict=True))
    )
