"""A bounded sample of each incident's flows."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import islice, product
from typing import Any

import polars as pl

from flowvane.history.channels import CONN
from flowvane.history.records import FLOW_COLUMNS
from flowvane.schema.flows import UTC_TIME
from flowvane.schema.incidents import VARIOUS_HOSTS
from flowvane.schema.names import DNS, SEEN_IN
from flowvane.schema.verdicts import Case

MOST_FLOWS = 200
_EARLIEST = _LARGEST = 20
_MOST_PAIRS = 2_000
_MOST_HOSTS = 200
_SAME_FLOW = ("time", "host", "peer", "port", "src_port", SEEN_IN, "name")
_WANTED: dict[str, Any] = {
    "id": pl.String,
    **dict.fromkeys(("host", "server"), pl.List(pl.String)),
    **dict.fromkeys(("since", "until"), UTC_TIME),
    "ports": pl.List(pl.Int64),
    **dict.fromkeys(("is_indirect", "is_noise"), pl.Boolean),
}


def wanted_by(cases: Iterable[Case]) -> pl.DataFrame:
    """A row for each pair of a `host` and a `server` whose flows belong to an incident."""
    rows = []
    for incident, footprint, *_ in cases:
        hosts = dict.fromkeys([*(flow["src_ip"] for flow in incident["examples"]), *footprint.hosts[:_MOST_HOSTS]])
        servers = dict.fromkeys(each.destination if footprint.is_indirect else each.peer for each in footprint.servers)
        pairs = list(islice(product(servers, hosts), _MOST_PAIRS))
        since, until = datetime.fromisoformat(incident["first_seen"]), datetime.fromisoformat(incident["last_seen"])
        facts = (since, until, footprint.ports, footprint.is_indirect, footprint.hosts == [VARIOUS_HOSTS])
        rows.append((incident["id"], [host for _, host in pairs], [server for server, _ in pairs], *facts))
    return pl.DataFrame(rows, _WANTED, orient="row")


def flows_among(records: pl.DataFrame, wanted: pl.DataFrame) -> pl.DataFrame:
    """Those of the records that are wanted, each with its incident's `id`."""
    pairs = wanted.select("id", "host", "server", "since", "until", "is_indirect", "is_noise").explode("host", "server")
    records = records.filter(pl.col("host").is_in(pairs["host"].unique().implode())).select(*FLOW_COLUMNS)
    direct = records.join(pairs.filter(~pl.col("is_indirect")), left_on=["host", "peer"], right_on=["host", "server"])
    ports = wanted.select("id", port="ports").explode("port")
    found = [
        direct.filter(pl.col(SEEN_IN) != DNS, pl.col("failed") | ~pl.col("is_noise")).join(
            ports, on=["id", "port"], how="semi"
        )
    ]
    if (indirect := pairs.filter("is_indirect")).height:
        # A name lies under a domain of any number of labels.
        labels = pl.col("name").str.split(".")
        named = records.filter(pl.col("host").is_in(indirect["host"].implode())).drop_nulls("name")
        for count in (indirect["server"].str.count_matches(".", literal=True) + 1).unique():
            found.append(
                named.with_columns(server=labels.list.tail(count).list.join(".")).join(indirect, on=["host", "server"])
            )
    flows = pl.concat(each.select("id", *FLOW_COLUMNS, "since", "until") for each in found)
    return flows.filter(pl.col("time").is_between(pl.col("since").dt.truncate("1s"), "until")).drop("since", "until")


def sample_of(flows: pl.DataFrame) -> pl.DataFrame:
    """For each `id`, the first flows, the largest, and the latest, which follow each other without a gap."""
    is_connection = pl.col(SEEN_IN) == CONN
    place = pl.int_range(pl.len())
    is_large = pl.col("bytes_sent").fill_null(0).rank("ordinal", descending=True) <= _LARGEST
    is_picked = (place < _EARLIEST) | is_large
    is_latest = (~is_picked).cum_sum(reverse=True) <= MOST_FLOWS - is_picked.sum()
    return (
        flows.filter(is_connection | ~is_connection.any().over("id"))  # A request is in its connection's flow.
        .unique(["id", *_SAME_FLOW])
        .sort("id", *_SAME_FLOW)
        .filter((is_picked | is_latest).over("id"))
    )


def combined_sample(samples: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Of one incident."""
    filled = [each for each in samples if each.height]
    return filled[0] if len(filled) == 1 else sample_of(pl.concat(samples).with_columns(id=0)).drop("id")
