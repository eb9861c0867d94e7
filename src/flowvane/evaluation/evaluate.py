"""A detector against labelled flows."""

from typing import Any

import polars as pl

from flowvane.detector.classes import class_numbers, labelled
from flowvane.detector.detector import Detector
from flowvane.detector.scoring import judge
from flowvane.errors import InputError, listed
from flowvane.evaluation.measures import Predictions, measure
from flowvane.formats.labels import BENIGN_WORDS, LABEL, class_key
from flowvane.formats.reading import Flows, Reader


def evaluate(detector: Detector, flows: Flows, *, label: str | None = None, normal: object = None) -> dict[str, Any]:
    """What `flowvane evaluate --json` prints. `label` and `normal` default to those used in training."""
    reader = Reader(flows, detector.read_options(label))
    frame = labelled(reader.collect(), reader.accounts)
    return measure(predict(detector, frame, normal)) | {"skipped": sum(account.skipped for account in reader.accounts)}


def predict(detector: Detector, flows: pl.DataFrame, normal: object = None) -> Predictions:
    judgement = judge(detector.views, flows)
    benign = {class_key(detector.classes[0])} | ({class_key(normal)} if normal is not None else set())
    benign |= BENIGN_WORDS - set(map(class_key, detector.classes))
    classes, truth = class_numbers(flows[LABEL], detector.classes, benign)
    unseen = classes[len(detector.classes) :]
    if truth.min() >= len(detector.classes) and len(unseen) > 1:
        raise InputError(
            f"none of the labels ({listed(unseen)}) is a class of the model ({listed(detector.classes)}); "
            "name the right column with --label, or its benign value with --normal"
        )
    alert = detector.scores_of(judgement)["alert"].to_numpy()
    return Predictions(
        classes, truth, judgement.prediction, judgement.probabilities(), judgement.attack_log_odds, alert
    )
