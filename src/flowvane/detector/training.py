"""From labelled flows to a detector."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowvane.blocks.threads import serial_blas
from flowvane.detector import best
from flowvane.detector.classes import labelled
from flowvane.detector.detector import Detector
from flowvane.detector.lesson import Lesson
from flowvane.detector.options import TrainOptions, as_names, as_widths
from flowvane.detector.prepare import Prepared, prepare
from flowvane.detector.recipes import RECIPES, Recipe
from flowvane.detector.scoring import judge
from flowvane.detector.sketch import sketch_of
from flowvane.detector.thresholds import calibrate
from flowvane.detector.view import View, against_benign
from flowvane.features.projection import VARIANCE_KEPT, fit_projection
from flowvane.features.selection import check_alike
from flowvane.formats.account import Account
from flowvane.formats.options import ReadOptions
from flowvane.formats.reading import Flows, Reader


def train(
    flows: Flows,
    *,
    model: str = "bp",
    trainer: str | None = None,
    label: str | None = None,
    normal: object = None,
    features: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    hidden: int | str | Sequence[int] | None = None,
    pca: float | None = None,
    epochs: int | None = None,
    seed: int = 0,
    false_alarms: float = 0.001,
    timezone: str = "UTC",
    since: str | datetime | None = None,
    until: str | datetime | None = None,
) -> Detector:
    """Learn a detector from paths, or from a Polars or pandas frame. The options are those of `flowvane train`."""
    options = TrainOptions(
        model=model,
        trainer=trainer,
        label=label,
        normal=None if normal is None else str(normal),
        features=as_names(features) or None,
        drop=as_names(drop),
        hidden=as_widths(hidden),
        pca=pca,
        epochs=epochs,
        seed=seed,
        false_alarms=false_alarms,
    )
    reader = Reader(flows, ReadOptions(label, timezone=timezone, since=since, until=until))
    return fit_detector(labelled(reader.collect(), reader.accounts), reader.accounts, options)


def fit_detector(flows: pl.DataFrame, accounts: list[Account], options: TrainOptions) -> Detector:
    rng = np.random.default_rng(options.seed)
    lesson = Lesson.of(flows, options, rng, best.VALIDATION_SHARE if options.model == "best" else None)
    recipe = RECIPES[options.model if options.model in RECIPES else options.trainer or "adam"]
    recipe = replace(recipe, hidden=options.hidden or recipe.hidden, epochs=options.epochs)
    keep, most = (options.pca, None) if options.pca else (VARIANCE_KEPT, recipe.most_components)
    is_number = lesson.selection.is_number
    check_alike(accounts, is_number)
    with serial_blas():
        projection = fit_projection(lesson.flows, is_number, lesson.y, keep, rng, most, among=lesson.holdout.fit.rows)
        prepared = prepare(lesson, projection)
        if options.model == "best":
            views, fits = best.fit_best(prepared, lesson.classes, rng)
        else:
            views, fits = _fit_classifier(recipe, prepared, rng)
    assert projection.pca is not None
    threshold, calibration = calibrate(lambda some: judge(views, some).attack_log_odds, lesson, options.false_alarms)
    record = {
        "options": asdict(options),
        "inputs": [Path(account.name).name for account in accounts],
        "format": accounts[0].format,
        "sensor": next(filter(None, (account.sensor for account in accounts)), None),
        "label_column": accounts[0].label_column,
        "rows": dict(zip(lesson.classes, np.bincount(lesson.y).tolist(), strict=True)),
        "is_number": is_number,
        "left_out": lesson.selection.left_out,
        "pca": {"components": projection.pca.count, "contribution_rates": projection.pca.contribution_rates.tolist()},
        "fits": fits,
        "calibration": calibration,
    }
    return Detector(views, lesson.classes, threshold, record, sketch_of(lesson.hashes))


def _fit_classifier(
    recipe: Recipe, prepared: Prepared, rng: np.random.Generator
) -> tuple[list[View], list[dict[str, Any]]]:
    layers, record = recipe.fit_or_restart(prepared.fit, prepared.validation, prepared.classes, rng)
    return [prepared.view(against_benign(layers), range(1, prepared.classes))], [record]
