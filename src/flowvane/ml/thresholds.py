"""From a false-alarm budget to a threshold."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flowvane.errors import notices
from flowvane.ml.holdout import CALIBRATION_ALARMS
from flowvane.ml.labelled_flows import LabelledFlows
from flowvane.schema.training import CalibrationRecord


class BudgetShares(NamedTuple):
    """How a model with both parts divides the false-alarm budget."""

    baseline: float
    least_for_classifier: float
    """However much the baseline spends."""
    most_for_classifier: float = 1.0
    """However little the baseline spends."""


CLASSIFIER_LEADS = BudgetShares(baseline=0.1, least_for_classifier=0.5)
"""Chosen by holding attack classes out: the classifier catches many unknown attacks too."""
BASELINE_LEADS = BudgetShares(baseline=0.9, least_for_classifier=0.1)
"""A classifier that partial labels have taught must not take from the baseline what it would find without them."""
FEW_LABELS = BASELINE_LEADS._replace(most_for_classifier=0.1)
"""One that has seen few attacks would spend the baseline's leavings on false alarms alone."""
ONLY_VERDICTS = BudgetShares(baseline=1.0, least_for_classifier=0.0, most_for_classifier=0.0)
"""A verdict's flows are one example, however many they are. They must not cost a single false alarm."""


def threshold_for(benign_scores: np.ndarray, budget: float) -> float:
    """The score that a fresh benign flow exceeds with a chance of at most `budget`.

    Among n + 1 exchangeable flows, the fresh one is above the k-th highest of the others with chance k / (n + 1).
    With too few flows for the budget, this is the highest score.
    """
    rank = max(int(budget * (len(benign_scores) + 1)), 1)
    return float(np.partition(benign_scores, -rank)[-rank])


def attack_threshold(log_odds: np.ndarray, alerts_anyway: np.ndarray, budget: float, shares: BudgetShares) -> float:
    """The threshold that spends on these benign flows what the baseline has left of the budget."""
    beside_baseline = threshold_for(np.where(alerts_anyway, np.inf, log_odds), budget)
    highest = threshold_for(log_odds, shares.least_for_classifier * budget)
    return min(max(beside_baseline, threshold_for(log_odds, shares.most_for_classifier * budget)), highest)


def calibrate(
    score: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    labelled: LabelledFlows,
    budget: float,
    shares: BudgetShares = CLASSIFIER_LEADS,
) -> tuple[float, CalibrationRecord]:
    """The threshold on a log-odds of attack, and a record of what it rests on.

    `score` takes row numbers of `labelled`. It gives their log-odds, and marks those that alert anyway, by novelty.
    """

    def threshold_on(rows: np.ndarray) -> float:
        return attack_threshold(*score(rows), budget, shares)

    held_out = labelled.holdout.calibration.rows
    threshold = threshold_on(held_out) if len(held_out) else 0.0
    # Rows that repeat very often are never held out, yet their alarms count against the budget too.
    benign = np.flatnonzero(labelled.y == 0)
    if len(benign):
        stride = max(int(len(benign) * budget / CALIBRATION_ALARMS), 1)
        threshold = max(threshold, threshold_on(benign[::stride]))
    return threshold, calibration_record(len(held_out), budget)


def calibration_record(rows: int, budget: float) -> CalibrationRecord:
    """What this many held-out benign rows support, with a notice if that is less than was asked."""
    supported = max(budget, 1 / (rows + 1))
    if not rows:
        notices.warning("too few distinct benign rows to hold any out, so no false-alarm rate can be promised")
    elif supported > budget:
        notices.warning(
            f"only {rows:,} benign rows could be held out for the alert threshold; "
            f"they support a false-alarm rate of {supported:.2%}, "
            f"and {100 * budget:g}% needs about {round(1 / budget):,} of them"
        )
    return {"benign_rows": rows, "budget": budget, "supported": supported}
