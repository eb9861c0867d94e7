"""A server asks many home hosts again and again, as a monitor does. That is one incident, however it looks."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl

from flowvane.detections.interface import Context, Explanation, HistoryDetection, evidence_of
from flowvane.detections.suspects import SECONDS, summed_up
from flowvane.errors import listed
from flowvane.history.channels import CHANNELS
from flowvane.history.history import History
from flowvane.history.internal import FAILED, INTERNAL, KNOWN_INTERNAL, PAIR, SESSION, known_in
from flowvane.history.outcomes import LOGIN_SERVICES
from flowvane.history.roles import began_late, browsing_hosts
from flowvane.schema.severity import MEDIUM, TOP_OF_FAINT, TOP_OF_LOW
from flowvane.wording import counted, service, span

FEWEST_POLLED = 8
_FEWEST_ROUNDS = 4
_FEWEST_ROUNDS_OF_A_PC = 12
_TIMES_AS_OFTEN = 10  # One check may run more often than the others.
_SHORTEST = timedelta(minutes=10)
_LEAST_ANSWERED_SHARE = 0.3
_LARGEST_CHECK_BYTES = 1_000  # Too few for a password.
_NEW_SERVER, _ALREADY_THERE = TOP_OF_LOW, 1.5
_SERVICES_SHOWN = 4


class Settings(NamedTuple):
    polled_hosts: int = FEWEST_POLLED


class Polling(HistoryDetection):
    name = "fan-out"
    techniques = ("T1018",)
    needs = (CHANNELS, INTERNAL)
    learns = (KNOWN_INTERNAL,)
    covers = ("fan-out", "address scan", "port scan", "password guessing", "flood")
    excuses = True
    settings = Settings()

    def assess(self, history: History) -> pl.DataFrame | None:
        if not history.has(INTERNAL):
            return None
        pairs = polled_pairs(history, self.settings.polled_hosts)
        if pairs.is_empty():
            return None
        known = known_in(self.context.past).select(pl.struct(PAIR)).to_series()
        pairs = pairs.with_columns(
            episode=pl.min("first_seen").over("host"),
            direction=pl.lit("internal"),
            is_new=began_late(history, self.context.past_days),
            is_known=pl.struct(PAIR).is_in(known.implode()),
        )
        pollers = summed_up(
            self.with_allowed(pairs),
            ["host", "allowed", "episode"],
            services=pl.struct("port", "protocol").unique().sort(),
            pace=(SECONDS / (pl.col("flows") - 1)).median(),
            is_new=pl.mean("is_new") > 0.5,
            is_known=pl.col("is_known").filter("answered").mean() > 0.5,
        )
        is_a_pc = pl.col("host").is_in(browsing_hosts(history).implode())
        if_new = pl.when(is_a_pc).then(MEDIUM).otherwise(_NEW_SERVER)
        return pollers.with_columns(
            strength=pl.when("is_known").then(TOP_OF_FAINT).when("is_new").then(if_new).otherwise(_ALREADY_THERE)
        )

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        return [_explanation(poller) for poller in findings.iter_rows(named=True)]


def fewest_polled(context: Context) -> int:
    return Polling(context).settings.polled_hosts


def polled_pairs(history: History, fewest_hosts: int) -> pl.DataFrame:
    """Each PAIR that a monitor polls, and whether it was ever `answered`."""
    rows = history.read(INTERNAL)
    of_service = ["host", "port", "protocol"]
    pairs = (
        rows.filter((pl.len().over(of_service) >= fewest_hosts).any().over("host"))
        .sort("first_seen")
        .group_by(PAIR)
        .agg(
            pl.col("first_seen", "src_port", "flow_id").first(),
            pl.col("flows", "bytes").sum(),
            pl.max("last_seen"),
            pl.min("service"),
            answered=(pl.col("outcome") != FAILED).any(),
            got_in=(pl.col("outcome") == SESSION).any(),
        )
    )
    comes_back = (pl.col("flows") >= _FEWEST_ROUNDS) & (_SHORTEST.total_seconds() <= SECONDS)
    pairs = pairs.filter(comes_back)
    of_many = pairs.filter(pl.len().over(of_service) >= fewest_hosts)
    if of_many.is_empty():
        return of_many
    # A password sprayer comes back too, but only to log in, and in vain.
    is_login = pl.col("service").is_in(LOGIN_SERVICES).fill_null(False)
    is_served = pl.col("answered") & (
        ~is_login | pl.col("got_in") | (pl.col("bytes") < _LARGEST_CHECK_BYTES * pl.col("flows"))
    )
    services = of_many.group_by(of_service).agg(served=is_served.mean(), rounds=pl.median("flows"))
    # A person's computer that goes round a few times is more likely to be looking about.
    is_tireless = (pl.len().over("host") > 1) & (pl.col("rounds") >= _FEWEST_ROUNDS_OF_A_PC)
    monitors = services.filter(pl.col("served") >= _LEAST_ANSWERED_SHARE).filter(
        is_tireless | ~pl.col("host").is_in(browsing_hosts(history).implode())
    )
    most_rounds = monitors.group_by("host").agg(pl.max("rounds"))
    return pairs.join(most_rounds, on="host").filter(pl.col("flows") <= _TIMES_AS_OFTEN * pl.col("rounds"))


def _explanation(poller: Mapping[str, Any]) -> Explanation:
    services = listed([service(each["port"], each["protocol"]) for each in poller["services"]], _SERVICES_SHOWN)
    hosts = len(poller["targets"])
    reason = f"polls {counted(hosts, 'host')} about every {span(poller['pace'])} on {services}, as a monitor does"
    if poller["is_new"]:
        reason += f"; it began {poller['first_seen']:%Y-%m-%d %H:%M}"
    return Explanation([reason], evidence_of(hosts=hosts, pace_seconds=poller["pace"]))
