"""What is usual for a network's hosts, and which flows go beyond it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from flowvane.incidents.signals import SCANS, signals
from flowvane.incidents.windows import Windows

_TIMES_USUAL = 2
BATCH_ROWS = 262_144
_MOST_HABITS = 20_000
_KEYS = {"signal": pl.String, "window": pl.String, "key": pl.Int64}


def readings(acts: pl.DataFrame, windows: Windows) -> pl.DataFrame:
    """A row for each signal that an act takes above its floor, with the act's `row`."""
    acts = acts.with_row_index("row").filter(~pl.col("reply"))
    counts = acts.hstack(windows.count(acts))
    # No signal passes its floor on fewer flows than the lowest floor.
    busy = counts.filter((pl.col("port_long_flows") > 8) | (pl.col("host_long_failed") > 8)).lazy()
    return pl.concat(
        busy.filter(signal.value > signal.floor).select(
            "row",
            "host",
            "inside",
            "time",
            signal=pl.lit(signal.name),
            window=pl.lit(signal.window),
            habit=signal.habit,
            kind=signal.kind,
            **{
                name: getattr(signal, name).cast(pl.Int64)
                for name in ("key", "value", "floor", "shown", "flows", "since")
            },
        )
        for signal in signals()
    ).collect()


def in_batches(acts: pl.DataFrame) -> Iterator[pl.DataFrame]:
    windows = Windows()
    for start in range(0, acts.height, BATCH_ROWS):
        yield readings(acts.slice(start, BATCH_ROWS), windows).with_columns(pl.col("row") + start)


@dataclass(frozen=True)
class Profile:
    levels: list[Any]
    """Rows of signal, window, key, inside and level: how far the network's hosts go."""
    habits: list[Any]
    """Rows of signal, window, key, host and level, for the hosts that regularly go further."""

    @classmethod
    def of(cls, acts: pl.DataFrame, read: pl.DataFrame) -> "Profile":
        """Ranks, not means, so that neither one bad hour nor one bad host becomes the measure."""
        hour = pl.col("time").dt.truncate("1h").alias("hour")
        active = acts.filter(~pl.col("reply")).group_by("host", "inside").agg(hours=hour.n_unique())
        spared = pl.when(pl.col("hours") >= 4).then((pl.col("hours") // 10).clip(2)).otherwise(0)
        own = (
            read.group_by(*_KEYS, "habit", "host", "inside", hour)
            .agg(pl.col("value").max(), guessing=(pl.col("kind") == "password guessing").any())
            .join(active, on=["host", "inside"])
            .filter(~pl.col("guessing") | (pl.col("hours") >= 4))
            .filter(pl.col("value").rank("ordinal", descending=True).over(*_KEYS, "habit", "host") == spared + 1)
        )
        hosts = active.group_by("inside").len("hosts")
        spared = pl.when(pl.col("hosts") >= 5).then((pl.col("hosts") // 50).clip(1)).otherwise(0)
        place = pl.col("value").rank("ordinal", descending=True).over(*_KEYS, "inside")
        # With few hosts and few hours there is nothing to tell a habit from an attack.
        trusted = (pl.col("hosts") >= 5) | (pl.col("hours") >= 4) | pl.col("habit") & pl.col("inside")
        levels = own.join(hosts, on="inside").filter(trusted).filter(place == spared + 1)
        habits = own.filter(pl.col("habit") & (pl.col("inside") | (pl.col("hours") >= 4)))
        return cls(
            sorted(levels.select(*_KEYS, "inside", "value").rows()),
            sorted(habits.select(*_KEYS, "host", "value").rows(), key=lambda row: (-row[-1], row))[:_MOST_HABITS],
        )

    @cached_property
    def _tables(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        levels = pl.DataFrame(self.levels, {**_KEYS, "inside": pl.Boolean, "level": pl.Int64}, orient="row")
        return levels, pl.DataFrame(self.habits, {**_KEYS, "host": pl.String, "own": pl.Int64}, orient="row")

    def beyond(self, read: pl.DataFrame) -> pl.DataFrame:
        """The strongest reading of each act that is well past the usual, with `usual` and `score`."""
        levels, habits = self._tables
        doublings = (pl.col("value") / pl.col("usual")).log(2)
        # The Internet scans every address all day, and what finds no open door matters little.
        noise = ~pl.col("inside") & pl.col("kind").is_in([*SCANS, "spam"]) & ~pl.col("habit")
        return (
            read.filter(pl.col("value") >= _TIMES_USUAL * pl.col("floor"))
            .join(levels, on=[*_KEYS, "inside"], how="left")
            .join(habits, on=[*_KEYS, "host"], how="left")
            .with_columns(usual=pl.max_horizontal("floor", "level", "own"))
            .filter(pl.col("value") >= _TIMES_USUAL * pl.col("usual"))
            .with_columns(score=1 + pl.when(noise).then(0.3 * doublings).otherwise(1 + doublings))
            .sort("row", "score", "signal", "window")
            .unique("row", keep="last", maintain_order=True)
        )
