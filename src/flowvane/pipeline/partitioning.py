"""Divides the files to read among a cluster's workers."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from flowvane.compute.cluster import Cluster
from flowvane.compute.frames import rebatched, without
from flowvane.compute.partitions import Partitions
from flowvane.compute.spill import SpillBuffer
from flowvane.errors import InputError, notices
from flowvane.inputs.archives import InputFile, path_on_disk
from flowvane.inputs.folders import size_of
from flowvane.inputs.frames import is_frame
from flowvane.inputs.reader import Batches, Reader
from flowvane.inputs.source import STANDARD_INPUT, shown_name
from flowvane.inputs.stats import FILE, ReadStats

_MARGIN_BYTES = 16 << 20


class PartitionReader(Reader):
    """Reads the files at the indexes `own`. It reads the others only for the far halves of its flows."""

    def __init__(self, whole: Reader, files: list[InputFile], own: slice) -> None:
        super().__init__(files, whole.options, whole.check)
        self.has_converted_and_logs = whole.has_converted_and_logs
        self._files = files
        self._own = own
        self._client_folder = Path.cwd()

    def record_batches(self) -> Batches:
        return self.read_files(self._files, self._client_folder)

    def indexed_batches(self) -> Batches:
        return self._own_among(self.flow_batches())

    def indexed_events(self) -> Batches:
        """The same, with the name events between them."""
        return self._own_among(self._event_batches())

    def _own_among(self, batches: Batches) -> Batches:
        self.file_stats = []
        for _, records in batches:
            is_own = records[FILE].is_between(self._own.start, self._own.stop, closed="left")
            if is_own.any():
                own = records if is_own.all() else records.filter(is_own)
                yield self.file_stats[own[FILE][0]], own
        self.file_stats = self.file_stats[self._own]


def partition_readers(reader: Reader, cluster: Cluster | None) -> Partitions[Reader]:
    """Readers that together give `reader`'s flows, in order. If they are remote, call `merge_stats` afterwards."""
    if cluster is None:
        return Partitions([reader])
    if is_frame(reader.flows):
        notices.warning("workers read files, and these flows are a frame in memory, so the cluster is not used")
        return Partitions([reader])
    files = reader.files()
    paths = list(dict.fromkeys(map(path_on_disk, files)))
    for file in paths:
        if file == STANDARD_INPUT or not file.is_file():
            cause = "workers cannot read a pipe" if file == STANDARD_INPUT or file.exists() else "no such file"
            raise InputError(
                f"{shown_name(file)}: {cause}; --cluster needs files that this machine and every worker can see"
            )
    starts = _first_files(files, len(cluster.workers()))
    if reader.has_converted_and_logs:
        notices.warning("a table from 'convert' may repeat the logs given with it, so one worker reads them all")
        starts = [0]
    readers = []
    one_way = {file for file, (_, recognised) in reader.identified.items() if recognised.layout.one_way}
    for start, stop in zip(starts, [*starts[1:], len(files)], strict=True):
        before = _margin(files[:start][::-1], one_way)[::-1]
        after = _margin(files[stop:], one_way)
        own = slice(len(before), len(before) + stop - start)
        readers.append(PartitionReader(reader, [*before, *files[start:stop], *after], own))
    return cluster.partitions(readers, paths)


def _first_files(files: list[InputFile], workers: int) -> list[int]:
    """Where each worker's run of files begins, so that all get about as many bytes."""
    sizes = np.array([size_of(file) for file in files]) + 1
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    owners = (middles * workers).astype(int)
    return np.unique(owners, return_index=True)[1].tolist()


def _margin(neighbours: list[InputFile], one_way: set[InputFile]) -> list[InputFile]:
    """The nearest of these files, in which the other halves of a partition's one-way records may lie."""
    size = 0
    for index, file in enumerate(neighbours):
        if size >= _MARGIN_BYTES or file not in one_way:
            return neighbours[:index]
        size += size_of(file)
    return neighbours


def merge_stats(reader: Reader, stats_by_partition: Iterable[list[ReadStats]]) -> None:
    """Give `reader` what the workers found."""
    reader.file_stats = [stats for file_stats in stats_by_partition for stats in file_stats]
    reader.conclude()


class _Results(NamedTuple):
    buffer: SpillBuffer
    file_stats: list[ReadStats]


def map_batches(
    reader: Reader, function: Callable[[ReadStats, pl.DataFrame], pl.DataFrame], cluster: Cluster | None
) -> Iterator[pl.DataFrame]:
    """`function` of each batch, in input order. Workers keep their results until it is their turn.

    A batch may span files, so FILE holds the name of each flow's.
    """
    readers = partition_readers(reader, cluster)
    if not readers.remote:
        yield from starmap(function, _with_file_names(reader))
        return

    def run(own: Reader, _: int) -> _Results:
        buffer = SpillBuffer(rebatched(starmap(function, _with_file_names(own))))
        return _Results(buffer, own.file_stats)

    results = readers.derive(run)
    merge_stats(reader, results.each(lambda each, _: each.file_stats))
    for index, batches in enumerate(list(results.each(lambda each, _: len(each.buffer)))):
        for number in range(batches):
            yield results.at(index, partial(_batch, number))


def _with_file_names(reader: Reader) -> Batches:
    for stats, flows in reader.indexed_batches():
        indexes = flows[FILE].to_numpy()
        first = indexes.min()
        names = pl.Series(FILE, [each.name for each in reader.file_stats[first : indexes.max() + 1]])
        yield stats, without(flows, FILE).hstack([names.gather(indexes - first)])


def _batch(number: int, results: _Results, _: int) -> pl.DataFrame:
    return results.buffer[number]
