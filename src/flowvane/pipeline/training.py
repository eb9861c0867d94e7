"""Training, from the flows to the detector.

1. Where flows have times and addresses, count what each host does, and learn what is usual from that.
2. Where there are labelled attacks, fit a classifier. Unlabelled flows are presumed normal, unless they are like those.
3. Fit the baseline on the flows that look normal, and set the alert thresholds.
4. Run the detections over the training logs, to learn what they hold and how many incidents to expect.
"""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from flowvane.addresses import HomeNetworks, find_home
from flowvane.compute.cluster import connected
from flowvane.compute.threads import serial_blas
from flowvane.errors import InputError, TrainingError, listed, notices
from flowvane.history.connections import has_hosts
from flowvane.history.known import USES, known_destinations
from flowvane.inputs.options import ReadOptions
from flowvane.inputs.reader import Flows, Reader
from flowvane.ml.baseline import FEWEST_ROWS, fit_baseline
from flowvane.ml.classes import Labels, judged_benign
from flowvane.ml.classifier.best import VALIDATION_SHARE
from flowvane.ml.classifier.fit import Classifier, fit_classifier
from flowvane.ml.costs import Costs, cost_table
from flowvane.ml.features.selection import check_alike, select_features
from flowvane.ml.features.values import row_hashes
from flowvane.ml.labelled_flows import LabelledFlows
from flowvane.ml.model import Model
from flowvane.ml.options import TrainOptions, as_names, as_values, as_widths
from flowvane.ml.partial_labels import presume, rest_of_attacks, select_partly_labelled
from flowvane.ml.scoring import score_flows
from flowvane.ml.sketch import extended, sketch_of
from flowvane.ml.thresholds import (
    BASELINE_LEADS,
    CLASSIFIER_LEADS,
    FEW_LABELS,
    ONLY_VERDICTS,
    BudgetShares,
    attack_threshold,
    calibrate,
    calibration_record,
    threshold_for,
)
from flowvane.ml.training_set import FlowPartition, TrainingSet
from flowvane.pipeline.detector import Detector
from flowvane.pipeline.host_activity import HostActivity
from flowvane.pipeline.sampling import read_training_set
from flowvane.pipeline.verdict_labels import VerdictLabels
from flowvane.schema.training import BaselineRecord, ModelsRecord, OptionsRecord, TrainingRecord
from flowvane.wording import counted

_FEW_UNLABELLED = 0.1  # with a smaller share of the flows, the labels are as good as complete
_FEW_ATTACK_LABELS = 1_000


def train(
    flows: Flows,
    *,
    model: str | None = None,
    trainer: str | None = None,
    label: str | None = None,
    normal: object = None,
    features: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    hidden: int | str | Sequence[int] | None = None,
    pca: float | None = None,
    epochs: int | None = None,
    seed: int = 0,
    false_alarms: float = 0.001,
    home_net: str | Sequence[str] | None = None,
    costs: Costs | None = None,
    store: str | os.PathLike[str] | None = None,
    timezone: str = "UTC",
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    cluster: str | None = None,
    client: Any = None,
) -> Detector:
    """Learn a detector from paths, or from a Polars or pandas frame. The options are those of `flowvane train`.

    `normal` is a class or a list of them. The verdicts in `store` label the flows that have no label.
    `client` is a Dask client to use instead of connecting to the address `cluster`.
    """
    options = TrainOptions(
        model=model,
        trainer=trainer,
        label=label,
        normal=as_values(normal),
        features=as_names(features) or None,
        drop=as_names(drop),
        hidden=as_widths(hidden),
        pca=pca,
        epochs=epochs,
        seed=seed,
        false_alarms=false_alarms,
        home_net=as_names(home_net),
        costs=None if costs is None else cost_table(costs),
    )
    verdicts = None if store is None else VerdictLabels.read(Path(store))
    reading = ReadOptions(label, timezone=timezone, since=since, until=until)
    reader = Reader(flows, replace(reading, features=options.features, drop=options.drop, with_names=True))
    with connected(cluster, client) as workers:
        return fit_detector(read_training_set(reader, seed, workers, verdicts), options, verdicts)


def fit_detector(training_set: TrainingSet, options: TrainOptions, verdicts: VerdictLabels | None = None) -> Detector:
    """`verdicts` are those that have labelled the training set."""
    sample = training_set.sample
    labels = Labels.of(training_set, options)
    y = labels.numbers(sample)
    if not has_hosts(sample):
        if options.home_net:
            raise InputError("--home-net is for a sensor's flows, with time, src_ip and dst_ip; leave it out")
        return _Training(training_set, labels, y, options, home=None).detector(suspect=np.zeros(len(y), bool))

    if verdicts and not labels.by_verdict:
        _warn_of_no_match(verdicts.count)
    home = find_home(sample, options.home_net)
    activity = HostActivity(training_set, labels, home)
    suspect = activity.suspect_flows(sample, among=y <= 0) & ~judged_benign(sample)
    suspect &= ~_without(y <= 0, suspect)  # so that the record counts only those that are left out
    detector = _Training(training_set, labels, y, options, home).detector(suspect)
    uses = USES.merge([*activity.address_uses, *training_set.domain_uses])
    if verdicts:
        uses = verdicts.without_attacks(uses)
        detector.training["verdicts"] = {"standing": verdicts.count, "rows": labels.by_verdict}
    detector.destinations = known_destinations(uses)
    detector.past = activity.past
    review = activity.review(detector)
    detector.training["hosts"] = {
        "profile": activity.profile.record,
        "days": activity.days,
        "suspect_flows": int(suspect.sum()),
        "scores": review.scores,
        "found": review.found,
        "excused": review.excused,
        "unusual_share": review.unusual_share,
    }
    return detector


def _warn_of_no_match(verdicts: int) -> None:
    if verdicts:
        notices.warning(
            f"the store's {counted(verdicts, 'verdict')} labelled no flow; a verdict labels only the flows of its "
            "incident, so train on logs of the same network and time"
        )
    else:
        notices.warning("the store holds no verdicts, so it labelled no flow")


def _without(normal: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """Unless that leaves too few to learn from."""
    return normal & ~suspect if (normal & ~suspect).sum() >= FEWEST_ROWS else normal


class _Fitted(NamedTuple):
    model: Model
    record: ModelsRecord
    sketch: np.ndarray
    """Of the sample."""


@dataclass(frozen=True)
class _Training:
    """Steps 2 and 3."""

    training_set: TrainingSet
    labels: Labels
    y: np.ndarray
    """The class of each flow of the sample: 0 is benign, and -1 is unlabelled."""
    options: TrainOptions
    home: HomeNetworks | None

    @property
    def classifies(self) -> bool:
        return self.labels.has_attacks and self.options.model != "baseline"

    def detector(self, suspect: np.ndarray) -> Detector:
        """`suspect` marks the flows of the sample that the baseline must not take for normal, whatever their label."""
        with serial_blas():
            fitted = self._fit(suspect)
        sketch = fitted.sketch if self.training_set.is_whole else self._sketch_of_all(fitted.model.is_number)
        return Detector(**vars(fitted.model), training=self._record(fitted.record), sketch=sketch)

    def _fit(self, suspect: np.ndarray) -> _Fitted:
        rng = np.random.default_rng(self.options.seed)
        if not self.classifies:
            return self._fit_baseline_alone(_without(self._evenly_sampled(self.y <= 0), suspect), rng)
        fitted = self._fit_partly_labelled(suspect, rng) if (self.y < 0).any() else self._fit_labelled(suspect, rng)
        if not (mistaken := self._mistaken_classes(fitted.model, suspect)):
            return fitted
        notices.info(
            f"one by one, the flows judged as {listed(self.labels.classes[number] for number in mistaken)} look like "
            "normal ones, so no classifier learns them; they are still not learned as normal"
        )
        labels = self.labels.without_classes(mistaken)
        rest = replace(self, labels=labels, y=labels.numbers(self.training_set.sample))
        return rest._fit(suspect | np.isin(self.y, mistaken))

    def _mistaken_classes(self, model: Model, suspect: np.ndarray) -> list[int]:
        """Those of verdicts that the classifier also sees in a normal flow, as a guessed password in a mistyped one."""
        if not (self.labels.only_judged and model.has_classifier) or self.options.wants_classifier:
            return []
        sample = self.training_set.sample
        normal = (self.y <= 0) & ~suspect & ~rest_of_attacks(sample, self.y, self.training_set.sample_weights)
        named = score_flows(model, sample).named_class()[normal]
        return [number for number in self.labels.only_judged if number in named]

    def _fit_labelled(self, suspect: np.ndarray, rng: np.random.Generator) -> _Fitted:
        labelled = LabelledFlows.of(
            self.training_set.sample, self.y, self.labels, self.options, rng, self._validation_share
        )
        check_alike(self.training_set.file_stats, labelled.selection.is_number)
        classifier = fit_classifier(self.training_set, labelled, self.options, rng)
        normal = _without(self.y == 0, suspect) & ~labelled.kept_for_threshold
        model, record = self._with_baseline(classifier, labelled, self.y, normal, CLASSIFIER_LEADS, rng)
        return _Fitted(model, record, sketch_of(labelled.hashes))

    def _fit_partly_labelled(self, suspect: np.ndarray, rng: np.random.Generator) -> _Fitted:
        options, sample, weight = self.options, self.training_set.sample, self.training_set.sample_weights
        all_rows = self.training_set.label_counts.total()
        selection = select_partly_labelled(sample, self.y, options, all_rows)
        check_alike(self.training_set.file_stats, selection.is_number)
        presumption = presume(sample, self.y, weight, suspect, selection.is_number, options.false_alarms, rng)
        normal = self._evenly_sampled(presumption.normal)
        y, threshold_rows = presumption.divide(self.y, normal, options.false_alarms, rng)
        labels = replace(self.labels, totals=presumption.class_totals(self.y, weight))
        labelled = LabelledFlows.of(sample, y, labels, options, rng, self._validation_share, selection)
        baseline_rng = np.random.default_rng(options.seed)  # as without labels
        try:
            # What is presumed is known for the sample alone, so no pass goes over the rest of the input.
            classifier = fit_classifier(TrainingSet.of(labelled.flows), labelled, options, rng)
        except TrainingError:
            if options.wants_classifier:
                raise
            notices.warning("no classifier could tell the labelled attacks from the other flows; learning a baseline")
            return self._fit_baseline_alone(_without(normal, suspect), baseline_rng)

        shares = self._shares(presumption.is_trusted)
        model, record = self._with_baseline(classifier, labelled, y, _without(normal, suspect), shares, baseline_rng)
        for rows in threshold_rows:
            scores = score_flows(model, sample[rows])
            if presumption.is_trusted and presumption.like_attacks.any() and "novelty" in model.thresholds:
                # The baseline has missed the normal flows that were left out with the attacks around them.
                least = threshold_for(np.where(suspect[rows], 0, scores.novelty), options.false_alarms)
                model.thresholds["novelty"] = max(model.thresholds["novelty"], least)
            least = attack_threshold(scores.alert_score, scores.baseline_alerts(model), options.false_alarms, shares)
            model.thresholds["attack"] = max(model.thresholds["attack"], least)
        if shares in (FEW_LABELS, ONLY_VERDICTS):
            # So few labels say nothing of the flows between them and the normal ones, which must not alert on a guess.
            of_attacks = np.median(score_flows(model, sample.filter(self.y > 0)).alert_score)
            model.thresholds["attack"] += max(float(of_attacks) - model.thresholds["attack"], 0) / 2
        record["presumed_normal"] = float(presumption.normal[self.y < 0].mean())
        return _Fitted(model, record, sketch_of(row_hashes(sample.filter(self.y >= 0), selection.is_number)))

    def _shares(self, is_trusted: bool) -> BudgetShares:
        """For partial labels."""
        if len(self.labels.only_judged) == len(self.labels.classes) - 1:
            return ONLY_VERDICTS
        if is_trusted and self.labels.unlabelled < _FEW_UNLABELLED * self.training_set.label_counts.total():
            return CLASSIFIER_LEADS
        return FEW_LABELS if sum(self.labels.totals[1:]) < _FEW_ATTACK_LABELS else BASELINE_LEADS

    @property
    def _validation_share(self) -> float | None:
        return VALIDATION_SHARE if self.options.model == "best" else None

    def _evenly_sampled(self, rows: np.ndarray) -> np.ndarray:
        """These rows, with the labelled ones as thinly sampled as the others. The sample keeps a rare label whole."""
        if self.training_set.is_whole or not (self.y < 0).any():
            return rows
        weight = self.training_set.sample_weights
        ticket = np.random.default_rng([self.options.seed, 1]).random(len(rows))
        return rows & (ticket < weight / weight[self.y < 0].max())

    def _with_baseline(
        self,
        classifier: Classifier,
        labelled: LabelledFlows,
        y: np.ndarray,
        normal: np.ndarray,
        shares: BudgetShares,
        rng: np.random.Generator,
    ) -> tuple[Model, ModelsRecord]:
        """The whole model, with its thresholds. `labelled` was made from `y`, and `normal` is for the baseline."""
        options, sample, selection = self.options, self.training_set.sample, labelled.selection
        model = Model(classifier.views, self.labels.classes, {}, selection.is_number, costs=options.costs)
        baseline = None
        if normal.sum() >= FEWEST_ROWS:
            baseline = self._add_baseline(model, normal, shares.baseline * options.false_alarms, rng)

        labelled_rows = np.flatnonzero(y >= 0)

        def score(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scores = score_flows(model, sample[labelled_rows[rows]])
            return scores.alert_score, scores.baseline_alerts(model)

        model.thresholds["attack"], calibration = calibrate(score, labelled, options.false_alarms, shares)
        record = ModelsRecord(
            is_number=selection.is_number,
            left_out=selection.left_out,
            pca=classifier.pca,
            fits=classifier.fits,
            calibration=calibration,
        )
        if baseline:
            record["baseline"] = baseline
        return model, record

    def _fit_baseline_alone(self, normal: np.ndarray, rng: np.random.Generator) -> _Fitted:
        options, sample = self.options, self.training_set.sample
        all_rows = self.training_set.label_counts.total()
        selection = select_features(sample, None, options.features, options.drop, all_rows)
        check_alike(self.training_set.file_stats, selection.is_number)
        model = Model([], self.labels.classes[:1], {}, selection.is_number)
        baseline = self._add_baseline(model, normal, options.false_alarms, rng)
        record = ModelsRecord(
            is_number=selection.is_number,
            left_out=selection.left_out,
            fits=[],
            baseline=baseline,
            calibration=calibration_record(baseline["calibration_rows"], options.false_alarms),
        )
        return _Fitted(model, record, sketch_of(row_hashes(sample, selection.is_number)[normal]))

    def _add_baseline(
        self, model: Model, normal: np.ndarray, budget: float, rng: np.random.Generator
    ) -> BaselineRecord:
        flows = self.training_set.sample.filter(normal)
        views, record = fit_baseline(flows, model.is_number, self.home, budget, rng)
        model.views += views
        model.home = self.home
        model.thresholds["novelty"] = float(-np.log10(budget))
        return record

    def _sketch_of_all(self, is_number: dict[str, bool]) -> np.ndarray:
        # Taken out of `self`, or the sample would travel to a cluster's workers with the function.
        labels, classifies = self.labels, self.classifies

        def of_partition(partition: FlowPartition, _: int) -> np.ndarray:
            sketch = np.zeros(0, np.uint64)
            for batch in partition.batches("Hashing"):
                y = labels.numbers(batch)
                learned = y >= 0 if classifies else y <= 0
                sketch = extended(sketch, row_hashes(batch, is_number)[learned])
            return sketch

        return sketch_of(np.concatenate(list(self.training_set.partitions.each(of_partition))))

    def _record(self, models: ModelsRecord) -> TrainingRecord:
        file_stats, labels = self.training_set.file_stats, self.labels
        rows = zip(["unlabelled", *labels.classes], [labels.unlabelled, *labels.totals], strict=True)
        options = cast(OptionsRecord, asdict(self.options))
        normal = self.options.normal
        options["normal"] = list(normal) if len(normal) > 1 else next(iter(normal), None)
        record: TrainingRecord = {
            **models,
            "options": options,
            "inputs": [Path(stats.name).name for stats in file_stats],
            "format": file_stats[0].format,
            "sensor": next((stats.sensor for stats in file_stats if stats.sensor), None),
            "label_column": file_stats[0].label_column,
            "rows": {name: count for name, count in rows if count},
        }
        if len(labels.normal) > 1:
            record["benign_classes"] = list(labels.normal)
        if not self.training_set.is_whole:
            record["sample_rows"] = self.training_set.sample.height
        return record
