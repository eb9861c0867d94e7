"""Tables that already have the sensor columns, as `flowvane convert` writes them."""

import polars as pl

from flowvane.formats import sensor
from flowvane.formats.account import Account
from flowvane.formats.layouts.base import Layout
from flowvane.formats.options import ReadOptions
from flowvane.formats.times import parse_times


def _flows(flows: pl.DataFrame, account: Account, options: ReadOptions) -> pl.DataFrame:
    """CSV forgets times and truth values. Any further columns are the user's own, and stay."""
    text = [name for name in ("src_local", "dst_local") if flows.schema.get(name) == pl.String]
    flows = flows.with_columns(
        sensor.respelled(flows[name], lambda v: v.lower() == "true", pl.Boolean) for name in text
    )
    if "time" not in flows.columns or flows.schema["time"] == sensor.COLUMNS["time"]:
        return flows
    flows = flows.with_columns(parse_times(flows["time"], options.timezone))
    return account.without_malformed(flows, pl.when(pl.col("time").is_null()).then(pl.lit("no valid time")))


CONVERTED = Layout(
    "flowvane",
    signature=("time", "duration", "src_ip", "dst_ip", "protocol", "state", "src_bytes", "dst_bytes"),
    text=("flow_id", "service"),
    flows=_flows,
)
