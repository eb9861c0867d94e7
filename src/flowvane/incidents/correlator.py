"""Gathers findings, batch by batch and in bounded memory, and gives the candidate incidents so far."""

from collections import Counter
from collections.abc import Iterable

import polars as pl

from flowvane.detections.interface import DetectionSet, Scope
from flowvane.errors import notices
from flowvane.incidents import grouping
from flowvane.incidents.buckets import buckets_of, merged
from flowvane.schema.flows import UTC_TIME
from flowvane.schema.incidents import VARIOUS_HOSTS
from flowvane.schema.severity import MEDIUM

MOST_BUCKETS = 100_000
_MOST_UNMERGED_BATCHES = 200
_EARLIER_NOISE = pl.col("earlier_flows").filter(pl.col("strongest").struct["background_kind"].is_not_null())


def _without_taken_back(background: pl.DataFrame, candidates: pl.DataFrame, noise: pl.Expr) -> pl.DataFrame:
    """The first probes of a scan were taken for noise, until the scan's window had filled, and so were a crowd's."""
    taken_back = [
        candidates.filter(pl.col("last_seen") >= since).select(noise.sum()).item() for since in background["first_seen"]
    ]
    return background.with_columns(flows=(pl.col("flows") - pl.Series(taken_back, dtype=pl.Int64)).clip(0))


class Correlator:
    def __init__(self, detections: DetectionSet, keeps_from: float = MEDIUM) -> None:
        """A host's behaviour that scores `keeps_from` is never given up."""
        self.detections = detections
        self._keeps_from = keeps_from
        self.pruned_flows: Counter[str | None] = Counter()
        """The flows of weak findings that were given up to bound the memory. Inbound ones go by their target."""
        self._buckets: list[pl.DataFrame] = []
        self._background: pl.DataFrame | None = None
        """One bucket for each kind of background noise."""
        self._candidates: pl.DataFrame | None = None
        self._room = MOST_BUCKETS
        self._machines: dict[str, float] = {}

    def allow_for(self, machines: dict[str, float]) -> None:
        """These hosts each stand for so many machines, and so may do that much more before it is unusual."""
        if machines != self._machines:
            self._machines, self._candidates = machines, None

    def adopt(self, detections: DetectionSet, keeps_flows: bool) -> None:
        """Findings of single flows hold a model's features, and mean nothing to a model with others."""
        snapshot = self.snapshot()
        if not keeps_flows:
            learned = [each.name for each in self.detections.claiming if each.scope == Scope.FLOW]
            is_learned = pl.col("kind").is_in(self.detections.kinds_in(Scope.FLOW))
            for name, table in snapshot.items():
                others = [field for field in table["strongest"].struct.fields if field not in learned]
                strongest = pl.struct(pl.col("strongest").struct.field(others))
                snapshot[name] = table.filter(~is_learned).with_columns(strongest=strongest)
        self.detections, self._candidates = detections, None
        self.restore(snapshot)

    @property
    def is_unused(self) -> bool:
        """Nothing can be asked for until a batch has been added, or a snapshot restored."""
        return not self._buckets

    def add(self, findings: pl.DataFrame) -> None:
        """As `combined` gives them, and with `allowed`."""
        is_background = pl.col("scope") == Scope.BACKGROUND
        self._add_background(findings.filter(is_background & ~pl.col("allowed")))
        findings = findings.filter(~is_background)
        if findings.is_empty() and self._buckets:
            return
        self._buckets.append(buckets_of(findings))
        self._candidates = None
        if sum(part.height for part in self._buckets) > self._room or len(self._buckets) > _MOST_UNMERGED_BATCHES:
            self._prune()

    def _add_background(self, findings: pl.DataFrame) -> None:
        if findings.is_empty():
            return
        buckets = buckets_of(findings.with_columns(host=pl.lit(VARIOUS_HOSTS)))
        buckets = buckets.with_columns(slot=pl.lit(0).cast(UTC_TIME))
        self._background = merged([buckets] if self._background is None else [self._background, buckets])

    def _prune(self) -> None:
        """Past half of the limit the weakest buckets go, though never a behaviour that is an incident by itself."""
        buckets = merged(self._buckets)
        score = grouping.score(self.detections)
        must_stay = (score >= self._keeps_from) & pl.col("kind").is_in(self.detections.kinds_in(Scope.HOST))
        weak = (score.rank("ordinal", descending=True) > MOST_BUCKETS // 2) & ~must_stay
        strongest = pl.col("strongest").struct
        target = pl.when(strongest["direction"] == "inbound").then(strongest["peer"])
        self.pruned_flows.update(dict(buckets.filter(weak).group_by(target).agg(pl.sum("flows")).rows()))
        self._buckets = [buckets.filter(~weak)]
        self._room = max(MOST_BUCKETS, 2 * self._buckets[0].height)

    def _all_buckets(self) -> pl.DataFrame:
        if len(self._buckets) > 1:
            self._buckets = [merged(self._buckets)]
        return self._buckets[0]

    def candidates(self) -> pl.DataFrame:
        """Worst first, before triage. Background noise is not among them."""
        if self._candidates is None:
            self._candidates = grouping.candidates(self._all_buckets(), self.detections, self._machines)
        return self._candidates

    def background(self, of_history: Iterable[pl.DataFrame] = ()) -> pl.DataFrame | None:
        """A candidate for each kind of background noise, less the `noise` of those from the history."""
        if self._background is None:
            return None
        left = _without_taken_back(self._background, self.candidates(), _EARLIER_NOISE)
        for candidates in of_history:
            left = _without_taken_back(left, candidates, pl.col("noise")) if candidates["noise"].sum() else left
        return left.filter(pl.col("flows") > 0).with_columns(score=grouping.score(self.detections))

    def forget(self, rows: pl.Series) -> None:
        """Drop these of the candidates."""
        if rows.len():
            gone = self.candidates()[rows]
            if self._background is not None:
                self._background = _without_taken_back(self._background, gone, _EARLIER_NOISE)
            buckets = self._all_buckets()
            numbered = grouping.numbered(buckets, self.detections)
            self._buckets = [numbered.join(gone, on="number", how="anti").select(buckets.columns)]
            self._candidates = None

    def forget_background(self, kind: str) -> None:
        if self._background is not None:
            self._background = self._background.filter(pl.col("kind") != kind)

    def snapshot(self) -> dict[str, pl.DataFrame]:
        """For `restore`."""
        tables = {} if self.is_unused else {"buckets": self._all_buckets()}
        if self._background is not None:
            tables["background"] = self._background
        return tables

    def restore(self, snapshot: dict[str, pl.DataFrame]) -> None:
        known = pl.col("kind").is_in(list(self.detections.by_kind))
        for table in snapshot.values():
            for kind in table.filter(~known)["kind"].unique().sort():
                notices.warning(f"the state holds findings of the kind {kind}, which this model lacks; they end here")
        if "buckets" in snapshot:
            self._buckets = [snapshot["buckets"].filter(known)]
        if "background" in snapshot:
            self._background = snapshot["background"].filter(known)
