"""From a false-alarm budget to a threshold."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from flowvane.detector.lesson import Lesson
from flowvane.errors import notices


def threshold_for(benign_scores: np.ndarray, budget: float) -> float:
    """The score that a fresh benign flow exceeds with a chance of at most `budget`.

    Among n + 1 exchangeable flows, the fresh one is above the k-th highest of the others with chance k / (n + 1).
    With too few flows for the budget, this is the highest score.
    """
    rank = max(int(budget * (len(benign_scores) + 1)), 1)
    return float(np.partition(benign_scores, -rank)[-rank])


def calibrate(
    score: Callable[[pl.DataFrame], np.ndarray], lesson: Lesson, budget: float
) -> tuple[float, dict[str, Any]]:
    """The threshold on `score`, a log-odds of attack, and a record of what it rests on."""
    held = lesson.holdout.calibration
    supported = max(budget, 1 / (len(held.rows) + 1))
    # Rows that repeat very often are never held out, yet their alarms count against the budget too.
    benign = np.flatnonzero(lesson.y == 0)
    every = benign[:: max(int(len(benign) * budget / 10), 1)]
    unseen, overall = np.split(score(lesson.flows[np.concatenate([held.rows, every])]), [len(held.rows)])
    threshold = max(threshold_for(unseen, budget) if len(unseen) else 0.0, threshold_for(overall, budget))
    return threshold, {"benign_rows": len(unseen), "supported": supported}


def warn_if_unsupported(calibration: dict[str, Any], share: float) -> None:
    """`share` is the part of the budget that each of the classifier and the baseline has."""
    rows, budget, supported = calibration["benign_rows"], calibration["budget"], calibration["supported"]
    if not rows:
        notices.warning("too few distinct benign rows to hold any out, so no false-alarm rate can be promised")
    elif supported > budget:
        notices.warning(
            f"only {rows:,} benign rows could be held out for the alert threshold; they support a false-alarm rate of "
            f"{supported:.2%}, and {100 * budget:g}% needs about {round(1 / share):,} of them"
        )
