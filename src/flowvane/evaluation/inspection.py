"""What is in some flow files."""

from typing import Any

from flowvane.features.selection import select_features
from flowvane.formats.columns import with_role
from flowvane.formats.labels import LABEL, class_counts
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
    selection = select_features(frame)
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
