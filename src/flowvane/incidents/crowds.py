"""Many hosts that do the same on one day make one incident: guessers from outside, or PCs that find a new server."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from flowvane.detections.interface import is_from_outside
from flowvane.incidents.records import id_of
from flowvane.schema.incidents import MOST_LISTED, TIME_FORMAT, VARIOUS_HOSTS, Incident
from flowvane.schema.severity import MEDIUM

_SMALLEST_CROWD = 3
_TIMES_THE_OTHERS = 30


def with_crowds(outlines: pl.DataFrame) -> pl.DataFrame:
    """Sets `crowd`: what each has in common with its crowd, or null where it is in none."""
    is_outsider, is_low = is_from_outside(pl.col("direction")), pl.col("score") < MEDIUM
    server = pl.coalesce(pl.col("names").list.first(), pl.col("targets").list.first())
    target = (
        pl.when(is_outsider & is_low)
        .then(pl.lit(""))
        .otherwise(pl.concat_str(server, pl.col("ports").list.first(), separator=" "))
    )
    # A server that outsiders keep busy is not one of them.
    can_join = (pl.col("host") != VARIOUS_HOSTS) & ~(is_outsider & pl.col("targets").list.contains(pl.col("host")))
    crowd = pl.when((is_outsider | is_low | pl.col("pools_hosts")) & can_join).then(
        pl.concat_str("family", is_outsider, target, pl.col("first_seen").dt.date(), separator=" ")
    )
    stands_out = (~is_low | pl.col("of_flows")) & (
        pl.col("flows") >= _TIMES_THE_OTHERS * pl.median("flows").over("crowd")
    )
    is_large = pl.col("host").n_unique().over("crowd") >= _SMALLEST_CROWD
    outlines = outlines.with_columns(crowd=crowd).with_columns(crowd=pl.when(~stands_out).then("crowd"))
    return outlines.with_columns(crowd=pl.when(is_large).then("crowd"))


def crowd_id(crowd: str) -> str:
    return id_of(VARIOUS_HOSTS, "crowd", crowd)


def as_crowds(members: pl.DataFrame) -> pl.DataFrame:
    """The outline of each crowd's worst member, with the totals of all. The members come worst first."""
    totals = [
        pl.sum("flows"),
        pl.min("first_seen"),
        pl.max("last_seen"),
        pl.col("targets", "ports", "names").explode().drop_nulls().unique(maintain_order=True),
        pl.col("host").unique(maintain_order=True).alias("hosts"),
    ]
    rest = pl.exclude("flows", "first_seen", "last_seen", "targets", "ports", "names", "hosts").first()
    return members.group_by("crowd").agg(rest, *totals).with_columns(host=pl.lit(VARIOUS_HOSTS)).select(members.columns)


def crowd_incident(worst: Incident, crowd: Mapping[str, Any]) -> Incident:
    """From the incident of its worst member, and its row of `as_crowds`."""
    ports = [port for port in crowd["ports"] if port]
    lead, *reasons = worst["reasons"]
    return {
        **worst,
        "id": crowd_id(crowd["crowd"]),
        "host": VARIOUS_HOSTS,
        "hosts": crowd["hosts"][:MOST_LISTED],
        "first_seen": crowd["first_seen"].strftime(TIME_FORMAT),
        "last_seen": crowd["last_seen"].strftime(TIME_FORMAT),
        "flows": crowd["flows"],
        "targets": crowd["targets"][:MOST_LISTED],
        "target_count": max(len(crowd["targets"]), worst["target_count"]),
        "ports": ports[:MOST_LISTED],
        "port_count": max(len(ports), worst["port_count"]),
        "names": (crowd["names"] or worst["names"])[:MOST_LISTED],
        "reasons": [f"{len(crowd['hosts']):,} hosts did this; the worst is {worst['host']}: {lead}", *reasons],
    }
