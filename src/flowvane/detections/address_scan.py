"""A host tries one port on many addresses, and most of them refuse or do not answer."""

import math

from flowvane.detections.counting import FROM_OUTSIDE, CountingDetection, Floor, Rule
from flowvane.detections.interface import Guide, Highest
from flowvane.detections.signals import IS_MAIL, SILENT_PEERS
from flowvane.history.profile import LearnedFrom
from flowvane.schema.severity import TOP_OF_LOW


class AddressScan(CountingDetection):
    name = "address scan"
    techniques = ("T1046", "T1595.001")
    family = "scan"
    highest = Highest(at_home=math.inf, from_outside=TOP_OF_LOW)
    guide = Guide(
        (
            "Is the host a scanner or an inventory tool that you run? Then mark it as expected.",
            "Look at the flows that were answered: those servers are what it found.",
            "See whether the host went on to log in to any of them.",
        ),
        "spread",
    )
    rules = (
        Rule(
            SILENT_PEERS,
            Floor(per_minute=8, per_hour=15),
            counted="hosts that refused or did not answer on {service}",
            where=~IS_MAIL,
            learned_from=LearnedFrom.NOBODY,
            discounted=FROM_OUTSIDE,
        ),
    )
