"""All the flows to learn from, parsed once and kept for further passes, and a sample that stands for them."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import polars as pl

from flowvane.blocks.cluster import Cluster
from flowvane.blocks.sampling import chances, drawn, tickets
from flowvane.blocks.shares import Shares
from flowvane.blocks.spool import Spool, detached
from flowvane.formats.account import ROW, Account
from flowvane.formats.frames import in_pieces, is_frame, spelled_like, stacked, without
from flowvane.formats.labels import LABEL, class_counts
from flowvane.formats.portions import portions, settle
from flowvane.formats.reading import Reader

SAMPLE_ROWS = 600_000
_SAMPLE_CELLS = 24_000_000

Pieces = Iterator[pl.DataFrame]


class _Parsed(NamedTuple):
    spool: Spool
    accounts: list[Account]
    labels: Counter[str]


@dataclass(frozen=True)
class Corpus:
    sample: pl.DataFrame
    """In input order. Up to its size it is all the flows, and beyond that a rare label is still kept whole."""
    labels: Counter[str]
    """All the flows by their label as it is spelled, or '' for none."""
    accounts: list[Account]
    shares: Shares

    @classmethod
    def read(cls, reader: Reader, seed: int, cluster: Cluster | None = None) -> "Corpus":
        shares = portions(reader, cluster).derive(_parse)
        found = list(shares.each(lambda parsed, _: (parsed.accounts, parsed.labels)))
        settle(reader, shares, (accounts for accounts, _ in found))
        labels = sum((counts for _, counts in found), Counter[str]())
        width = max(len(account.columns) for account in reader.accounts)
        chance = chances(labels, min(SAMPLE_ROWS, _SAMPLE_CELLS // width))
        starts = [0, *accumulate(counts.total() for _, counts in found)]

        def draw(parsed: _Parsed, place: int) -> list[pl.DataFrame]:
            if min(chance.values()) == 1:
                return list(parsed.spool.frames("Sampling"))
            parts, first = [], starts[place]
            for piece in parsed.spool.frames("Sampling"):
                parts.append(detached(piece[drawn(_labels_of(piece), tickets(first, piece.height, seed), chance)]))
                first += piece.height
            return parts

        parts = [part for some in shares.each(draw) for part in some]
        return cls(stacked([spelled_like(parts[0], part) for part in parts]), labels, reader.accounts, shares)

    @classmethod
    def of(cls, flows: pl.DataFrame) -> "Corpus":
        """Flows that have been read already, all of them as the sample."""
        return cls(flows, _count(flows), [Account("the table")], Shares([]))

    @property
    def is_whole(self) -> bool:
        return self.sample.height == self.labels.total()

    def each(self, function: Callable[[Pieces], Any], doing: str) -> Iterator[Any]:
        """`function` of each share's flows, which it gets in order and in pieces."""
        if self.is_whole:
            return iter([function(in_pieces([self.sample]))])
        return self.shares.each(self._given_pieces(function, doing))

    def derive(self, function: Callable[[Pieces], Any], doing: str) -> Shares:
        return self.shares.derive(self._given_pieces(function, doing))

    def _given_pieces(self, function: Callable[[Pieces], Any], doing: str) -> Callable[[_Parsed, int], Any]:
        shape = pl.DataFrame(schema=self.sample.schema)
        return lambda parsed, _: function(
            stacked([shape, spelled_like(shape, piece)]) for piece in parsed.spool.frames(doing)
        )


def _labels_of(flows: pl.DataFrame) -> pl.Series:
    if LABEL in flows.columns:
        return flows[LABEL].cast(pl.String).fill_null("")
    return pl.repeat("", flows.height, eager=True)


def _count(flows: pl.DataFrame) -> Counter[str]:
    return Counter(dict(_labels_of(flows).value_counts().rows()))


def _parse(reader: Reader, _: int) -> _Parsed:
    labels: Counter[str] = Counter()

    def counted(piece: pl.DataFrame) -> pl.DataFrame:
        labels.update(_count(piece))
        class_counts(labels)  # refuses too many classes now
        return piece

    pieces = in_pieces(without(batch, ROW) for batch in reader.batches())
    spool = Spool(map(counted, pieces), may_spill=not is_frame(reader.flows))
    return _Parsed(spool, reader.accounts, labels)
