"""What to make of the unlabelled flows where only some have labels.

They are most of what is known of normal traffic, so they are presumed normal. It takes evidence to except one. That it
resembles a labelled attack is not enough, as the everyday traffic that nobody labelled may do so too: the benign labels
must be a fair sample of normal traffic, so that their absence around it means something.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from flowvane.inputs.parsing.numbers import as_text
from flowvane.ml.classes import judged, judged_benign
from flowvane.ml.features.selection import Selection, select_features
from flowvane.ml.features.values import numbers_of
from flowvane.ml.options import TrainOptions

_UNLABELLED, _BENIGN, _ATTACK = range(3)

_TREES = 12
_LEAF_ROWS = 30
_MOST_FITTED_ROWS = 10_000  # of each kind
_FEWEST_BENIGN_LABELS = 50  # fewer are no sample of anything, unless most flows have labels
_MOSTLY = 0.5

# A flow is like attacks if their labels around it are this dense, beside the benign ones there and overall.
_LEAST_RELATIVE_DENSITY = 0.1
# Fair labels miss at most about this share of the normal traffic.
_MOST_SHARE_UNCOVERED = 0.4
_LEAST_LABELLED_SHARE_OF_A_CONVERSATION = 0.1

# A classifier learns this many normal flows, or more where a tight budget needs them for its threshold.
_MOST_NORMAL_ROWS = 50_000
_ROWS_PER_FALSE_ALARM = 50
_LEAST_ATTACKS_PER_BENIGN = 0.02


def select_partly_labelled(flows: pl.DataFrame, y: np.ndarray, options: TrainOptions, rows: int) -> Selection:
    """The features of all the flows, less any second label.

    Among a few labels an honest column may part the classes by chance, but it is not blank where the label is.
    """
    of_all = select_features(flows, None, options.features, options.drop, rows)
    labelled = (y >= 0) & ~judged(flows)  # no column of the input can be a copy of a verdict
    if not labelled.any():
        return of_all
    of_labelled = select_features(flows.filter(labelled), y[labelled] == 0, options.features, options.drop, rows)
    second_labels = {
        name: reason
        for name, reason in of_labelled.left_out.items()
        if name in of_all.is_number
        and reason == "a second label"
        and (labelled.mean() > _MOSTLY or flows[name].filter(~labelled).n_unique() == 1)
    }
    is_number = {name: numeric for name, numeric in of_all.is_number.items() if name not in second_labels}
    return Selection(is_number, of_all.left_out | second_labels)


def rest_of_attacks(flows: pl.DataFrame, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Marks the unlabelled flows between the same two hosts, and to the same port, as a good share of attack labels.

    `y` is each flow's class, or -1. `weight` is how many flows of the input each stands for.
    """
    if not {"src_ip", "dst_ip"} <= set(flows.columns):
        return np.zeros(len(y), bool)
    conversation = [name for name in ("src_ip", "dst_ip", "dst_port") if name in flows.columns]
    of_attackers = flows["src_ip"].is_in(flows["src_ip"].filter(y > 0).unique().implode()).fill_null(False).to_numpy()
    table = flows[conversation].with_columns(y=y, weight=weight).filter(of_attackers)
    attack_share = (pl.col("weight") * (pl.col("y") > 0)).sum() / pl.col("weight").sum()
    is_attack = (attack_share >= _LEAST_LABELLED_SHARE_OF_A_CONVERSATION) & (pl.col("y") != 0).all()
    marked = np.zeros(len(y), bool)
    marked[of_attackers] = table.select(is_attack.over(conversation)).to_series().to_numpy()
    return marked & (y < 0)


class _Flows(NamedTuple):
    x: np.ndarray
    kind: np.ndarray
    weight: np.ndarray

    def drawn(self, among: np.ndarray, rng: np.random.Generator) -> "_Flows":
        """Some of the marked flows of each kind, with weights that make up for the others."""
        rows, weights = [], []
        for kind in np.unique(self.kind[among]):
            of_kind = np.flatnonzero(among & (self.kind == kind))
            rows.append(rng.permutation(of_kind)[:_MOST_FITTED_ROWS])
            weights.append(self.weight[rows[-1]] * len(of_kind) / len(rows[-1]))
        chosen = np.concatenate(rows)
        return _Flows(self.x[chosen], self.kind[chosen], np.concatenate(weights))

    def shares_around(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each row of `x`, the share of each kind among the flows like it, as a small forest tells."""
        from sklearn.ensemble import RandomForestClassifier  # It takes a second to import.

        seed = int(rng.integers(2**31))
        forest = RandomForestClassifier(_TREES, min_samples_leaf=_LEAF_ROWS, bootstrap=False, random_state=seed)
        forest.fit(self.x, self.kind, self.weight)
        shares = np.zeros((len(x), 3))
        shares[:, forest.classes_] = forest.predict_proba(x)
        return shares


def _like_attacks(
    flows: pl.DataFrame,
    y: np.ndarray,
    weight: np.ndarray,
    among: np.ndarray,
    is_number: Mapping[str, bool],
    rng: np.random.Generator,
) -> np.ndarray | None:
    """Marks those `among` the unlabelled flows that lie with labelled attacks. None unless the labels are fair."""
    benign = y == 0
    if not benign.any() or (benign.sum() < _FEWEST_BENIGN_LABELS and (y >= 0).mean() <= _MOSTLY):
        return None
    marked = np.zeros(len(y), bool)
    if not among.any():
        return marked
    table = _Flows(_matrix(flows, is_number), np.clip(y + 1, _UNLABELLED, _ATTACK), weight)
    shares = table.drawn(among | (y >= 0), rng).shares_around(table.x[among], rng)
    benign_density = np.maximum(shares[:, _BENIGN], weight[benign].sum() / weight[benign | among].sum())
    marked[among] = shares[:, _ATTACK] >= _LEAST_RELATIVE_DENSITY * benign_density
    return marked if _is_fair(table, benign, among & ~marked, rng) else None


def _is_fair(table: _Flows, benign: np.ndarray, presumed: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the flows that are labelled benign are hard to tell from those that are presumed to be."""
    from sklearn.metrics import roc_auc_score

    presumed_share = table.weight[presumed].sum() / table.weight[benign | presumed].sum()
    if presumed_share <= _MOST_SHARE_UNCOVERED or min(benign.sum(), presumed.sum()) < _LEAF_ROWS:
        return True
    drawn = table.drawn(benign | presumed, rng)
    fitted, tested = (_Flows(*(array[start::2] for array in drawn)) for start in (0, 1))
    auc = roc_auc_score(tested.kind == _BENIGN, fitted.shares_around(tested.x, rng)[:, _BENIGN])
    return bool((2 * auc - 1) * presumed_share <= _MOST_SHARE_UNCOVERED)


def _matrix(flows: pl.DataFrame, is_number: Mapping[str, bool]) -> np.ndarray:
    numbers = numbers_of(flows, [name for name, numeric in is_number.items() if numeric])
    texts = [as_text(flows[name]).fill_null("") for name, numeric in is_number.items() if not numeric]
    codes = [text.cast(pl.Enum(text.unique().sort())).to_physical().to_numpy() for text in texts]
    # The forest takes no infinity, and needs only the order of the values.
    return np.column_stack([*np.arcsinh(np.nan_to_num(numbers, nan=-1)), *codes]).astype(np.float32)


class Presumption(NamedTuple):
    """Each array marks some of the flows."""

    normal: np.ndarray
    """Labelled or presumed benign. The false-alarm budget is for these, and the baseline learns them."""
    like_attacks: np.ndarray
    """Unlabelled flows that the classifier must not learn as benign. They are `normal` too unless `is_trusted`."""
    is_trusted: bool
    """Whether the benign labels are fair, and enough to set a threshold on."""

    def divide(
        self, y: np.ndarray, normal: np.ndarray, budget: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each flow's class for the classifier, and sets of other rows on which the budget must hold as well.

        `normal` marks an even sample of the normal flows.
        """
        drawn = normal & (rng.random(len(y)) * normal.sum() < max(_MOST_NORMAL_ROWS, _ROWS_PER_FALSE_ALARM / budget))
        # Labelled benign flows are the classifier's best evidence, so thinning keeps a good many of them.
        labelled = rng.permutation(np.flatnonzero(y == 0))[:_MOST_NORMAL_ROWS]
        learned = drawn & ~self.like_attacks
        learned[labelled] = True
        threshold_rows = [np.flatnonzero(drawn)]
        if self.is_trusted:
            # Only labelled flows can show how many benign ones lie among the attacks.
            presumed_share = 1 - (y == 0).sum() / self.normal.sum()
            held_out = labelled[: int(_MOSTLY * presumed_share * len(labelled))]
            learned[held_out] = False
            threshold_rows = [labelled, held_out]
        classes = np.where(learned, 0, np.where(y > 0, y, -1)).astype(np.int32)
        return classes, [rows for rows in threshold_rows if len(rows)]

    def class_totals(self, y: np.ndarray, weight: np.ndarray) -> list[int]:
        """How many flows each class would have if all had labels, and enough for a few labels to be learned."""
        benign = weight[self.normal & ~self.like_attacks].sum()
        attacks = np.bincount(y[y > 0], weight[y > 0])[1:]
        attacks *= 1 + weight[self.like_attacks].sum() / attacks.sum()
        attacks *= max(_LEAST_ATTACKS_PER_BENIGN * benign / attacks.sum(), 1)
        return [round(total) for total in (benign, *attacks)]


def presume(
    flows: pl.DataFrame,
    y: np.ndarray,
    weight: np.ndarray,
    suspect: np.ndarray,
    is_number: Mapping[str, bool],
    budget: float,
    rng: np.random.Generator,
) -> Presumption:
    """`suspect` marks the flows that a host's behaviour has shown not to be normal."""
    benign = y == 0
    presumed = (y < 0) & ~suspect & ~rest_of_attacks(flows, y, weight)
    if not (benign | presumed).any():
        presumed = y < 0
    # Verdicts are on the flows that stood out, which are no sample of the normal ones.
    is_vouched_for = judged_benign(flows)
    marked = _like_attacks(flows, np.where(is_vouched_for, -1, y), weight, presumed, is_number, rng)
    if marked is None:
        return Presumption(benign | presumed, np.zeros(len(y), bool), is_trusted=False)
    # Either they can show the budget's rate, or all the normal flows together could show little more.
    sampled = (benign & ~is_vouched_for).sum()
    is_trusted = bool(sampled * budget >= 1 or sampled >= _MOSTLY * (presumed & ~marked).sum())
    return Presumption(benign | (presumed & ~marked if is_trusted else presumed), marked, is_trusted)
