"""Scores with what it takes to find each flow again."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from flowvane.detector.detector import Detector
from flowvane.formats.account import ROW
from flowvane.formats.columns import Role, role_of
from flowvane.formats.labels import LABEL
from flowvane.formats.reading import Reader

_CONTEXT: tuple[Role, ...] = ("id", "time", "src_ip", "src_port", "dst_ip", "dst_port")


@dataclass
class ScoreListing:
    detector: Detector
    reader: Reader
    probabilities: bool = False
    alerts: int = 0

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for account, flows in self.reader.batches_by_file():
            scores = self.detector.score(flows, probabilities=self.probabilities)
            self.alerts += int(scores["alert"].sum())
            context = [name for role in _CONTEXT for name in flows.columns if role_of(name) == role and name != ROW]
            context += [LABEL] * (LABEL in flows.columns)
            columns = [flows[name].alias("input_row" if name == "row" else name) for name in context]
            yield pl.select(pl.lit(account.name).alias("file"), flows[ROW].alias("row"), *columns).hstack(scores)
