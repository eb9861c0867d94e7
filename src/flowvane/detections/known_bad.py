"""A host speaks to an address, or asks for a name, that is on one of the user's lists."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from flowvane.detections.interface import Batch, Context, Explanation, Guide, Highest, HistoryDetection, evidence_of
from flowvane.errors import listed
from flowvane.history.digest import Digest
from flowvane.history.history import History
from flowvane.history.name_batch import NameBatch
from flowvane.history.tables import Table
from flowvane.reputation.domains import IS_ADDRESS
from flowvane.schema.incidents import VARIOUS_HOSTS
from flowvane.schema.names import DNS, SEEN_IN
from flowvane.schema.severity import TOP_OF_HIGH
from flowvane.wording import counted

MATCHES = Table(
    "intel_matches",
    keys=("host", "indicator", "peer", "port", "protocol", "act"),
    sums=("flows",),
    minima=("first_seen", "source", "direction"),
    maxima=("last_seen",),
    earliest=("client", "src_port", "flow_id", "name"),
    most_rows=200_000,
    keep_highest=(pl.col("direction") != "inbound", "last_seen"),
)

_SCORES = {"reached": 7.0, "asked for": 7.0, "tried to reach": 5.5, "looked up": 5.0, "was let in": 3.5, "probed": 1.5}
_OTHERS_SHOWN = 3


class KnownBad(HistoryDetection):
    name = "known bad"
    techniques = ("T1071",)
    requires = "--intel"
    needs = (MATCHES,)
    highest = Highest(from_outside=TOP_OF_HIGH)
    guide = Guide(
        (
            "Check why the indicator is on the list, and how old the entry is.",
            "See whether the connections were answered, and how much was sent.",
            "Search for the other hosts that contacted it.",
        ),
    )

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        assert context.intel is not None
        self._intel = context.intel

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.intel is not None

    def find(self, batch: Batch) -> None:
        connections = batch.connections.filter(~pl.col("reply")).with_columns(name=pl.lit(None, pl.String))
        direction, failed = pl.col("direction"), pl.col("failed")
        called = self._listed(connections.filter(direction != "inbound"), "peer")
        # Many lists hold the private ranges, so a home address counts only if it is listed by itself.
        called = called.filter((direction != "internal") | (pl.col("indicator") == pl.col("peer")))
        self._note(called, pl.when(failed).then(pl.lit("tried to reach")).otherwise(pl.lit("reached")), batch.history)
        calling = self._listed(connections.filter(direction.is_in(["inbound", "external", "unknown"])), "host")
        self._note(calling, pl.when(failed).then(pl.lit("probed")).otherwise(pl.lit("was let in")), batch.history)

    def note_names(self, names: NameBatch, digest: Digest) -> None:
        # An address in a request counts only through a proxy, as its connection shows it otherwise.
        events = names.events.filter(
            pl.col("direction") != "inbound", ~pl.col("name").str.contains(IS_ADDRESS) | pl.col("proxied")
        )
        act = pl.when(pl.col(SEEN_IN) == DNS).then(pl.lit("looked up")).otherwise(pl.lit("asked for"))
        self._note(self._listed(events.with_columns(end="time"), "name"), act, digest)

    def _listed(self, records: pl.DataFrame, column: str) -> pl.DataFrame:
        return records.join(self._intel.listed(records[column]), left_on=column, right_on="server")

    def _note(self, records: pl.DataFrame, act: pl.Expr, history: History | Digest) -> None:
        if records.height:
            rows = records.with_columns(
                act=act, client="host", flows=pl.lit(1, pl.Int64), first_seen="time", last_seen="end"
            )
            history.add(MATCHES, rows)

    def assess(self, history: History) -> pl.DataFrame | None:
        if not history.has(MATCHES):
            return None
        # The list may have been read again since.
        matches = history.read(MATCHES).join(self._intel.entries, on="indicator", how="semi")
        # A resolver or a proxy only passes on what a client asked of it.
        asked_of = matches.filter(pl.col("host") != pl.col("peer"), pl.col("name").is_not_null())
        matches = matches.join(asked_of, left_on=["host", "indicator"], right_on=["peer", "indicator"], how="anti")
        is_probe = pl.col("act") == "probed"
        return matches.with_columns(
            # The Internet's scanners are on every list.
            host=pl.when(is_probe).then(pl.lit(VARIOUS_HOSTS)).otherwise("host"),
            hosts=pl.concat_list("host"),
            group=pl.lit(""),
            strength=pl.col("act").replace_strict(_SCORES, return_dtype=pl.Float64),
            peers=pl.concat_list("peer"),
            times=pl.col("flows"),
        )

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        return [_explanation(match) for match in findings.iter_rows(named=True)]


def _explanation(match: Mapping[str, Any]) -> Explanation:
    act, is_caller = match["act"], match["act"] in ("probed", "was let in")
    bad = match["client"] if is_caller else match["name"] or match["peer"]
    listing = f"is listed in {match['source']}" + ("" if bad == match["indicator"] else f", under {match['indicator']}")
    if is_caller:
        reason = f"{bad} {listing}, and {act}{' by' * (act != 'probed')} {match['peer']}"
    else:
        reason = f"{act} {bad} {counted(match['times'], 'time')}; it {listing}"
    others = dict.fromkeys(member["name"] or member["peer"] for member in match["members"])
    others.pop(bad, None)
    more = [f"also {listed(others, _OTHERS_SHOWN)}"] if others and not is_caller else []
    return Explanation([reason, *more], evidence_of(indicator=match["indicator"]))
