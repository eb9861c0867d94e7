"""All the flows to learn from, parsed once and kept for further passes, and a sample that stands for them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from flowvane.compute.frames import rebatched, stacked
from flowvane.compute.partitions import Partitions
from flowvane.compute.spill import SpillBuffer
from flowvane.inputs.frames import spelled_like
from flowvane.inputs.stats import ReadStats
from flowvane.schema.flows import LABEL


class FlowPartition(NamedTuple):
    """The flows that one process holds."""

    buffer: SpillBuffer
    template: pl.DataFrame
    """An empty frame with the columns of all partitions."""

    def batches(self, doing: str) -> Iterator[pl.DataFrame]:
        """`doing` is what the progress line calls this pass."""
        return (conformed(self.template, batch) for batch in self.buffer.frames(doing))


@dataclass(frozen=True)
class TrainingSet:
    sample: pl.DataFrame
    """In input order. Up to its size it is all the flows, and beyond that a rare label is still kept whole."""
    label_counts: Counter[str]
    """All the flows by their label as it is spelled, or '' for none."""
    file_stats: list[ReadStats]
    partitions: Partitions[FlowPartition]
    domain_uses: Sequence[pl.DataFrame] = ()
    """Which hosts used which domains, where the logs have names."""
    lookups: Sequence[pl.DataFrame] = ()
    """What each host looked up in each hour."""

    @classmethod
    def of(cls, flows: pl.DataFrame) -> "TrainingSet":
        """Flows that have been read already, all of them as the sample."""
        return cls(flows, count_labels(flows), [ReadStats("the table")], _one_partition(flows))

    @property
    def is_whole(self) -> bool:
        """Whether the sample holds every flow."""
        return self.sample.height == self.label_counts.total()

    @property
    def sample_weights(self) -> np.ndarray:
        """How many flows of the input each flow of the sample stands for."""
        weights = {label: self.label_counts[label] / rows for label, rows in count_labels(self.sample).items()}
        return labels_of(self.sample).replace_strict(weights, return_dtype=pl.Float64).to_numpy()

    @property
    def nearest_partitions(self) -> Partitions[FlowPartition]:
        """All the flows, without a trip to the disk or the workers where the sample has them."""
        return _one_partition(self.sample) if self.is_whole else self.partitions


def _one_partition(flows: pl.DataFrame) -> Partitions[FlowPartition]:
    return Partitions([FlowPartition(SpillBuffer(rebatched([flows]), may_spill=False), flows.clear())])


def conformed(template: pl.DataFrame, flows: pl.DataFrame) -> pl.DataFrame:
    """`flows` with at least the template's columns. Another worker's files may spell them otherwise, or lack some."""
    if flows.schema == template.schema:
        return flows
    return stacked([template, spelled_like(template.columns, flows)])


def labels_of(flows: pl.DataFrame) -> pl.Series:
    """With '' for none."""
    if LABEL in flows.columns:
        return flows[LABEL].cast(pl.String).fill_null("")
    return pl.repeat("", flows.height, eager=True)


def count_labels(flows: pl.DataFrame) -> Counter[str]:
    return Counter(dict(labels_of(flows).value_counts().rows()))
