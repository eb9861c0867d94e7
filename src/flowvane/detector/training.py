"""From labelled flows to a detector."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowvane.blocks.threads import serial_blas
from flowvane.detector.classes import labelled, number_classes
from flowvane.detector.detector import Detector
from flowvane.detector.holdout import Holdout, hold_out
from flowvane.detector.options import TrainOptions, as_names, as_widths
from flowvane.detector.prepare import Prepared, prepare
from flowvane.detector.recipes import RECIPES, Recipe
from flowvane.detector.scoring import judge
from flowvane.detector.thresholds import supported_budget, threshold_for
from flowvane.detector.view import View, against_benign
from flowvane.errors import InputError, TrainingError, notices
from flowvane.features.projection import VARIANCE_KEPT, fit_projection
from flowvane.features.selection import select_features
from flowvane.features.values import row_hashes
from flowvane.formats.account import Account
from flowvane.formats.labels import LABEL
from flowvane.formats.options import ReadOptions
from flowvane.formats.reading import Flows, Reader
from flowvane.models.layers import forward, softmax
from flowvane.models.trainers.problem import Stop

_ATTEMPTS = 3
_CHECKED_ROWS = 4_096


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
    reader = Reader(flows, ReadOptions(label))
    with serial_blas():
        return _train(labelled(reader.collect(), reader.accounts), reader.accounts, options)


def _train(flows: pl.DataFrame, accounts: list[Account], options: TrainOptions) -> Detector:
    rng = np.random.default_rng(options.seed)
    classes, y = number_classes(flows[LABEL], options.normal)
    if len(classes) < 2:
        raise InputError(f"every flow is labelled {classes[0]}; a classifier needs attack rows too")
    selection = select_features(flows, y == 0, options.features, options.drop)
    flows = flows[list(selection.is_number)]
    holdout = hold_out(row_hashes(flows, selection.is_number), y, options.false_alarms, rng)

    recipe = RECIPES[(options.trainer or "adam") if options.model == "bp" else options.model]
    recipe = replace(recipe, hidden=options.hidden or recipe.hidden, epochs=options.epochs)
    most_components = None if options.pca else recipe.most_components
    keep = options.pca or VARIANCE_KEPT
    projection = fit_projection(flows, selection.is_number, y, keep, rng, most_components, among=holdout.fit.rows)
    assert projection.pca is not None
    prepared = prepare(flows, y, holdout, projection)
    view, fit = _fit_classifier(recipe, prepared, rng)
    threshold, calibration = _calibrate([view], flows, y, holdout, options.false_alarms)
    record = {
        "options": asdict(options),
        "inputs": [Path(account.name).name for account in accounts],
        "format": accounts[0].format,
        "label_column": accounts[0].label_column,
        "rows": dict(zip(classes, np.bincount(y).tolist(), strict=True)),
        "fitted_rows": len(prepared.fit),
        "left_out": selection.left_out,
        "pca": {"components": projection.pca.count, "contribution_rates": projection.pca.contribution_rates.tolist()},
        "fits": [fit],
        "calibration": calibration,
    }
    return Detector([view], classes, threshold, record)


def _fit_classifier(recipe: Recipe, prepared: Prepared, rng: np.random.Generator) -> tuple[View, dict[str, Any]]:
    checked = prepared.fit.sample(_CHECKED_ROWS, rng).x
    for attempt in range(_ATTEMPTS):
        layers, record = recipe.fit(prepared.fit, prepared.validation, prepared.classes, rng)
        answers = softmax(forward(layers, checked)).argmax(axis=1)
        if record.get("stop") != Stop.DIVERGED and answers.any() and not answers.all():
            return prepared.view(against_benign(layers), range(1, prepared.classes)), record | {"restarts": attempt}
    outcome = "diverged" if record.get("stop") == Stop.DIVERGED else "collapsed to one answer"
    raise TrainingError(
        f"training {outcome} ({'every flow an attack' if answers.any() else 'every flow benign'}) in {_ATTEMPTS} "
        "attempts; check that the features can tell attacks apart, or try more --epochs or another --trainer"
    )


def _calibrate(
    views: list[View], flows: pl.DataFrame, y: np.ndarray, holdout: Holdout, budget: float
) -> tuple[float, dict[str, Any]]:
    held = holdout.calibration
    supported = supported_budget(len(held.rows), budget)
    # Rows that repeat very often are never held out, yet their alarms count against the budget too.
    benign = np.flatnonzero(y == 0)
    every = benign[:: max(int(len(benign) * budget / 10), 1)]
    scores = judge(views, flows[np.concatenate([held.rows, every])]).attack_log_odds
    unseen, overall = np.split(scores, [len(held.rows)])
    threshold = max(threshold_for(unseen, budget) if len(unseen) else 0.0, threshold_for(overall, budget))
    if not len(unseen):
        notices.warning("too few distinct benign rows to hold any out, so no false-alarm rate can be promised")
    elif supported > budget:
        notices.warning(
            f"only {len(unseen):,} distinct benign rows could be held out for the alert threshold; they support a "
            f"false-alarm rate of {supported:.2%}, and {100 * budget:g}% needs about {round(1 / budget):,} of them"
        )
    return threshold, {"benign_rows": len(unseen), "budget": budget, "supported": supported}
