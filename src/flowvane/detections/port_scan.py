"""A host tries many ports that refuse or do not answer."""

import math

import polars as pl

from flowvane.detections.counting import FROM_OUTSIDE, CountingDetection, Floor, Rule
from flowvane.detections.interface import Guide, Highest
from flowvane.detections.signals import Signal
from flowvane.history.profile import LearnedFrom
from flowvane.schema.severity import TOP_OF_LOW

# Peer-to-peer programs also fail on many ports, but on one per peer.
_PORTS_BEYOND_ONE_PER_PEER = pl.col("host_failed_ports") - pl.col("host_failed_peers") + 1
_FAILED_PORTS = Signal(
    "ports",
    value=pl.when("failed").then(_PORTS_BEYOND_ONE_PER_PEER).otherwise(0),
    counts="ports",
    quoted=pl.col("host_failed_ports"),
    per_service=False,
)


class PortScan(CountingDetection):
    name = "port scan"
    techniques = ("T1046", "T1595")
    family = "scan"
    highest = Highest(at_home=math.inf, from_outside=TOP_OF_LOW)
    guide = Guide(
        (
            "Is the host a scanner that you run? Then mark it as expected.",
            "Look at the flows that were answered: those ports are open to it.",
            "See whether the host came back to one of those ports afterwards.",
        ),
        "spread",
    )
    rules = (
        Rule(
            _FAILED_PORTS,
            Floor(per_minute=10, per_hour=20),
            counted="destination ports that refused or did not answer",
            learned_from=LearnedFrom.NOBODY,
            discounted=FROM_OUTSIDE,
        ),
    )
