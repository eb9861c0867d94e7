"""Whom each host spoke to in each hour, and who spoke to each destination on each day."""

from dataclasses import dataclass

import polars as pl

from flowvane.compute.groups import Fold, Groups
from flowvane.compute.hashing import stable_hash
from flowvane.history.channels import CONN
from flowvane.history.records import FLOW_COLUMNS
from flowvane.reputation.domains import ZONE
from flowvane.schema.names import DNS, SEEN_IN

_ENDS = ("host", "peer", "port", "protocol", SEEN_IN, "name")
_TOTALS = ("flows", "failed", "bytes_sent", "bytes_received")
_OF_THE_EXAMPLE = ("time", "src_port", "flow_id", "duration", "bytes_sent", "bytes_received", "failed")
_MOST_NAMES_OF_A_SERVER = 3  # With more in an hour it is a proxy or a CDN, and its bytes belong to none of them.
_HOUR = pl.col("first_seen").dt.truncate("1h").alias("hour")
_HOUR_NUMBER = (pl.col("first_seen").to_physical() // 3_600_000_000).alias("hour")
DAY = (pl.col("first_seen").to_physical() // 86_400_000_000).alias("day")


@dataclass(frozen=True, eq=False)
class Ledger:
    """Its rows have the `keys`, the _TOTALS, `first_seen` and `last_seen` of the flows that began in one `period`."""

    name: str
    keys: tuple[str, ...]
    period: pl.Expr
    subject: pl.Expr
    """By this the rows are looked up."""
    page_rows: int

    def keys_in(self, rows: pl.DataFrame) -> pl.Series:
        return keys_of(rows.select(self.subject).to_series())

    def summed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """With one row for each `run`."""
        return _merged(rows, rows.select(*self.keys, self.period, "run").hash_rows(), "sum")

    def summed_unless_settled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows of run 0 are settled among themselves, and each has to keep its own times."""
        is_settled = pl.col("run") == 0
        return pl.concat([rows.filter(is_settled), self.summed(rows.filter(~is_settled))])

    def settled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Runs that saw the same ends at the same time read the same flows, so only the largest counts."""
        rows = self.summed_unless_settled(rows)
        ends = pl.struct(*self.keys, self.period).hash()
        places = rows.select("first_seen", "last_seen", ends=ends).with_row_index().sort("ends", "first_seen")
        starts_anew = (pl.col("first_seen") > pl.col("last_seen").cum_max().shift()).fill_null(True).over("ends")
        overlap = places.select("index", overlap=starts_anew.cum_sum()).sort("index")["overlap"]
        return _merged(rows, overlap.hash(), "max").with_columns(run=pl.lit(0, pl.Int32))


def _merged(rows: pl.DataFrame, groups: pl.Series, totals: Fold) -> pl.DataFrame:
    """The other columns come from the row that sent the most."""
    folds: dict[str, Fold] = {**dict.fromkeys(_TOTALS, totals), "first_seen": "min", "last_seen": "max"}
    return Groups.of(groups, -rows["bytes_sent"]).merged(rows.clone(), folds)


def zone_of(names: pl.Expr) -> pl.Expr:
    """The last two labels. Unlike the registered domain, they are the same in every release."""
    return pl.coalesce(names.str.extract(ZONE, 0), names)


def keys_of(subjects: pl.Series) -> pl.Series:
    return pl.Series("key", stable_hash(subjects).view("i8"))


BY_HOST = Ledger("hosts", _ENDS, _HOUR_NUMBER, pl.col("host"), page_rows=8_192)
"""A row also has its largest flow, as `example_time` and so on, and for a look-up its `answers`."""
BY_DESTINATION = Ledger(
    "destinations",
    _ENDS,
    DAY,
    pl.coalesce(zone_of(pl.col("name")), "peer"),
    page_rows=32_768,
)


def contacts_in(records: pl.DataFrame, run: int) -> pl.DataFrame:
    """Rows of BY_HOST."""
    examples = {f"example_{name}": name for name in _OF_THE_EXAMPLE}
    rows = records.select(
        *BY_HOST.keys,
        pl.col("failed").cast(pl.Int64),
        pl.col("bytes_sent", "bytes_received").cast(pl.Float64).fill_null(0),
        flows=pl.lit(1, pl.Int64),
        first_seen="time",
        last_seen="time",
        **examples,
        answers=pl.col("answers") if "answers" in records.columns else pl.lit(None, pl.List(pl.String)),
    )
    hashes = rows.select(*(name for name in BY_HOST.keys if rows[name].count()), BY_HOST.period).hash_rows()
    return _merged(rows, hashes, "sum").with_columns(run=pl.lit(run, pl.Int32))


def callers_in(contacts: pl.DataFrame) -> pl.DataFrame:
    """Rows of BY_DESTINATION, from those of BY_HOST. A name's row stands for all of its servers."""
    peer = pl.when(pl.col("name").is_null()).then("peer")
    rows = contacts.select(*BY_DESTINATION.keys, *_TOTALS, "first_seen", "last_seen", "run").with_columns(peer)
    return BY_DESTINATION.summed(rows)


def examples_in(contacts: pl.DataFrame) -> pl.DataFrame:
    """In FLOW_COLUMNS."""
    return contacts.with_columns(pl.col(f"example_{name}").alias(name) for name in _OF_THE_EXAMPLE).select(
        *FLOW_COLUMNS
    )


def with_names(contacts: pl.DataFrame) -> pl.DataFrame:
    """One host's rows, with their `hour`. A connection gets the `name` that the host gave its server, or looked up."""
    contacts = contacts.select(*BY_HOST.keys, _HOUR, *_TOTALS, "first_seen", "last_seen", "answers")
    seen_in = pl.col(SEEN_IN)
    events = contacts.filter(seen_in != CONN).with_columns(name_hash=pl.col("name").hash())
    requests = events.lazy().filter(seen_in != DNS, pl.col("name") != pl.col("peer"))
    answers = (
        events.lazy()
        .filter(seen_in == DNS)
        .select("name", "name_hash", "hour", "flows", peer="answers")
        .explode("peer")
    )
    parts, unnamed = [events.drop("answers", "name_hash")], contacts.drop("answers").filter(seen_in == CONN)
    for named, keys in ((requests, ["peer", "hour"]), (answers, ["peer", "hour"]), (answers, ["peer"])):
        names = (
            named.filter(pl.col("peer").is_in(unnamed["peer"].unique().implode()))
            .group_by(keys)
            .agg(known=pl.col("name").max_by("flows"), names=pl.n_unique("name_hash"))
            .filter(pl.col("names") <= _MOST_NAMES_OF_A_SERVER)
        )
        rows = (
            unnamed.lazy().join(names, on=keys, how="left").with_columns(name="known").drop("known", "names").collect()
        )
        parts.append(rows.drop_nulls("name"))
        unnamed = rows.filter(pl.col("name").is_null())
    return pl.concat([*parts, unnamed])
