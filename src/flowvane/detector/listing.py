"""Scores with what it takes to find each flow again."""

import polars as pl

from flowvane.detector.detector import Detector
from flowvane.detector.scoring import judge
from flowvane.formats.account import ROW, Account
from flowvane.formats.columns import Role, role_of
from flowvane.formats.labels import LABEL

_CONTEXT: tuple[Role, ...] = ("id", "time", "src_ip", "src_port", "dst_ip", "dst_port")


def listing(detector: Detector, probabilities: bool, account: Account, flows: pl.DataFrame) -> pl.DataFrame:
    context = [name for role in _CONTEXT for name in flows.columns if role_of(name) == role and name != ROW]
    context += [LABEL] * (LABEL in flows.columns)
    columns = [flows[name].alias("input_row" if name == "row" else name) for name in context]
    file = pl.Series("file", [account.name]).new_from_index(0, flows.height)
    return pl.DataFrame(
        [file, flows[ROW].alias("row"), *columns, *detector.scores_of(judge(detector, flows), probabilities)]
    )
