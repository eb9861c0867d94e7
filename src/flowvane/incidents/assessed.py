"""From what a detection finds in the whole history, to candidates and incidents."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from flowvane.detections.interface import Explanation, HistoryDetection
from flowvane.incidents import footprints
from flowvane.incidents.allow import allowed
from flowvane.incidents.lessons import Lessons
from flowvane.incidents.policy import Policy
from flowvane.incidents.records import Candidate, id_of, incident_of
from flowvane.inputs.names import DNS_PORT
from flowvane.schema.incidents import Example, Incident
from flowvane.schema.severity import FAINT, MEDIUM, SCORE_DECIMALS, TOP_OF_HIGH

_COMBINED = ("first_seen", "last_seen", "flows", "peers", "ports", "hosts")
_MEMBER = pl.struct("peer", "name", "port", "protocol", "own", "peers", "trusted_name")


def candidates_of(detection: HistoryDetection, suspects: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    """Worst first. Each has the columns of its strongest suspect, beside the totals of all."""
    defaults = {
        "is_claimed": pl.lit(False),
        "hosts": pl.concat_list("host"),
        "ports": pl.concat_list("port"),
        "any_host": pl.lit(False),
        "any_port": pl.lit(False),
        "any_peer": pl.lit(None),
        "excuses": pl.lit(detection.excuses),
        "noise": pl.lit(0),
        "own": pl.lit(None),
        **dict.fromkeys(("busy_from", "busy_until"), pl.lit(None)),
    }
    suspects = suspects.with_columns(**{name: each for name, each in defaults.items() if name not in suspects.columns})
    is_lookup = (pl.col("port") == DNS_PORT) & pl.col("name").is_not_null()
    suspects = suspects.with_columns(
        kind=pl.lit(detection.name),
        trusted_name=pl.when(~pl.col("is_claimed")).then(pl.col("name").cast(pl.String)),
        is_indirect=pl.any_horizontal(is_lookup, pl.col("^is_lookup|via_proxy$")).fill_null(False),
    )
    if "allowed" not in suspects.columns:
        suspects = suspects.with_columns(allowed=allowed(suspects, policy.allow_list))
    suspects = _as_taught(detection, suspects, policy.lessons)
    if detection.merges_low:
        # What is low is context, and one line of it is enough for a host.
        best = pl.max("strength").over("host", "group", "allowed")
        group = pl.when(best < FAINT).then(pl.lit(" faint")).when(best < MEDIUM).then(pl.lit(" low")).otherwise("group")
        suspects = suspects.with_columns(group=group)
    return (
        suspects.sort("strength", "flows", "peer", "port", "name", descending=[True, True, False, False, False])
        .group_by("host", "group", "allowed")
        .agg(
            pl.exclude(_COMBINED).first(),
            pl.min("first_seen"),
            pl.max("last_seen"),
            pl.sum("flows"),
            members=_MEMBER,
            score=pl.max("strength"),
            targets=_distinct("peers"),
            ports=_distinct("ports"),
            hosts=_distinct("hosts"),
            names=pl.col("name").drop_nulls().unique(maintain_order=True),
        )
        .with_columns(pl.min_horizontal("score", detection.highest.of(pl.col("direction"))).round(SCORE_DECIMALS))
        .sort(-pl.col("score"), "first_seen", "host", "group")
    )


def _as_taught(detection: HistoryDetection, suspects: pl.DataFrame, lessons: Lessons) -> pl.DataFrame:
    """Adds `taught`, for those that verdicts allow, and `attacked`: a host on which their service was an attack.

    Each suspect is judged alone, so that a real beacon is not excused with the updater that it resembles.
    """
    suspects = suspects.with_columns(taught=False, attacked=pl.lit(None, pl.String))
    if not lessons.subjects:
        return suspects
    subjects = pl.concat_list("destination") if detection.service_topic else pl.col("hosts")
    suspects = suspects.with_row_index("place")
    is_near = subjects.list.first().is_in(lessons.subjects) | pl.col("host").is_in(lessons.subjects)
    near = suspects.filter(is_near, ~pl.col("allowed")).with_columns(members=pl.concat_list(_MEMBER))
    scores = near.select(pl.min_horizontal("strength", detection.highest.of(pl.col("direction")))).to_series()
    changes: list[tuple[object, ...]] = []
    for place, score, footprint in zip(near["place"], scores, footprints.of_history(detection, near), strict=True):
        if lessons.benign_like(footprint, score):
            changes.append((place, True, True, None, None))
        elif attack := lessons.attack_like(footprint):
            raised = max(score, MEDIUM, min(attack.score, TOP_OF_HIGH))
            changes.append((place, None, None, raised, attack.footprint.hosts[0]))
    schema = suspects.select("place", "allowed", "taught", "strength", "attacked").schema
    return suspects.update(pl.DataFrame(changes, schema, orient="row"), on="place").drop("place")


def _distinct(lists: str) -> pl.Expr:
    return pl.col(lists).explode().drop_nulls().unique(maintain_order=True)


def incident_ids(candidates: pl.DataFrame) -> list[str]:
    return [id_of(*row) for row in candidates.select("host", "kind", "group").rows()]


def incidents_of(detection: HistoryDetection, candidates: pl.DataFrame) -> list[Incident]:
    """In the same order."""
    rows = zip(incident_ids(candidates), candidates.iter_rows(named=True), detection.explain(candidates), strict=True)
    return [_incident(id_, detection, row, explanation) for id_, row, explanation in rows]


def _incident(id_: str, detection: HistoryDetection, row: Mapping[str, Any], explanation: Explanation) -> Incident:
    example = Example(
        src_ip=row.get("client") or row["host"],
        dst_ip=row["peer"],
        protocol=row["protocol"],
        src_port=row["src_port"],
        dst_port=row["port"],
        flow_id=row["flow_id"],
        community_id=None,
    )
    facts = (
        "kind",
        "host",
        "hosts",
        "direction",
        "score",
        "first_seen",
        "last_seen",
        "flows",
        "targets",
        "ports",
        "names",
    )
    if row["attacked"]:
        explanation.reasons.append(f"the same on {row['attacked']} was judged an attack")
    candidate = Candidate(**{name: row[name] for name in facts}, example=example, first=example)
    return incident_of(id_, candidate, explanation, detection.techniques)
