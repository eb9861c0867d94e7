"""From the candidates of all detections to the list that an analyst gets.

Triage works on outlines, one row for each candidate in the columns of _OUTLINE. Only the few that are shown are
explained and turned into incidents.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from flowvane.detections.interface import Detection, DetectionSet, HistoryDetection, Scope
from flowvane.errors import listed
from flowvane.incidents import assessed, footprints, records
from flowvane.incidents.allow import AllowRule, allowed, wholly_allowed
from flowvane.incidents.causes import covered, echoes
from flowvane.incidents.crowds import as_crowds, crowd_id, crowd_incident, with_crowds
from flowvane.incidents.hosts import ranked_hosts
from flowvane.incidents.policy import Policy
from flowvane.incidents.records import NameLookup
from flowvane.schema.flows import UTC_TIME
from flowvane.schema.incidents import Incident
from flowvane.schema.severity import CRITICAL, FAINT, MEDIUM, severity_of
from flowvane.schema.verdicts import Case, Figures, Footprint

SHOWN, WEAK, ALLOWED, MERGED = "shown", "weak", "allowed", "merged"
"""The fates of a candidate."""
OF_BATCHES, OF_BACKGROUND = -1, -2
"""The sources beside the detections of the history, which go by their place in the list."""

_TEXTS = pl.List(pl.String)
_OUTLINE: dict[str, Any] = {
    "source": pl.Int32,
    "row": pl.UInt32,  # among its source's candidates
    **dict.fromkeys(("kind", "family", "host", "direction", "any_peer"), pl.String),
    "score": pl.Float64,
    "least_score": pl.Float64,  # to be shown
    **dict.fromkeys(("first_seen", "last_seen", "busy_from", "busy_until"), UTC_TIME),
    "flows": pl.Int64,
    **dict.fromkeys(("targets", "names", "hosts"), _TEXTS),
    "ports": pl.List(pl.Int64),
    **dict.fromkeys(("allowed", "as_a_whole", "taught", "of_history", "of_flows", "pools_hosts"), pl.Boolean),
    **dict.fromkeys(("is_indirect", "any_host", "any_port", "excuses"), pl.Boolean),
}
_WORST_FIRST = (-pl.col("score"), "source", "first_seen", "host", "kind", "row")


@dataclass(frozen=True, eq=False)
class Triage:
    detections: DetectionSet
    policy: Policy
    of_batches: pl.DataFrame | None
    """The correlator's candidates."""
    of_history: Mapping[HistoryDetection, pl.DataFrame]
    names: NameLookup

    @cached_property
    def _by_source(self) -> dict[int, HistoryDetection]:
        return {source: each for source, each in enumerate(self.detections.of_history) if each in self.of_history}

    @cached_property
    def outlines(self) -> pl.DataFrame:
        """Worst first, each with its `fate`. A crowd is a further one, which has a `crowd` and is not MERGED."""
        parts = [self._outline_of_history(source) for source in self._by_source]
        if self.of_batches is not None and self.of_batches.height:
            parts.append(self._outline_of_batches(self.of_batches, OF_BATCHES))
        rows = pl.concat([pl.DataFrame(schema=_OUTLINE), *parts]).sort(_WORST_FIRST).with_row_index()
        rows = self._with_causes(rows).with_columns(
            fate=pl.when("is_covered")
            .then(pl.lit(MERGED))
            .when("allowed")
            .then(pl.lit(ALLOWED))
            .when(pl.col("score") < pl.col("least_score"))
            .then(pl.lit(WEAK))
            .otherwise(pl.lit(SHOWN)),
            crowd=pl.lit(None, pl.String),
        )
        shown = with_crowds(rows.filter(fate=SHOWN).sort(_WORST_FIRST))
        members = shown.drop_nulls("crowd")
        parts = [rows.filter(pl.col("fate") != SHOWN), shown.filter(pl.col("crowd").is_null())]
        if members.height:
            parts += [members.with_columns(fate=pl.lit(MERGED)), as_crowds(members)]
        rows = _with_critical_hosts(pl.concat(parts).sort(_WORST_FIRST))
        is_wanted = pl.col("score") >= self.policy.least_score
        return rows.with_columns(fate=pl.when(~is_wanted, fate=SHOWN).then(pl.lit(WEAK)).otherwise("fate")).sort(
            _WORST_FIRST
        )

    def with_background(self, background: pl.DataFrame | None) -> pl.DataFrame:
        """The outlines, and last those of the background noise, which changes with every batch."""
        if background is None or background.is_empty():
            return self.outlines
        is_wanted = pl.col("score") >= pl.col("least_score").clip(self.policy.least_score)
        noise = self._outline_of_batches(background, OF_BACKGROUND).with_columns(
            own_score="score", fate=pl.when(is_wanted).then(pl.lit(SHOWN)).otherwise(pl.lit(WEAK))
        )
        return pl.concat([self.outlines, noise], how="diagonal")

    def _outline_of_history(self, source: int) -> pl.DataFrame:
        detection = self._by_source[source]
        return _outline(
            self.of_history[detection],
            source,
            family=pl.col("kind"),
            least_score=self._least_score(detection),
            as_a_whole=False,
            of_history=True,
            of_flows=False,
            pools_hosts=detection.pools_hosts,
            is_indirect=pl.any_horizontal(False, pl.col("^is_lookup|via_proxy$")),
        )

    def _outline_of_batches(self, candidates: pl.DataFrame, source: int) -> pl.DataFrame:
        by_kind = self.detections.by_kind

        def of_kind(values: Mapping[str, object]) -> pl.Expr:
            return pl.col("kind").replace_strict(values)

        outline = _outline(
            candidates,
            source,
            family=of_kind({kind: self.detections.family_of(kind) for kind in by_kind}),
            direction=pl.col("strongest").struct["direction"],
            least_score=of_kind({kind: self._least_score(each) for kind, each in by_kind.items()}),
            of_flows=pl.col("kind").is_in(self.detections.kinds_in(Scope.FLOW)),
            pools_hosts=of_kind({kind: each.pools_hosts for kind, each in by_kind.items()}),
            names=[],
            **dict.fromkeys(("busy_from", "busy_until", "any_peer")),
            hosts=pl.concat_list("host"),
            **dict.fromkeys(
                ("as_a_whole", "taught", "of_history", "is_indirect", "any_host", "any_port", "excuses"), False
            ),
        )
        return self._allowing_wholes(outline) if source == OF_BATCHES else outline

    def _allowing_wholes(self, outline: pl.DataFrame) -> pl.DataFrame:
        """A finding has no name, a rule may have come after it, and verdicts are of whole incidents."""
        rules, lessons = self.policy.allow_list, self.policy.lessons
        if not rules and not lessons.subjects:
            return outline
        near = outline.filter(~pl.col("allowed"), pl.col("score") >= pl.col("least_score"))
        has_a_rule = allowed(near, (AllowRule(hosts=rule.hosts, kinds=rule.kinds) for rule in rules))
        near = near.filter(pl.col("host").is_in(lessons.subjects) | pl.Series(has_a_rule))
        if near.is_empty():
            return outline
        ends = footprints.of_batches(near, self.detections, self.names)
        by_rule = wholly_allowed(near["kind"].to_list(), ends, dict(enumerate(rules)))
        is_ruled = pl.Series([rule is not None for rule in by_rule])
        is_taught = pl.Series(
            [lessons.benign_like(*each) is not None for each in zip(ends, near["score"], strict=True)]
        )
        as_a_whole = pl.col("row").is_in(near["row"].filter(is_ruled | is_taught).implode())
        taught = pl.col("row").is_in(near["row"].filter(is_taught & ~is_ruled).implode())
        return outline.with_columns(pl.col("allowed") | as_a_whole, as_a_whole=as_a_whole, taught=taught)

    def _least_score(self, detection: Detection) -> float:
        usual = 0.0 if detection.scope == Scope.BACKGROUND else FAINT
        return float(self.policy.least_score_by_detection.get(detection.name, usual))

    def _with_causes(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Adds `is_covered`. A cause that is no excuse is as bad as the worst thing that it covers."""
        if not self._by_source:
            return rows.with_columns(is_covered=False)
        pairs = covered(rows, self._by_source)
        worst = (
            pairs.filter(~pl.col("excuses"))
            .join(rows.filter(pl.col("score") >= MEDIUM, ~pl.col("allowed")).select("index", "score"), on="index")
            .group_by("cause")
            .agg(worst=pl.max("score"))
        )
        return (
            rows.join(worst, left_on="index", right_on="cause", how="left")
            .with_columns(
                score=pl.max_horizontal("score", "worst"),
                is_covered=pl.col("index").is_in(pl.concat([pairs["index"], echoes(rows, self._by_source)]).implode()),
            )
            .drop("worst")
        )

    def ids(self, outlines: pl.DataFrame, background: pl.DataFrame | None = None) -> list[str]:
        ids: dict[int, str] = {}
        for source, places, candidates in self._candidates(outlines, background):
            found = (
                assessed.incident_ids(candidates) if source >= 0 else records.incident_ids(candidates, self.detections)
            )
            ids.update(zip(places, found, strict=True))
        crowds = outlines.select(pl.when(pl.col("fate") != MERGED).then("crowd")).to_series()
        return [ids[place] if crowd is None else crowd_id(crowd) for place, crowd in enumerate(crowds)]

    def incidents(self, outlines: pl.DataFrame, background: pl.DataFrame | None = None) -> list[Incident]:
        """In the same order. `background` is what `with_background` was given."""
        incidents: dict[int, Incident] = {}
        for source, places, candidates in self._candidates(outlines, background):
            if source >= 0:
                found = assessed.incidents_of(self._by_source[source], candidates)
            else:
                names = self.names(candidates, False) if source == OF_BATCHES else None
                found = records.incidents_of(candidates, self.detections, names)
            incidents.update(zip(places, found, strict=True))
        return [_as_triaged(incidents[place], row) for place, row in enumerate(outlines.iter_rows(named=True))]

    def cases(
        self, outlines: pl.DataFrame, incidents: Sequence[Incident], background: pl.DataFrame | None
    ) -> list[Case]:
        """For a store. `incidents` are those of these outlines."""
        ends = self._footprints(outlines, background)
        figures: dict[int, Figures] = {}
        for source, places, candidates in self._candidates(outlines, background):
            if source >= 0:
                figures.update(zip(places, map(self._by_source[source].figures, candidates.to_dicts()), strict=True))
        for place, crowd in enumerate(outlines["crowd"]):
            if crowd is not None:
                ends[place] = footprints.joined(self._footprints(self.outlines.filter(crowd=crowd, fate=MERGED), None))
        rows = enumerate(zip(incidents, ends, outlines["fate"], strict=True))
        return [Case(incident, own, figures.get(place, {}), fate == ALLOWED) for place, (incident, own, fate) in rows]

    def _footprints(self, outlines: pl.DataFrame, background: pl.DataFrame | None) -> list[Footprint]:
        found: dict[int, Footprint] = {}
        for source, places, candidates in self._candidates(outlines, background):
            if source >= 0:
                own = footprints.of_history(self._by_source[source], candidates)
            else:
                own = footprints.of_batches(candidates, self.detections, self.names)
            found.update(zip(places, own, strict=True))
        return [found[place] for place in range(outlines.height)]

    def _candidates(
        self, outlines: pl.DataFrame, background: pl.DataFrame | None
    ) -> Iterator[tuple[int, pl.Series, pl.DataFrame]]:
        """For each source, the places of its outlines among these, and their candidates."""
        sources = {OF_BATCHES: self.of_batches, OF_BACKGROUND: background}
        for (source,), own in outlines.select("source", "row").with_row_index("place").group_by("source"):
            candidates = self.of_history[self._by_source[source]] if source >= 0 else sources[source]
            assert candidates is not None
            yield source, own["place"], candidates[own["row"]]


def _outline(candidates: pl.DataFrame, source: int, **columns: Any) -> pl.DataFrame:
    rows = candidates.with_columns(source=source, row=pl.int_range(pl.len()), **columns)
    return rows.select(pl.col(name).cast(dtype) for name, dtype in _OUTLINE.items())


def _with_critical_hosts(rows: pl.DataFrame) -> pl.DataFrame:
    """Where several kinds of evidence make a home host critical, so is its worst incident. `own_score` stays."""
    is_evidence = (pl.col("fate") == SHOWN) & (pl.col("score") >= MEDIUM) & (pl.col("direction") != "inbound")
    suspects = rows.filter(is_evidence).filter(pl.col("kind").n_unique().over("host") > 1)
    evidence = rows.filter(fate=SHOWN).join(suspects, on="host", how="semi", maintain_order="left")
    ranks = ranked_hosts(evidence.select("host", "kind", "score", "flows").iter_rows(named=True))
    critical = {rank["host"]: rank for rank in ranks if rank["score"] >= CRITICAL}
    kinds = dict(suspects.group_by("host").agg(pl.col("kind").unique(maintain_order=True)).rows())
    is_worst = is_evidence & (is_evidence.cum_sum().over("host") == 1)

    def of_host(values: Mapping[str, object], dtype: Any) -> pl.Expr:
        return pl.when(is_worst).then(pl.col("host").replace_strict(values, default=None, return_dtype=dtype))

    return rows.with_columns(
        own_score="score",
        score=pl.coalesce(of_host({host: rank["score"] for host, rank in critical.items()}, pl.Float64), "score"),
        other_kinds=of_host({host: listed(kinds[host][1:]) for host in critical}, pl.String),
    )


def _as_triaged(incident: Incident, outline: Mapping[str, Any]) -> Incident:
    if outline["crowd"] is not None:
        incident = crowd_incident(incident, outline)
    if outline["other_kinds"]:
        incident["reasons"].append(f"this host also has incidents of other kinds: {outline['other_kinds']}")
    return {**incident, "score": outline["score"], "severity": severity_of(outline["score"])}
