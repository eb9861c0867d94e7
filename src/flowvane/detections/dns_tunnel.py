"""A host sends or fetches data in look-ups of ever new names, under one domain or several in turn."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from flowvane.detections.interface import Explanation, Guide, HistoryDetection, evidence_of
from flowvane.detections.spelling import ENCODED, UNPRONOUNCEABLE, has_real_ending
from flowvane.detections.suspicion import IS_STRANGER, context_of, other_targets
from flowvane.history import lookups
from flowvane.history.channels import CHANNELS
from flowvane.history.connections import OF_A_FLOW
from flowvane.history.destinations import Destinations
from flowvane.history.digest import Digest
from flowvane.history.history import History
from flowvane.history.lookups import DAY, DIFFERENT, NO_LOOKUPS
from flowvane.history.name_batch import NameBatch
from flowvane.history.rhythm import CLEAR_EVIDENCE, rhythms
from flowvane.history.tables import Table
from flowvane.reputation.domains import POPULAR
from flowvane.schema.severity import MEDIUM
from flowvane.wording import counted, size, span

_WORTH = pl.col("weight") * pl.when(IS_STRANGER).then(1).otherwise(0.2)
SUBDOMAINS = Table(
    "subdomains",
    keys=("period", "host", "domain", "peer", "slot"),
    sums=("uses", "bytes"),
    minima=("first_seen", "least", "standing"),
    maxima=("last_seen", "weight", "failed", "is_listed"),
    earliest=(*OF_A_FLOW, "query_type"),
    most_rows=500_000,
    keep_highest=(lookups.worth_keeping(_WORTH.sum().over("period", "host")),),
)

# A name weighs 1 if it asks for an address with 24 characters of data.
_USUAL_LENGTH, _LEAST_WEIGHT, _MOST_WEIGHT = 24, 0.7, 4
_WEIGHT_OF_WORDS = 0.125
_FOR_ROOMY_ANSWERS = 2.5
_HEAVY = 2.5  # Names of this weight are no web page's.
_TYPES_OF_A_VISIT = ["A", "AAAA", "HTTPS", "SVCB", "PTR", "NS", "SOA", "DS"]
_LONGEST_WORDS, _LONGEST_LIST_QUERY = 60, 100
_TOO_SHORT = r"^(?:.{0,3}|[a-z]{4,6})$"
# Blocklists, SPF, DKIM and search suffixes put an address, a service or another domain in front.
_ROUTINE = r"(?:^|\.)(?:(?:\d{1,3}\.){3}\d{1,3}|(?:[0-9a-f]\.){16}[0-9a-f]|_[a-z]+|com|net|org)(?:\.|$)"
_DIGEST = r"(?:^|\.)(?:[0-9a-f]{32}|[0-9a-f]{40})(?:\.|$)"
_PRIVATE_ADDRESS = r"^(?:10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|f[cd])"

_MOST_USES_OF_A_NAME = 6
_FEWEST_NAMES, _FEWEST_NAMES_IN_A_POOL, _LARGEST_POOL = 12, 3, 50
_ALIKE_IN_LENGTH, _ALIKE_IN_TIME = 0.7, 0.5
_TURNS_OF_A_ROTATION = 0.4  # the share of names whose domain is not the last one's
_TIMES_JUDGED = 100  # Later names often fall into a slot that has a time already.
_LONG_RUN, _SLOWEST_PACE_OF_A_RUN = 80, 90
_PER_DOUBT = 1 / 3
_VISITED_SHARE, _VERDICT_SHARE = 0.25, 0.9
_USERS_OF_AN_OUTBREAK, _MOST_USERS = 3, 100

_CASE = ["host", "window", "domain"]
# Sorted, so that no sum depends on the order of the input.
_LENGTH, _WEIGHT = (pl.col("bytes") / pl.col("uses")).sort().mean(), pl.col("weight").sort().mean()


class Settings(NamedTuple):
    names_per_day: float = 40
    """How many different names of encoded data make a tunnel. Long names and TXT or NULL queries count for more."""
    known_domain_factor: float = 3
    """How many times as many it takes under a domain in the top million, and more if they come at no steady pace."""


class DnsTunnel(HistoryDetection):
    name = "dns tunnel"
    techniques = ("T1071.004", "T1572", "T1048")
    needs = (SUBDOMAINS, CHANNELS)
    covers = ("beacon", "flood", "long connection")
    settings = Settings()
    service_topic = "lookups"
    guide = Guide(
        (
            "Read the names below: long random labels carry data.",
            "Find the process on the host that asks for them. Some security products work this way.",
            "Block the domain at your resolver, and search for other hosts that asked for it.",
        ),
    )

    def note_names(self, names: NameBatch, digest: Digest) -> None:
        carriers = _carriers(names.lookups)
        if carriers.height:
            digest.add(SUBDOMAINS, lookups.in_slots(carriers, "name", DAY // 2))

    def blind_spot(self, history: History) -> str | None:
        return None if history.has_lookups else NO_LOOKUPS

    def assess(self, history: History) -> pl.DataFrame | None:
        if not history.has(SUBDOMAINS):
            return None
        rows, enough = history.read(SUBDOMAINS), self.settings.names_per_day
        credit = pl.when(IS_STRANGER).then(1).otherwise(1 / self.settings.known_domain_factor)
        # No window has more than two periods, and no slot more names than uses.
        may_be_enough = 2 * (pl.col("weight") * pl.col("uses") * credit).sum().over("host", "period") >= enough
        near = rows.filter(may_be_enough)["host"].unique()
        if near.is_empty():
            return None
        own = lookups.in_windows(_discounting_repeats(lookups.own_rows(rows, near, ["domain", "period"])), DAY)
        cases = _cases(own).with_columns(pl.col("load") * credit)
        cases = cases.filter(pl.sum("load").over("host", "window") >= enough)
        if cases.is_empty():
            return None
        cases = _judged(_pools(_in_context(cases, history.destinations()))).filter(pl.col("load") >= enough)
        if cases.is_empty():
            return None
        cases = lookups.with_episodes(cases)
        own = own.join(cases, on=_CASE).with_columns(pl.max("load").over("host", "group", "domain"))
        suspects = _suspects(own.unique(SUBDOMAINS.keys)).join(lookups.paths_of(own, rows), on=["host", "group"])
        strength = MEDIUM + (pl.col("load") / enough).log(2)
        return _with_context(suspects, history.destinations()).with_columns(strength=strength, name="destination")

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        return [_explanation(tunnel) for tunnel in findings.iter_rows(named=True)]


def _carriers(asked: pl.DataFrame) -> pl.DataFrame:
    """The look-ups that may carry data, each with its `weight`."""
    text, length, answer = pl.col("subdomain"), pl.col("bytes"), pl.col("answers").list.first()
    is_roomy = ~pl.col("query_type").is_in(_TYPES_OF_A_VISIT).fill_null(True)
    # Antivirus programs and CDNs use popular domains just as a tunnel would, but only with everyday types.
    is_odd = is_roomy & ~pl.col("query_type").is_in(["TXT", "SRV", "MX"])
    is_encoded = text.str.contains(ENCODED) | (length > _LONGEST_WORDS)
    is_routine = (text.str.contains(_ROUTINE) & ~text.str.contains("[^.]{33}")) | (
        ~IS_STRANGER & text.str.contains(_DIGEST)
    )
    is_machine = answer.str.contains(_PRIVATE_ADDRESS).fill_null(False) & (length < _USUAL_LENGTH)
    weight = (
        pl.when(is_encoded | text.str.contains(UNPRONOUNCEABLE))
        .then((length / _USUAL_LENGTH).clip(_LEAST_WEIGHT, _MOST_WEIGHT))
        .otherwise(_WEIGHT_OF_WORDS)
    )
    asked = asked.filter((pl.col("standing") != POPULAR) | is_odd, ~text.str.contains(_TOO_SHORT))
    is_retry_with_suffix = pl.col("failed") & pl.lit(has_real_ending(asked["subdomain"])) & (length <= _LONGEST_WORDS)
    return (
        asked
        # Logs spell an unprintable byte in four characters.
        .with_columns(bytes=text.str.len_bytes().cast(pl.Int64) - 3 * text.str.count_matches(r"\\x[0-9a-f]{2}"))
        .filter(~is_routine | (length > _LONGEST_LIST_QUERY), ~is_machine, ~is_retry_with_suffix)
        .filter(is_encoded | ~pl.col("failed"))
        .with_columns(
            weight=weight * pl.when(is_roomy).then(_FOR_ROOMY_ANSWERS).otherwise(1),
            is_listed=(answer.str.starts_with("127.") & (answer != "127.0.0.1")).fill_null(False),
        )
    )


def _discounting_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """Data is sent once, but for retries and a second type of address. Other names weigh nothing."""
    channel = ["host", "domain", "peer"]
    names_in_slot = (DIFFERENT / pl.len()).over(*channel, "period")
    is_fresh = pl.sum("uses").over(*channel, "least") <= _MOST_USES_OF_A_NAME * names_in_slot
    return rows.with_columns(pl.col("weight") * is_fresh)


def _cases(rows: pl.DataFrame) -> pl.DataFrame:
    """For each of _CASE, its `load`: the weight of all its different names."""
    # A reputation service says that a name does not exist, or gives its verdict as a loopback address.
    gives_verdicts = ((pl.col("failed") | pl.col("is_listed")).mean() >= _VERDICT_SHARE) & (
        pl.col("is_listed").any() | ~IS_STRANGER.any()
    )
    return (
        lookups.by_slot(SUBDOMAINS, rows, _CASE, ("peer", "direction"))
        .group_by(_CASE)
        .agg(
            pl.min("standing", "peer", "direction"),
            names=DIFFERENT,
            load=DIFFERENT * _WEIGHT,
            length=_LENGTH,
            is_heavy=_WEIGHT >= _HEAVY,
            times=pl.col("first_seen").sort().head(_TIMES_JUDGED),
            since=pl.min("first_seen"),
            until=pl.max("last_seen"),
            is_a_list=gives_verdicts & (_LENGTH <= _LONGEST_LIST_QUERY),
        )
        .filter(~pl.col("is_a_list"), pl.col("names") >= _FEWEST_NAMES_IN_A_POOL)
    )


def _with_context(rows: pl.DataFrame, destinations: Destinations) -> pl.DataFrame:
    # Like a proxy's, the resolver's address says nothing of the domain.
    return destinations.with_context(rows.with_columns(destination="domain", via_proxy=True, is_claimed=False))


def _in_context(cases: pl.DataFrame, destinations: Destinations) -> pl.DataFrame:
    """Lowers the load of a domain that many hosts use, and leaves out one whose names the host goes on to visit."""
    visits = destinations.channels.filter(~pl.col("is_lookup")).group_by("host", "destination").agg(pl.sum("uses"))
    crowd = pl.col("users").clip(_USERS_OF_AN_OUTBREAK, _MOST_USERS) / _USERS_OF_AN_OUTBREAK
    return (
        _with_context(cases, destinations)
        .join(visits, on=["host", "destination"], how="left")
        .filter(pl.col("is_heavy") | (pl.col("uses").fill_null(0) < _VISITED_SHARE * pl.col("names")))
        .with_columns(pl.col("load") / crowd, domain="destination")
    )


def _pools(cases: pl.DataFrame) -> pl.DataFrame:
    """Each case leads two `pool`s: itself alone, and the domains that get names as long over the same time."""
    cases = (
        cases.sort("load", "domain", descending=True)
        .filter(pl.int_range(pl.len()).over("host", "window") < _LARGEST_POOL)
        .with_columns(is_stranger=IS_STRANGER)
    )
    since, until, length = ([name, f"{name}_right"] for name in ("since", "until", "length"))
    shared = pl.min_horizontal(until) - pl.max_horizontal(since)
    alike = cases.join(cases.drop("times"), on=["host", "window", "is_stranger"]).filter(
        shared >= _ALIKE_IN_TIME * (pl.max_horizontal(until) - pl.min_horizontal(since)),
        pl.min_horizontal(length) >= _ALIKE_IN_LENGTH * pl.max_horizontal(length),
    )
    return pl.concat(
        [cases.with_columns(pool="domain"), alike.select(*cases.columns, pool="with " + pl.col("domain_right"))]
    )


def _judged(pools: pl.DataFrame) -> pl.DataFrame:
    """For each of _CASE, the `load` of its best pool. Hashed names come with a page, and a tunnel keeps going."""
    rows = (
        pools.with_columns(
            pl.col("names", "load") / pl.col("times").list.len(), pool=pl.struct("host", "window", "pool").rank("dense")
        )
        .explode("times")
        .sort("times", "domain")
    )
    first_rows = rows.filter(pl.int_range(pl.len()).over("pool") < _TIMES_JUDGED)
    timers = rhythms(first_rows.select("pool", second=pl.col("times").dt.epoch("s")).unique(), "pool")
    has_timer = pl.col("pool").is_in(timers.filter(pl.col("evidence") >= CLEAR_EVIDENCE)["pool"].implode())
    seconds = (pl.max("until") - pl.min("since")).dt.total_seconds()
    is_long_run = (pl.sum("names") >= _LONG_RUN) & (seconds <= _SLOWEST_PACE_OF_A_RUN * pl.sum("names"))
    turns = (pl.col("domain") != pl.col("domain").shift()).mean()
    is_heavy = pl.col("is_heavy")
    doubts = (
        pl.when(has_timer)
        .then(0)
        .when("is_stranger")
        .then(~(pl.col("is_long_run") | is_heavy))
        .otherwise(2 - is_heavy)  # A known CDN is busy all day too.
    )
    return (
        rows.group_by("host", "window", "pool", "is_stranger")
        .agg(
            pl.col("domain").unique(),
            pl.sum("names", "load").round(3),
            is_heavy.all(),
            is_long_run=is_long_run,
            is_one_channel=(turns == 0) | (turns >= _TURNS_OF_A_ROTATION),
        )
        .filter(pl.col("is_one_channel") | has_timer | is_heavy, pl.col("names") >= _FEWEST_NAMES)
        .with_columns(pl.col("load") * _PER_DOUBT**doubts)
        .explode("domain")
        .group_by(_CASE)
        .agg(pl.max("load"))
    )


def _suspects(rows: pl.DataFrame) -> pl.DataFrame:
    """One for each domain of an episode, with the episode's totals."""
    episode, keys = ["host", "group"], ["host", "group", "domain"]
    commonest = pl.col("query_type").mode().min()
    return (
        lookups.by_slot(SUBDOMAINS, rows, [*keys, "load"], ("peer", *SUBDOMAINS.earliest))
        .sort("first_seen", "slot")
        .group_by(keys)
        .agg(
            pl.col("peer", "load", "first_seen", *OF_A_FLOW).first(),
            pl.max("last_seen"),
            query_type=pl.when((pl.col("query_type") == commonest).mean() > 0.5).then(commonest),
            flows=pl.sum("uses"),
            different=DIFFERENT.cast(pl.Int64),
            bytes=(DIFFERENT * _LENGTH).cast(pl.Int64),
        )
        .with_columns(
            pl.sum("different", "bytes").over(episode),
            seconds=(pl.max("last_seen") - pl.min("first_seen")).over(episode).dt.total_seconds(),
        )
    )


def _explanation(tunnel: Mapping[str, Any]) -> Explanation:
    others = len(tunnel["members"]) - 1
    domains = tunnel["name"] + (f" and {counted(others, 'other domain')}" if others else "")
    sent = f"sent {size(tunnel['bytes'])} in {lookups.about(tunnel['different'])} different names under {domains}"
    types = f", mostly {tunnel['query_type']} queries" if tunnel["query_type"] else ""
    reasons = ["; ".join([f"{sent} in {span(max(tunnel['seconds'], 1))}{types}", *context_of(tunnel)])]
    if others:
        reasons.append(f"also uses {other_targets(tunnel)}")
    return Explanation(reasons, evidence_of(different_names=tunnel["different"], bytes_in_names=tunnel["bytes"]))
