"""Takes finished logs through an engine, with the help of a cluster's workers if there are any.

Workers read, score and sum up their files. What depends on the flows before, such as a host's counts in an hour, is
done here and in input order, so the incidents are those of one machine.
"""

import pickle
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import NamedTuple

import polars as pl

from flowvane.addresses import find_home
from flowvane.addresses.guess import ENOUGH_FLOWS, evidence_in
from flowvane.compute.cluster import Cluster
from flowvane.compute.frames import stacked, without
from flowvane.compute.partitions import Partitions
from flowvane.compute.spill import SpillBuffer
from flowvane.compute.threads import in_two_stages
from flowvane.history.digest import Digest
from flowvane.inputs.reader import Reader
from flowvane.inputs.repeats import Repeats
from flowvane.inputs.stats import FILE, ReadStats
from flowvane.ml.scoring import Scores
from flowvane.pipeline.job import Job
from flowvane.pipeline.partitioning import PartitionReader, merge_stats, partition_readers
from flowvane.pipeline.preparing import Preparer, check_hosts
from flowvane.schema.names import holds_names

_MOST_WAITING_RECORDS = 2_000_000


class _Parcel(NamedTuple):
    """One batch from a worker."""

    records: pl.DataFrame
    scores: Scores | None
    digest: Digest | None


class _Parcels(NamedTuple):
    buffer: SpillBuffer
    file_stats: list[ReadStats]


def feed(job: Job, reader: Reader, cluster: Cluster | None) -> None:
    reader.needs_flows = False
    engine, readers = job.engine, partition_readers(reader, cluster)
    if readers.remote:
        if not engine.model:
            files = reader.listed_files
            with closing(PartitionReader(reader, files, slice(0, len(files))).events()) as batches:
                _find_home(job, _first_batches(batches))
        preparer = engine.preparer
        in_two_stages(lambda parcel: preparer(*parcel), engine.apply, _from_workers(reader, readers, preparer))
        return
    batches = reader.events()
    first = [] if engine.model else _first_batches(batches)
    if first:
        _find_home(job, first)
    handed_over = (first.pop(0) for _ in range(len(first)))
    in_two_stages(engine.preparer, engine.apply, chain(handed_over, batches))


def _first_batches(batches: Iterator[pl.DataFrame]) -> list[pl.DataFrame]:
    """Enough to tell the home networks by."""
    first = []
    flows = records = 0
    for batch in batches:
        check_hosts(batch)
        first.append(batch)
        records += batch.height
        flows += 0 if holds_names(batch) else batch.height
        if flows >= ENOUGH_FLOWS or records >= _MOST_WAITING_RECORDS:
            break
    return first


def _find_home(job: Job, first: list[pl.DataFrame]) -> None:
    evidence = [batch for batch in first if not holds_names(batch)] or first
    job.engine.home = find_home(stacked(list(map(evidence_in, evidence))), job.setup.home_networks)
    job.engine.home_guess = None


def _from_workers(reader: Reader, readers: Partitions[Reader], preparer: Preparer) -> Iterator[_Parcel]:
    results = readers.derive(partial(_parcels_of, preparer))
    repeats, file_stats = Repeats(), []
    for index, (count, own_stats) in enumerate(list(results.each(lambda each, _: (len(each.buffer), each.file_stats)))):
        file_stats.append(own_stats)
        for number in range(count):
            parcel: _Parcel = pickle.loads(results.at(index, partial(_packed, number)))
            if (parcel := _without_repeats(parcel, repeats, index, own_stats)).records.height:
                yield parcel
    merge_stats(reader, file_stats)


def _parcels_of(preparer: Preparer, reader: Reader, _: int) -> _Parcels:
    def packed(records: pl.DataFrame) -> pl.DataFrame:
        records = without(records, FILE)
        prepared = preparer(records)
        return pl.DataFrame({"parcel": [pickle.dumps(_Parcel(records, prepared.scores, prepared.digest))]})

    assert isinstance(reader, PartitionReader)
    buffer = SpillBuffer(packed(records) for _, records in reader.indexed_events())
    return _Parcels(buffer, reader.file_stats)


def _packed(number: int, parcels: _Parcels, _: int) -> bytes:
    return parcels.buffer[number].item()


def _without_repeats(parcel: _Parcel, repeats: Repeats, partition: int, file_stats: list[ReadStats]) -> _Parcel:
    """A worker knows only the repeats among its own files."""
    records = parcel.records.with_columns(pl.lit(partition).alias(FILE))
    is_repeat = repeats.among_names(records) if holds_names(records) else repeats.among(records)
    if not is_repeat.any():
        return parcel
    if not holds_names(records):
        file_stats[0].repeats += int(is_repeat.sum())
    return _Parcel(parcel.records.filter(~is_repeat), None, None)
