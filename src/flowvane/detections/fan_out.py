"""A host reaches many others on one port, and most of them answer."""

import polars as pl

from flowvane.detections.counting import CountingDetection, Floor, Rule
from flowvane.detections.interface import Guide, Highest
from flowvane.detections.signals import HAS_A_PASSWORD, IS_LOGIN, IS_LOOKUP, IS_MAIL, PEERS
from flowvane.history.profile import LearnedFrom
from flowvane.schema.severity import TOP_OF_LOW, TOP_OF_MEDIUM

_COUNTED = "hosts on {service}"
_IS_PEER_TO_PEER = (pl.col("protocol") == "udp") & (pl.col("port") >= 1_024)


class FanOut(CountingDetection):
    name = "fan-out"
    techniques = ("T1018",)
    highest = Highest(at_home=TOP_OF_MEDIUM, from_outside=TOP_OF_LOW)
    guide = Guide(
        (
            "Does this host manage, back up or monitor the others? Then mark it as expected.",
            "If it is a workstation, ask its user what was run at that time.",
            "Check the servers' logs for the account that it used.",
        ),
        "spread",
    )
    rules = (
        # One web page may load from dozens of servers, but nobody logs in to dozens. A resolver asks thousands.
        Rule(
            PEERS,
            Floor(per_minute=50, per_hour=250),
            _COUNTED,
            where=~IS_LOGIN & ~IS_MAIL & ~IS_LOOKUP,
            discounted=_IS_PEER_TO_PEER,
        ),
        Rule(
            PEERS,
            Floor(per_minute=8, per_hour=15),
            _COUNTED,
            where=IS_LOGIN & HAS_A_PASSWORD,
            learned_from=LearnedFrom.HOST,
        ),
    )
