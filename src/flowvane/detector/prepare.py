"""From labelled flows to the weighted rows that classifiers are fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowvane.blocks.rows import Rows
from flowvane.detector.holdout import Part
from flowvane.detector.lesson import Lesson
from flowvane.detector.view import View
from flowvane.features.projection import Projection
from flowvane.models.layers import Layer

_FEWEST_ROWS = 1_000  # steps and weight decay go by the rows, so a handful of distinct ones must still be many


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


def prepare(lesson: Lesson, projection: Projection) -> Prepared:
    y, holdout = lesson.y, lesson.holdout
    positions = projection.encoder.positions(lesson.flows)
    totals = np.bincount(y)
    # Holding out benign rows must not make attacks look more common than they are.
    fitted = np.bincount(y[holdout.fit.rows], holdout.fit.copies, len(totals))
    class_weight = totals / np.where(fitted > 0, fitted, totals)

    def rows_of(part: Part) -> Rows:
        # Copies of a row become its weight, spread over a few rows so that no batch is all one row.
        heaviest = max(min(2 * part.copies.mean(), part.copies.sum() / _FEWEST_ROWS), 1)
        repeats = np.ceil(part.copies / heaviest).astype(int)
        rows = np.repeat(part.rows, repeats)
        weight = np.repeat(part.copies / repeats, repeats) * class_weight[y[rows]]
        return Rows.of(positions.take(rows, axis=0), y[rows], weight).map(projection.of_positions)

    validation = rows_of(holdout.validation) if len(holdout.validation.rows) else None
    return Prepared(projection, len(totals), rows_of(holdout.fit), validation)
