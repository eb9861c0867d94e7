"""A host contacts many mail servers, whether they answer or not. A mail client speaks to one."""

from flowvane.detections.counting import FROM_OUTSIDE, CountingDetection, Floor, Rule
from flowvane.detections.interface import Guide
from flowvane.detections.signals import IS_MAIL, PEERS, SILENT_PEERS
from flowvane.history.profile import LearnedFrom

_FLOOR = Floor(per_minute=8, per_hour=15)


class Spam(CountingDetection):
    name = "spam"
    techniques = ("T1496",)
    guide = Guide(
        (
            "Only mail servers should deliver mail. If this is none, take it off the network.",
            "Find the process that connects to port 25, and block that port at the firewall.",
        ),
        "spread",
    )
    rules = (
        Rule(PEERS, _FLOOR, counted="hosts on {service}", where=IS_MAIL),
        Rule(
            SILENT_PEERS,
            _FLOOR,
            counted="hosts that refused or did not answer on {service}",
            where=IS_MAIL,
            learned_from=LearnedFrom.NOBODY,
            discounted=FROM_OUTSIDE,
        ),
    )
