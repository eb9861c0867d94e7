"""Keeps enough of the records to give each incident a sample of its flows."""

from collections.abc import Sequence
from itertools import takewhile

import polars as pl

from flowvane.compute.frames import with_own_text
from flowvane.history.samples import MOST_FLOWS, flows_among, sample_of, wanted_by
from flowvane.schema.verdicts import Case
from flowvane.store.database import Store
from flowvane.store.history import examples_of

_RECENT_RECORDS = 300_000
_MOST_SUSPECT_FLOWS = 100_000
_MOST_PARTS = 50
_MOST_SUSPECT_PARTS = 200
_MOST_INCIDENTS_REMEMBERED = 100_000


class Sampler:
    """It has the latest records, and those with a finding. Of older ones, the store has one for each hour."""

    def __init__(self, store: Store) -> None:
        self.has_all = True
        self._store = store
        self._recent: list[pl.DataFrame] = []
        self._suspect: list[pl.DataFrame] = []
        self._sampled: set[str] = set()

    def add(self, records: pl.DataFrame) -> None:
        self._recent.append(records.drop("answers", strict=False))
        while sum(part.height for part in self._recent[1:]) >= _RECENT_RECORDS:
            del self._recent[0]
            self.has_all = False
        if len(self._recent) > _MOST_PARTS:  # A follower's batches are of a few records each.
            large = list(takewhile(lambda part: part.height * _MOST_PARTS >= 4 * _RECENT_RECORDS, self._recent))
            self._recent = [*large, with_own_text(pl.concat(self._recent[len(large) :]))]

    def add_suspect(self, records: pl.DataFrame) -> None:
        self._suspect.append(with_own_text(records))
        if (
            len(self._suspect) > _MOST_SUSPECT_PARTS
            or sum(part.height for part in self._suspect) > 2 * _MOST_SUSPECT_FLOWS
        ):
            self._suspect = [_few_of_each(pl.concat(self._suspect)).tail(_MOST_SUSPECT_FLOWS)]

    def samples(self, cases: Sequence[Case]) -> dict[str, pl.DataFrame]:
        """By the incidents' ids."""
        wanted = wanted_by(cases)
        found = [flows_among(pl.concat(parts), wanted) for parts in (self._recent, self._suspect) if parts]
        new = wanted.filter(pl.Series([each not in self._sampled for each in wanted["id"]]))
        if new.height and not self.has_all:
            since, until = new.select(pl.min("since"), pl.max("until")).row(0)
            examples = examples_of(self._store, new["host"].explode().unique(), since, until)
            found += [] if examples is None else [flows_among(examples, new)]
        if len(self._sampled) > _MOST_INCIDENTS_REMEMBERED:
            self._sampled.clear()
        self._sampled.update(new["id"])
        by_id = sample_of(pl.concat(found)).partition_by("id", as_dict=True, include_key=False) if found else {}
        return {incident_id: flows for (incident_id,), flows in by_id.items()}


def _few_of_each(records: pl.DataFrame) -> pl.DataFrame:
    place = pl.int_range(pl.len()).over("host", pl.col("time").dt.truncate("1h"))
    return with_own_text(records.filter(place < MOST_FLOWS))
