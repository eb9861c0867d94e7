"""Labels as class numbers. Class 0 is benign."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from flowvane.compute.frames import without
from flowvane.errors import InputError, NoBenignRowsError, listed, notices
from flowvane.inputs.labels import (
    BENIGN_WORDS,
    benign_keys,
    class_counts,
    class_key,
    has_attack_word,
    has_harmless_word,
    is_label_name,
    looks_like_label,
    normal_names,
    normal_placeholder,
)
from flowvane.inputs.reader import Reader
from flowvane.inputs.stats import ROW, ReadStats
from flowvane.ml.costs import checked
from flowvane.ml.features.values import TEXT_TYPES
from flowvane.ml.options import TrainOptions
from flowvane.ml.training_set import TrainingSet, labels_of
from flowvane.schema.columns import find
from flowvane.schema.flows import LABEL

BY_VERDICT = "\0"
"""Starts a label that an analyst's verdict gave. No label of the input can, as the readers take NUL out."""
BENIGN_BY_VERDICT = BY_VERDICT

_ROWS_SEARCHED_FOR_A_LABEL = 500
_MOST_VALUES_SEARCHED = 2_000
_MOST_COLUMNS_LISTED = 50
_LEAST_UNLABELLED_SHARE = 0.5  # to stand for the normal traffic where no label does
_PLACEHOLDERS_NOTE = "a blank, '-', 'none' or 'N/A' is no class"


@dataclass(frozen=True)
class Labels:
    classes: list[str]
    spellings: dict[str, int]
    """The class of each label that occurs."""
    totals: list[int]
    """The flows of each class, in the whole input."""
    unlabelled: int
    class_without_label: int = -1
    """0 where the user has said that the flows without a label are the benign ones."""
    normal: Sequence[str] = ()
    """The classes that `--normal` names."""
    by_verdict: dict[str, int] = field(default_factory=dict)
    """The flows that verdicts have labelled, by their class."""

    @property
    def has_attacks(self) -> bool:
        return len(self.classes) > 1

    @property
    def only_judged(self) -> list[int]:
        """The attack classes that have no labels but those of verdicts."""
        return [n for n, name in enumerate(self.classes) if n and self.by_verdict.get(name) == self.totals[n]]

    def without_classes(self, numbers: Collection[int]) -> "Labels":
        """The flows of these attack classes count as unlabelled."""
        kept = [number for number in range(len(self.classes)) if number not in numbers]
        return replace(
            self,
            classes=[self.classes[number] for number in kept],
            spellings={label: kept.index(n) if n in kept else -1 for label, n in self.spellings.items()},
            totals=[self.totals[number] for number in kept],
            unlabelled=self.unlabelled + sum(self.totals[number] for number in numbers),
        )

    def numbers(self, flows: pl.DataFrame) -> np.ndarray:
        """Each flow's class, or -1 where it has none."""
        if not self.spellings:
            return np.full(flows.height, self.class_without_label, np.int32)
        codes = flows[LABEL].cast(pl.String).cast(pl.Enum(list(self.spellings)), strict=False).to_physical()
        class_by_code = np.array([*self.spellings.values(), self.class_without_label], np.int32)
        return class_by_code[codes.fill_null(len(self.spellings)).to_numpy()]

    @classmethod
    def of(cls, training_set: TrainingSet, options: TrainOptions) -> "Labels":
        _check_unambiguous(training_set.file_stats)
        counts = training_set.label_counts.copy()
        # The input's own labels are read as they would be without verdicts.
        of_verdicts = {label: counts.pop(label) for label in sorted(counts) if label.startswith(BY_VERDICT)}
        counts[""] += sum(of_verdicts.values())
        normal = normal_names(options.normal, counts)
        has_label_column = any(stats.label_column for stats in training_set.file_stats)
        placeholder = normal_placeholder(normal) if has_label_column and counts[""] else None
        if placeholder:
            counts[placeholder] += counts.pop("")
        spellings = sorted(label for label in counts if label)
        if spellings:
            classes, numbers = _classes_of(spellings, counts, normal, options)
        else:
            _check_unlabelled(without(training_set.sample, LABEL), options)
            classes, numbers = ["normal"], np.zeros(0, np.int32)
        totals = np.bincount(numbers, weights=[counts[label] for label in spellings], minlength=len(classes))
        labels = cls(
            classes=classes,
            spellings=dict(zip(spellings, numbers.tolist(), strict=True)),
            totals=totals.astype(int).tolist(),
            unlabelled=counts[""],
            class_without_label=0 if placeholder else -1,
            normal=normal,
        )
        if of_verdicts:
            labels = labels._with_verdicts(of_verdicts)
        _check_options_fit(labels, options)
        return labels

    def _with_verdicts(self, counts: Mapping[str, int]) -> "Labels":
        """`counts` are the flows of each label that verdicts gave. So far they are counted as having none."""
        classes, totals, spellings = list(self.classes), list(self.totals), dict(self.spellings)
        by_verdict: Counter[str] = Counter()
        for label, flows in counts.items():
            name = label.removeprefix(BY_VERDICT) or classes[0]
            if class_key(name) not in map(class_key, classes):
                classes.append(name)
                totals.append(0)
            spellings[label] = number = list(map(class_key, classes)).index(class_key(name))
            totals[number] += flows
            by_verdict[classes[number]] += flows
        unlabelled = self.unlabelled
        if self.class_without_label == 0:
            totals[0] -= by_verdict.total()
        else:
            unlabelled -= by_verdict.total()
        if not (totals[0] or unlabelled):
            raise InputError("the verdicts leave no flow that is not an attack; train on logs with normal traffic too")
        return replace(
            self,
            classes=classes,
            spellings=spellings,
            totals=totals,
            unlabelled=unlabelled,
            by_verdict=dict(by_verdict),
        )


def judged(flows: pl.DataFrame) -> np.ndarray:
    """Marks the flows whose label is a verdict's."""
    return labels_of(flows).str.starts_with(BY_VERDICT).to_numpy()


def judged_benign(flows: pl.DataFrame) -> np.ndarray:
    return (labels_of(flows) == BENIGN_BY_VERDICT).to_numpy()


def _classes_of(
    spellings: list[str], counts: Counter[str], normal: Sequence[str], options: TrainOptions
) -> tuple[list[str], np.ndarray]:
    """The classes, and the class of each spelling."""
    labels = pl.Series(LABEL, spellings)
    try:
        return number_classes(labels, normal, counts)
    except NoBenignRowsError as error:
        if normal or not counts[""]:
            raise
        if options.model == "baseline":
            return ["normal", "attack"], np.ones(len(spellings), np.int32)
        without_label = f"{counts['']:,} of {counts.total():,} flows have no label ({_PLACEHOLDERS_NOTE})"
        are_attacks = all(has_attack_word([label]) for label in spellings)
        are_few = counts[""] >= _LEAST_UNLABELLED_SHARE * counts.total()
        if has_harmless_word(spellings) or not (are_attacks or are_few):
            raise InputError(
                f"{error}; {without_label}: if those are the benign ones pass --normal -, "
                "or learn them alone with --model baseline"
            ) from None
    attacks = sorted(class_counts(counts), key=class_key)
    notices.warning(
        f"no label is benign and {without_label}, so every label ({listed(attacks)}) is taken for an attack and the "
        "rest for mostly normal; if the rest is known to be benign pass --normal -, or name the benign class"
    )
    return class_numbers(labels, ["normal", *attacks], benign=set())


def _check_unlabelled(flows: pl.DataFrame, options: TrainOptions) -> None:
    """Refuse to learn without labels where the user seems to think that there are some, or the table shows some."""
    if options.normal:
        raise InputError("--normal is given, but these flows have no labels; name their column with --label")
    if options.model == "baseline":
        return
    for column in flows:
        is_dropped = find(options.drop, column.name) or (options.features and not find(options.features, column.name))
        if is_dropped or column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            continue
        if not is_label_name(column.name) and column.dtype not in TEXT_TYPES:
            continue
        stride = 1 if is_label_name(column.name) else len(column) // _ROWS_SEARCHED_FOR_A_LABEL + 1
        if looks_like_label(column.name, column.gather_every(stride).unique().head(_MOST_VALUES_SEARCHED)):
            raise InputError(
                f"cannot tell whether {column.name} is the label; name it with --label, or pass --model baseline"
            )


def _check_options_fit(labels: Labels, options: TrainOptions) -> None:
    if options.wants_classifier and not labels.has_attacks:
        raise InputError("a classifier needs labelled attacks, and there are none; use --label, or --model baseline")
    if options.costs is not None:
        checked(options.costs, labels.classes)


def _check_unambiguous(file_stats: Sequence[ReadStats]) -> None:
    for stats in file_stats:
        if stats.label_column is None and len(stats.label_candidates) > 1:
            raise InputError(
                f"{stats.name}: cannot tell which column is the label ({listed(stats.label_candidates)}); "
                "name it with --label"
            )


def labelled_batches(reader: Reader, normal: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
    """The flows that have a label, in batches. Where `normal` names a placeholder, the others get that as theirs."""
    placeholder = normal_placeholder(normal_names(normal, ()))
    rows = labelled_rows = 0
    for flows in reader.batches():
        _check_unambiguous(reader.file_stats[-1:])
        flows = without(flows, ROW)
        rows += flows.height
        if LABEL in flows.columns and placeholder:
            flows = flows.with_columns(pl.col(LABEL).fill_null(placeholder))
        if LABEL in flows.columns and flows[LABEL].null_count() < flows.height:
            labelled_rows += flows.height - flows[LABEL].null_count()
            yield flows.drop_nulls(LABEL) if flows[LABEL].has_nulls() else flows
    if not labelled_rows:
        raise InputError(
            f"{listed(stats.name for stats in reader.file_stats)}: no labels found; name their column with --label "
            f"(the columns are {listed(flows.columns, _MOST_COLUMNS_LISTED)})"
        )
    if labelled_rows < rows:
        notices.warning(
            f"{rows - labelled_rows:,} of {rows:,} flows have no label and are left out "
            f"({_PLACEHOLDERS_NOTE}; --normal - takes them for benign)"
        )


def number_classes(
    labels: pl.Series, normal: Sequence[str], label_counts: Mapping[str, int] | None = None
) -> tuple[list[str], np.ndarray]:
    """The classes, benign first and then by name, each in its commonest spelling; and each row's class.

    `label_counts` are the flows per label, for when `labels` are not those flows themselves.
    """
    label_counts = label_counts or dict(labels.value_counts().rows())
    spelling = {class_key(name): name for name in class_counts(label_counts)}
    benign = benign_keys(spelling.values(), normal)
    if not normal and not benign <= BENIGN_WORDS:
        notices.warning(f"taking the label {spelling[min(benign)]} as benign; --normal says otherwise")
    benign_key = next(key for key in spelling if key in benign)
    attack_keys = sorted(spelling.keys() - benign)
    classes = [spelling[key] for key in (benign_key, *attack_keys)]
    _, y = class_numbers(labels, classes, benign)
    return classes, y


def class_numbers(labels: pl.Series, classes: list[str], benign: set[str]) -> tuple[list[str], np.ndarray]:
    """`classes` followed by any that only `labels` has, and each row's index among them."""
    number_by_key = {class_key(name): number for number, name in enumerate(classes)} | dict.fromkeys(benign, 0)
    all_classes = list(classes)
    spellings = sorted(labels.unique())
    for spelling in spellings:
        if class_key(spelling) not in number_by_key:
            number_by_key[class_key(spelling)] = len(all_classes)
            all_classes.append(spelling)
    codes = labels.cast(pl.Enum(spellings)).to_physical().to_numpy()
    class_by_code = np.array([number_by_key[class_key(spelling)] for spelling in spellings], np.int32)
    return all_classes, class_by_code[codes]
