"""From a table's rows to flows: apply its layout and put its class in `label`."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from flowvane.errors import InputError, listed
from flowvane.formats import limits
from flowvane.formats.account import LINE, Account
from flowvane.formats.columns import find, key
from flowvane.formats.labels import LABEL, label_candidates, tidy_labels
from flowvane.formats.layouts import PLAIN, Layout, layout_of
from flowvane.formats.options import ReadOptions


def check_width(name: str, columns: int) -> None:
    if columns > limits.COLUMNS:
        raise InputError(f"{name}: {columns:,} columns are more than the limit of {limits.COLUMNS:,}")


def table_flows(
    batches: Iterable[pl.DataFrame], container: str, account: Account, options: ReadOptions
) -> Iterator[pl.DataFrame]:
    layout: Layout | None = None
    for frame in batches:
        if layout is None:
            layout = layout_of(frame.columns)
            account.format = container if layout is PLAIN else layout.name
            own = _own_label(frame.columns, layout)
            _choose_label(frame, layout, own, account, options)
        if own and layout.classes and account.label_column in (own, *layout.derived):
            frame = layout.classes(frame, own)
        yield _with_label(frame, account.label_column)


def _own_label(columns: Sequence[str], layout: Layout) -> str | None:
    return next(filter(None, (find(columns, name) for name in layout.labels)), None)


def _choose_label(frame: pl.DataFrame, layout: Layout, own: str | None, account: Account, options: ReadOptions) -> None:
    columns = [name for name in frame.columns if name != LINE]
    if options.label is not None:
        account.label_column = find([*columns, *layout.derived] if own else columns, options.label)
        # A frame from `read` has its class in `label` already.
        moved = own is not None and key(options.label) in map(key, layout.labels)
        if account.label_column:
            return
        if options.label_required and not moved:
            raise InputError(f"{account.name}: no column {options.label!r} for --label; it has {listed(columns, 50)}")
    account.label_candidates = [own] if own else label_candidates(frame)
    if len(account.label_candidates) == 1:
        account.label_column = account.label_candidates[0]


def _with_label(frame: pl.DataFrame, column: str | None) -> pl.DataFrame:
    if column is None:
        return frame
    replaced = [name for name in frame.columns if name == column or key(name) == LABEL]
    return frame.drop(replaced).with_columns(tidy_labels(frame[column]))
