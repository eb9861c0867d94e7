"""Reads the input into a training set: each partition is parsed and kept, and one sample is drawn from them all."""

from collections import Counter
from functools import partial, reduce
from itertools import accumulate
from typing import NamedTuple

import polars as pl

from flowvane.compute.cluster import Cluster
from flowvane.compute.frames import detached, rebatched, stacked, without
from flowvane.compute.partitions import Partitions
from flowvane.compute.sampling import chances, drawn, tickets
from flowvane.compute.spill import SpillBuffer
from flowvane.history.conduct import TRAINING_CONDUCT, lookup_rows
from flowvane.history.known import USES, domains_used
from flowvane.history.name_batch import NameBatch
from flowvane.history.name_events import name_events_of
from flowvane.history.tables import GrowingTable
from flowvane.inputs.frames import is_frame
from flowvane.inputs.labels import class_counts
from flowvane.inputs.reader import Reader
from flowvane.inputs.stats import ROW, ReadStats
from flowvane.ml.training_set import FlowPartition, TrainingSet, conformed, count_labels, labels_of
from flowvane.pipeline.partitioning import merge_stats, partition_readers
from flowvane.pipeline.verdict_labels import VerdictLabels

SAMPLE_ROWS = 600_000
_SAMPLE_CELLS = 24_000_000


class _Summary(NamedTuple):
    """What the client needs to know of a parsed partition."""

    file_stats: list[ReadStats]
    label_counts: Counter[str]
    template: pl.DataFrame
    domain_uses: list[pl.DataFrame]
    lookups: list[pl.DataFrame]
    carriers: list[pl.DataFrame]
    """See `VerdictLabels.carriers_in`."""


class _Parsed(NamedTuple):
    buffer: SpillBuffer
    summary: _Summary


def read_training_set(
    reader: Reader, seed: int, cluster: Cluster | None = None, verdicts: VerdictLabels | None = None
) -> TrainingSet:
    parsed = partition_readers(reader, cluster).derive(partial(_parse, verdicts))
    summaries = list(parsed.each(lambda each, _: each.summary))
    if parsed.remote:
        merge_stats(reader, [summary.file_stats for summary in summaries])
    if verdicts:
        # A pass of its own, as a flow's name may come later, or to another worker.
        carriers = [part for summary in summaries for part in summary.carriers]
        parsed = parsed.derive(partial(_label, verdicts, pl.concat(carriers) if carriers else None))
        summaries = list(parsed.each(lambda each, _: each.summary))
    template = reduce(conformed, (summary.template for summary in summaries if summary.template.width))
    partitions = parsed.derive(lambda each, _: FlowPartition(each.buffer, template))

    label_counts = sum((summary.label_counts for summary in summaries), Counter[str]())
    width = max(len(stats.columns) for stats in reader.file_stats)
    chance = chances(label_counts, min(SAMPLE_ROWS, _SAMPLE_CELLS // width))
    first_rows = [0, *accumulate(summary.label_counts.total() for summary in summaries)]
    sample = _draw_sample(partitions, chance, first_rows, seed)
    domain_uses = [part for summary in summaries for part in summary.domain_uses]
    lookups = [part for summary in summaries for part in summary.lookups]
    return TrainingSet(sample, label_counts, reader.file_stats, partitions, domain_uses, lookups)


def _parse(verdicts: VerdictLabels | None, reader: Reader, _: int) -> _Parsed:
    label_counts: Counter[str] = Counter()

    def counted(batch: pl.DataFrame) -> pl.DataFrame:
        label_counts.update(count_labels(batch))
        class_counts(label_counts)  # refuses too many classes before the rest is read
        return batch

    uses, lookups = GrowingTable(USES), GrowingTable(TRAINING_CONDUCT)
    carriers = []

    def note_names(records: pl.DataFrame) -> None:
        events = name_events_of(records, None)
        uses.add(domains_used(events))
        lookups.add(lookup_rows(NameBatch(events)))
        if verdicts:
            carriers.append(verdicts.carriers_in(records))

    reader.on_names = note_names
    batches = rebatched(without(batch, ROW) for batch in reader.batches())
    buffer = SpillBuffer(map(counted, batches), may_spill=not is_frame(reader.flows))
    return _Parsed(
        buffer, _Summary(reader.file_stats, label_counts, buffer.template, uses.parts, lookups.parts, carriers)
    )


def _label(verdicts: VerdictLabels, carriers: pl.DataFrame | None, parsed: _Parsed, _: int) -> _Parsed:
    label_counts: Counter[str] = Counter()

    def labelled(batch: pl.DataFrame) -> pl.DataFrame:
        batch = verdicts.labelled(batch, carriers)
        label_counts.update(count_labels(batch))
        return batch

    buffer = SpillBuffer(map(labelled, parsed.buffer.frames("Labelling")))
    return _Parsed(buffer, parsed.summary._replace(label_counts=label_counts, template=buffer.template, carriers=[]))


def _draw_sample(
    partitions: Partitions[FlowPartition], chance: dict[str, float], first_rows: list[int], seed: int
) -> pl.DataFrame:
    """`chance` is by label, and `first_rows` says where each partition begins in the whole input."""

    def draw(partition: FlowPartition, index: int) -> list[pl.DataFrame]:
        if min(chance.values()) == 1:
            return list(partition.batches("Sampling"))
        parts = []
        first_row = first_rows[index]
        for batch in partition.batches("Sampling"):
            rows = drawn(labels_of(batch), tickets(first_row, batch.height, seed), chance)
            parts.append(detached(batch[rows]))
            first_row += batch.height
        return parts

    return stacked([part for parts in partitions.each(draw) for part in parts])
