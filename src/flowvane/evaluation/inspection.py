"""What is in some flow files."""

from typing import Any

import numpy as np
import polars as pl

from flowvane.detector.classes import class_numbers
from flowvane.evaluation import audit
from flowvane.features.selection import select_features
from flowvane.features.values import row_hashes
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
    has_labels = any(account.label_column for account in accounts)
    labels = class_counts(frame[LABEL]) if has_labels else {}
    # Benign first, where it can be told.
    classes = sorted(labels, key=lambda name: class_key(name) not in {*BENIGN_WORDS, "0"})
    known = frame.filter(pl.col(LABEL).is_not_null()) if labels else frame
    y = class_numbers(known[LABEL], classes, set())[1] if labels else np.zeros(frame.height, np.int32)
    selection = select_features(known, y == 0)
    findings = audit.within(known, row_hashes(known, selection.is_number), y, list(selection.is_number))
    time = with_role(frame.columns, "time")
    first, last = time_span(frame[time]) if time else (None, None)
    return {
        "format": ", ".join(dict.fromkeys(account.format for account in accounts)),
        "rows": frame.height,
        "skipped": sum(account.skipped for account in accounts),
        "first_time": first,
        "last_time": last,
        "label_column": accounts[0].label_column,
        "labels": labels,
        "unlabelled": frame.height - sum(labels.values()),
        "features": list(selection.is_number),
        "left_out": selection.left_out,
        "audit": [*(finding for account in accounts for finding in audit.swapped_name(account)), *findings],
        "files": [
            {
                "file": account.name,
                "format": account.format,
                "rows": account.rows,
                "skipped": account.skipped,
                "skipped_lines": [{"line": line, "reason": reason} for line, reason in account.examples],
            }
            for account in accounts
        ],
    }
