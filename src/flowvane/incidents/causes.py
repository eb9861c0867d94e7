"""One cause is one incident: which candidates are only another's side effect.

The frames are the outlines of `triage`.
"""

from collections.abc import Mapping
from datetime import timedelta

import polars as pl

from flowvane.detections.interface import HistoryDetection
from flowvane.schema.severity import FAINT, MEDIUM

_MARGIN = timedelta(minutes=10)
_WINDOW = timedelta(minutes=70)  # A count by the hour reaches this far past what raised it.
_TARGETS_COMPARED = 20
_LEAST_SHARE = 0.5
_MOST_FLOWS_PER_FLOW = 2
_DNS_PORT = 53
_CAN_COVER = (pl.col("score") >= FAINT) | pl.col("allowed") | pl.col("excuses")


def covered(candidates: pl.DataFrame, detections: Mapping[int, HistoryDetection]) -> pl.DataFrame:
    """The `index` of each covered candidate, that of its `cause`, and whether that `excuses` it.

    `detections` are those of the history, by their `source`.
    """
    causes = candidates.filter(pl.col("of_history") & _CAN_COVER)
    kinds = pl.DataFrame(
        [(source, kind) for source, detection in detections.items() for kind in detection.covers],
        {"source_of_cause": candidates.schema["source"], "kind": pl.String},
        orient="row",
    )
    others = candidates.filter(pl.col("of_flows") | pl.col("kind").is_in(kinds["kind"].implode()))
    facts = ["index", "source", "kind", "score", "first_seen", "last_seen", "flows", "ports", "excuses", "of_flows"]
    pairs = (
        _with_the_same_ends(causes, others)
        .join(others.select(*facts, "busy_from", "busy_until"), on="index")
        .join(causes.select(*facts, "any_port"), left_on="cause", right_on="index", suffix="_of_cause")
        .join(kinds.with_columns(is_named=True), on=["source_of_cause", "kind"], how="left")
    )
    first, last, first_of_cause, last_of_cause = (
        pl.col(f"{end}_seen{whose}") for whose in ("", "_of_cause") for end in ("first", "last")
    )
    is_within = pl.coalesce(
        (pl.col("busy_from") >= first_of_cause - _MARGIN) & (pl.col("busy_until") <= last_of_cause + _MARGIN),
        (first >= first_of_cause - _WINDOW) & (last <= last_of_cause + _WINDOW),
    )
    least_share = pl.when("excuses_of_cause").then(1).otherwise(_LEAST_SHARE)
    ports_shared = pl.col("ports").list.set_intersection("ports_of_cause").list.len() / pl.col("ports").list.len()
    # The flows before an hour's first finding are counted in, though they may have been ordinary.
    is_no_larger = (pl.col("flows") <= _MOST_FLOWS_PER_FLOW * pl.col("flows_of_cause")) | pl.col("excuses_of_cause")
    of_others = (
        pairs.filter(
            ~_is_fallback("source_of_cause", detections) | (pl.col("kind") == pl.col("kind_of_cause")),
            pl.col("of_flows") | (pl.col("is_named") & (pl.col("source") < pl.col("source_of_cause"))),
            (first <= last_of_cause + _MARGIN) & (last >= first_of_cause - _MARGIN),
            is_within | ~pl.col("excuses_of_cause"),
            is_no_larger,
        )
        .filter((ports_shared >= least_share) | (pl.col("any_port") & pl.col("of_flows")))
        .sort("excuses_of_cause", "source_of_cause", "score_of_cause", "cause")
        .unique("index", keep="last")
        .select("index", "cause", excuses="excuses_of_cause")
    )
    return pl.concat([of_others, _explained(candidates, _is_fallback("source", detections))])


def _is_fallback(source: str, detections: Mapping[int, HistoryDetection]) -> pl.Expr:
    return pl.col(source).is_in([number for number, detection in detections.items() if detection.is_fallback])


def _explained(candidates: pl.DataFrame, is_fallback: pl.Expr) -> pl.DataFrame:
    """As `covered`, for each fallback that another kind of incident of its host accounts for.

    That one knows better what happened, and so keeps its score.
    """
    fallbacks = candidates.filter(is_fallback)
    named = candidates.filter(_CAN_COVER, ~pl.col("kind").is_in(fallbacks["kind"].implode()))
    pairs = _by_home_host(fallbacks).join(_by_home_host(named), on="host", suffix="_of_cause")
    has_its_server = pl.col("targets_of_cause").list.contains(pl.col("targets").list.first())
    has_its_port = pl.col("ports_of_cause").list.contains(pl.col("ports").list.first())
    is_on_its_side = pl.any_horizontal(pl.col("direction_of_cause", "any_peer_of_cause") == pl.col("direction"))
    # A host's everyday low incident must not hide what else it did.
    is_weighty = (pl.col("score_of_cause") >= MEDIUM) | pl.col("excuses_of_cause")
    takes_lookups = pl.col("has_names_of_cause") | (pl.col("any_peer_of_cause") == "outbound")
    return (
        pairs.filter(
            pl.col("first_seen") <= pl.col("last_seen_of_cause") + _MARGIN,
            pl.col("last_seen") >= pl.col("first_seen_of_cause") - _MARGIN,
            pl.when("is_lookup")
            .then(pl.col("is_lookup_of_cause") | (is_weighty & takes_lookups))
            .otherwise(
                ~pl.col("is_lookup_of_cause") & (has_its_server | (is_weighty & (is_on_its_side | has_its_port)))
            ),
        )
        .group_by("index")
        .agg(cause=pl.min("index_of_cause"), excuses=pl.lit(True))
    )


def _by_home_host(candidates: pl.DataFrame) -> pl.DataFrame:
    return candidates.select(
        *("index", "score", "excuses", "direction", "any_peer", "targets", "ports", "first_seen", "last_seen"),
        host=pl.when(direction="inbound").then("targets").otherwise(pl.concat_list("host", "hosts").list.unique()),
        has_names=pl.col("names").list.len() > 0,
        is_lookup=pl.col("ports").list.first().eq_missing(_DNS_PORT),
    ).explode("host")


def _with_the_same_ends(causes: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Each `index` and `cause` where the cause has the other's host, and most of its servers."""
    # A resolver or a proxy is the peer of many names.
    servers = pl.when("is_indirect").then("names").otherwise("targets").list.head(_TARGETS_COMPARED)
    others = others.select("index", "host", "direction", server=servers, servers=servers.list.len())
    causes = causes.with_columns(cause="index", server=pl.concat_list("targets", "names"))
    hosts = causes.select("cause", "any_peer", host="hosts").explode("host")
    targets = causes.select("cause", "any_host", "server").explode("server")

    of_hosts = others.join(hosts, on="host")
    of_outsiders = others.filter(pl.col("direction").is_in(["inbound", "unknown"])).explode("server")
    same_server = [
        of_hosts.explode("server").join(targets, on=["cause", "server"], how="semi"),
        of_outsiders.join(targets.filter("any_host"), on="server"),
    ]
    shared = (
        pl.concat(each.select("index", "cause", "server", "servers") for each in same_server)
        .group_by("index", "cause")
        .agg(share=pl.n_unique("server") / pl.first("servers"))
        .filter(pl.col("share") >= _LEAST_SHARE)
    )
    to_any_server = of_hosts.filter(pl.col("any_peer") == pl.col("direction"))
    return pl.concat(each.select("index", "cause") for each in (shared, to_any_server)).unique()


def echoes(candidates: pl.DataFrame, detections: Mapping[int, HistoryDetection]) -> pl.Series:
    """The `index` of each low one from the history whose servers are all in stronger ones of its host."""
    of_history, is_low = candidates.filter("of_history"), pl.col("score") < MEDIUM
    told = of_history.filter(~is_low, ~_is_fallback("source", detections)).select("host", "targets").explode("targets")
    low = of_history.filter(is_low & ~pl.col("excuses")).select("index", "host", "targets").explode("targets")
    with_news = low.join(told, on=["host", "targets"], how="anti")
    return low.join(with_news, on="index", how="anti")["index"]
