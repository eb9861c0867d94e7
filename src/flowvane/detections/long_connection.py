"""A host holds a connection to the outside open for hours."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl

from flowvane.detections.interface import Explanation, Guide, Highest, HistoryDetection, evidence_of
from flowvane.detections.ordinary import KNOWN_HOSTS, as_ordinary
from flowvane.detections.suspicion import (
    SERVICE,
    context_of,
    in_context,
    other_targets,
    target_of,
)
from flowvane.history.channels import CHANNELS, SESSIONS
from flowvane.history.history import History
from flowvane.history.session_names import named_sessions
from flowvane.schema.severity import TOP_OF_HIGH
from flowvane.wording import counted, size, span

_LONGEST_SILENCE = timedelta(minutes=35)  # A sensor takes a connection that has been idle for another.

_BASE = 1.0
_PER_DOUBLING_OF_HOURS = 0.9
_ON_THE_WEB = 0.7  # Every chat, push and sync client holds one open there.
_START_UNSEEN = 0.7  # Its name went unseen too.
_IDLE_ON_THE_WEB, _IDLE_BYTES_PER_SECOND = 0.8, 8  # It has carried only keep-alives.
_STREAM = 0.5
_CALL, _CALL_BYTES_PER_SECOND = 0.5, 3_000
_STREAM_BYTES_PER_SECOND = 10_000

_ENDS = ["host", "peer", "port", "protocol"]
_SECONDS = (pl.col("until") - pl.col("since")).dt.total_seconds()


class Settings(NamedTuple):
    hours: float = 1


class LongConnection(HistoryDetection):
    name = "long connection"
    techniques = ("T1071", "T1572")
    needs = (CHANNELS, SESSIONS)
    highest = Highest(from_outside=TOP_OF_HIGH)  # The home networks may be wrong.
    learns = (KNOWN_HOSTS,)
    merges_low = True
    settings = Settings()
    service_topic = "channel"
    guide = Guide(
        (
            "Find the process on the host that holds the connection: a VPN, remote support or chat, or a shell.",
            "Compare the bytes each way. A reverse shell or a tunnel sends more than it gets.",
            "See who else uses the destination.",
        ),
    )

    def assess(self, history: History) -> pl.DataFrame | None:
        if not history.has(SESSIONS) or not history.has(CHANNELS):
            return None
        sessions = _joined(history.read(SESSIONS)).filter(self.settings.hours <= _SECONDS / 3_600)
        if sessions.is_empty():
            return None
        destinations = history.destinations()
        channels = (
            named_sessions(sessions, history)
            .sort(_SECONDS, "since", "peer", descending=True)
            .group_by("host", "destination", "port", "protocol")
            .agg(
                pl.all().first(),
                peers=pl.col("peer").unique(maintain_order=True),
                flows=pl.len(),
                first_seen=pl.min("since"),
                last_seen=pl.max("until"),
            )
            .with_columns(is_lookup=False, size_sent=None, group="destination")
        )
        suspects = destinations.with_context(channels).with_columns(strength=in_context(_strength()) * _ordinariness())
        rates = [pl.col(name) / _SECONDS for name in ("bytes_sent", "bytes_received")]
        return as_ordinary(suspects, history, self.context, rates)

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        return [_explanation(channel) for channel in findings.iter_rows(named=True)]


def _joined(records: pl.DataFrame) -> pl.DataFrame:
    """One row for the records of each connection."""
    connection = [*_ENDS, "src_port"]
    silence = pl.col("first_seen") - pl.col("last_seen").cum_max().shift()
    goes_on = (pl.col("opened_earlier") & (silence <= _LONGEST_SILENCE)).fill_null(False).over(connection)
    return (
        records.sort(*connection, "first_seen")
        .group_by(*connection, (~goes_on).cum_sum().alias("session"))
        .agg(
            pl.col("flow_id", "opened_earlier", "direction").first(),
            pl.col("bytes_sent", "bytes_received").sum(),
            since=pl.min("first_seen"),
            until=pl.max("last_seen"),
        )
    )


def _strength() -> pl.Expr:
    return _BASE + _PER_DOUBLING_OF_HOURS * (_SECONDS / 3_600).log(2)


def _ordinariness() -> pl.Expr:
    is_stream = pl.col("bytes_received") > _STREAM_BYTES_PER_SECOND * _SECONDS
    both_ways = pl.min_horizontal("bytes_sent", "bytes_received") > _CALL_BYTES_PER_SECOND * _SECONDS
    is_call = both_ways & (is_stream | (pl.col("protocol") == "udp"))
    is_idle = (SERVICE == "web") & (
        pl.sum_horizontal("bytes_sent", "bytes_received") < _IDLE_BYTES_PER_SECOND * _SECONDS
    )
    factors = [
        (SERVICE == "web", _ON_THE_WEB),
        (pl.col("opened_earlier"), _START_UNSEEN),
        (is_stream, _STREAM),
        (is_call, _CALL),
        (is_idle, _IDLE_ON_THE_WEB),
    ]
    return pl.reduce(
        lambda left, right: left * right, [pl.when(test).then(factor).otherwise(1.0) for test, factor in factors]
    )


def _explanation(channel: Mapping[str, Any]) -> Explanation:
    seconds = (channel["until"] - channel["since"]).total_seconds()
    parts = [f"kept a connection to {target_of(channel)} open for {span(seconds)}"]
    if channel["bytes_sent"] and channel["bytes_received"]:
        parts[0] += f", sending {size(channel['bytes_sent'])} and receiving {size(channel['bytes_received'])}"
    if channel["flows"] > 1:
        parts.append(f"{counted(channel['flows'] - 1, 'other connection')} to it lasted long too")
    reasons = ["; ".join([*parts, *context_of(channel)])]
    if others := other_targets(channel):
        reasons.append(f"also kept connections open to {others}")
    return Explanation(reasons, evidence_of(duration=seconds, hosts_using_it=channel["users"]))
