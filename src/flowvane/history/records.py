"""Connections and name events in one shape, as an analyst reads them."""

import polars as pl

from flowvane.history.channels import CONN
from flowvane.schema.flows import UTC_TIME
from flowvane.schema.names import SEEN_IN

FLOW_COLUMNS: dict[str, pl.DataType | type[pl.DataType]] = {
    "time": UTC_TIME,
    **dict.fromkeys(("host", "peer", "protocol", SEEN_IN, "name", "flow_id"), pl.String),
    **dict.fromkeys(("port", "src_port", "bytes_sent", "bytes_received"), pl.Int64),
    "duration": pl.Float64,
    "failed": pl.Boolean,
}


def connection_records(connections: pl.DataFrame) -> pl.DataFrame:
    return connections.with_columns(pl.lit(CONN).alias(SEEN_IN), name=pl.lit(None, pl.String)).select(*FLOW_COLUMNS)


def name_records(events: pl.DataFrame) -> pl.DataFrame:
    """They also have their `answers`."""
    unknown = {name: pl.lit(None, FLOW_COLUMNS[name]) for name in ("bytes_sent", "bytes_received", "duration")}
    failed = pl.col("response_code").eq_missing("NXDOMAIN")
    return events.with_columns(failed=failed, **unknown).select(*FLOW_COLUMNS, "answers")
