"""Labels as class numbers. Class 0 is benign."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from flowvane.detector.options import TrainOptions
from flowvane.errors import InputError, NoBenignRowsError, listed, notices
from flowvane.features.values import TEXT_TYPES
from flowvane.formats.account import Account
from flowvane.formats.columns import find
from flowvane.formats.labels import BENIGN_WORDS, LABEL, benign_keys, class_counts, class_key, has_benign_word


@dataclass(frozen=True)
class Labels:
    classes: list[str]
    y: np.ndarray
    """Each flow's class, or -1 where it has no label."""

    @property
    def has_attacks(self) -> bool:
        return len(self.classes) > 1

    @classmethod
    def of(cls, flows: pl.DataFrame, accounts: Sequence[Account], options: TrainOptions) -> "Labels":
        _check_unambiguous(accounts)
        y, classes = np.full(flows.height, -1, np.int32), ["normal"]
        if LABEL in flows.columns and flows[LABEL].null_count() < flows.height:
            known = flows[LABEL].is_not_null().to_numpy()
            try:
                classes, y[known] = number_classes(flows[LABEL].drop_nulls(), options.normal)
            except NoBenignRowsError as error:
                if options.normal is not None or known.all():
                    raise
                if options.model != "baseline":
                    raise InputError(f"{error}, or learn the unlabelled flows with --model baseline") from None
                classes, y[known] = ["normal", "attack"], 1  # the unlabelled flows are what there is to learn
        elif options.normal is not None:
            raise InputError("--normal is given, but these flows have no labels; name their column with --label")
        elif options.model != "baseline":
            _check_no_hidden_label(flows, options)
        labels = cls(classes, y)
        if options.wants_classifier and not labels.has_attacks:
            raise InputError(
                "a classifier needs labelled attacks, and there are none; use --label, or --model baseline"
            )
        if labels.has_attacks and options.model != "baseline" and (blank := int((y < 0).sum())):
            notices.warning(f"{blank:,} of {flows.height:,} flows have no label and are left out")
        return labels


def _check_no_hidden_label(flows: pl.DataFrame, options: TrainOptions) -> None:
    for column in flows:
        used = not find(options.drop, column.name) and (not options.features or find(options.features, column.name))
        if (
            used
            and column.dtype in TEXT_TYPES
            and has_benign_word(column.gather_every(len(column) // 500 + 1).unique())
        ):
            raise InputError(
                f"cannot tell whether {column.name} is the label; name it with --label, or pass --model baseline"
            )


def _check_unambiguous(accounts: Sequence[Account]) -> None:
    for account in accounts:
        if account.label_column is None and len(account.label_candidates) > 1:
            raise InputError(
                f"{account.name}: cannot tell which column is the label ({listed(account.label_candidates)}); "
                "name it with --label"
            )


def labelled(flows: pl.DataFrame, accounts: list[Account]) -> pl.DataFrame:
    """The flows that have a label."""
    _check_unambiguous(accounts)
    if LABEL not in flows.columns or flows[LABEL].null_count() == flows.height:
        raise InputError(
            f"{listed(account.name for account in accounts)}: no labels found; name their column with --label "
            f"(the columns are {listed(flows.columns, 50)})"
        )
    if blank := flows[LABEL].null_count():
        notices.warning(f"{blank:,} of {flows.height:,} flows have no label and are left out")
        return flows.filter(pl.col(LABEL).is_not_null())
    return flows


def number_classes(labels: pl.Series, normal: str | None) -> tuple[list[str], np.ndarray]:
    """The classes, benign first and then by name, each in its commonest spelling; and each row's class."""
    spelling = {class_key(name): name for name in class_counts(labels)}
    benign = benign_keys(spelling.values(), normal)
    if normal is None and not benign <= BENIGN_WORDS:
        notices.warning(f"taking the label {spelling[min(benign)]} as benign; --normal says otherwise")
    keys = [next(key for key in spelling if key in benign), *sorted(spelling.keys() - benign)]
    classes = [spelling[key] for key in keys]
    return classes, class_numbers(labels, classes, benign)[1]


def class_numbers(labels: pl.Series, classes: list[str], benign: set[str]) -> tuple[list[str], np.ndarray]:
    """`classes` followed by any that only `labels` has, and each row's place among them."""
    places = {class_key(name): place for place, name in enumerate(classes)} | dict.fromkeys(benign, 0)
    names, values = list(classes), sorted(labels.unique())
    for value in values:
        if class_key(value) not in places:
            places[class_key(value)] = len(names)
            names.append(value)
    codes = labels.cast(pl.Enum(values)).to_physical().to_numpy()
    return names, np.array([places[class_key(value)] for value in values], np.int32)[codes]
