"""A detector against labelled flows."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flowvane import metrics
from flowvane.detector.classes import class_numbers, labelled
from flowvane.detector.detector import Detector
from flowvane.detector.scoring import judge
from flowvane.errors import InputError, listed
from flowvane.evaluation import audit
from flowvane.evaluation.measures import Predictions, measure
from flowvane.features.values import row_hashes
from flowvane.formats.labels import BENIGN_WORDS, LABEL, class_key
from flowvane.formats.reading import Flows


def evaluate(
    detector: Detector,
    flows: Flows,
    *,
    label: str | None = None,
    normal: object = None,
    curves: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """What `flowvane evaluate --json` prints. `label` and `normal` default to those used in training.

    `curves` adds the ROC and precision-recall curves. `reading` is as for `Detector.reader`.
    """
    reader = detector.reader(flows, label, **reading)
    frame = labelled(reader.collect(), reader.accounts)
    predictions = predict(detector, frame, normal)
    hashes = row_hashes(frame, detector.is_number)
    result = measure(predictions) | {
        "files": [Path(account.name).name for account in reader.accounts],
        "skipped": sum(account.skipped for account in reader.accounts),
        "audit": [
            *audit.swapped_roles(detector.training["format"], sum(detector.training["rows"].values()), frame.height),
            *audit.overlap(
                detector.sketch,
                hashes,
                predictions.truth == predictions.predicted if len(detector.classes) > 1 else None,
            ),
            *audit.within(frame, hashes, predictions.truth, detector.features),
        ],
    }
    if curves:
        result["curves"] = metrics.curves(predictions.truth > 0, predictions.attack_score)
    return result


def predict(detector: Detector, flows: pl.DataFrame, normal: object = None) -> Predictions:
    judgement = judge(detector, flows)
    classes, truth = true_classes(flows[LABEL], detector.classes, normal)
    score = judgement.attack_log_odds if len(detector.classes) > 1 else judgement.novelty
    alert = detector.scores_of(judgement)["alert"].to_numpy()
    return Predictions(classes, truth, judgement.prediction, judgement.probabilities(), score, alert)


def true_classes(labels: pl.Series, known: list[str], normal: object = None) -> tuple[list[str], np.ndarray]:
    """The `known` classes and then the test rows' others, and each row's place among them."""
    benign = {class_key(known[0])} | (BENIGN_WORDS - set(map(class_key, known)))
    if len(known) == 1 and normal is None and set(map(class_key, labels.unique())) <= {"0", "1"}:
        benign.add("0")
    classes, truth = class_numbers(labels, known, benign if normal is None else benign | {class_key(normal)})
    if truth.min() >= len(known) > 1 and len(classes) > len(known) + 1:
        raise InputError(
            f"none of the labels ({listed(classes[len(known) :])}) is a class of the model ({listed(known)}); "
            "name the right column with --label, or its benign value with --normal"
        )
    return classes, truth
