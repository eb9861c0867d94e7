"""A trained detector: views, classes and a threshold."""

import os
from pathlib import Path

import numpy as np
import polars as pl

from flowvane.detector import model_file
from flowvane.detector.model import Model
from flowvane.detector.scoring import Judgement, judge
from flowvane.formats.frames import is_frame, to_polars
from flowvane.formats.options import ReadOptions
from flowvane.formats.reading import Flows, Reader


class Detector(Model):
    """Made by `flowvane.train` or `flowvane.load`."""

    def score(self, flows: Flows, *, probabilities: bool = False) -> pl.DataFrame:
        """One row per flow, in input order: `prediction`, `attack_probability` and `alert`.

        `probabilities` adds a column `probability_<class>` for each class.
        """
        if is_frame(flows):
            return self.scores_of(judge(self.views, to_polars(flows)), probabilities)
        return pl.concat(self.score(batch, probabilities=probabilities) for batch in Reader(flows).batches())

    def scores_of(self, judgement: Judgement, probabilities: bool = False) -> pl.DataFrame:
        odds = judgement.attack_log_odds
        columns = {
            "prediction": pl.Series(self.classes).gather(judgement.prediction),
            "attack_probability": 1 / (1 + np.exp(-np.clip(odds, -700, 700, dtype=np.float64))),
            "alert": odds > self.threshold,
        }
        if probabilities:
            each = judgement.probabilities()
            columns |= {f"probability_{name}": column for name, column in zip(self.classes, each.T, strict=True)}
        return pl.DataFrame(columns)

    def read_options(self, label: str | None = None) -> ReadOptions:
        """How to read flows for this detector: with the label column of its training, unless another is named."""
        return ReadOptions(label) if label else ReadOptions(self.training["options"]["label"], label_required=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one model file. A file already at `path` is replaced only once the new one is whole."""
        model_file.write(self, Path(path))


def load(path: str | os.PathLike[str]) -> Detector:
    """Open a model file. It holds only numbers and JSON, so opening one runs no code."""
    return Detector(**vars(model_file.read(Path(path))))
