"""What each home host did in each hour on each side, and which services it has used."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import polars as pl

from flowvane.compute.hashing import stable_hash
from flowvane.history.connections import IS_A_CALL
from flowvane.history.name_batch import NameBatch
from flowvane.history.sketches import different, sketches_of, unions
from flowvane.history.tables import Table
from flowvane.reputation.domains import DYNAMIC, UNKNOWN
from flowvane.schema.flows import UTC_TIME

HOURS_PER_DAY = 24
SKETCHED = ("peers", "ports")


class Side(IntEnum):
    INSIDE = 0
    OUTSIDE = 1
    SERVED = 2
    """Connections from outside that the host answered."""
    LOOKUPS = 3


_DNS_PORT = 53
_FIRST_DYNAMIC_KEY = 49_152 * 4
_SERVICE_BITS, _TIE_BITS = 20, 20
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MICROSECONDS_PER_HOUR = 3_600_000_000
_WEIGHT_OF_A_MISSING_NAME = 4
_RECEIVED_AS_SENT = 0.125  # Hosts download far more than they upload.
_MOST_BYTES = 2**48
_OPPOSITES = {"host": "peer", "peer": "host", "bytes_sent": "bytes_received", "bytes_received": "bytes_sent"}


def hour_of(time: str) -> pl.Expr:
    """Counted from 1970."""
    return (pl.col(time).to_physical() // _MICROSECONDS_PER_HOUR).cast(pl.Int32)


def day_of(hour: pl.Expr) -> pl.Expr:
    """Its first hour."""
    return hour // HOURS_PER_DAY * HOURS_PER_DAY


def service_key_in(rank: pl.Expr) -> pl.Expr:
    return (rank % 2**_SERVICE_BITS).cast(pl.Int64)


@dataclass(frozen=True, eq=False)
class ConductTable(Table):
    """Past `most_hours` rows the oldest hours are summed up by the day, and past `most_rows` the oldest days give way.

    Both go by the keys alone, so even a full table is the same however the input was cut.
    """

    most_hours: int = 0

    def merge(self, parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
        rows = _summed(pl.concat(parts))
        is_day = rows["is_day"]
        if (~is_day).sum() > self.most_hours:
            hours = rows.filter(~is_day)
            is_kept = _is_among_newest(hours, self.most_hours)
            days = _summed(pl.concat([rows.filter(is_day), as_days(hours.filter(~is_kept))]))
            rows = pl.concat([days, hours.filter(is_kept)])
        if self.most_rows and rows["is_day"].sum() > self.most_rows - self.most_hours:
            days = rows.filter("is_day")
            days = days.filter(_is_among_newest(days, self.most_rows - self.most_hours))
            rows = pl.concat([days, rows.filter(~pl.col("is_day"))])
        return rows


def _is_among_newest(rows: pl.DataFrame, count: int) -> pl.Series:
    hours = rows["hour"].to_numpy()
    edge = np.partition(hours, -count)[-count]
    is_newer = rows["hour"] > edge
    on_edge = rows.select("host", "side", "hour").with_row_index().filter(hour=edge).sort("host", "side")
    return is_newer.scatter(on_edge["index"].head(count - int(is_newer.sum())).sort(), True)


def with_counts(rows: pl.DataFrame) -> pl.DataFrame:
    """In the place of the sketches."""
    most = pl.when(pl.col("side") != Side.LOOKUPS.value).then("flows")
    return rows.with_columns(pl.min_horizontal(different(pl.col(name)), most).alias(name) for name in SKETCHED)


def as_days(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(hour=day_of(pl.col("hour")), is_day=True)


def _summed(rows: pl.DataFrame) -> pl.DataFrame:
    merged, groups = CONDUCT.grouped(rows.clone())
    if merged.height == rows.height:
        return rows
    places = groups.places
    columns = [pl.Series(name, unions(rows[name].to_numpy(), places, merged.height)) for name in SKETCHED]
    for example in ("drawn", "largest"):
        winners = np.flatnonzero(rows[f"{example}_rank"].to_numpy() == merged[f"{example}_rank"].to_numpy()[places])
        chosen = np.empty(merged.height, np.uint32)
        chosen[places[winners]] = winners
        columns.append(rows[example].gather(chosen))
    return merged.with_columns(columns).select(rows.columns)


def _calls(connections: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """The `side`, and these columns from the home host's point of view. The Internet's probes are none of its doing."""
    calls = connections.select(*columns, "at_home", "direction", "port", is_wanted=IS_A_CALL & ~pl.col("probe"))
    is_served = calls["direction"] == "inbound"
    sides = np.where((calls["direction"] == "internal").to_numpy(), np.uint8(Side.INSIDE), np.uint8(Side.OUTSIDE))
    sides[calls["port"].to_numpy() == _DNS_PORT] = Side.LOOKUPS
    is_wanted = calls["is_wanted"] & (calls["at_home"] | is_served)
    if (is_served := is_served & is_wanted).any():
        sides[is_served.to_numpy()] = Side.SERVED
        turned = [
            connections[_OPPOSITES[name]].zip_with(is_served, calls[name]).alias(name)
            for name in columns
            if name in _OPPOSITES
        ]
        calls = calls.with_columns(turned)
    return calls.select(*columns, side=sides).filter(is_wanted)


def hours_of(connections: pl.DataFrame) -> pl.DataFrame:
    """The `host`, `side` and `hour` of the rows that they count in."""
    return _calls(connections, "host", "time").select("host", "side", hour=hour_of("time")).unique()


def _rank(weights: np.ndarray, hashes: np.ndarray, service_keys: np.ndarray) -> np.ndarray:
    """The highest picks a row's example, and holds its service. The hash of its text settles ties."""
    top = weights.astype(np.float32).view(np.uint32).astype(np.uint64) >> np.uint64(8)
    tie = hashes & np.uint64(2**_TIE_BITS - 1)
    return (top << np.uint64(_TIE_BITS) | tie) << np.uint64(_SERVICE_BITS) | service_keys


def _connection_rows(connections: pl.DataFrame) -> pl.DataFrame:
    calls = _calls(connections, *_OPPOSITES, "time", "failed", "service_key")
    calls = calls.with_columns(pl.col("^bytes_.*$").fill_null(0).clip(0, _MOST_BYTES))
    if calls.is_empty():
        return _SCHEMA.to_frame()
    peers, services = stable_hash(calls["peer"]), calls["service_key"].to_numpy().astype(np.uint64)
    sent, received = calls["bytes_sent"].to_numpy(), calls["bytes_received"].to_numpy()
    tickets = calls["time"].to_physical().to_numpy().view(np.uint64) * _MIXER >> np.uint64(40)
    is_no_lookup = calls["side"].to_numpy() != Side.LOOKUPS
    return calls.select(
        "host",
        "side",
        hour=hour_of("time"),
        is_day=False,
        flows=1,
        failed="failed",
        sent="bytes_sent",
        received="bytes_received",
        first_seen="time",
        last_seen="time",
        peers=sketches_of(peers) * is_no_lookup,
        ports=sketches_of(np.minimum(services, _FIRST_DYNAMIC_KEY) * _MIXER) * is_no_lookup,
        drawn="peer",
        drawn_rank=_rank(tickets + 1, peers, services),
        largest="peer",
        largest_rank=_rank(sent + _RECEIVED_AS_SENT * received + 1, peers, services) * is_no_lookup,
    ).cast(_SCHEMA)


def lookup_rows(names: NameBatch) -> pl.DataFrame:
    """Rows of CONDUCT from the look-ups of little-known domains. Their connections are counted with the others."""
    lookups = names.lookups.filter(pl.col("standing").is_in([UNKNOWN, DYNAMIC]))
    if lookups.is_empty():
        return _SCHEMA.to_frame()
    hashes, failed = stable_hash(lookups["name"]), lookups["failed"].to_numpy()
    service = np.full(lookups.height, _DNS_PORT * 4 + 1, np.uint64)
    chances = np.where(failed, _WEIGHT_OF_A_MISSING_NAME, 1) / ((hashes & np.uint64(2**32 - 1)) + 1)
    return lookups.select(
        "host",
        side=Side.LOOKUPS.value,
        hour=hour_of("time"),
        is_day=False,
        **dict.fromkeys(CONDUCT.sums, 0),
        first_seen="time",
        last_seen="time",
        peers=sketches_of(hashes),
        ports=sketches_of(hashes) * failed,
        drawn="peer",
        drawn_rank=_rank(np.zeros(lookups.height), stable_hash(lookups["peer"]), service),
        largest="domain",
        largest_rank=_rank(chances, hashes, service),
    ).cast(_SCHEMA)


def _contact_rows(connections: pl.DataFrame) -> pl.DataFrame:
    key = pl.col("service_key")
    calls = _calls(connections, "host", "peer", "time", "service_key").filter(pl.col("side") != Side.LOOKUPS.value)
    return calls.with_columns(
        key.cast(pl.UInt32),
        server=pl.when(side=Side.INSIDE.value).then("peer").otherwise(pl.lit("")),
        service=pl.min_horizontal(key, _FIRST_DYNAMIC_KEY + key % 4).cast(pl.UInt32),
        flows=pl.lit(1, pl.UInt32),
        first_seen="time",
        last_seen="time",
    ).drop("time")


_SCHEMA = pl.Schema(
    {
        "host": pl.String(),
        "side": pl.UInt8(),
        "hour": pl.Int32(),
        "is_day": pl.Boolean(),
        **dict.fromkeys(("flows", "failed"), pl.UInt32()),
        **dict.fromkeys(("sent", "received"), pl.Float64()),
        **dict.fromkeys(("first_seen", "last_seen"), UTC_TIME),
        **dict.fromkeys(SKETCHED, pl.UInt64()),
        "drawn": pl.String(),
        "drawn_rank": pl.UInt64(),
        "largest": pl.String(),
        "largest_rank": pl.UInt64(),
    }
)

CONDUCT = ConductTable(
    "conduct",
    keys=("host", "side", "hour", "is_day"),
    sums=("flows", "failed", "sent", "received"),
    minima=("first_seen",),
    maxima=("last_seen", "drawn_rank", "largest_rank"),
    most_rows=500_000,
    most_hours=100_000,
    rows_of=_connection_rows,
)
"""`peers` and `ports` are sketches. `drawn` is the peer of a flow drawn at random, and `largest` that of the largest.

For look-ups, the sketches are of the little-known names and of those that do not exist, and `largest` is the domain
of one, drawn at random.
"""
TRAINING_CONDUCT = replace(CONDUCT, most_rows=2_000_000, most_hours=1_000_000)

CONTACTS = Table(
    "first_contacts",
    keys=("host", "side", "server", "service"),
    sums=("flows",),
    minima=("first_seen",),
    maxima=("last_seen",),
    earliest=("peer", "service_key"),
    most_rows=300_000,
    keep_highest=("last_seen",),
    rows_of=_contact_rows,
)
"""Outside, new servers are an everyday thing, so `server` is empty there. All dynamic ports are one `service`."""
NO_CONTACTS = pl.DataFrame(
    schema={
        **dict.fromkeys(("host", "server", "peer"), pl.String),
        "side": pl.UInt8,
        **dict.fromkeys(("service", "service_key", "flows"), pl.UInt32),
        **dict.fromkeys(("first_seen", "last_seen"), UTC_TIME),
    }
)
