"""A host looks up many domains that do not exist, as malware does to find the one that its owner has registered."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from flowvane.detections.interface import Explanation, Guide, HistoryDetection, evidence_of
from flowvane.detections.spelling import RANDOM, has_real_ending
from flowvane.detections.suspicion import IS_STRANGER
from flowvane.errors import listed
from flowvane.history import lookups
from flowvane.history.connections import OF_A_FLOW
from flowvane.history.digest import Digest
from flowvane.history.history import History
from flowvane.history.lookups import DAY, DIFFERENT, HOUR
from flowvane.history.name_batch import NameBatch
from flowvane.history.tables import Table
from flowvane.reputation.domains import POPULAR
from flowvane.schema.severity import MEDIUM
from flowvane.wording import span

_FAILED_WEIGHT = pl.col("weight") * pl.col("failed")
DOMAINS = Table(
    "domains_asked",
    keys=("period", "host", "slot", "shape", "failed", "peer"),
    sums=("uses",),
    minima=("first_seen", "least", "weight"),
    maxima=("last_seen",),
    earliest=(*OF_A_FLOW, "domain"),
    most_rows=1_000_000,
    keep_highest=(lookups.worth_keeping(_FAILED_WEIGHT.sum().over("host", pl.col("period") // DAY)),),
)
"""Little-known domains that exist and that do not, and well-known ones that were said not to."""

_RANDOM = "random"
_WEIGHT_IF_RANDOM, _WEIGHT_OF_A_SUBDOMAIN = 2.5, 0.6
_WEIGHT_IF_POPULAR = -1.0  # A resolver that denies these is broken, or filters.
_WINDOWS = {2 * HOUR: 1.0, DAY: 1.5}  # and how many times `failed_domains` each takes
_PER_DOUBLING = 1.25
_MOST_SUSPECTS, _SHOWN = 1_000, 3

_EPISODE = ["host", "group"]


class Settings(NamedTuple):
    failed_domains: float = 16
    """How many different domains that do not exist it takes in two hours. A random-looking one counts for 2.5."""
    dead_per_live_domain: float = 0.5
    """How many are excused for each little-known domain of the same look that does exist."""


class GeneratedDomains(HistoryDetection):
    name = "generated domains"
    techniques = ("T1568.002",)
    needs = (DOMAINS,)
    covers = ("beacon", "flood")
    settings = Settings()
    guide = Guide(
        (
            "Any of these domains that did resolve is probably the command server: search for who contacted it.",
            "Find the process on the host that asks for them.",
        ),
    )

    def note_names(self, names: NameBatch, digest: Digest) -> None:
        telling = _telling(names.lookups)
        if telling.height:
            digest.add(DOMAINS, lookups.in_slots(telling, "domain", HOUR))

    def blind_spot(self, history: History) -> str | None:
        if not history.has_lookups:
            return lookups.NO_LOOKUPS
        return None if history.has_response_codes else "the look-ups have no answers, so generated domains do not show"

    def assess(self, history: History) -> pl.DataFrame | None:
        if not history.has(DOMAINS):
            return None
        rows = history.read(DOMAINS)
        # No window touches more than two days, and no slot has more domains than uses.
        most = 2 * (_FAILED_WEIGHT.clip(0) * pl.col("uses")).sum().over("host", pl.col("period") // DAY)
        near = rows.filter(most >= self.settings.failed_domains)["host"].unique()
        if near.is_empty():
            return None
        own = lookups.own_rows(rows, near, ["period", "slot", "shape"])
        own = pl.concat(self._in_excess(lookups.in_windows(own, seconds), times) for seconds, times in _WINDOWS.items())
        if own.is_empty():
            return None
        own = lookups.with_episodes(own).with_columns(pl.max("excess").over(_EPISODE)).unique(DOMAINS.keys)
        strength = MEDIUM + _PER_DOUBLING * pl.col("excess").log(2)
        suspects = _suspects(own).join(lookups.paths_of(own, rows), on=_EPISODE)
        # A resolver at home is only the way out.
        return suspects.with_columns(pl.col("direction").replace("internal", "outbound"), strength=strength)

    def _in_excess(self, rows: pl.DataFrame, times: float) -> pl.DataFrame:
        """The rows of the windows with too many failures, and as `excess` how many times too many.

        Dead links look like the live ones around them, and generated domains like each other. So each shape is
        excused only by its own kind.
        """
        window, shape = ["host", "window"], ["host", "window", "shape"]
        failed, count = pl.col("failed"), pl.col("count")
        unexcused = (count * failed).sum() - self.settings.dead_per_live_domain * (count * ~failed).sum()
        excess = pl.col("load").sort().sum().over(window) / (times * self.settings.failed_domains)
        shapes = (
            lookups.by_slot(DOMAINS, rows, [*shape, "failed"])
            .group_by(*shape, "failed")
            .agg(pl.mean("weight"), count=DIFFERENT)
            .group_by(shape)
            .agg(load=unexcused.clip(0) * _FAILED_WEIGHT.sum())
            .with_columns(excess=excess)
        )
        return rows.join(shapes.filter(pl.col("excess") >= 1, pl.col("load") > 0), on=shape)

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        return [_explanation(infection) for infection in findings.iter_rows(named=True)]


def _telling(asked: pl.DataFrame) -> pl.DataFrame:
    """The look-ups that tell whether a domain exists, each with the `shape` of its name and its `weight`."""
    label, subdomain = pl.col("domain").str.extract("^([^.]*)"), pl.col("subdomain")
    asked = asked.filter(
        pl.col("failed") | (pl.col("response_code") == "NOERROR"),
        IS_STRANGER | (pl.col("failed") & subdomain.is_in(["", "www"])),
        ~subdomain.str.starts_with("_"),
    ).with_columns(is_random=label.str.contains(RANDOM))
    look = (
        pl.when("is_random")
        .then(pl.lit(_RANDOM))
        .when(label.str.contains("-", literal=True))
        .then(pl.lit("hyphenated"))
        .otherwise(pl.col("domain").str.extract(r"\.(com|net|org)$").fill_null("other"))
    )
    # Widespread malware puts its own domains on the lists of the most looked up.
    is_well_known = ~IS_STRANGER & ~pl.col("is_random")
    weight = (
        pl.when(is_well_known)
        .then(_WEIGHT_IF_POPULAR * (pl.col("standing") == POPULAR))
        .when(pl.col("query_type").is_in(["MX", "TXT", "NS", "SOA"]))  # A mail server checks what spam claims.
        .then(0)
        .otherwise(pl.when("is_random").then(_WEIGHT_IF_RANDOM).otherwise(1))
    )
    # A CDN's customers have random names too, but under its own suffix.
    suffix = pl.col("domain").str.extract(r"(\..+\..+)").fill_null("")
    shape = pl.concat_str(pl.when(subdomain == "").then(pl.lit("")).otherwise(pl.lit("*.")), look, suffix)
    # Any other ending is a search suffix, behind which a browser's random probes would look like domains.
    return asked.filter(has_real_ending(asked["domain"])).with_columns(
        shape=pl.when(is_well_known).then("standing").otherwise(shape),
        weight=weight * pl.when(subdomain == "").then(1).otherwise(_WEIGHT_OF_A_SUBDOMAIN),
    )


def _suspects(rows: pl.DataFrame) -> pl.DataFrame:
    """One for each of an episode's first domains, with the episode's totals."""
    rows = rows.sort("first_seen", "domain", "peer")
    live = rows.filter(~pl.col("failed"), shape=_RANDOM).group_by(_EPISODE)
    rows = rows.filter("failed")
    totals = (
        lookups.by_slot(DOMAINS, rows, _EPISODE)
        .group_by(_EPISODE)
        .agg(pl.max("last_seen"), since=pl.min("first_seen"), different=DIFFERENT, all_uses=pl.sum("uses"))
        .join(live.agg(live=pl.col("domain").unique(maintain_order=True)), on=_EPISODE, how="left")
    )
    place = pl.int_range(pl.len()).over(_EPISODE)
    left_out = pl.col("all_uses") - pl.sum("flows").over(_EPISODE)
    return (
        rows.group_by(*_EPISODE, name="domain", maintain_order=True)
        .agg(pl.col("peer", "excess", "first_seen", *OF_A_FLOW).first(), flows=pl.sum("uses"))
        .filter(place < _MOST_SUSPECTS)
        .join(totals.with_columns(pl.col("live").list.head(_SHOWN)), on=_EPISODE, maintain_order="left")
        .with_columns(pl.col("flows") + pl.when(place == 0).then(left_out).otherwise(0))
    )


def _explanation(infection: Mapping[str, Any]) -> Explanation:
    seconds = max((infection["last_seen"] - infection["since"]).total_seconds(), 1)
    examples = listed(member["name"] for member in infection["members"][:_SHOWN])
    count = lookups.about(infection["different"])
    reasons = [f"looked up {count} different domains that do not exist in {span(seconds)}, such as {examples}"]
    if infection["live"]:
        reasons.append(f"random-looking domains that did resolve may be its servers: {listed(infection['live'])}")
    return Explanation(reasons, evidence_of(failed_domains=infection["different"]))
