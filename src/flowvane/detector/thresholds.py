"""From a false-alarm budget to a threshold."""

import numpy as np


def threshold_for(benign_scores: np.ndarray, budget: float) -> float:
    """The score that a fresh benign flow exceeds with a chance of at most `budget`.

    Among n + 1 exchangeable flows, the fresh one is above the k-th highest of the others with chance k / (n + 1).
    With too few flows for the budget, this is the highest score.
    """
    rank = max(int(budget * (len(benign_scores) + 1)), 1)
    return float(np.partition(benign_scores, -rank)[-rank])


def supported_budget(distinct_rows: int, budget: float) -> float:
    """The lowest false-alarm rate, from `budget` up, that this many benign rows can promise."""
    return max(budget, 1 / (distinct_rows + 1))
