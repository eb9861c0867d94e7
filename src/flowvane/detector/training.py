"""From flows to a detector: a classifier where there are labelled attacks, and a baseline of normal traffic."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowvane.blocks.threads import serial_blas
from flowvane.detector import best
from flowvane.detector.baseline import FEWEST_ROWS, fit_baseline
from flowvane.detector.classes import Labels
from flowvane.detector.detector import Detector
from flowvane.detector.lesson import Lesson
from flowvane.detector.model import Model
from flowvane.detector.options import TrainOptions
from flowvane.detector.prepare import prepare
from flowvane.detector.recipes import RECIPES
from flowvane.detector.scoring import judge
from flowvane.detector.sketch import sketch_of
from flowvane.detector.thresholds import calibrate, warn_if_unsupported
from flowvane.detector.view import against_benign
from flowvane.features.networks import Home
from flowvane.features.projection import VARIANCE_KEPT, fit_projection
from flowvane.features.selection import check_alike, select_features
from flowvane.features.values import row_hashes
from flowvane.formats.account import Account


def fit_detector(
    flows: pl.DataFrame,
    labels: Labels,
    accounts: list[Account],
    options: TrainOptions,
    home: Home | None = None,
    suspect: np.ndarray | None = None,
) -> Detector:
    """`suspect` marks flows that the baseline must not take for normal, whatever their label."""
    rng = np.random.default_rng(options.seed)
    classify = labels.has_attacks and options.model != "baseline"
    normal = labels.y == 0 if classify else labels.y <= 0
    if suspect is not None and (normal & ~suspect).sum() >= FEWEST_ROWS:
        normal &= ~suspect
    with_baseline = not classify or int(normal.sum()) >= FEWEST_ROWS
    share = options.false_alarms / (classify + with_baseline)
    with serial_blas():
        if classify:
            model, hashes = _fit_classifier(flows, labels, accounts, options, share, rng)
        else:
            selection = select_features(flows, None, options.features, options.drop)
            check_alike(accounts, selection.is_number)
            record = {"is_number": selection.is_number, "left_out": selection.left_out, "fits": [], "calibration": {}}
            model = Model([], labels.classes[:1], {}, record, np.empty(0))
            hashes = row_hashes(flows.filter(normal), selection.is_number)
        parts = [model.training["calibration"]] if classify else []
        if with_baseline:
            views, record = fit_baseline(flows.filter(normal), model.is_number, home, share, rng)
            model.views += views
            model.thresholds["novelty"], model.training["baseline"] = float(-np.log10(share)), record
            parts.append({"benign_rows": record["calibration_rows"], "supported": record["supported"]})
    calibration = {
        "budget": options.false_alarms,
        "supported": min(sum(part["supported"] for part in parts), 1.0),
        "benign_rows": min(part["benign_rows"] for part in parts),
    }
    warn_if_unsupported(calibration, share)
    record = model.training | _provenance(labels, accounts, options) | {"calibration": calibration}
    return Detector(
        model.views, model.classes, model.thresholds, record, sketch_of(hashes), home if with_baseline else None
    )


def _fit_classifier(
    flows: pl.DataFrame,
    labels: Labels,
    accounts: list[Account],
    options: TrainOptions,
    budget: float,
    rng: np.random.Generator,
) -> tuple[Model, np.ndarray]:
    lesson = Lesson.of(flows, labels, options, rng, best.VALIDATION_SHARE if options.model == "best" else None)
    is_number = lesson.selection.is_number
    check_alike(accounts, is_number)
    recipe = RECIPES[options.model if options.model in RECIPES else options.trainer or "adam"]
    recipe = replace(recipe, hidden=options.hidden or recipe.hidden, epochs=options.epochs)
    keep, most = (options.pca, None) if options.pca else (VARIANCE_KEPT, recipe.most_components)
    projection = fit_projection(lesson.flows, is_number, lesson.y, keep, rng, most, among=lesson.holdout.fit.rows)
    assert projection.pca is not None
    prepared = prepare(lesson, projection)
    if options.model == "best":
        views, fits = best.fit_best(prepared, lesson.classes, rng)
    else:
        layers, fit = recipe.fit_or_restart(prepared.fit, prepared.validation, prepared.classes, rng)
        views, fits = [prepared.view(against_benign(layers), range(1, prepared.classes))], [fit]
    pca = {"components": projection.pca.count, "contribution_rates": projection.pca.contribution_rates.tolist()}
    record = {"is_number": is_number, "left_out": lesson.selection.left_out, "pca": pca, "fits": fits}
    model = Model(views, lesson.classes, {}, record, np.empty(0))
    model.thresholds["attack"], record["calibration"] = calibrate(
        lambda some: judge(model, some).attack_log_odds, lesson, budget
    )
    return model, lesson.hashes


def _provenance(labels: Labels, accounts: list[Account], options: TrainOptions) -> dict[str, Any]:
    counts = np.bincount(labels.y + 1, minlength=len(labels.classes) + 1).tolist()
    return {
        "options": asdict(options),
        "inputs": [Path(account.name).name for account in accounts],
        "format": accounts[0].format,
        "sensor": next(filter(None, (account.sensor for account in accounts)), None),
        "label_column": accounts[0].label_column,
        "rows": {name: count for name, count in zip(["unlabelled", *labels.classes], counts, strict=True) if count},
    }
