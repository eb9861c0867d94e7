"""What is in some flow files."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from flowvane.errors import InputError
from flowvane.evaluation import audit
from flowvane.evaluation.survey import Survey
from flowvane.features.selection import Selection, select_features
from flowvane.features.values import row_hashes
from flowvane.formats.account import ROW, Account
from flowvane.formats.columns import find, with_role
from flowvane.formats.frames import in_pieces, without
from flowvane.formats.labels import BENIGN_WORDS, LABEL, class_counts, class_key
from flowvane.formats.options import ReadOptions
from flowvane.formats.reading import Flows, Reader
from flowvane.formats.sensor import respelled
from flowvane.formats.times import extremes, time_span

_BENIGN = {*BENIGN_WORDS, "0"}


def inspect(flows: Flows, options: ReadOptions) -> dict[str, Any]:
    """What `flowvane inspect --json` prints."""
    reader = Reader(flows, options)
    survey, times = Survey(), []
    first_choice: Selection | InputError | None = None
    for batch in in_pieces(_with_label(batch, reader.accounts) for batch in reader.batches()):
        first_choice = first_choice or _select(batch)
        survey.add(batch, _hashes(batch, first_choice))
        if name := with_role(batch.columns, "time"):
            times.append(extremes(batch[name]))
    accounts, rows = reader.accounts, survey.rows
    label_column = next(filter(None, (account.label_column for account in accounts)), None)
    labels, selection = class_counts(survey.spellings), _select(survey.sample()[0], rows)
    if isinstance(selection, Selection):
        findings = survey.findings(_numbers(survey, labels), list(selection.is_number))
    else:
        findings = [{"kind": "no_features", "text": f"Training would fail: {selection}."}]
        selection = Selection({}, {})
    first, last = time_span(pl.concat(times), options.timezone) if times else (None, None)
    return {
        "format": ", ".join(dict.fromkeys(account.format for account in accounts)),
        "rows": rows,
        "records": sum(account.all_records for account in accounts),
        "skipped": sum(account.skipped for account in accounts),
        "not_flows": dict(sum((account.notes for account in accounts), Counter())),
        "sampled": any(account.sampled for account in accounts),
        "one_sided": reader.one_sided,
        "first_time": first,
        "last_time": last,
        "label_column": label_column,
        "labels": labels,
        "unlabelled": rows - sum(labels.values()),
        "features": list(selection.is_number),
        "left_out": selection.left_out,
        "audit": [*(finding for account in accounts for finding in audit.swapped_name(account)), *findings],
        "files": list(map(_file, accounts)),
        "passed_over": [{"file": name, "reason": reason} for name, reason in reader.passed_over.items()],
    }


def _with_label(flows: pl.DataFrame, accounts: list[Account]) -> pl.DataFrame:
    if LABEL in flows.columns and any(account.label_column for account in reversed(accounts)):
        return without(flows, ROW)
    return without(flows, ROW).with_columns(pl.lit(None, pl.String).alias(LABEL))


def _hashes(flows: pl.DataFrame, selection: Selection | InputError) -> np.ndarray | None:
    # A sensor's flows repeat by nature, which matters only where they have labels to measure a classifier by.
    may_repeat = {"src_ip", "state"} <= set(flows.columns) and flows[LABEL].null_count() == flows.height
    if may_repeat or not isinstance(selection, Selection):
        return None
    return row_hashes(flows, {name: kind for name, kind in selection.is_number.items() if find(flows.columns, name)})


def _select(flows: pl.DataFrame, rows: int = 0) -> Selection | InputError:
    benign = respelled(flows[LABEL], lambda name: class_key(name) in _BENIGN, pl.Boolean).fill_null(False)
    try:
        return select_features(flows, benign.to_numpy(), rows=rows)
    except InputError as error:  # still worth describing, though nothing can be trained on it
        return error


def _numbers(survey: Survey, labels: dict[str, int]) -> dict[str, int]:
    """Each spelling's class, with benign first where it can be told. Without labels, all flows are one class."""
    keys = sorted(map(class_key, labels), key=lambda key: key not in _BENIGN)
    return {name: keys.index(class_key(name)) for name in survey.spellings if name} or {"": 0}


def _file(account: Account) -> dict[str, Any]:
    return {
        "file": account.name,
        "format": account.format,
        "rows": account.rows,
        "records": account.all_records,
        "skipped": account.skipped,
        "skipped_lines": [{"line": line, "reason": reason} for line, reason in account.examples],
    }
