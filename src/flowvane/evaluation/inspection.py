"""What is in some flow files."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from flowvane.detector.classes import class_numbers
from flowvane.errors import InputError
from flowvane.evaluation import audit
from flowvane.features.selection import Selection, select_features
from flowvane.features.values import row_hashes
from flowvane.formats.account import ROW, Account
from flowvane.formats.columns import find, with_role
from flowvane.formats.frames import spelled_like, stacked, without
from flowvane.formats.labels import BENIGN_WORDS, LABEL, class_counts, class_key
from flowvane.formats.numbers import as_text
from flowvane.formats.options import ReadOptions
from flowvane.formats.reading import Flows, Reader
from flowvane.formats.sensor import respelled
from flowvane.formats.times import time_span

_SAMPLE_ROWS = 100_000
_BENIGN = {*BENIGN_WORDS, "0"}


def inspect(flows: Flows, options: ReadOptions) -> dict[str, Any]:
    """What `flowvane inspect --json` prints."""
    reader = Reader(flows, options)
    survey = _Survey()
    for batch in reader.batches():
        survey.add(batch, reader.accounts)
    accounts, rows = reader.accounts, sum(account.rows for account in reader.accounts)
    label_column = next(filter(None, (account.label_column for account in accounts)), None)
    labels, selection, findings = survey.conclude()
    first, last = time_span(pl.concat(survey.times), options.timezone) if survey.times else (None, None)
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


@dataclass
class _Survey:
    """Keeps a thinning sample of the flows, and a hash and a label for each, rather than the flows themselves."""

    sample: list[pl.DataFrame] = field(default_factory=list)
    stride: int = 1
    selection: Selection | InputError | None = None
    marks: list[pl.DataFrame] = field(default_factory=list)
    times: list[pl.Series] = field(default_factory=list)

    @property
    def _of_a_sensor(self) -> bool:
        """Such flows repeat by nature, which matters only where they have labels to measure a classifier by."""
        return {"src_ip", "state"} <= set(self.sample[0].columns)

    def add(self, flows: pl.DataFrame, accounts: list[Account]) -> None:
        flows = without(spelled_like(self.sample[0], flows) if self.sample else flows, ROW)
        if not any(account.label_column for account in accounts) or LABEL not in flows.columns:
            flows = flows.with_columns(pl.lit(None, pl.String).alias(LABEL))
        self.sample.append(flows.gather_every(self.stride))
        if sum(part.height for part in self.sample) > _SAMPLE_ROWS:
            self.sample, self.stride = [stacked(self.sample).gather_every(2)], 2 * self.stride
        self.selection = self.selection or _select(flows)
        features = self.selection.is_number if isinstance(self.selection, Selection) else {}
        if self._of_a_sensor and flows[LABEL].null_count() == flows.height:
            features = {}
        hashes = row_hashes(flows, {name: kind for name, kind in features.items() if find(flows.columns, name)})
        self.marks.append(pl.DataFrame({"hash": hashes, LABEL: flows[LABEL]}).group_by("hash", LABEL).len())
        if name := with_role(flows.columns, "time"):
            time = flows[name]
            # Text can be told day from month only when it is all there.
            self.times.append(
                as_text(time.unique() if time.dtype == pl.String else pl.Series([time.min(), time.max()])).alias(name)
            )

    def conclude(self) -> tuple[dict[str, int], Selection, list[audit.Finding]]:
        marks, sample = pl.concat(self.marks), stacked(self.sample)
        labels = class_counts(marks[LABEL], marks["len"])
        if not isinstance(self.selection, Selection):
            return (
                labels,
                Selection({}, {}),
                [{"kind": "no_features", "text": f"Training would fail: {self.selection}."}],
            )
        if not labels and self._of_a_sensor:
            return labels, self.selection, []
        if labels:
            marks, sample = marks.drop_nulls(), sample.drop_nulls(LABEL)
        pairs = marks.with_columns(y=_numbers(marks[LABEL], labels)).group_by("hash", "y").agg(pl.col("len").sum())
        features = list(self.selection.is_number)
        return labels, self.selection, audit.from_counts(pairs, sample, _numbers(sample[LABEL], labels), features)


def _select(flows: pl.DataFrame) -> Selection | InputError:
    benign = respelled(flows[LABEL], lambda name: class_key(name) in _BENIGN, pl.Boolean).fill_null(False)
    try:
        return select_features(flows, benign.to_numpy())
    except InputError as error:  # still worth describing, though nothing can be trained on it
        return error


def _numbers(column: pl.Series, labels: dict[str, int]) -> np.ndarray:
    """Class numbers, with benign first where it can be told."""
    names = sorted(labels, key=lambda name: class_key(name) not in _BENIGN)
    return class_numbers(column, names, set())[1] if labels else np.zeros(len(column), np.int32)


def _file(account: Account) -> dict[str, Any]:
    return {
        "file": account.name,
        "format": account.format,
        "rows": account.rows,
        "records": account.all_records,
        "skipped": account.skipped,
        "skipped_lines": [{"line": line, "reason": reason} for line, reason in account.examples],
    }
