"""One model, flowvane's or a rival, trained and tested on one split under one false-alarm budget."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from flowvane.detector.classes import Labels
from flowvane.detector.lesson import Lesson
from flowvane.detector.options import TrainOptions
from flowvane.detector.thresholds import calibrate
from flowvane.evaluation.evaluate import predict, true_classes
from flowvane.evaluation.measures import Predictions
from flowvane.evaluation.rivals import FittedRival, Rival, attack_log_odds
from flowvane.formats.corpus import Corpus
from flowvane.formats.labels import LABEL
from flowvane.incidents.learning import learn

OWN_MODELS: dict[str, dict[str, Any]] = {
    "bp": {"model": "bp"},
    **{trainer: {"trainer": trainer} for trainer in ("adam", "gd", "rprop", "cg", "lm")},
    **{model: {"model": model} for model in ("elm", "delm", "best")},
}


@dataclass(frozen=True)
class Outcome:
    predictions: Predictions
    train_seconds: float
    score_seconds: float
    subsample: int | None = None
    """The rows it was fitted on, where that was not all."""
    details: Any = None
    """The detector or the fitted rival."""


def run_own(name: str, train: pl.DataFrame, test: pl.DataFrame, options: TrainOptions) -> Outcome:
    start = time.perf_counter()
    detector = learn(Corpus.of(train), replace(options, **OWN_MODELS[name]))
    trained = time.perf_counter()
    detector.score(test)
    scored = time.perf_counter()
    return Outcome(predict(detector, test), trained - start, scored - trained, details=detector)


def run_rival(rival: Rival, train: pl.DataFrame, test: pl.DataFrame, options: TrainOptions) -> Outcome:
    # The seed that gives flowvane's models their threshold rows gives the rival the same ones.
    lesson = Lesson.of(train, Labels.of(Corpus.of(train), options), options, np.random.default_rng(options.seed))
    rows = np.flatnonzero(~lesson.kept_for_threshold)
    flows, y = lesson.flows[rows], lesson.y[rows]
    start = time.perf_counter()
    fitted = FittedRival(rival, flows, lesson.selection.is_number, y, len(lesson.labels.classes), options.seed)

    def odds_of(some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return attack_log_odds(fitted.probabilities(lesson.flows[some])), np.zeros(len(some), bool)

    threshold, _ = calibrate(odds_of, lesson, options.false_alarms)
    trained = time.perf_counter()
    probabilities = fitted.probabilities(test)
    scored = time.perf_counter()
    classes, truth = true_classes(test[LABEL], lesson.labels.classes)
    score = attack_log_odds(probabilities)
    predictions = Predictions(classes, truth, probabilities.argmax(axis=1), probabilities, score, score > threshold)
    return Outcome(predictions, trained - start, scored - trained, fitted.subsample, fitted)


def warm_up() -> None:
    """Load the compiled kernels, so that the first model's time is not charged for it."""
    flows = pl.DataFrame({"size": np.arange(600.0) % 300, LABEL: (["normal"] * 200 + ["a"] * 50 + ["b"] * 50) * 2})
    learn(Corpus.of(flows), TrainOptions(false_alarms=0.5, epochs=5))
