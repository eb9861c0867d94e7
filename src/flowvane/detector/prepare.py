"""From labelled flows to the weighted rows that classifiers are fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from flowvane.blocks.rows import Rows
from flowvane.detector.holdout import Holdout, Part
from flowvane.detector.view import View
from flowvane.features.projection import Projection
from flowvane.models.layers import Layer


@dataclass(frozen=True)
class Prepared:
    projection: Projection
    classes: int
    fit: Rows
    validation: Rows | None

    def view(self, layers: Sequence[Layer], classes: Sequence[int]) -> View:
        """`layers` take the leading components, and give the log-odds of `classes`."""
        first, *rest = layers
        projection, inputs = self.projection, len(first.weights)
        first = first.after(projection.matrix[:, :inputs], projection.offset[:inputs])
        return View.of(projection.encoder, [first, *rest], classes)


def prepare(flows: pl.DataFrame, y: np.ndarray, holdout: Holdout, projection: Projection) -> Prepared:
    positions = projection.encoder.positions(flows)
    classes = int(y.max()) + 1
    fitted, *held = (np.bincount(y[part.rows], part.weight, classes) for part in holdout)
    # Holding out benign rows must not make attacks look more common than they are.
    class_weight = (fitted + sum(held)) / np.maximum(fitted, 1e-9)

    def rows_of(part: Part) -> Rows:
        labels = y[part.rows]
        rows = Rows.of(positions.take(part.rows, axis=0), labels, part.weight * class_weight[labels] * (fitted > 0)[labels])
        return rows.map(projection.of_positions)

    validation = rows_of(holdout.validation) if len(holdout.validation.rows) else None
    return Prepared(projection, classes, rows_of(holdout.fit), validation)
