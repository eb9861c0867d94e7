"""A home host scans so slowly that no minute and no hour shows it."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, ClassVar, NamedTuple

import polars as pl

from flowvane.detections.interface import Explanation, Highest, HistoryDetection, evidence_of
from flowvane.detections.signals import FAILS_BY_DESIGN
from flowvane.detections.suspects import span_of, summed_up
from flowvane.history.channels import CHANNELS, CONN
from flowvane.history.connections import IS_INTERNAL
from flowvane.history.episodes import with_episodes
from flowvane.history.history import History
from flowvane.history.internal import FAILED, INTERNAL, PAIR
from flowvane.history.services import STANDARD_PORTS
from flowvane.schema.names import SEEN_IN
from flowvane.schema.protocols import FIRST_EPHEMERAL_PORT, FIRST_UNPRIVILEGED_PORT
from flowvane.schema.severity import MEDIUM
from flowvane.wording import service

_LONGEST_PAUSE = timedelta(hours=18)  # A scan from a PC rests overnight.
_FEWEST_HOURS = 3
_LEAST_SILENT_SHARE = {"at home": 1 / 3, "outside": 0.8}
_TIMES_AS_MANY_OUTSIDE = 4  # Servers on the Internet come and go.

_HOUR = pl.col("first_seen").dt.truncate("1h")
# Otherwise the counts by the hour have found it, and told its bursts apart.
_IS_SLOW = (_HOUR.n_unique() >= _FEWEST_HOURS) & (2 * _HOUR.unique_counts().max() <= pl.len())


class _SlowScan(HistoryDetection):
    family = "scan"
    needs = (CHANNELS, INTERNAL)
    highest = Highest(at_home=math.inf)
    covers = ("port scan", "address scan")
    scanned: ClassVar[list[str]]
    """What stays the same throughout one scan."""

    def assess(self, history: History) -> pl.DataFrame | None:
        tried = _pairs_tried(history)
        if tried is None:
            return None
        keys = ["host", *self.scanned]
        silent = tried.with_columns(silent_share=pl.mean("is_silent").over(*keys, IS_INTERNAL)).filter("is_silent")
        silent = self.telling(silent.filter(~FAILS_BY_DESIGN))
        silent = self.with_allowed(silent.filter(pl.len().over(keys) >= pl.col("least")))
        keys += ["allowed", "direction"]
        scans = summed_up(
            with_episodes(silent, keys, _LONGEST_PAUSE),
            [*keys, "episode"],
            count=pl.len(),
            least=pl.first("least"),
            is_slow=_IS_SLOW,
        ).filter("is_slow", pl.col("count") >= pl.col("least"))
        return with_episodes(scans, ["host"], _LONGEST_PAUSE, end="last_seen").with_columns(
            any_port=True,
            group=pl.col("episode").dt.to_string(),
            strength=MEDIUM + (pl.col("count") / pl.col("least")).log(2),
        )

    @abstractmethod
    def telling(self, silent: pl.DataFrame) -> pl.DataFrame:
        """Those of the pairs that may be of such a scan, with the `least` that make one."""

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        return [
            Explanation(
                [f"{scan['count']:,} {self.counted(scan)} in {span_of(scan)}, a few at a time"],
                evidence_of(unanswered=scan["count"]),
            )
            for scan in findings.iter_rows(named=True)
        ]

    @abstractmethod
    def counted(self, scan: Mapping[str, Any]) -> str: ...


class PortSettings(NamedTuple):
    slow_ports: int = 30


class SlowPortScan(_SlowScan):
    name = "port scan"
    techniques = ("T1046", "T1595")
    settings = PortSettings()
    scanned: ClassVar = ["peer"]

    def telling(self, silent: pl.DataFrame) -> pl.DataFrame:
        # Call-backs and media streams fail on high ports, and on those alone.
        port = pl.col("port")
        is_of_a_service = (port < FIRST_UNPRIVILEGED_PORT) | (
            (pl.col("protocol") == "tcp") & (port < FIRST_EPHEMERAL_PORT)
        )
        least = self.settings.slow_ports
        return silent.filter(2 * is_of_a_service.sum().over("host", "peer") >= least).with_columns(least=least)

    def counted(self, scan: Mapping[str, Any]) -> str:
        return f"ports of {scan['peer']} that refused or did not answer"


class AddressSettings(NamedTuple):
    slow_hosts: int = 20


class SlowAddressScan(_SlowScan):
    name = "address scan"
    techniques = ("T1046", "T1595.001")
    settings = AddressSettings()
    scanned: ClassVar = ["port", "protocol"]

    def telling(self, silent: pl.DataFrame) -> pl.DataFrame:
        least_share = (
            pl.when(IS_INTERNAL).then(_LEAST_SILENT_SHARE["at home"]).otherwise(_LEAST_SILENT_SHARE["outside"])
        )
        least = self.settings.slow_hosts * pl.when(IS_INTERNAL).then(1).otherwise(_TIMES_AS_MANY_OUTSIDE)
        is_mail = pl.col("port").is_in(STANDARD_PORTS["smtp"])
        return silent.filter(pl.col("silent_share") >= least_share, IS_INTERNAL | ~is_mail).with_columns(least=least)

    def counted(self, scan: Mapping[str, Any]) -> str:
        return f"hosts that refused or did not answer on {service(scan['port'], scan['protocol'])}"


def _pairs_tried(history: History) -> pl.DataFrame | None:
    """Each PAIR of the hosts that have many which never answered, and whether it `is_silent`."""
    columns = [*PAIR, "direction", "first_seen", "last_seen", "flows", "src_port", "flow_id", "is_silent"]
    parts = []
    if history.has(INTERNAL):
        failed = pl.col("outcome") == FAILED
        rows = history.read(INTERNAL)
        rows = pl.concat(
            [rows.filter(failed).join(rows.filter(~failed), on=PAIR, how="anti"), rows.filter(~failed).unique(PAIR)]
        )
        parts.append(rows.with_columns(direction=pl.lit("internal"), is_silent=failed).select(columns))
    if history.has(CHANNELS):
        calls = history.read(CHANNELS).filter(pl.col(SEEN_IN) == CONN, pl.col("direction") != "external")
        parts.append(calls.with_columns(flows="uses", is_silent=pl.col("failed") == pl.col("uses")).select(columns))
    return pl.concat(parts).filter(pl.sum("is_silent").over("host") >= _FEWEST_HOURS) if parts else None
