"""The Internet link or a home server is down. Every host then fails and retries, and none of them is to blame."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl

from flowvane.detections.interface import Explanation, Guide, HistoryDetection, evidence_of
from flowvane.detections.signals import FAILS_BY_DESIGN
from flowvane.detections.suspects import SECONDS, span_of, summed_up
from flowvane.errors import listed
from flowvane.history.channels import CHANNELS
from flowvane.history.connections import IS_A_CALL, IS_INTERNAL
from flowvane.history.episodes import with_episodes
from flowvane.history.history import History
from flowvane.history.tables import Table
from flowvane.schema.incidents import VARIOUS_HOSTS
from flowvane.schema.severity import TOP_OF_FAINT, TOP_OF_LOW
from flowvane.wording import counted

_THE_INTERNET = ""
_MINUTE = timedelta(minutes=1)
_LONGEST_PAUSE = timedelta(minutes=5)
_SURROUNDING_MINUTES = 30
_FEWEST_FAILURES = 20

# A server is down where its answers have dried up...
_FAILURES_PER_ANSWER = 4
_FEWEST_ANSWERS_MISSED = 5
_MOST_SHARE_ANSWERED = 0.25
# ...or where a crowd of hosts keeps retrying at once.
_RETRIES_IN_A_MINUTE = 5
_SMALLEST_CROWD = 5
_CROWD_SHARE = 0.2
_TIMES_THE_USUAL_CROWD = 5

_MOST_RETRIES_IN_A_MINUTE = 1_000  # A host with more is flooding, and may be the cause.
_LEAST_FAMILIAR_SHARE = 0.25
_SCORE = TOP_OF_LOW + 0.04  # It comes first among the low ones.

_FAILED = pl.col("host") != ""


def _rows(connections: pl.DataFrame) -> pl.DataFrame:
    return (
        connections.lazy()
        .filter(IS_A_CALL & (IS_INTERNAL | pl.col("direction").is_in(["outbound", "unknown"])))
        .select(
            *("port", "protocol", "peer", "direction", "src_port", "flow_id"),
            server=pl.when(IS_INTERNAL).then("peer").otherwise(pl.lit(_THE_INTERNET)),
            minute=pl.col("time").dt.truncate(_MINUTE),
            host=pl.when("failed").then("host").otherwise(pl.lit("")),
            flows=pl.lit(1, pl.Int64),
            first_seen="time",
            last_seen="time",
        )
        .collect()
    )


AVAILABILITY = Table(
    "availability",
    keys=("server", "port", "protocol", "minute", "host"),
    sums=("flows",),
    minima=("first_seen",),
    maxima=("last_seen",),
    earliest=("peer", "direction", "src_port", "flow_id"),
    most_rows=500_000,
    keep_highest=(pl.col("minute") + pl.duration(days=5) * pl.col("flows").log(2),),
    rows_of=_rows,
)
"""`host` is the one that failed, and is empty for the flows that were answered."""


class Settings(NamedTuple):
    hosts: int = 3
    minutes: float = 3


class Outage(HistoryDetection):
    name = "outage"
    needs = (CHANNELS, AVAILABILITY)
    covers = ("address scan", "flood", "spam", "fan-out", "password guessing", "beacon")
    excuses = True
    settings = Settings()
    guide = Guide(
        (
            "Check that the server or the line is back.",
            "What hosts did only because of it is part of this incident.",
        ),
    )

    def assess(self, history: History) -> pl.DataFrame | None:
        if not history.has(AVAILABILITY):
            return None
        rows = history.read(AVAILABILITY).filter(~FAILS_BY_DESIGN)
        # The Internet is one server, and a port of it that never answers is being scanned.
        is_internet = pl.col("server") == _THE_INTERNET
        rows = rows.filter(~is_internet | (~_FAILED).any().over("server", "port", "protocol"))
        rows = rows.with_columns(
            service=pl.when(is_internet).then("server").otherwise(pl.concat_str("server", "port", separator=" "))
        )
        rows = rows.filter(pl.col("flows").filter(_FAILED).sum().over("service") >= _FEWEST_FAILURES)
        if rows.is_empty():
            return None
        calling_out = history.read(CHANNELS)["host"].n_unique() if history.has(CHANNELS) else 0
        hosts = max(rows.filter(_FAILED)["host"].n_unique(), calling_out)
        down = self._times_down(rows.filter(~is_internet | (pl.col("protocol") != "udp")), hosts)
        failures = (
            rows.filter(_FAILED)
            .sort("minute")
            .join_asof(down.sort("start"), left_on="minute", right_on="start", by="service", check_sortedness=False)
            .filter(pl.col("minute") <= pl.col("end"))
        )
        is_retrying = (pl.col("flows") <= _MOST_RETRIES_IN_A_MINUTE) | ((pl.col("port") == 53) & is_internet)
        failures = failures.filter(is_retrying.all().over("service", "start", "host"))
        if failures.height and history.has(CHANNELS):
            is_familiar = pl.col("peer").is_in(_familiar_servers(history).implode()) | ~is_internet
            failures = failures.filter(is_familiar.mean().over("service", "start") >= _LEAST_FAMILIAR_SHARE)
        if failures.is_empty():
            return None
        outages = summed_up(
            with_episodes(failures, [], _LONGEST_PAUSE),
            ["episode"],
            hosts=pl.col("host").unique(maintain_order=True),
            client=pl.first("host"),
            any_peer=pl.col("direction").filter(is_internet).first(),
            servers=pl.col("server").filter(~is_internet).unique(maintain_order=True),
        )
        lasts = 60 * self.settings.minutes <= SECONDS
        return outages.with_columns(
            host=pl.lit(VARIOUS_HOSTS), any_port=True, strength=pl.when(lasts).then(_SCORE).otherwise(TOP_OF_FAINT)
        )

    def _times_down(self, rows: pl.DataFrame, hosts: int) -> pl.DataFrame:
        """The `start` and `end` of each, by `service`. `hosts` is how many the network has."""
        by_host = rows.group_by("service", "minute", "host").agg(pl.sum("flows"))
        minutes = (
            by_host.group_by("service", "minute")
            .agg(
                answered=pl.col("flows").filter(~_FAILED).sum(),
                failed=pl.col("flows").filter(_FAILED).sum(),
                retrying=(_FAILED & (pl.col("flows") >= _RETRIES_IN_A_MINUTE)).sum(),
                failing=pl.col("host").filter(_FAILED),
            )
            .sort("service", "minute")
        )
        crowd = pl.max_horizontal(
            _SMALLEST_CROWD,
            _CROWD_SHARE * hosts,
            _TIMES_THE_USUAL_CROWD
            * pl.median("retrying").over("service")
            * (pl.len().over("service") > 2 * _SURROUNDING_MINUTES),
        )
        minutes = minutes.with_columns(
            is_crowded=pl.col("retrying") >= crowd,
            lately=pl.col("answered").rolling_sum_by("minute", _SURROUNDING_MINUTES * _MINUTE).over("service"),
            first_seen="minute",
        )
        failing = minutes.filter(pl.col("is_crowded") | (pl.col("failed") > _FAILURES_PER_ANSWER * pl.col("answered")))
        runs = (
            with_episodes(failing, ["service"], _LONGEST_PAUSE)
            .group_by("service", "episode")
            .agg(
                pl.col("answered", "failed").sum(),
                pl.col("is_crowded").any(),
                expected=pl.first("lately") / _SURROUNDING_MINUTES * pl.len(),
                hosts=pl.col("failing").explode().n_unique(),
                end=pl.max("minute") + _MINUTE,
            )
        )
        dried_up = (pl.col("expected") >= _FEWEST_ANSWERS_MISSED) & (
            pl.col("answered") <= _MOST_SHARE_ANSWERED * pl.col("expected")
        )
        is_shared = pl.col("hosts") >= min(self.settings.hosts, hosts)
        is_down = pl.col("is_crowded") | (dried_up & is_shared & (pl.col("failed") >= _FEWEST_FAILURES))
        return runs.filter(is_down).select("service", "end", start=pl.col("episode") - _MINUTE)

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        return [_explanation(outage) for outage in findings.iter_rows(named=True)]


def _familiar_servers(history: History) -> pl.Series:
    """Those that have answered, or that several hosts want. A scan's targets are neither."""
    has_answered = (pl.col("failed") < pl.col("uses")).any()
    servers = history.read(CHANNELS).group_by("peer").agg(is_familiar=has_answered | (pl.n_unique("host") > 1))
    return servers.filter("is_familiar")["peer"]


def _explanation(outage: Mapping[str, Any]) -> Explanation:
    down = listed(["the Internet"] * bool(outage["any_peer"]) + outage["servers"])
    hosts, failed = len(outage["hosts"]), counted(outage["flows"], "flow")
    reason = f"{counted(hosts, 'host')} could not reach {down} for {span_of(outage)}; {failed} failed"
    return Explanation([reason], evidence_of(hosts=hosts))
