"""From candidates to their footprints."""

from collections.abc import Iterable, Sequence

import polars as pl

from flowvane.detections.interface import DetectionSet, HistoryDetection
from flowvane.incidents.buckets import MOST_DISTINCT
from flowvane.incidents.records import NameLookup
from flowvane.reputation.domains import domains_of
from flowvane.schema.verdicts import Footprint, Server


def of_history(detection: HistoryDetection, candidates: pl.DataFrame) -> list[Footprint]:
    """Of each row with a `host`, `hosts`, `ports`, `members` and `is_indirect`."""
    members = candidates.select("members").with_row_index().explode("members").unnest("members")
    servers = _servers(members.select("index", peer="peers", name="trusted_name").explode("peer"), candidates.height)
    topic = detection.service_topic or detection.family or detection.name
    # The resolver that passed a look-up on has done nothing itself.
    hosts = pl.when(pl.col("is_indirect") & pl.col("hosts").list.contains(pl.col("host"))).then(pl.concat_list("host"))
    rows = candidates.select(pl.coalesce(hosts, "hosts").list.head(MOST_DISTINCT), "ports", "is_indirect").rows()
    return [
        Footprint(hosts, own, ports or [0], topic, detection.service_topic is not None, is_indirect)
        for (hosts, ports, is_indirect), own in zip(rows, servers, strict=True)
    ]


def of_batches(candidates: pl.DataFrame, detections: DetectionSet, names: NameLookup) -> list[Footprint]:
    """Of each row with a `host`, `kind`, `targets` and `ports`."""
    ends = candidates.select("host", peer="targets").with_row_index().explode("peer")
    found = names(ends.select("host", targets=pl.concat_list("peer")), True)
    servers = _servers(ends.with_columns(name=found.list.first()), candidates.height)
    return [
        Footprint([host], own, ports or [0], detections.family_of(kind))
        for (host, kind, ports), own in zip(candidates.select("host", "kind", "ports").rows(), servers, strict=True)
    ]


def _servers(ends: pl.DataFrame, count: int) -> list[list[Server]]:
    """By their `index`."""
    ends = ends.drop_nulls("peer").unique(["index", "peer", "name"], maintain_order=True)
    ends = ends.filter(pl.int_range(pl.len()).over("index") < MOST_DISTINCT)
    servers: list[list[Server]] = [[] for _ in range(count)]
    for index, *server in ends.select("index", "peer", "name", domain=domains_of(ends["name"])).rows():
        servers[index].append(Server(*server))
    return servers


def joined(footprints: Sequence[Footprint]) -> Footprint:
    return footprints[0]._replace(
        hosts=_distinct(each.hosts for each in footprints),
        servers=_distinct(each.servers for each in footprints),
        ports=_distinct(each.ports for each in footprints),
    )


def _distinct(lists: Iterable[list]) -> list:
    return list(dict.fromkeys(member for each in lists for member in each))[:MOST_DISTINCT]
