"""An analyst's verdicts as the labels of training flows."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from flowvane.errors import InputError, listed
from flowvane.history.connections import REQUIRED_COLUMNS, connections_of, has_hosts
from flowvane.history.known import destination_ids
from flowvane.incidents.buckets import MOST_DISTINCT
from flowvane.ml.classes import BENIGN_BY_VERDICT, BY_VERDICT
from flowvane.reputation.domains import domains_of
from flowvane.schema.flows import LABEL, UTC_TIME
from flowvane.schema.verdicts import Verdict
from flowvane.store.database import open_store
from flowvane.store.verdicts import verdicts

# An incident's times may be those of name events, which come a little after their connection has begun.
_SLACK = pl.duration(seconds=2)
_ENDS = ["host", "src_port", "peer", "port"]
_CLASSIFIER_SUFFIX = " flows"
_FLOOD = "flood"
_IS_IN_TIME = pl.col("time").is_between(pl.col("first_seen") - _SLACK, pl.col("last_seen") + _SLACK)
_SCHEMA = pl.Schema(
    {
        LABEL: pl.String(),
        "first_seen": UTC_TIME,
        "last_seen": UTC_TIME,
        "is_indirect": pl.Boolean(),
        "matched_by": pl.List(pl.String),
        "host": pl.List(pl.String),
        "peer": pl.List(pl.String),
        "domain": pl.List(pl.String),
        "port": pl.List(pl.Int64),
    }
)
_NONE_JUDGED = pl.DataFrame(schema=dict.fromkeys(("row", "verdict"), pl.get_index_type()))


class VerdictLabels:
    """It holds only frames, so it can travel to a cluster's workers."""

    def __init__(self, standing: Sequence[Verdict]) -> None:
        self.count = len(standing)
        self._verdicts = pl.DataFrame(list(map(_row, standing)), _SCHEMA, orient="row").with_row_index("verdict")
        direct = self._verdicts.filter(~pl.col("is_indirect"))
        self._direct = direct.partition_by("matched_by")
        # The resolver or the proxy passes the same names on.
        self._indirect = self._verdicts.filter("is_indirect").with_columns(pl.concat_list("host", "peer"))

    @classmethod
    def read(cls, store: Path) -> "VerdictLabels":
        with open_store(store) as opened:
            return cls(verdicts(opened))

    def carriers_in(self, names: pl.DataFrame) -> pl.DataFrame:
        """The connections on which these name events took a judged domain to a resolver or a proxy."""
        asked = names.select("time", "src_port", "name", host="src_ip", peer="dst_ip", port="dst_port")
        asked = asked.filter(pl.col("host").is_in(self._indirect["host"].explode().implode()))
        asked = asked.with_columns(domain=domains_of(asked["name"]))
        return _covered(asked, self._indirect, ["domain", "host"]).select(*_ENDS, "verdict", asked_at="time")

    def labelled(self, flows: pl.DataFrame, carriers: pl.DataFrame | None) -> pl.DataFrame:
        """`carriers` are those of all the name events. A flow's own label wins, and then a verdict of attack."""
        if not has_hosts(flows):
            raise InputError(
                f"--store is for a sensor's flows, with the columns {listed(REQUIRED_COLUMNS)}; leave it out"
            )
        connections = connections_of(flows, None).select("row", "time", "end", *_ENDS)
        judged = [
            _covered(connections, alike, alike["matched_by"][0].to_list()).select("row", "verdict")
            for alike in self._direct
        ]
        if carriers is not None:
            is_open = pl.col("asked_at").is_between(pl.col("time") - _SLACK, pl.col("end") + _SLACK)
            judged.append(connections.join(carriers, on=_ENDS).filter(is_open).select("row", "verdict"))
        chosen = (
            pl.concat([_NONE_JUDGED, *judged])
            .join(self._verdicts.select("verdict", LABEL), on="verdict")
            .sort(pl.col(LABEL) == BENIGN_BY_VERDICT, LABEL)
            .unique("row", keep="first")
        )
        labels = pl.repeat(None, flows.height, dtype=pl.String, eager=True).scatter(chosen["row"], chosen[LABEL])
        own = [pl.col(LABEL).cast(pl.String)] if LABEL in flows.columns else []
        return flows.with_columns(pl.coalesce(*own, labels).alias(LABEL))

    def without_attacks(self, uses: pl.DataFrame) -> pl.DataFrame:
        """From rows of USES. An attack's destination is no better for having been called before or after it."""
        attacks = self._verdicts.filter(pl.col(LABEL) != BENIGN_BY_VERDICT)
        hosts = pl.when("is_indirect").then(pl.concat_list("host", "peer")).otherwise("host")
        destinations = pl.when("is_indirect").then("domain").otherwise(pl.concat_list("domain", "peer"))
        attacks = attacks.select("verdict", host=hosts, destination=destinations)
        reached = _each(attacks, "destination")
        reached = reached.select("verdict", destination_ids(reached["destination"]))
        used = uses.select("id", "host").join(reached, on="id").join(_each(attacks, "host"), on=["verdict", "host"])
        return uses.join(used, on=["id", "host"], how="anti")


def _row(verdict: Verdict) -> tuple[object, ...]:
    footprint = verdict.footprint
    # The classifier's incidents of a class may have that suffix, and are of that same class.
    attack = BY_VERDICT + verdict.kind.removesuffix(_CLASSIFIER_SUFFIX)
    return (
        attack if verdict.judgement == "attack" else BENIGN_BY_VERDICT,
        verdict.first_seen,
        verdict.last_seen,
        footprint.is_indirect,
        _matched_by(verdict),
        _distinct(footprint.hosts),
        _distinct(peer for peer, _, _ in footprint.servers),
        _distinct(domain for _, _, domain in footprint.servers),
        list(set(footprint.ports)),
    )


def _matched_by(verdict: Verdict) -> list[str]:
    """The columns of which the footprint lists every value. Of a crowd, or of a vast scan, it has only the first."""
    footprint = verdict.footprint
    is_crowd = verdict.kind == _FLOOD and len(footprint.hosts) > 1
    is_whole = {
        "host": not is_crowd,
        "peer": is_crowd or len(footprint.servers) < MOST_DISTINCT,
        "port": len(footprint.ports) < MOST_DISTINCT,
    }
    return [column for column, whole in is_whole.items() if whole]


def _distinct(values: Iterable[str | None]) -> list[str]:
    return sorted(set(filter(None, values)))


def _each(judged: pl.DataFrame, column: str) -> pl.DataFrame:
    return judged.select("verdict", column).explode(column).drop_nulls().unique()


def _covered(records: pl.DataFrame, judged: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """The records, once for each `verdict` that lists their values and spans their time.

    One column at a time, as a scan's hosts, servers and ports would be millions of combinations.
    """
    first, *others = columns
    earliest, latest = pl.lit(records["time"].min(), UTC_TIME), pl.lit(records["time"].max(), UTC_TIME)
    judged = judged.filter(pl.col("first_seen") - _SLACK <= latest, pl.col("last_seen") + _SLACK >= earliest)
    keys = records.select(columns).unique().join(_each(judged, first), on=first)
    for column in others:
        keys = keys.join(_each(judged, column), on=["verdict", column], how="semi")
    spans = keys.join(judged.select("verdict", "first_seen", "last_seen"), on="verdict")
    return records.join(spans, on=columns).filter(_IS_IN_TIME)
