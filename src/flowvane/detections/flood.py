"""A host opens very many connections to one service."""

import polars as pl

from flowvane.detections.counting import CountingDetection, Floor, Rule
from flowvane.detections.interface import Guide
from flowvane.detections.signals import FLOWS_PER_PEER, HAS_A_PASSWORD, IS_LOGIN, IS_LOOKUP, MOSTLY_FAILED
from flowvane.history.destinations import WEB_PORTS
from flowvane.history.profile import LearnedFrom

_COUNTED = "flows per host to {service}"
_FLOOR = Floor(per_minute=120, per_hour=1_200)
# Without keep-alive, a few pages full of images take hundreds of connections.
_FOR_BROWSING = (pl.col("port").is_in(WEB_PORTS) & ~MOSTLY_FAILED).cast(pl.Float64)


class Flood(CountingDetection):
    name = "flood"
    techniques = ("T1498", "T1499")
    pools_hosts = True
    guide = Guide(
        (
            "Check whether the target stayed up.",
            "If the source is yours, find the process: a retry loop looks the same as a bot.",
            "If the sources are outside, limit their rate upstream.",
        ),
    )
    rules = (
        Rule(FLOWS_PER_PEER, _FLOOR, _COUNTED, where=~IS_LOGIN & ~IS_LOOKUP, allowance=_FOR_BROWSING),
        # Each look-up is a flow, and opening a few web pages takes hundreds.
        Rule(FLOWS_PER_PEER, Floor(per_minute=500, per_hour=5_000), _COUNTED, where=IS_LOOKUP),
        # The network's level on a login port is password guessing's, which a busy client must not raise.
        Rule(FLOWS_PER_PEER, _FLOOR, _COUNTED, where=IS_LOGIN & HAS_A_PASSWORD, learned_from=LearnedFrom.HOST),
    )
