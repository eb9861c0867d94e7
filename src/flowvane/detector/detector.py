"""A trained detector: views, classes and thresholds."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowvane.blocks.cluster import connected
from flowvane.detector import model_file
from flowvane.detector.costs import Costs, checked, cost_table
from flowvane.detector.model import Model
from flowvane.detector.scoring import Judgement, judge
from flowvane.errors import InputError
from flowvane.features.values import feature_columns
from flowvane.formats.account import Account
from flowvane.formats.frames import is_frame, to_polars
from flowvane.formats.layouts import layout_of
from flowvane.formats.options import ReadOptions
from flowvane.formats.portions import transformed
from flowvane.formats.reading import Flows, Reader


class Detector(Model):
    """Made by `flowvane.train` or `flowvane.load`."""

    def score(
        self,
        flows: Flows,
        *,
        probabilities: bool = False,
        costs: Costs | None = None,
        cluster: str | None = None,
        client: Any = None,
        **reading: Any,
    ) -> pl.DataFrame:
        """A row per flow, in order: `prediction` and `attack_probability` (given labels), `novelty` and `alert`.

        `probabilities` adds a column `probability_<class>` for each class. `costs`, `cluster` and `client` are as for
        `flowvane.train`, and `reading` is as for `reader`.
        """
        model = self.with_costs(costs)
        if is_frame(flows) and not reading and not layout_of((frame := to_polars(flows)).columns).sensor:
            return self.scores_of(judge(model, frame), probabilities)

        def scores(_: Account, batch: pl.DataFrame) -> pl.DataFrame:
            return self.scores_of(judge(model, batch), probabilities)

        with connected(cluster, client) as workers:
            return pl.concat(transformed(self.reader(flows, **reading), scores, workers))

    def scores_of(self, judgement: Judgement, probabilities: bool = False) -> pl.DataFrame:
        odds, classifies = judgement.attack_log_odds, len(self.classes) > 1
        columns: dict[str, Any] = {}
        if classifies:
            columns["prediction"] = pl.Series(self.classes).gather(judgement.prediction)
            columns["attack_probability"] = 1 / (1 + np.exp(-np.clip(odds, -700, 700, dtype=np.float64)))
        columns |= {"novelty": judgement.novelty, "alert": np.logical_or(*judgement.alerts(self))}
        if probabilities and classifies:
            each = judgement.probabilities()
            columns |= {f"probability_{name}": column for name, column in zip(self.classes, each.T, strict=True)}
        return pl.DataFrame(columns)

    def reader(self, flows: Flows, label: str | None = None, any_sensor: bool = False, **reading: Any) -> Reader:
        """Reads flows that this detector can judge, with the label column of its training unless another is named.

        `reading` takes the `timezone`, `since` and `until` of `flowvane.read`.
        """

        ours, features = self.training["sensor"], self.features

        def check(account: Account, batch: pl.DataFrame) -> None:
            theirs = account.sensor
            foreign = (
                f"the model learned from {ours} flows and these are from {theirs}"
                if ours and theirs and ours != theirs
                else ""
            )
            try:
                feature_columns(batch, features)
            except InputError as error:
                raise InputError(f"{account.name}: {foreign + '; ' if foreign else ''}{error}") from None
            if foreign and not any_sensor:
                raise InputError(
                    f"{account.name}: {foreign}, which counts differently; train on these, or insist with --any-sensor"
                )

        options = ReadOptions(label or self.training["options"]["label"], label_required=bool(label), **reading)
        return Reader(flows, options, check)

    def with_costs(self, costs: Costs | None) -> "Detector":
        """The same detector, predicting the class of least expected cost. None keeps what it does now."""
        if costs is None:
            return self
        options = self.training["options"] | {"costs": checked(cost_table(costs), self.classes)}
        return replace(self, training=self.training | {"options": options})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one model file. A file already at `path` is replaced only once the new one is whole."""
        model_file.write(self, Path(path))


def load(path: str | os.PathLike[str]) -> Detector:
    """Open a model file. It holds only numbers and JSON, so opening one runs no code."""
    return Detector(**vars(model_file.read(Path(path))))
