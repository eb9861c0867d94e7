"""What is in some flow files."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from flowvane.detector.classes import class_numbers
from flowvane.errors import InputError
from flowvane.evaluation import audit
from flowvane.features.selection import Selection, select_features
from flowvane.features.values import row_hashes
from flowvane.formats.account import Account
from flowvane.formats.columns import with_role
from flowvane.formats.labels import BENIGN_WORDS, LABEL, class_counts, class_key
from flowvane.formats.options import ReadOptions
from flowvane.formats.reading import Flows, Reader
from flowvane.formats.times import time_span


def inspect(flows: Flows, options: ReadOptions) -> dict[str, Any]:
    """What `flowvane inspect --json` prints."""
    reader = Reader(flows, options)
    frame = reader.collect()
    accounts = reader.accounts
    label_column = next(filter(None, (account.label_column for account in accounts)), None)
    labels = class_counts(frame[LABEL]) if label_column else {}
    selection, findings = _features_and_audit(frame, labels)
    time = with_role(frame.columns, "time")
    first, last = time_span(frame[time], options.timezone) if time else (None, None)
    return {
        "format": ", ".join(dict.fromkeys(account.format for account in accounts)),
        "rows": frame.height,
        "records": sum(account.all_records for account in accounts),
        "skipped": sum(account.skipped for account in accounts),
        "not_flows": dict(sum((account.notes for account in accounts), Counter())),
        "sampled": any(account.sampled for account in accounts),
        "one_sided": reader.one_sided,
        "first_time": first,
        "last_time": last,
        "label_column": label_column,
        "labels": labels,
        "unlabelled": frame.height - sum(labels.values()),
        "features": list(selection.is_number),
        "left_out": selection.left_out,
        "audit": [*(finding for account in accounts for finding in audit.swapped_name(account)), *findings],
        "files": list(map(_file, accounts)),
        "passed_over": [{"file": name, "reason": reason} for name, reason in reader.passed_over.items()],
    }


def _features_and_audit(flows: pl.DataFrame, labels: dict[str, int]) -> tuple[Selection, list[audit.Finding]]:
    y = np.zeros(flows.height, np.int32)
    if labels:
        flows = flows.filter(pl.col(LABEL).is_not_null())
        benign_first = sorted(labels, key=lambda name: class_key(name) not in {*BENIGN_WORDS, "0"})
        y = class_numbers(flows[LABEL], benign_first, set())[1]
    try:
        selection = select_features(flows, y == 0)
    except InputError as error:  # still worth describing, though nothing can be trained on it
        return Selection({}, {}), [{"kind": "no_features", "text": f"Training would fail: {error}."}]
    # A sensor's flows repeat by nature, which matters only where they are split to measure a classifier.
    if not labels and "state" in selection.is_number and "src_ip" in selection.left_out:
        return selection, []
    return selection, audit.within(flows, row_hashes(flows, selection.is_number), y, list(selection.is_number))


def _file(account: Account) -> dict[str, Any]:
    return {
        "file": account.name,
        "format": account.format,
        "rows": account.rows,
        "records": account.all_records,
        "skipped": account.skipped,
        "skipped_lines": [{"line": line, "reason": reason} for line, reason in account.examples],
    }
