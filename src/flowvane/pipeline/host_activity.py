"""What the hosts did in the training logs: the profile, the flows that break it, and the incidents that they make."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from flowvane.addresses import HomeNetworks
from flowvane.compute.frames import detached
from flowvane.compute.spill import SpillBuffer
from flowvane.detections.counting import CountingDetection, all_readings
from flowvane.detections.interface import Context, DetectionSet
from flowvane.detections.registry import create_detections, learned_tables
from flowvane.errors import notices
from flowvane.history.conduct import CONTACTS, TRAINING_CONDUCT, Side, hour_of, hours_of
from flowvane.history.connections import HOUR, connections_of
from flowvane.history.history import History
from flowvane.history.known import USES, addresses_used
from flowvane.history.profile import Profile
from flowvane.history.profile_counts import ProfileCounter, ProfileCounts
from flowvane.history.tables import GrowingTable
from flowvane.history.usual_conduct import UsualConduct
from flowvane.history.windows import ALL_SERVICES
from flowvane.incidents.budget import MOST_SCORES_KEPT
from flowvane.incidents.correlator import Correlator
from flowvane.ml.classes import Labels, judged_benign
from flowvane.ml.model import Model
from flowvane.ml.training_set import FlowPartition, TrainingSet
from flowvane.pipeline.drift import Drift
from flowvane.pipeline.engine import Engine
from flowvane.pipeline.shared_hours import earlier_flows
from flowvane.pipeline.training_review import Review, excused_records, found_records, worst_found
from flowvane.schema.training import FoundRecord


class _Counted(NamedTuple):
    """A partition after the first pass."""

    flows: FlowPartition
    totals: ProfileCounts | None
    high_counts: SpillBuffer
    """For each batch, the window counts that could be findings, so that the second pass need not count again."""
    peak_counts: list[pl.DataFrame]
    """The few of those at which a host's signal was highest in its batch."""
    uses: GrowingTable
    past: dict[str, pl.DataFrame]


class _Reviewed(NamedTuple):
    """What the second pass found in a partition."""

    scores: list[float]
    found: list[FoundRecord]
    raised: list[pl.DataFrame]
    drift: Drift


class HostActivity:
    """Flows that are labelled as attacks are left out of all of it."""

    def __init__(self, training_set: TrainingSet, labels: Labels, home: HomeNetworks | None) -> None:
        self._labels = labels
        self._home = home
        partitions = training_set.nearest_partitions
        earlier = earlier_flows(partitions, partial(_without_attacks, labels, doing="Counting per host"))
        self._partitions = partitions.derive(partial(_count, labels, home, earlier))
        of_partitions = self._partitions.each(lambda partition, _: partition.totals)
        totals = ProfileCounter(counts for counts in of_partitions if counts is not None).total()
        assert totals is not None, "labels that call every flow an attack have been refused"
        self._peaks = totals.peaks
        self.profile = Profile.learn(totals)
        self.days = totals.days
        uses = self._partitions.each(lambda partition, _: partition.uses.parts)
        self.address_uses = [part for parts in uses for part in parts]
        """As rows of USES."""
        pasts = list(self._partitions.each(lambda partition, _: partition.past))
        self.past = {
            name: table.merge(parts).sort(table.keys)
            for name, table in learned_tables().items()
            if (parts := [past[name] for past in pasts if name in past])
        }
        """For `Context.past`."""
        if usual := self._usual_conduct(pasts, training_set.lookups):
            self.past |= usual.tables
        else:
            notices.info(
                "the home hosts' flows span under a day, so the baseline learns single flows and not what hosts do"
            )
        self._context = Context(profile=self.profile, past=self.past, past_days=self.days)

    def _usual_conduct(
        self, pasts: list[dict[str, pl.DataFrame]], lookups: Sequence[pl.DataFrame]
    ) -> UsualConduct | None:
        """Without the hours in which a host went past the profile, unless they were judged benign."""
        of_flows, contacts = (
            [past[table.name] for past in pasts if table.name in past] for table in (TRAINING_CONDUCT, CONTACTS)
        )
        if not of_flows or not contacts:
            return None
        when = ["host", "hour"]
        labelled = pl.concat(self._partitions.each(partial(_labelled_hours, self._labels, self._home)))
        benign, attacked = labelled.filter("is_benign"), labelled.filter(is_benign=False, side=Side.LOOKUPS.value)
        suspect = (
            self.profile.unusual(self._peaks).select("host", hour=hour_of("hour")).join(benign, on=when, how="anti")
        )
        # Names have no labels, and are read before the home networks are known.
        is_at_home = pl.col("host").is_in(pl.concat(part["host"].unique() for part in of_flows).implode())
        names = [part.filter(is_at_home).join(attacked, on=when, how="anti") for part in lookups]
        is_brief = pl.col("last_seen") - pl.col("first_seen") < pl.duration(days=1)
        began = CONTACTS.merge(contacts).with_columns(hour=pl.when(is_brief).then(hour_of("first_seen")))
        conduct = TRAINING_CONDUCT.merge([*of_flows, *names])
        return UsualConduct.learn(
            conduct.join(suspect, on=when, how="anti"), began.join(suspect, on=when, how="anti"), benign
        )

    def suspect_flows(self, flows: pl.DataFrame, among: np.ndarray) -> np.ndarray:
        """Marks flows like those that took their host past the usual in that hour, and probes of closed ports."""
        unusual = self.profile.unusual(self._peaks).select(pl.struct("host", "hour", "service_key")).to_series()
        unusual = unusual.unique().implode()
        on_unusual_service = pl.struct("host", HOUR, "service_key").is_in(unusual)
        in_unusual_hour = pl.struct("host", HOUR, service_key=pl.lit(ALL_SERVICES, pl.Int64)).is_in(unusual)
        port_never_answers = pl.col("probe").all().over("peer", "service_key")
        is_suspect = on_unusual_service | (in_unusual_hour & pl.col("failed")) | port_never_answers
        suspect = np.zeros(flows.height, bool)
        suspect[among] = _connections(flows, self._home).filter(among).select(is_suspect).to_series().to_numpy()
        return suspect

    def review(self, model: Model) -> Review:
        """The second pass: what the finished model makes of the logs that it learned from."""
        parts = list(self._partitions.each(partial(_second_pass, self._labels, replace(self._context, model=model))))
        scores = sorted((score for part in parts for score in part.scores), reverse=True)
        return Review(
            scores=scores[:MOST_SCORES_KEPT],
            found=worst_found(record for part in parts for record in part.found),
            excused=excused_records([levels for part in parts for levels in part.raised]),
            unusual_share=self._unusual_share(model, sum((part.drift for part in parts), Drift())),
        )

    def _unusual_share(self, model: Model, drift: Drift) -> float:
        """`drift` lacks the labelled attacks, which `detect` would see. Where they could matter, they take a pass."""
        attacks = sum(self._labels.totals[1:])
        if attacks and (drift + Drift(everyday_flows=attacks, unusual_flows=attacks)).could_mislead:
            drift = sum(
                self._partitions.each(partial(_drift_with_attacks, replace(self._context, model=model))), Drift()
            )
        return drift.unusual_share


def _count(
    labels: Labels, home: HomeNetworks | None, earlier: list[pl.DataFrame | None], flows: FlowPartition, index: int
) -> _Counted:
    detections, history, counter = (
        create_detections(),
        History([*learned_tables().values(), TRAINING_CONDUCT, CONTACTS]),
        ProfileCounter(),
    )
    peak_counts = []
    uses = GrowingTable(USES)
    if (begun := earlier[index]) is not None and begun.height:
        history.windows.count(history.windows.coverage.corrected(_connections(begun, home)))

    def high_counts_of(batch: pl.DataFrame) -> pl.DataFrame:
        connections = history.windows.coverage.corrected(_connections(batch, home))
        history.record(connections)
        uses.add(addresses_used(connections))
        counts = history.windows.count(connections)
        readings = all_readings(detections, counts)
        counter.add(ProfileCounts.of_batch(connections, counts, readings))
        high = detached(counts.filter(pl.col("row").is_in(readings["row"].unique().implode())))
        if high.height:
            peak_row = pl.col("row").get(pl.col("value").arg_max())
            peaks = readings.group_by("host", "signal", "window", "service_key").agg(peak_row)
            peak_counts.append(detached(high.filter(pl.col("row").is_in(peaks["row"].implode()))))
        return high

    high_counts = SpillBuffer(map(high_counts_of, _without_attacks(labels, flows, "Counting per host")))
    return _Counted(flows, counter.total(), high_counts, peak_counts, uses, history.snapshot())


def _labelled_hours(labels: Labels, home: HomeNetworks | None, partition: _Counted, _: int) -> pl.DataFrame:
    """Each `host`, `side` and `hour` with an attack, or with flows of which a verdict says that it `is_benign`."""
    hours = [pl.DataFrame(schema={"host": pl.String, "side": pl.UInt8, "hour": pl.Int32, "is_benign": pl.Boolean})]
    for batch in partition.flows.batches("Counting per host") if labels.has_attacks or labels.by_verdict else ():
        for is_benign, rows in ((False, labels.numbers(batch) > 0), (True, judged_benign(batch))):
            if rows.any():
                hours.append(hours_of(_connections(batch.filter(rows), home)).with_columns(is_benign=is_benign))
    return pl.concat(hours)


def _engine(context: Context) -> Engine:
    engine = Engine(create_detections(context, of_history=False), model=context.model)
    engine.correlator = Correlator(engine.detections, keeps_from=np.inf)  # The worst are enough.
    return engine


def _second_pass(labels: Labels, context: Context, partition: _Counted, _: int) -> _Reviewed:
    engine = _engine(context)
    for number, batch in enumerate(_without_attacks(labels, partition.flows, "Counting incidents")):
        engine.process(batch, partition.high_counts[number])
    if engine.correlator.is_unused:
        return _Reviewed([], [], [], engine.drift)
    candidates = engine.correlator.candidates()
    return _Reviewed(
        scores=candidates["score"].head(MOST_SCORES_KEPT).to_list(),
        found=found_records(candidates, engine.detections),
        raised=list(_raised_levels(engine.detections, context.profile, partition.peak_counts)),
        drift=engine.drift,
    )


def _raised_levels(detections: DetectionSet, profile: Profile, peaks: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """For `excused_records`: the hosts that reached a usual level which training has raised above its floor."""
    if not peaks or not any(profile.record.values()):
        return
    counts = pl.concat(peaks).drop("row").with_row_index("row")
    services = counts.select("row", "port", "protocol")
    for detection in detections:
        for rule in detection.rules if isinstance(detection, CountingDetection) else ():
            if not rule.can_reach(counts, 1):
                continue
            readings = rule.readings(counts).sort("value").unique(["host", "window", "service_key"], keep="last")
            # The profile tells the usual level only of a count that is past it.
            past_any_level = readings.with_columns(reached="value", value=pl.lit(np.iinfo(np.int64).max)).collect()
            yield (
                profile.unusual(past_any_level)
                .filter(pl.col("usual") > pl.col("floor"), pl.col("reached") >= pl.col("usual"))
                .join(services, on="row")
                .select(
                    "host",
                    "at_home",
                    "window",
                    "port",
                    "protocol",
                    level="usual",
                    is_shared=(pl.col("network_level") == pl.col("usual")).fill_null(False),
                    kind=pl.lit(detection.name),
                    counted=pl.lit(rule.counted),
                )
            )


def _drift_with_attacks(context: Context, partition: _Counted, _: int) -> Drift:
    engine = _engine(context)
    for batch in partition.flows.batches("Scoring"):
        engine.process(batch)
    return engine.drift


def _without_attacks(labels: Labels, flows: FlowPartition, doing: str) -> Iterator[pl.DataFrame]:
    for batch in flows.batches(doing):
        if labels.has_attacks:
            batch = batch.filter(labels.numbers(batch) <= 0)
        if batch.height:
            yield batch


def _connections(flows: pl.DataFrame, home: HomeNetworks | None) -> pl.DataFrame:
    return connections_of(flows, home.directions(flows) if home else None)
