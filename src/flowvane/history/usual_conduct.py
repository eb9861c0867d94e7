"""The hosts' baseline: the most that each does in an hour and in a day, and how far hosts stray from that.

Only an excess counts. So a weekend, or an hour that has just begun, departs from nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import polars as pl

from flowvane.history.conduct import HOURS_PER_DAY, SKETCHED, Side, as_days, day_of, hour_of, with_counts
from flowvane.ml.excess import LEAST_DEVIATION, contributions, distances, fit_whitening

# Each is added to both sides of a ratio, so that a step from next to nothing to very little is no departure.
_SMALL = {
    "flows": 30.0,
    "failed": 30.0,
    "sent": 3e7,
    "received": 3e8,
    "peers": 15.0,
    "ports": 10.0,
    "new_peers": 1.0,
    "new_services": 2.0,
}
MEASURES = list(_SMALL)
_SHORTEST_HOURS, _FEWEST_BUSY_HOURS = 20, 8
CLEAR_DEPARTURE = 2.5
"""In thresholds, by the surer measures."""
VOLUMES = ("sent", "received")
NEWS = ("new_peers", "new_services")

# People send large files, servers go down, and administrators visit: these show less surely that something is wrong.
_SURENESS = {"sent": 0.0, "received": 0.0, "failed": 0.0, "new_peers": 0.6, "new_services": 0.6}
_LEAST_THRESHOLD = 4.0
_USERS_OF_A_COMMON_SERVICE = 3
_FEWEST_PEERS = 5
_QUANTILE_FOR_A_NEW_HOST = 0.9
_PREFIX = "conduct_"

_WINDOW = ["side", "is_day"]
_OWN = ["host", *_WINDOW]
_ROW = [*_OWN, "hour"]
_SERVICE = ["side", "server", "service"]
_EXCESSES = [f"excess_{name}" for name in MEASURES]
_BARS = [f"bar_{name}" for name in MEASURES]


@dataclass(frozen=True)
class UsualConduct:
    levels: pl.DataFrame
    """The most of each measure, by host and window."""
    windows: pl.DataFrame
    """For each side's hours and days: the `whitening`, the `threshold`, and the levels of hosts in general."""
    contacts: pl.DataFrame
    """The services that each host is known to use."""

    @classmethod
    def of(cls, past: Mapping[str, pl.DataFrame]) -> Self | None:
        names = [_PREFIX + field.name for field in fields(cls)]
        return cls(*(past[name] for name in names)) if all(name in past for name in names) else None

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """For `Context.past`."""
        return {_PREFIX + field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def learn(cls, conduct: pl.DataFrame, contacts: pl.DataFrame, benign: pl.DataFrame) -> Self | None:
        """Each day is judged by the others, as a new day will be by them all. Logs under a day teach nothing.

        `benign` has the `host`, `side` and `hour` of what is to be learned however unusual it is.
        """
        hours = conduct.filter(~pl.col("is_day"))["hour"].unique().sort()
        if not conduct["is_day"].any() and hours.len() < 2 * HOURS_PER_DAY:
            if hours.len() < _FEWEST_BUSY_HOURS or hours[-1] - hours[0] < _SHORTEST_HOURS:
                return None
            # Cut at midnight, such short logs may have no whole day.
            shift = hours[0] % HOURS_PER_DAY
            conduct, benign = (rows.with_columns(pl.col("hour") - shift) for rows in (conduct, benign))
            contacts = contacts.with_columns(pl.col("first_seen", "last_seen") - pl.duration(hours=shift))
        contacts = contacts.with_columns(day=day_of(hour_of("first_seen")))
        recurring = contacts.filter((pl.col("day") < day_of(hour_of("last_seen"))) | _is_common())
        rows = _measured(conduct, new_contacts(contacts, recurring)).with_columns(day=day_of(pl.col("hour")))
        peaks = rows.group_by(*_OWN, "day").agg(pl.col(MEASURES).max()).sort(*_OWN, "day")
        days = peaks["day"].n_unique()
        if days == 1:  # Every contact would be new.
            peaks = peaks.with_columns(pl.col(NEWS) * 0)
        windows, outliers = _fitted(_by_the_other_days(peaks), _general_levels(_levels(peaks)), days)
        # One day that is so unlike the host's others may have been an attack.
        outliers = outliers.join(benign.with_columns(day=day_of(pl.col("hour"))), on=outliers.columns, how="anti")
        levels = _levels(peaks.join(outliers, on=["host", "side", "day"], how="anti"))
        known = pl.concat([recurring, contacts.join(outliers, on=["host", "side", "day"], how="anti")])
        return cls(_for_every_window(levels, peaks), windows, known.select("host", *_SERVICE).unique().sort(pl.all()))

    def departures(self, conduct: pl.DataFrame, news: pl.DataFrame) -> pl.DataFrame:
        """The hours and days that are past their threshold. `news` are from `new_contacts`.

        Each has its measures, their `usual_` levels and their `part_` in it, and on how many `days` training saw the
        host. `times` is its distance in thresholds, and `sure_times` is the same by the surer measures.
        """
        rows = _measured(conduct, news)
        levels = self._levels_for(rows["host"])
        bars = _with_bars(levels, self.windows).select(*_OWN, *_BARS)
        rows = _beyond_peers(_with_excess(rows.join(bars, on=_OWN))).join(levels, on=_OWN)
        found = []
        for side, is_day, whitening, threshold in self.windows.select(*_WINDOW, "whitening", "threshold").rows():
            own = rows.filter(side=side, is_day=is_day)
            excess, matrix = _matrix(own), np.reshape(whitening, (len(MEASURES), -1))
            times = distances(excess, matrix) / threshold
            is_past = times >= 1
            excess = excess[is_past]
            sure = _sure_distances(excess, matrix) / threshold
            parts = pl.DataFrame(contributions(excess, matrix), [f"part_{name}" for name in MEASURES], orient="row")
            found.append(own.filter(is_past).with_columns(*parts, times=times[is_past], sure_times=sure))
        return pl.concat(found)

    def _levels_for(self, hosts: pl.Series) -> pl.DataFrame:
        """A host that training never saw gets those of the busier hosts."""
        new_hosts = hosts.unique().to_frame().join(self.levels, on="host", how="anti")
        general = self.windows.select(*_WINDOW, **{f"usual_{name}": f"new_host_usual_{name}" for name in MEASURES})
        return pl.concat([self.levels, new_hosts.join(general, how="cross").with_columns(days=0)], how="diagonal")


def _is_common() -> pl.Expr:
    return pl.len().over(_SERVICE) >= _USERS_OF_A_COMMON_SERVICE


def new_contacts(contacts: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Those that neither the host nor several others are known to use, with their `hour`, and `is_new_peer`."""
    news = contacts.join(known, on=["host", *_SERVICE], how="anti")
    news = news.join(known.filter(_is_common()), on=_SERVICE, how="anti").sort("first_seen", "service")
    peers = known.join(news, on="host", how="semi").select("host", "server", is_known=True).unique()
    is_first = pl.struct("host", "server").is_first_distinct()
    return news.join(peers, on=["host", "server"], how="left", maintain_order="left").with_columns(
        hour=hour_of("first_seen"), is_new_peer=is_first & pl.col("is_known").is_null() & (pl.col("server") != "")
    )


def _measured(conduct: pl.DataFrame, news: pl.DataFrame) -> pl.DataFrame:
    """The MEASURES of each hour and each day."""
    sums, sketches = pl.col("flows", "failed", *VOLUMES), pl.col(SKETCHED)
    rows = conduct.select(*_ROW, sums, sketches)
    hours = rows.filter(~pl.col("is_day"))
    is_whole = pl.col("is_day") & ~pl.col("hour").is_in(
        hours.select(day_of(pl.col("hour"))).to_series().unique().implode()
    )
    days = as_days(rows.filter(~is_whole)).group_by(_ROW).agg(sums.sum(), sketches.bitwise_or())
    news = news.with_columns(is_day=False)
    counts = pl.concat([news, as_days(news)]).group_by(_ROW).agg(new_peers=pl.sum("is_new_peer"), new_services=pl.len())
    return (
        with_counts(pl.concat([rows.filter(is_whole), days, hours]))
        .join(counts, on=_ROW, how="left")
        .with_columns(pl.col(MEASURES).fill_null(0).cast(pl.Float32))
    )


def _levels(peaks: pl.DataFrame) -> pl.DataFrame:
    return peaks.group_by(_OWN).agg(pl.col(MEASURES).max().name.prefix("usual_"))


def _for_every_window(levels: pl.DataFrame, peaks: pl.DataFrame) -> pl.DataFrame:
    """With each host's `days`. Where its hours were only kept as days, an hour may hold as much as a day."""
    hosts = peaks.group_by("host").agg(days=pl.n_unique("day").cast(pl.Int32))
    as_hours = levels.filter("is_day").with_columns(is_day=False).join(levels, on=_OWN, how="anti")
    every = hosts.join(peaks.select(_WINDOW).unique(), how="cross")
    return every.join(pl.concat([levels, as_hours]), on=_OWN, how="left").fill_null(0).sort(_OWN)


def _general_levels(levels: pl.DataFrame) -> pl.DataFrame:
    usual = pl.col("^usual_.*$")
    return (
        levels.group_by(_WINDOW)
        .agg(
            usual.quantile(0.5, "lower").name.prefix("least_"),
            usual.quantile(_QUANTILE_FOR_A_NEW_HOST, "higher").name.prefix("new_host_"),
            has_names=pl.max("usual_peers") > 0,
        )
        .sort(_WINDOW)
    )


def _by_the_other_days(peaks: pl.DataFrame) -> pl.DataFrame:
    """With the `usual_` levels that each host's day would have had. A host with one day has none."""

    def of_others(name: str) -> pl.Expr:
        value = pl.col(name)
        return (
            pl.when(value == value.max().over(_OWN))
            .then(value.top_k(2).min().over(_OWN))
            .otherwise(value.max().over(_OWN))
        )

    return peaks.filter(pl.len().over(_OWN) > 1).with_columns(
        of_others(name).alias(f"usual_{name}") for name in MEASURES
    )


def _with_bars(levels: pl.DataFrame, windows: pl.DataFrame) -> pl.DataFrame:
    """Adds what each measure is divided by. Any host may do what the typical one does, as addresses change hands."""
    lacks_names = (pl.col("side") == Side.LOOKUPS.value) & ~pl.col("has_names")
    return levels.join(windows.select(*_WINDOW, "^least_.*$", "has_names"), on=_WINDOW).with_columns(
        pl.when(lacks_names & (name in SKETCHED))
        .then(np.inf)
        .otherwise(pl.max_horizontal(f"usual_{name}", f"least_usual_{name}") + small)
        .alias(f"bar_{name}")
        for name, small in _SMALL.items()
    )


def _with_excess(rows: pl.DataFrame) -> pl.DataFrame:
    """In the place of the bars. It is in doublings, of which bytes, that vary far more, need two for one."""
    return rows.with_columns(
        ((pl.col(name) + small) / pl.col(f"bar_{name}"))
        .clip(1)
        .log(4 if name in VOLUMES else 2)
        .alias(f"excess_{name}")
        for name, small in _SMALL.items()
    ).drop(_BARS)


def _beyond_peers(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that could pass a threshold, less the excess that most hosts had on that day, as on a patch day."""
    when = [*_WINDOW, "day"]
    rows = rows.with_columns(day=day_of(pl.col("hour")))
    peaks = rows.filter(~pl.col("is_day")).group_by("host", *when).agg(pl.col(_EXCESSES).max())
    shared = (
        pl.concat([rows.filter("is_day").select(peaks.columns), peaks])
        .group_by(when)
        .agg(pl.col(_EXCESSES).median() * (pl.len() >= _FEWEST_PEERS))
    )
    return (
        rows.filter(pl.sum_horizontal(_EXCESSES) >= _LEAST_THRESHOLD * LEAST_DEVIATION)
        .join(shared, on=when, suffix="_shared")
        .with_columns((pl.col(name) - pl.col(f"{name}_shared")).clip(0) for name in _EXCESSES)
        .drop("^.*_shared$")
    )


def _matrix(rows: pl.DataFrame) -> np.ndarray:
    return rows.select(_EXCESSES).to_numpy().astype(np.float64)


def _sure_distances(excess: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    return distances(excess * [_SURENESS.get(name, 1) for name in MEASURES], whitening)


def _fitted(judged: pl.DataFrame, windows: pl.DataFrame, days: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The windows with their models, and the hosts' days that are far past the threshold."""
    judged = _with_excess(_with_bars(judged, windows)).sort(*_OWN, "day")
    whitenings, thresholds, outliers = [], [], []
    for side, is_day in windows.select(_WINDOW).rows():
        own = judged.filter(side=side, is_day=is_day)
        whitening = fit_whitening(_matrix(own))
        found = distances(_matrix(own), whitening)
        # In a large network, something is always far out.
        threshold = max([_LEAST_THRESHOLD, *np.sort(found)[::-1][days // 2 + 1 :][:1]])
        whitenings.append(whitening.ravel().tolist())
        thresholds.append(float(threshold))
        outliers.append(
            own.filter(_sure_distances(_matrix(own), whitening) >= CLEAR_DEPARTURE * threshold).select(
                "host", "side", "day"
            )
        )
    return windows.with_columns(whitening=pl.Series(whitenings), threshold=pl.Series(thresholds)), pl.concat(outliers)
