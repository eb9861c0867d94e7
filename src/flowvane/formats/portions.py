"""Divides the files to read among a cluster's workers."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowvane.blocks.cluster import Cluster
from flowvane.blocks.shares import Shares
from flowvane.blocks.spool import Spool
from flowvane.errors import InputError, notices
from flowvane.formats.account import Account
from flowvane.formats.folders import size_of
from flowvane.formats.frames import in_pieces, is_frame
from flowvane.formats.reading import Batches, Reader
from flowvane.formats.registry import ONE_WAY, recognise
from flowvane.formats.source import STANDARD_INPUT, open_source

_MARGIN_BYTES = 16 << 20


class Portion(Reader):
    """Reads the files at the places `own`. It reads the others only for the far halves of its flows."""

    def __init__(self, whole: Reader, files: list[Path], own: range) -> None:
        super().__init__(files, whole.options, whole.check)
        self._files, self._own, self._within = files, own, Path.cwd()

    def _records(self) -> Batches:
        return self._read(self._files, self._within)

    def batches_by_file(self) -> Batches:
        self.accounts = []
        for account, flows in self._flows():
            if any(account is own for own in reversed(self.accounts[self._own.start : self._own.stop])):
                yield account, flows
        self.accounts = self.accounts[self._own.start : self._own.stop]


def portions(reader: Reader, cluster: Cluster | None) -> Shares:
    """Readers that together give `reader`'s flows, in order. Afterwards, `settle` completes `reader`."""
    if cluster and is_frame(reader.flows):
        notices.warning("workers read files, and these flows are a frame in memory, so the cluster is not used")
    if cluster is None or is_frame(reader.flows):
        return Shares([reader])
    files = reader.files()
    for file in files:
        if file == STANDARD_INPUT or not file.is_file():
            cause = "workers cannot read a pipe" if file == STANDARD_INPUT or file.exists() else "no such file"
            raise InputError(f"{file}: {cause}; --cluster needs files that this machine and every worker can see")
    sizes = np.array([size_of(file) for file in files]) + 1
    owners = ((np.cumsum(sizes) - sizes / 2) / sizes.sum() * len(cluster.workers())).astype(int)
    starts = np.unique(owners, return_index=True)[1].tolist()
    readers = []
    for start, stop in zip(starts, [*starts[1:], len(files)], strict=True):
        before, after = _margin(files[:start][::-1])[::-1], _margin(files[stop:])
        own = range(len(before), len(before) + stop - start)
        readers.append(Portion(reader, [*before, *files[start:stop], *after], own))
    return cluster.shares(readers, files)


def _margin(neighbours: list[Path]) -> list[Path]:
    size = 0
    for place, file in enumerate(neighbours):
        with open_source(file) as source:
            if size >= _MARGIN_BYTES or recognise(source)[1] not in ONE_WAY:
                return neighbours[:place]
        size += size_of(file)
    return neighbours


def settle(reader: Reader, shares: Shares, accounts: Iterable[list[Account]]) -> None:
    """Give `reader` what its portions found."""
    if shares.remote:
        reader.accounts = [account for some in accounts for account in some]
        reader.conclude()


def transformed(
    reader: Reader, function: Callable[[Account, pl.DataFrame], pl.DataFrame], cluster: Cluster | None
) -> Iterator[pl.DataFrame]:
    """`function` of each batch, in input order. Workers keep their results until it is their turn."""
    readers = portions(reader, cluster)
    if not readers.remote:
        yield from starmap(function, reader.batches_by_file())
        return
    results = readers.derive(lambda own, _: (Spool(in_pieces(starmap(function, own.batches_by_file()))), own.accounts))
    found = list(results.each(lambda result, _: (len(result[0]), result[1])))
    settle(reader, results, (accounts for _, accounts in found))
    for place, (pieces, _) in enumerate(found):
        for piece in range(pieces):
            yield results.at(place, partial(_piece, piece))


def _piece(piece: int, result: tuple[Spool, Any], _: int) -> pl.DataFrame:
    return result[0][piece]
