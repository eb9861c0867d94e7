"""Runs a detector's views over flows, on all cores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from flowvane.blocks.threads import in_order
from flowvane.detector.kernel import decide
from flowvane.detector.view import View
from flowvane.features.encoder import BLOCK_ROWS
from flowvane.models.layers import softmax


class Judgement(NamedTuple):
    log_odds: np.ndarray
    """Rows by attack classes, each against benign."""
    prediction: np.ndarray
    attack_log_odds: np.ndarray
    """Thresholds use this, as probabilities round to 1 long before the evidence stops growing."""

    def probabilities(self) -> np.ndarray:
        return softmax(np.pad(self.log_odds.astype(np.float64), [(0, 0), (1, 0)]))


def judge(views: Sequence[View], flows: pl.DataFrame) -> Judgement:
    rows = flows.height
    attacks = max(view.classes[-1] for view in views)
    result = Judgement(np.zeros((rows, attacks), np.float32), np.empty(rows, np.uint8), np.empty(rows, np.float32))
    encoders = {id(view.encoder): (view.encoder, view.encoder.columns(flows)) for view in views}

    def judge_block(start: int) -> None:
        block = slice(start, start + BLOCK_ROWS)
        bits = {name: encoder.bits(columns[block]) for name, (encoder, columns) in encoders.items()}
        for view in views:
            first = view.classes[0] - 1
            result.log_odds[block, first : first + len(view.classes)] += view.outputs(bits[id(view.encoder)])
        decide(*(part[block] for part in result))

    list(in_order(judge_block, range(0, rows, BLOCK_ROWS)))
    return result
