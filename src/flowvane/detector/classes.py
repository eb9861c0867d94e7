"""Labels as class numbers. Class 0 is benign."""

import numpy as np
import polars as pl

from flowvane.errors import InputError, listed, notices
from flowvane.formats.account import Account
from flowvane.formats.labels import BENIGN_WORDS, LABEL, benign_keys, class_counts, class_key


def labelled(flows: pl.DataFrame, accounts: list[Account]) -> pl.DataFrame:
    """The flows that have a label."""
    for account in accounts:
        if account.label_column is None and len(account.label_candidates) > 1:
            raise InputError(
                f"{account.name}: cannot tell which column is the label ({listed(account.label_candidates)}); "
                "name it with --label"
            )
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
