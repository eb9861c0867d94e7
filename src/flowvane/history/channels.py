"""Whom the home hosts call outside, and when.

Connections and name events are recorded apart, and meet only when they are read. So it does not matter which log
comes first, or whether there are names at all.
"""

import polars as pl

from flowvane.compute.frames import with_own_text
from flowvane.compute.hashing import stable_hash
from flowvane.history.connections import GOES_OUT, HAS_A_CLOCK, IS_A_CALL, IS_INTERNAL
from flowvane.history.contact_times import worth_keeping
from flowvane.history.tables import Table
from flowvane.reputation.domains import IS_ADDRESS, domains_of
from flowvane.schema.flows import UTC_TIME
from flowvane.schema.names import DNS, SEEN_IN

CONN = "conn"
LOG_STEPS = 1_000
_KEYS = ("host", "peer", "port", "protocol", SEEN_IN, "domain")

CHANNELS = Table(
    "channels",
    keys=_KEYS,
    sums=("uses", "failed", "log_sent", "log_received"),
    minima=("first_seen",),
    maxima=("last_seen", "proxied"),
    earliest=("direction", "src_port", "flow_id", "name"),
    most_rows=1_000_000,
    keep_highest=(worth_keeping(pl.col("last_seen").dt.epoch("s"), pl.col("uses")),),
)
"""`domain` is empty for connections. For a look-up, the peer is the resolver."""

ANSWERS = Table(
    "answers",
    keys=("peer", "domain"),
    sums=("uses",),
    minima=("name",),
    maxima=("last_seen",),
    most_rows=500_000,
    keep_highest=("last_seen",),
)
"""The domains that have resolved to each address."""
NO_ANSWERS = pl.DataFrame(schema={"peer": pl.String, "domain": pl.String, "name": pl.String, "uses": pl.Int64})

SESSIONS = Table(
    "sessions",
    keys=("host", "peer", "port", "protocol", "src_port", "first_seen"),
    minima=("flow_id", "opened_earlier", "direction"),
    maxima=("last_seen", "bytes_sent", "bytes_received"),
    most_rows=300_000,
    keep_highest=(pl.col("last_seen") + 24 * (pl.col("last_seen") - pl.col("first_seen")),),
)
"""The records that may be parts of a long connection. Those of one that is still open replace each other."""

_OF_A_CALL = (
    *("host", "peer", "port", "protocol", "direction", "time", "end"),
    *("failed", "bytes_sent", "bytes_received", "src_port", "flow_id"),
)
_SHORTEST_SESSION_SECONDS = 240
_LONG_SECONDS = 3_600


def channel_ids(channels: pl.DataFrame) -> pl.Series:
    """By which `ContactTimes` knows each row of CHANNELS."""
    return pl.Series("channel", stable_hash(channels.select(pl.concat_str(_KEYS, separator=" ")).to_series()))


def calls_in(connections: pl.DataFrame) -> pl.LazyFrame:
    """For `summed`. A record from the middle of a connection is no new call."""
    return (
        connections.lazy()
        .filter(GOES_OUT & IS_A_CALL & ~pl.col("opened_earlier"))
        .select(
            *_OF_A_CALL,
            pl.lit(CONN).alias(SEEN_IN),
            domain=pl.lit(""),
            name=pl.lit(None, pl.String),
            proxied=False,
        )
    )


def sessions_in(connections: pl.DataFrame) -> pl.DataFrame:
    may_be_long = (pl.col("duration") >= _SHORTEST_SESSION_SECONDS) | pl.col("opened_earlier")
    # A home server may be a proxy.
    is_wanted = (may_be_long & GOES_OUT) | (IS_INTERNAL & (pl.col("duration") >= _LONG_SECONDS))
    return (
        connections.lazy()
        .filter(is_wanted & IS_A_CALL & ~pl.col("failed"))
        .select(
            *("host", "peer", "port", "protocol", "src_port", "flow_id", "opened_earlier", "direction"),
            pl.col("bytes_sent", "bytes_received").cast(pl.Float64),
            first_seen="time",
            last_seen="end",
        )
        .collect()
    )


def public_names(events: pl.DataFrame) -> pl.DataFrame:
    """The events in which a home host names a server on the Internet, with its `domain`."""
    events = events.filter((pl.col("direction") != "inbound") & HAS_A_CLOCK)
    # A request for the address that it is sent to names nothing, but still shows a call within a connection.
    domain = pl.when(pl.col("name") == pl.col("peer")).then(pl.lit("")).otherwise(domains_of(events["name"]))
    is_claim = pl.col("domain").str.contains(IS_ADDRESS) & ~pl.col("proxied")
    return events.with_columns(domain=domain).filter(pl.col("domain").is_not_null() & ~is_claim)


def name_calls_in(events: pl.DataFrame) -> pl.LazyFrame:
    """For `summed`, from `public_names`."""
    return (
        events.lazy()
        .with_columns(
            end="time",
            failed=(pl.col("response_code") == "NXDOMAIN").fill_null(False),
            bytes_sent=None,
            bytes_received=None,
        )
        .select(*_OF_A_CALL, SEEN_IN, "domain", "name", "proxied")
    )


def answers_in(events: pl.DataFrame) -> pl.DataFrame:
    """From `public_names`."""
    return (
        events.lazy()
        .filter(pl.col(SEEN_IN) == DNS)
        .select("domain", "name", peer="answers", last_seen="time", uses=pl.lit(1, pl.Int64))
        .explode("peer")
        .drop_nulls("peer")
        .collect()
    )


def _log_size(name: str) -> pl.Expr:
    """So that one upload does not change a channel's typical size. Whole numbers add up alike in any order."""
    return (pl.col(name).cast(pl.Float64).log1p() * LOG_STEPS).cast(pl.Int64, strict=False).fill_null(0)


def summed(calls: pl.LazyFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The calls as a part of CHANNELS, and as rows of `ContactTimes`."""
    rows = calls.with_columns(
        pl.col("failed").cast(pl.Int64).fill_null(0),
        log_sent=_log_size("bytes_sent"),
        log_received=_log_size("bytes_received"),
        uses=pl.lit(1, pl.Int64),
        first_seen=pl.col("time").cast(UTC_TIME),
        last_seen=pl.col("end").cast(UTC_TIME),
    ).collect()
    seconds = rows["time"].dt.epoch("s").alias("second")
    channels, groups = CHANNELS.grouped(rows)
    times = pl.DataFrame([channel_ids(channels).gather(groups.places), seconds])
    return with_own_text(channels), times
