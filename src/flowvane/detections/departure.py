"""The baseline's detection for hosts: an hour or a day in which one does far more than it did in training."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl

from flowvane.detections.interface import Context, Explanation, Highest, HistoryDetection, evidence_of
from flowvane.detections.novel import Novel
from flowvane.history.conduct import (
    CONDUCT,
    CONTACTS,
    NO_CONTACTS,
    SKETCHED,
    Side,
    day_of,
    lookup_rows,
    service_key_in,
    with_counts,
)
from flowvane.history.digest import Digest
from flowvane.history.episodes import with_episodes
from flowvane.history.history import History
from flowvane.history.name_batch import NameBatch
from flowvane.history.usual_conduct import CLEAR_DEPARTURE, MEASURES, NEWS, VOLUMES, UsualConduct, new_contacts
from flowvane.schema.severity import FAINT, MEDIUM, TOP_OF_LOW, TOP_OF_MEDIUM
from flowvane.wording import counted, size

_FEWEST_DAYS_TO_BE_SURE = 3
_HOSTS_OF_A_ROLLOUT = 3
_PER_DOUBLING = 0.8
_LONGEST_PAUSE = timedelta(hours=26)
_TELLING_SHARE = 0.25
_LEAST_PART_TOLD = 0.1
_MOST_REASONS = 3
_MOST_EXAMPLES = 100

_DIRECTIONS = {Side.INSIDE: "internal", Side.OUTSIDE: "outbound", Side.SERVED: "inbound", Side.LOOKUPS: "internal"}
_OF_CONNECTIONS = {
    "flows": "made {} {where}",
    "failed": "had {} fail {where}",
    "sent": "sent {} {where}",
    "received": "received {} {whence}",
    "peers": "called {} {where}",
    "ports": "called {} {where}",
    "new_peers": "called {} {where} for the first time",
    "new_services": "used {} {where} for the first time",
}
_PHRASES = {
    Side.INSIDE: _OF_CONNECTIONS,
    Side.OUTSIDE: _OF_CONNECTIONS,
    Side.SERVED: _OF_CONNECTIONS
    | {
        "flows": "answered {} from outside",
        "sent": "sent {} to outside clients",
        "received": "received {} from outside clients",
        "peers": "answered {} from outside",
        "ports": "answered outsiders on {}",
        "new_services": "answered outsiders for the first time on {}",
    },
    Side.LOOKUPS: _OF_CONNECTIONS
    | {
        "flows": "made {} for DNS",
        "failed": "had {} for DNS fail",
        "sent": "sent {} over DNS",
        "received": "received {} over DNS",
        "peers": "looked up {} in little-known domains",
        "ports": "looked up {} that did not exist",
    },
}
_NOUNS = {
    **dict.fromkeys(("flows", "failed"), "connection"),
    **dict.fromkeys(("peers", "new_peers"), "host"),
    "ports": "port",
    "new_services": "service",
}

_KEYS = ["host", "side"]
_DAY = [*_KEYS, "day"]
_LEAD = pl.col("lead")
_IS_LOOKUP = pl.col("side") == Side.LOOKUPS.value
_IS_SERVED = pl.col("side") == Side.SERVED.value


class Settings(NamedTuple):
    medium_departure: float = CLEAR_DEPARTURE


class Departure(HistoryDetection):
    name = Novel.name
    guide = Novel.guide
    requires = Novel.requires
    needs = (CONDUCT, CONTACTS)
    highest = Highest(TOP_OF_MEDIUM)
    is_fallback = True
    settings = Settings()

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._usual = UsualConduct.of(context.past)

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return UsualConduct.of(context.past) is not None

    def note_names(self, names: NameBatch, digest: Digest) -> None:
        if (rows := lookup_rows(names)).height:
            digest.add(CONDUCT, rows)

    def blind_spot(self, history: History) -> str | None:
        if history.has(CONDUCT) and history.read(CONDUCT).height == CONDUCT.most_rows:
            return "the hosts' history is full, so its oldest days are not compared with their usual conduct"
        return None

    def assess(self, history: History) -> pl.DataFrame | None:
        assert self._usual is not None
        if not history.has(CONDUCT):
            return None
        conduct = history.read(CONDUCT)
        news = new_contacts(history.read(CONTACTS) if history.has(CONTACTS) else NO_CONTACTS, self._usual.contacts)
        departures = self._usual.departures(conduct, news)
        if departures.is_empty():
            return None
        is_clear = pl.col("sure_times") >= self.settings.medium_departure
        # Of a host's day and its hours, the one that stands out most tells the story.
        days = (
            departures.with_columns(lead=_lead())
            .sort(is_clear, "times", "is_day", "hour", descending=[True, True, False, False])
            .unique(_DAY, keep="first")
        )
        days = days.join(_examples(days, conduct, news), on=_DAY)
        # A resolver only passes on what its clients ask.
        resolvers = days.filter(_IS_LOOKUP, pl.col("peer") != pl.col("host")).select("side", "day", "lead", host="peer")
        days = days.join(resolvers, on=resolvers.columns, how="anti").with_columns(strength=self._strength())
        return _suspects(with_episodes(days, _KEYS, _LONGEST_PAUSE, "last_seen"), self.context)

    def _strength(self) -> pl.Expr:
        times_medium = pl.col("sure_times") / self.settings.medium_departure
        # How many outsiders come is not the host's doing, and what several hosts begin together is new software.
        is_shared = ~_IS_LOOKUP & (pl.len().over("side", "day", "peer", "service_key") >= _HOSTS_OF_A_ROLLOUT)
        is_sure = (times_medium >= 1) & (pl.col("days") >= _FEWEST_DAYS_TO_BE_SURE) & ~_IS_SERVED & ~is_shared
        low = TOP_OF_LOW - (TOP_OF_LOW - FAINT) / pl.col("times")
        return pl.when(is_sure).then(MEDIUM + _PER_DOUBLING * times_medium.log(2)).otherwise(low)

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        return [_explanation(finding["facts"]) for finding in findings.iter_rows(named=True)]


def _lead() -> pl.Expr:
    """The measure with the greatest part in a departure."""
    return pl.concat_list(f"part_{name}" for name in MEASURES).list.arg_max().replace_strict(dict(enumerate(MEASURES)))


def _examples(days: pl.DataFrame, conduct: pl.DataFrame, news: pl.DataFrame) -> pl.DataFrame:
    """When each departure was and with whom: by its new contacts if those account for it, or else by its busy hours."""
    contacts = _new_contacts_in(days, news)
    hours = _busy_hours_in(days.join(contacts, on=_DAY, how="anti"), conduct)
    service = ["peer", "service_key"]
    is_telling = pl.col("share") >= _TELLING_SHARE * pl.max("share")
    return (
        pl.concat([contacts, hours])
        .with_columns(share=pl.sum("amount").over(*_DAY, *service))
        .sort("share", "amount", "first_seen", *service, descending=[True, True, False, False, False])
        .group_by(_DAY)
        .agg(
            pl.col(*service, "name").first(),
            pl.min("first_seen"),
            pl.max("last_seen"),
            all_flows=pl.sum("flows"),
            peers_seen=pl.col("peer").filter(is_telling).unique(maintain_order=True).head(_MOST_EXAMPLES),
            ports_seen=(pl.col("service_key") // 4).filter(is_telling).unique(maintain_order=True).head(_MOST_EXAMPLES),
        )
    )


def _during(days: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.filter(pl.col("host").is_in(days["host"].implode())).with_columns(day=day_of(pl.col("hour")))
    departed = days.select(*_DAY, "lead", flows_in_all="flows")
    return rows.join(departed, on=_DAY)


def _new_contacts_in(days: pl.DataFrame, news: pl.DataFrame) -> pl.DataFrame:
    are_most = ~_LEAD.is_in(VOLUMES) & (2 * pl.sum("flows").over(_DAY) >= pl.col("flows_in_all"))
    return (
        _during(days, news)
        .filter(_LEAD.is_in(NEWS) | are_most)
        .select(
            *_DAY,
            "peer",
            "first_seen",
            # The contact may go on for weeks, and is then no longer news.
            pl.col("last_seen").clip(upper_bound=pl.col("first_seen") + timedelta(days=1)),
            pl.col("service_key").cast(pl.Int64),
            name=pl.lit(None, pl.String),
            flows=pl.col("flows").cast(pl.Int64),
            amount=pl.when(_LEAD.is_in(NEWS)).then(1.0 + pl.col("is_new_peer")).otherwise("flows"),
        )
    )


def _busy_hours_in(days: pl.DataFrame, conduct: pl.DataFrame) -> pl.DataFrame:
    amount = pl.coalesce(pl.when(lead=name).then(name) for name in MEASURES if name not in NEWS).cast(pl.Float64)
    is_by_size = _LEAD.is_in(VOLUMES) & ~_IS_LOOKUP
    return (
        with_counts(_during(days, conduct))
        .with_columns(amount=amount)
        .filter(pl.col("amount") >= _TELLING_SHARE * pl.max("amount").over(_DAY))
        .select(
            *_DAY,
            pl.when(is_by_size).then("largest").otherwise("drawn").alias("peer"),
            "first_seen",
            "last_seen",
            service_key=service_key_in(pl.when(is_by_size).then("largest_rank").otherwise("drawn_rank")),
            name=pl.when(_IS_LOOKUP & _LEAD.is_in(SKETCHED)).then("largest"),
            # Logs of names alone count no connections.
            flows=pl.when(flows=0).then("peers").otherwise("flows").cast(pl.Int64),
            amount="amount",
        )
    )


def _suspects(days: pl.DataFrame, context: Context) -> pl.DataFrame:
    assert context.model is not None
    key = pl.col("service_key")
    direction = pl.col("side").replace_strict({side.value: each for side, each in _DIRECTIONS.items()})
    if context.model.home is None:
        direction = pl.lit("unknown")
    return days.select(
        "host",
        "strength",
        "first_seen",
        "last_seen",
        "name",
        facts=pl.struct("side", "is_day", "days", *MEASURES, "^(usual|part)_.*$"),
        group=pl.concat_str("side", pl.col("episode").dt.date(), separator=" "),
        flows="all_flows",
        client=pl.when(_IS_SERVED).then("peer"),
        peer=pl.when(_IS_SERVED).then("host").otherwise("peer"),
        peers=pl.when(_IS_SERVED).then(pl.concat_list("host")).otherwise("peers_seen"),
        port=key // 4,
        ports="ports_seen",
        protocol=(key % 4).replace_strict({1: "udp", 2: "icmp"}, default="tcp"),
        direction=direction,
        any_peer=pl.when(~_IS_SERVED & ~_IS_LOOKUP & ~_LEAD.is_in(VOLUMES)).then(direction),
        any_port=True,
        src_port=pl.lit(None, pl.Int64),
        flow_id=pl.lit(None, pl.String),
    )


def _explanation(facts: Mapping[str, Any]) -> Explanation:
    parts = {name: facts[f"part_{name}"] for name in MEASURES}
    told = [name for name in MEASURES if parts[name] >= _LEAST_PART_TOLD * max(parts.values())]
    told = sorted(told, key=lambda name: -parts[name])[:_MOST_REASONS]
    side, window = Side(facts["side"]), "a day" if facts["is_day"] else "an hour"
    place = "inside" if side == Side.INSIDE else "outside"
    reasons = []
    for name in told:
        did = _PHRASES[side][name].format(_amount(side, name, facts[name]), where=place, whence=f"from {place}")
        usual = facts[f"usual_{name}"]
        if not facts["days"]:
            past = "training had no flows from this host, and " + (
                f"few others pass {_amount(side, name, usual)}" if usual else "few others ever do"
            )
        else:
            past = f"its most in training was {_amount(side, name, usual)}" if usual else "in training it had none"
        reasons.append(f"{did} in {window}; {past}")
    per = "day" if facts["is_day"] else "hour"
    return Explanation(reasons, evidence_of(**{f"{_feature(side, name)}_per_{per}": facts[name] for name in told}))


def _feature(side: Side, name: str) -> str:
    if side == Side.LOOKUPS and name in SKETCHED:
        return "rare_names" if name == "peers" else "missing_names"
    return f"{side.name.lower()}_{'bytes_' * (name in VOLUMES)}{name}"


def _amount(side: Side, name: str, value: float) -> str:
    if name in VOLUMES:
        return size(value)
    if name in SKETCHED:
        noun = "name" if side == Side.LOOKUPS else _NOUNS[name]
        return f"roughly {counted(int(float(f'{value:.1g}')), noun)}"
    return counted(int(value), _NOUNS[name])
