"""A host calls one destination, or several in turn, at a regular pace."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from flowvane.detections.interface import Explanation, Guide, Highest, HistoryDetection, evidence_of
from flowvane.detections.ordinary import KNOWN_HOSTS, as_ordinary
from flowvane.detections.rotation import linked, pools_of
from flowvane.detections.suspicion import (
    FEW_STRANGERS,
    IS_STRANGER,
    context_of,
    in_context,
    other_targets,
    target_of,
)
from flowvane.history.channels import CHANNELS
from flowvane.history.contact_times import latest_contacts
from flowvane.history.destinations import NAMELESS
from flowvane.history.history import History
from flowvane.history.outcomes import LOGIN_SERVICES
from flowvane.history.rhythm import CLEAR_EVIDENCE, FEWEST_CONTACTS, LEAST_EVIDENCE, rhythms
from flowvane.history.services import STANDARD_PORTS
from flowvane.reputation.domains import KNOWN, POPULAR, standing_of
from flowvane.schema.flows import UTC_TIME
from flowvane.schema.severity import TOP_OF_HIGH
from flowvane.schema.verdicts import Figures
from flowvane.wording import counted, span

# An address without a name needs no rhythm, if it is called in so many episodes or so very often.
_FEWEST_EPISODES = 8
_MANY_CALLS = 200
# Where it is one of the few that a host ever calls, a dozen calls are enough, and worth a look.
_DOZEN = 10
_LEAST_STRENGTH_OF_A_DOZEN = 1.0
_INCESSANT_CALLS = 2_000  # Nor does a little-known domain with this many: gaps of a few seconds hide any rhythm.
_SLOWEST_GUESSING_SECONDS = 60  # Quicker calls to a login port, at no steady pace, are that.
_LOGIN_PORTS = [port for service in LOGIN_SERVICES for port in STANDARD_PORTS[service]]
_WITHOUT_RHYTHM = 0.45
_WHEN_ALL_FAIL = 0.75
_LARGEST_CHECK_IN = 20_000  # bytes. Larger calls are more likely to be a sync or a feed.
_PER_DOUBLING_OF_SIZE = 0.3
_NEVER_CONNECTED = 0.6  # for look-ups, where connections are logged too

# Ten contacts in an hour score the base.
_BASE = 1.7
_PER_DOUBLING_OF_CONTACTS = 0.4
_PER_DOUBLING_OF_HOURS = 0.55
_MOST_HOURS = 48
_MOST_HOURS_IF_OLD = 24  # It is no surprise that it goes on.
_OLD_SHARE_OF_AN_OLD_POOL = 0.25
_QUICKEST_PACE = 20  # A quicker one is no more suspect.
_LEAST_STRENGTH = 0.6
_LOOSE_SPREAD = 0.3
_BULK = (0.3, 0.7)  # of its calls

_SECONDS = (pl.col("until") - pl.col("since")).dt.total_seconds()
_STANDS_OUT = (pl.col("standing") == NAMELESS) & (pl.col("strangers") <= FEW_STRANGERS) & (pl.col("calls") >= _DOZEN)
_HAS_RHYTHM = pl.col("evidence") >= LEAST_EVIDENCE


class Settings(NamedTuple):
    minutes: float = 2
    calls: int = FEWEST_CONTACTS


class Beacon(HistoryDetection):
    name = "beacon"
    techniques = ("T1071",)
    needs = (CHANNELS,)
    highest = Highest(from_outside=TOP_OF_HIGH)  # The home networks may be wrong.
    learns = (KNOWN_HOSTS,)
    merges_low = True
    settings = Settings()
    service_topic = "channel"
    guide = Guide(
        (
            "Find the process on the host that makes these connections, and who signed it.",
            "Check when the domain was registered and who owns the address, without visiting it.",
            "See who else uses the destination: software that you deploy appears on many hosts at once.",
            "Look at what the host did just before the first call, and for calls far larger than the rest.",
        ),
        "rhythm",
    )

    def assess(self, history: History) -> pl.DataFrame | None:
        if not history.has(CHANNELS):
            return None
        destinations = history.destinations()
        channels = destinations.channels.rename({"channel": "number"})
        # With fewer calls, only a stranger can count, as one of a pool.
        is_stranger = ~standing_of(channels["destination"]).is_in([POPULAR, KNOWN])
        channels = destinations.with_context(channels.filter(is_stranger | (pl.col("uses") >= FEWEST_CONTACTS)))
        timed = destinations.routes_of(channels).filter("is_timed")
        times = history.contact_times.of(timed["channel"], timed["number"])
        often = channels.filter(pl.col("uses") >= FEWEST_CONTACTS)
        own = rhythms(times.join(often, on="number", how="semi"), "number")
        channels = channels.join(own, on="number", how="left").with_columns(
            calls="uses",
            since="first_seen",
            until="last_seen",
            servers=pl.lit(1, pl.UInt32),
            pool=pl.lit(None, pl.UInt64),
        )
        channels = channels.update(pools_of(channels, times), on="number")
        # An updater's pool of mirrors is not new for having gained one.
        in_old_pool = pl.col("pool").is_not_null() & (pl.mean("is_old").over("pool") >= _OLD_SHARE_OF_AN_OLD_POOL)
        channels = channels.with_columns(is_old=pl.col("is_old") | in_old_pool, is_new=pl.col("is_new") & ~in_old_pool)

        is_often = (pl.col("episodes") >= _FEWEST_EPISODES) | (pl.col("calls") >= _MANY_CALLS) | _STANDS_OUT
        is_incessant = IS_STRANGER & ~pl.col("is_lookup") & (pl.col("calls") >= _INCESSANT_CALLS)
        keeps_calling = is_incessant | (is_often & (pl.col("standing") == NAMELESS))
        has_times = pl.col("evidence").is_not_null()  # They may have given way to newer ones.
        is_guessing = pl.col("port").is_in(_LOGIN_PORTS) & (2 * pl.col("failed") < pl.col("uses"))
        is_flood = pl.col("calls") > _SECONDS / pl.when(is_guessing).then(_SLOWEST_GUESSING_SECONDS).otherwise(1)
        lasts = (self.settings.minutes <= _SECONDS / 60) & (pl.col("calls") >= self.settings.calls)
        suspects = channels.filter(_HAS_RHYTHM | (keeps_calling & ~is_flood), lasts, has_times)
        unconnected = pl.when(pl.col("is_lookup") & (~channels["is_lookup"]).any()).then(_NEVER_CONNECTED).otherwise(1)
        size = pl.sum_horizontal("size_sent", "size_received")
        bulk = 1 + _PER_DOUBLING_OF_SIZE * (size / _LARGEST_CHECK_IN).clip(1).log(2)
        suspects = suspects.with_columns(strength=in_context(_strength()) * unconnected / bulk)
        traits = [pl.when(_HAS_RHYTHM).then("pace"), pl.col("size_sent"), pl.col("size_received")]
        suspects = linked(as_ordinary(suspects, history, self.context, traits))
        second = pl.from_epoch("second").cast(UTC_TIME)
        busy = (
            times.join(suspects, on="number", how="semi")
            .group_by("number")
            .agg(
                busy_from=second.quantile(_BULK[0], "lower"),
                busy_until=second.quantile(_BULK[1], "lower"),
                seconds="second",
            )
        )
        suspects = destinations.with_peers(suspects).join(busy, on="number", how="left")
        return suspects.with_columns(flows="uses", own=pl.struct("pool", "seconds")).drop("seconds")

    def figures(self, finding: Mapping[str, Any]) -> Figures:
        own, *others = (member["own"] for member in finding["members"])
        in_turn = [own, *(each for each in others if own["pool"] is not None and each["pool"] == own["pool"])]
        seconds = [second for each in in_turn for second in each["seconds"] or ()]
        return {"calls": latest_contacts(seconds, finding["pace"])}

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        return [_explanation(channel) for channel in findings.iter_rows(named=True)]


def _strength() -> pl.Expr:
    """From how long the channel went on, and how sure its rhythm is."""
    loose_contacts = pl.when(pl.col("calls") >= _INCESSANT_CALLS).then("calls").otherwise("episodes")
    pace = pl.when(_HAS_RHYTHM).then("pace").otherwise(_SECONDS / loose_contacts)
    active_seconds = pl.min_horizontal(_SECONDS, pl.col("calls") * pace).clip(1)
    active_seconds = pl.min_horizontal(active_seconds, pl.when("is_old").then(3_600 * _MOST_HOURS_IF_OLD))
    contacts = active_seconds / pace.clip(_QUICKEST_PACE) + 1
    persistence = (
        _BASE
        + _PER_DOUBLING_OF_CONTACTS * (contacts / 10).log(2)
        + _PER_DOUBLING_OF_HOURS * (active_seconds / 3_600).clip(upper_bound=_MOST_HOURS).log(2)
    )
    certainty = _WITHOUT_RHYTHM + (1 - _WITHOUT_RHYTHM) * (pl.col("evidence") / CLEAR_EVIDENCE).clip(0, 1).sqrt()
    answered = 1 - (1 - _WHEN_ALL_FAIL) * (pl.col("failed") / pl.col("uses")).clip(0, 1)
    strength = persistence.clip(_LEAST_STRENGTH) * certainty * answered
    return pl.when(_STANDS_OUT).then(strength.clip(_LEAST_STRENGTH_OF_A_DOZEN)).otherwise(strength)


def _explanation(channel: Mapping[str, Any]) -> Explanation:
    pace, seconds = channel["pace"], (channel["until"] - channel["since"]).total_seconds()
    if channel["evidence"] < LEAST_EVIDENCE:
        rhythm = "at no steady pace"
    else:
        rhythm = f"{'about ' if channel['spread'] >= _LOOSE_SPREAD else ''}every {span(pace)}"
    target = target_of(channel)
    if channel["servers"] > 1:
        target += f" and {counted(channel['servers'] - 1, 'other server')} in turn,"
    verb = "looks up" if channel["is_lookup"] else "calls"
    parts = [f"{verb} {target} {rhythm}, {channel['calls']:,} times in {span(seconds)}"]
    if 2 * channel["failed"] >= channel["uses"]:
        parts.append("the name does not exist" if channel["is_lookup"] else "most calls fail")
    reasons = ["; ".join([*parts, *context_of(channel)])]
    if len(channel["members"]) > channel["servers"] and (others := other_targets(channel)):
        reasons.append(f"also calls {others}")
    return Explanation(reasons, evidence_of(pace_seconds=pace, calls=channel["calls"], hosts_using_it=channel["users"]))
