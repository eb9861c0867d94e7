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
from flowvane.detector.finishing import finish
from flowvane.detector.lesson import Lesson
from flowvane.detector.model import Model
from flowvane.detector.options import TrainOptions
from flowvane.detector.prepare import prepare
from flowvane.detector.recipes import RECIPES
from flowvane.detector.scoring import judge
from flowvane.detector.sketch import extended, sketch_of
from flowvane.detector.thresholds import calibrate, promise
from flowvane.detector.view import against_benign
from flowvane.features.networks import Home
from flowvane.features.projection import VARIANCE_KEPT, fit_projection
from flowvane.features.selection import check_alike, select_features
from flowvane.features.values import row_hashes
from flowvane.formats.account import Account
from flowvane.formats.corpus import Corpus, Pieces

# Of the false-alarm budget. Chosen by holding attack classes out: the classifier catches many unknown attacks too.
_BASELINE_SHARE = 0.1


def fit_detector(
    corpus: Corpus, labels: Labels, options: TrainOptions, home: Home | None = None, suspect: np.ndarray | None = None
) -> Detector:
    """`suspect` marks the sample's flows that the baseline must not take for normal, whatever their label."""
    flows, accounts, rng = corpus.sample, corpus.accounts, np.random.default_rng(options.seed)
    y = labels.numbers(flows)
    classify = labels.has_attacks and options.model != "baseline"
    normal = y == 0 if classify else y <= 0
    if suspect is not None and (normal & ~suspect).sum() >= FEWEST_ROWS:
        normal &= ~suspect
    with serial_blas():
        if classify:
            lesson = Lesson.of(flows, labels, options, rng, best.VALIDATION_SHARE if options.model == "best" else None)
            check_alike(accounts, lesson.selection.is_number)
            model = _fit_classifier(corpus, lesson, options, rng)
            normal[y >= 0] &= ~lesson.kept_for_threshold
            if normal.sum() >= FEWEST_ROWS:
                _add_baseline(model, flows.filter(normal), home, _BASELINE_SHARE * options.false_alarms, rng)
            calibration = _set_attack_threshold(model, flows.filter(y >= 0), lesson, options.false_alarms)
        else:
            selection = select_features(flows, None, options.features, options.drop, corpus.labels.total())
            check_alike(accounts, selection.is_number)
            flows = flows.filter(normal)
            sketch = sketch_of(row_hashes(flows, selection.is_number))
            model = Model([], labels.classes[:1], {}, asdict(selection) | {"fits": []}, sketch)
            _add_baseline(model, flows, home, options.false_alarms, rng)
            calibration = promise(model.training["baseline"]["calibration_rows"], options.false_alarms)
    if not corpus.is_whole:
        model.sketch = _sketch_of_all(corpus, labels, model.is_number, classify)
        model.training["sample_rows"] = corpus.sample.height
    model.training |= _provenance(labels, accounts, options) | {"calibration": calibration}
    return Detector(**vars(model))


def _fit_classifier(corpus: Corpus, lesson: Lesson, options: TrainOptions, rng: np.random.Generator) -> Model:
    recipe = RECIPES[options.model if options.model in RECIPES else options.trainer or "adam"]
    recipe = replace(recipe, hidden=options.hidden or recipe.hidden, epochs=options.epochs)
    keep, most = (options.pca, None) if options.pca else (VARIANCE_KEPT, recipe.most_components)
    is_number = lesson.selection.is_number
    projection = fit_projection(lesson.flows, is_number, lesson.y, keep, rng, most, among=lesson.holdout.fit.rows)
    assert projection.pca is not None
    # Adam's small steps cannot wait for a disk or a network. `best` has its recipe, and fits too many models for that.
    prepared = prepare(lesson, projection, None if recipe.trainer == "adam" else corpus)
    if options.model == "best":
        views, fits = best.fit_best(lesson, prepared, rng)
    else:
        # Whoever sets the components or the epochs is asking for that very net.
        finishes = recipe.trainer == "adam" and not (options.pca or options.epochs)
        recipe = replace(recipe, brief=finishes)
        layers, fit = recipe.fit_or_restart(prepared.fit, prepared.validation, prepared.classes, rng)
        if finishes:
            view, fit["finishing_steps"] = finish(lesson, prepared, layers, rng)
        else:
            view = prepared.view(against_benign(layers), range(1, prepared.classes))
        views, fits = [view], [fit]
    pca = {"components": projection.pca.count, "contribution_rates": projection.pca.contribution_rates.tolist()}
    return Model(
        views,
        lesson.labels.classes,
        {},
        asdict(lesson.selection) | {"pca": pca, "fits": fits},
        sketch_of(lesson.hashes),
    )


def _sketch_of_all(corpus: Corpus, labels: Labels, is_number: dict[str, bool], classify: bool) -> np.ndarray:
    def of_share(pieces: Pieces) -> np.ndarray:
        sketch = np.zeros(0, np.uint64)
        for piece in pieces:
            y = labels.numbers(piece)
            sketch = extended(sketch, row_hashes(piece, is_number)[y >= 0 if classify else y <= 0])
        return sketch

    return sketch_of(np.concatenate(list(corpus.each(of_share, "Hashing"))))


def _add_baseline(
    model: Model, normal: pl.DataFrame, home: Home | None, budget: float, rng: np.random.Generator
) -> None:
    views, model.training["baseline"] = fit_baseline(normal, model.is_number, home, budget, rng)
    model.views += views
    model.home, model.thresholds["novelty"] = home, float(-np.log10(budget))


def _set_attack_threshold(model: Model, flows: pl.DataFrame, lesson: Lesson, budget: float) -> dict[str, Any]:
    def score(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        judgement = judge(model, flows[rows])
        return judgement.suspicion, judgement.alerts(model)[1]

    model.thresholds["attack"], calibration = calibrate(score, lesson, budget)
    return calibration


def _provenance(labels: Labels, accounts: list[Account], options: TrainOptions) -> dict[str, Any]:
    counts = [labels.unlabelled, *labels.totals]
    return {
        "options": asdict(options),
        "inputs": [Path(account.name).name for account in accounts],
        "format": accounts[0].format,
        "sensor": next(filter(None, (account.sensor for account in accounts)), None),
        "label_column": accounts[0].label_column,
        "rows": {name: count for name, count in zip(["unlabelled", *labels.classes], counts, strict=True) if count},
    }
