"""A home host sends a great deal to one outside destination, in one flow or in hundreds."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl

from flowvane.detections.interface import Explanation, Guide, HistoryDetection, evidence_of
from flowvane.detections.suspects import span_of
from flowvane.detections.suspicion import IS_STRANGER, context_of, target_of
from flowvane.history.channels import CHANNELS
from flowvane.history.destinations import NAMELESS
from flowvane.history.episodes import with_episodes
from flowvane.history.history import History
from flowvane.history.known import destination_ids
from flowvane.history.naming import subnet
from flowvane.history.session_names import named_sessions
from flowvane.history.uploads import KNOWN_UPLOADS, UPLOADS
from flowvane.reputation.domains import KNOWN, POPULAR
from flowvane.schema.severity import FAINT, MEDIUM, TOP_OF_FAINT, TOP_OF_MEDIUM
from flowvane.schema.verdicts import Figures
from flowvane.wording import counted, size

_PER_DOUBLING = 0.9
_LONGEST_PAUSE = timedelta(days=3)
_SMALLEST_SHARE = 0.25  # of the threshold, to be judged at all
_SMALLEST_PART = 0.02

# The threshold is this many times as high for each of these.
_BY_STANDING = {POPULAR: 8.0, KNOWN: 3.0}
_FOR_A_CALL = 40
_FOR_A_ROUTINE = 10
_FOR_A_TRICKLE = 0.4  # People upload a file in one go.
_TIMES_OWN_PAST = 6

_CALL_PORTS = [*range(3478, 3482), *range(8801, 8811), *range(19302, 19310)]  # Teams, Zoom and Meet
_HOURS_OF_A_TRICKLE, _FLOWS_OF_A_TRICKLE = 6, 100
_DAYS_OF_A_ROUTINE = 3
_ALIKE_DAYS = 4
_ENOUGH_DAYS_FOR_TWO = 1.5

_KEYS = ["host", "destination"]


class Settings(NamedTuple):
    megabytes: float = 100


class Exfiltration(HistoryDetection):
    name = "exfiltration"
    techniques = ("T1041", "T1048", "T1567")
    needs = (CHANNELS, UPLOADS)
    learns = (KNOWN_UPLOADS,)
    covers = ("beacon", "long connection", "flood")
    settings = Settings()
    guide = Guide(
        (
            "Ask the host's user whether they sent something large at that time.",
            "Is the destination a store or a backup service that you approve of?",
            "See whether the host fetched as much from a file server shortly before.",
        ),
        "volume",
    )

    def assess(self, history: History) -> pl.DataFrame | None:
        if not history.has(UPLOADS) or not history.has(CHANNELS):
            return None
        threshold = 1e6 * self.settings.megabytes
        hours = history.read(UPLOADS).filter(pl.sum("sent").over("host") >= _SMALLEST_SHARE * threshold)
        if hours.is_empty():
            return None
        hours = named_sessions(hours.with_row_index("session").with_columns(since="first_seen"), history)
        uploads = _uploads(hours.filter(pl.sum("sent").over(_KEYS) >= _SMALLEST_SHARE * threshold))
        if uploads.is_empty():
            return None
        uploads = self._with_own_past(history.destinations().with_context(uploads))

        uploads = uploads.with_columns(is_routine=(pl.col("days") >= _DAYS_OF_A_ROUTINE) & ~pl.col("is_new"))
        is_as_usual = (pl.col("in_a_day") <= _TIMES_OWN_PAST / 2 * pl.col("usual")).fill_null(False)
        strength = pl.when(is_as_usual).then(TOP_OF_FAINT).otherwise(_strength(threshold))
        # A store's servers stand side by side.
        server = pl.when(standing=NAMELESS).then(subnet(pl.col("destination"))).otherwise("destination")
        return uploads.with_columns(
            strength=strength,
            excuses=is_as_usual,
            own=pl.struct("sent", "received"),
            group=pl.concat_str(server, pl.col("episode").dt.date(), ignore_nulls=True),
        ).filter((pl.col("strength") >= FAINT) | pl.col("excuses"))

    def _with_own_past(self, uploads: pl.DataFrame) -> pl.DataFrame:
        """Adds `usual`: what this host sent there in a day of training. One day alone may have been an attack."""
        past = self.context.past.get(KNOWN_UPLOADS.name)
        if past is None:
            return uploads.with_columns(usual=pl.lit(None, pl.Float64))
        uploads = uploads.with_row_index("upload")
        servers = uploads.select("upload", "host", "peers").explode("peers")
        same_server = servers.with_columns(destination_ids(servers["peers"])).join(past, on=["host", "id"])
        # A cloud store has other addresses each night, but the job has its hour.
        hours_apart = (pl.col("hour").dt.hour().cast(pl.Int32) - pl.col("busiest_hour") + 1) % 24
        same_job = (
            uploads.filter("is_old")
            .select("upload", "host", "busiest_hour")
            .join(past, on="host")
            .filter(hours_apart <= 2)
        )
        days = (
            pl.concat(each.select("upload", *past.columns) for each in (same_server, same_job))
            .unique()
            .group_by("upload", pl.col("hour").dt.date())
            .agg(pl.sum("sent"))
        )
        rank = 1 if self.context.past_days >= _ENOUGH_DAYS_FOR_TWO else 0
        usual = days.group_by("upload").agg(usual=pl.col("sent").sort(descending=True).slice(rank, 1).first())
        return uploads.join(usual, on="upload", how="left")

    def figures(self, finding: Mapping[str, Any]) -> Figures:
        return {"usual_bytes_per_day": finding["usual"]} if finding["usual"] else {}

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        return [_explanation(upload) for upload in findings.iter_rows(named=True)]


def _strength(threshold: float) -> pl.Expr:
    is_call = (pl.col("protocol") == "udp") & pl.col("port").is_in(_CALL_PORTS)
    is_spread = IS_STRANGER & (pl.col("hours") >= _HOURS_OF_A_TRICKLE) & (pl.col("flows") >= _FLOWS_OF_A_TRICKLE)
    uploaders = pl.col("host").n_unique().over("destination")
    level = (
        threshold
        * pl.col("standing").replace_strict(_BY_STANDING, default=1.0)
        * pl.when(is_call).then(_FOR_A_CALL).when("is_routine").then(_FOR_A_ROUTINE).otherwise(1)
        * pl.when("is_new").then(1).otherwise(pl.max_horizontal(uploaders, pl.col("users").sqrt()))
        * pl.col("machines")
        * pl.when(is_spread).then(_FOR_A_TRICKLE).otherwise(1)
    )
    level = pl.max_horizontal(level, _TIMES_OWN_PAST * pl.col("usual"))
    strength = MEDIUM + _PER_DOUBLING * (pl.col("in_a_day") / level).log(2)
    may_be_work = ~IS_STRANGER | is_call | pl.col("is_routine") | pl.col("usual").is_not_null()
    return pl.when(may_be_work).then(strength.clip(upper_bound=TOP_OF_MEDIUM)).otherwise(strength)


def _uploads(hours: pl.DataFrame) -> pl.DataFrame:
    """A row for each episode of a host and a destination, with the most that it sent `in_a_day`."""
    # The trickle of every day would make one endless episode of all of them.
    hours = hours.with_columns(in_a_day=pl.col("sent").rolling_sum_by("hour", "24h").over(_KEYS))
    of_its_day = pl.sum("sent").over(*_KEYS, pl.col("hour").dt.date())
    hours = hours.with_columns(of_its_day=of_its_day).filter(
        pl.col("of_its_day") >= _SMALLEST_PART * pl.max("of_its_day").over(_KEYS)
    )
    is_large = _ALIKE_DAYS * pl.col("of_its_day") >= pl.max("of_its_day")
    return (
        with_episodes(hours, _KEYS, _LONGEST_PAUSE)
        .sort("sent", "first_seen", "peer", descending=[True, False, False])
        .group_by(*_KEYS, "episode")
        .agg(
            pl.col(
                "peer", "port", "protocol", "direction", "src_port", "flow_id", "name", "via_proxy", "is_claimed"
            ).first(),
            pl.col("flows", "sent", "received").sum(),
            pl.col("in_a_day", "last_seen").max(),
            pl.min("first_seen"),
            peers=pl.col("peer").unique(maintain_order=True),
            hours=pl.n_unique("hour"),
            days=pl.col("hour").filter(is_large).dt.date().n_unique(),
            busiest_hour=pl.first("hour").dt.hour().cast(pl.Int32),
        )
        .with_columns(is_lookup=False)
    )


def _explanation(upload: Mapping[str, Any]) -> Explanation:
    sent, received = (sum(each["own"][name] or 0 for each in upload["members"]) for name in ("sent", "received"))
    target = target_of(upload)
    if others := len(upload["members"]) - 1:
        target += f" and {counted(others, 'server')} beside it"
    parts = [f"sent {size(sent)} to {target} in {counted(upload['flows'], 'flow')} over {span_of(upload)}"]
    if received:
        parts[0] += f", and got {size(received)} back"
    elif upload["protocol"] == "udp":
        parts.append("nothing came back, so it may be a flood")
    if upload["usual"]:
        parts.append(f"in training it sent {size(upload['usual'])} there in a day")
    elif upload["is_routine"]:
        parts.append(f"it does so on {upload['days']} days, as a backup does")
    evidence = evidence_of(bytes_sent=sent, bytes_received=received, hosts_using_it=upload["users"])
    return Explanation(["; ".join([*parts, *context_of(upload)])], evidence)
